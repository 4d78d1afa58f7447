"""Runs the simulated controllers over an inventory, to the end of each rollout.

All pods that must go are removed before any is made, since a controller that a quota refuses tries
again. Workloads that compete for a quota get it in the order of their kinds and names.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, NamedTuple

from berth.cluster.nodes import Nodes
from berth.model import kinds
from berth.model.frameworks.table import LEADER_WORKER_SET, Framework
from berth.model.kinds import Key, Kind
from berth.model.pod import Pod
from berth.model.selectors import ControllerSpec
from berth.offline.admission.validation import mistakes_in_resources, mistakes_in_workload
from berth.offline.controllers import children, daemons, replicas, rollouts
from berth.offline.controllers.pods import LoadedPods
from berth.offline.controllers.table import LAYOUTS
from berth.offline.controllers.templates import Templates
from berth.offline.controllers.workloads import Workload, Workloads, at_once, pods_of_a_run
from berth.offline.input.document import Document, FieldError, Json
from berth.offline.input.fields import Field
from berth.offline.input.inventory import Entry, Inventory, Name
from berth.offline.input.normalize import read_as


class Outcome(NamedTuple):
    """The pods that a workload ends up with."""

    pods: list[Pod]
    refusal: str = ""
    """Says how many more would be refused, and why."""


class _Scaled(NamedTuple):
    """A workload with only the pods that it keeps."""

    workload: Workload
    has_changed: bool


class Controllers:
    def __init__(
        self,
        inventory: Inventory,
        pods: LoadedPods,
        templates: Templates,
        observe: Callable[[Kind, Key, Any], None],
    ) -> None:
        self._inventory, self._pods, self._templates = inventory, pods, templates
        self._observe = observe
        self._taken_over: set[tuple[Kind, Name]] = set()
        """The stored Jobs and StatefulSets that a changed workload speaks for."""
        self.outcomes: dict[tuple[Kind, Name], Outcome] = {}
        self.pod_groups: dict[Name, Entry] = {}
        """The Volcano PodGroups that would be made."""

    @cached_property
    def _workloads(self) -> Workloads:
        return Workloads(self._inventory, self._pods)

    def run(
        self,
        nodes: Nodes,
        new_nodes: Collection[str],
        *,
        stored_too: bool,
        but_for: tuple[Kind, Name] | None,
    ) -> None:
        """Unless `stored_too`, the stored workloads keep the pods that they have, but for one."""
        scaled: list[_Scaled] = []
        for kind in (*LAYOUTS, *kinds.WORKLOADS):
            for name, entry in self._inventory.of(kind):
                with self._guarded(entry):
                    if stored_too or entry.is_change or (kind, name) == but_for:
                        scaled += map(self._scale_down, list(self._read(kind, name, entry)))
                    else:
                        self._observe_as_run(kind, name, entry)
        # Fixed names go first, so that no generated name takes one of them.
        for each in sorted(scaled, key=lambda each: not each.workload.has_ordinals):
            with self._guarded(each.workload.origin):
                self._scale_up(each, nodes, new_nodes)
        for (space, owner), selector in self._templates.replica_sets.items():
            self._observe(kinds.REPLICA_SETS, Key(space, owner.name), ControllerSpec(selector))
        idle = sum(not each.is_change for each in self._inventory.entries[kinds.CRON_JOBS].values())
        if idle and stored_too:
            self._inventory.note(f"No next run is planned for {idle:,} stored CronJob(s).")

    @contextmanager
    def _guarded(self, entry: Entry) -> Iterator[None]:
        with self._inventory.reading(entry):
            try:
                yield
            except FieldError as error:
                if entry.is_change:
                    raise
                # The pods that it has still count, so it is not left out.
                self._inventory.note(f"{entry.document} makes no pods: {error}")

    def _read(self, kind: Kind, name: Name, entry: Entry) -> Iterator[Workload]:
        if (kind, name) in self._taken_over:
            return
        is_new = not entry.is_stored and not entry.below
        if is_new and (refusal := self._pods.ledger.admit_workload(kind, name[0])):
            self.outcomes[kind, name] = Outcome([], refusal.report(self._inventory, entry, "it"))
            return
        if kind in LAYOUTS:
            yield from self._read_children(kind, name, entry)
            self._observe_as_run(kind, name, entry)
            return
        self._observe_as_run(kind, name, entry)
        if workload := self._workloads.read(kind, name, entry):
            if kind is kinds.JOBS and not workload.wanted and entry.is_change:
                self._is_suspended(entry, "suspend")
            yield workload

    def _read_children(self, kind: Kind, name: Name, entry: Entry) -> Iterator[Workload]:
        layout, body = LAYOUTS[kind], entry.body
        is_idle = kind is kinds.CRON_JOBS or self._has_made_its_workload(entry)
        if (is_idle and not entry.is_change) or "deletionTimestamp" in body["metadata"]:
            return
        expansion = self._expanded(kind, name, entry)
        if self._is_suspended(entry, layout.suspend):
            return
        made = (self._workloads.read_child(kind, name, entry, each) for each in expansion.children)
        workloads = [each for each in made if each]
        if layout.runs_once and self._has_run(kind, name, entry, workloads):
            self._inventory.note(f"{entry.document} has run already, so it makes no pods.")
            return
        if expansion.pod_group is not None and not any(each.pods for each in workloads):
            group = {
                "metadata": {"namespace": name[0], "name": name[1]},
                "spec": expansion.pod_group,
            }
            header = {"apiVersion": kinds.VOLCANO_GROUPS.api_version, "kind": "PodGroup"}
            self.pod_groups[name] = Entry(Document(header | group, entry.document.place), False)
        for each in workloads:
            self._templates.allowance.read(each)
            if each.entry.below:
                self._taken_over.add((each.kind, (each.namespace, each.name)))
            yield each

    def _expanded(self, kind: Kind, name: Name, entry: Entry) -> children.Expansion:
        layout, body = LAYOUTS[kind], entry.body
        if layout is LEADER_WORKER_SET:
            body = self._autoscaled(kind, name, body)
        expansion = children.expand(kind, body, partial(self._is_stored, name[0]))
        if layout.wrapped_at:
            self._observe_wrapped(layout, name, entry)
        for doubt in expansion.doubts if entry.is_change else ():
            self._inventory.warn(f"{entry.document}: {doubt}")
        if entry.is_change and (roles := ", ".join(expansion.other_stages)):
            self._inventory.note(f"{entry.document}: one stage is planned, without {roles}.")
        return expansion

    def _is_stored(self, namespace: str, child: children.Child) -> bool:
        found = self._inventory.entries[child.kind].get((namespace, child.name))
        return bool(found and found.is_stored)

    @cached_property
    def _owners_of_workloads(self) -> set[str]:
        entries = (e for kind in kinds.FRAMEWORKS.values() for _, e in self._inventory.of(kind))
        owners = (o for each in entries for o in each.body["metadata"].get("ownerReferences", ()))
        return {each["uid"] for each in owners if each.get("uid")}

    def _has_made_its_workload(self, entry: Entry) -> bool:
        """Whether it is a TrainJob, RayJob or RayService whose JobSet or RayCluster was read."""
        return entry.document.meta("uid") in self._owners_of_workloads

    def _observe_wrapped(self, layout: Framework, name: Name, entry: Entry) -> None:
        """Tells the planner of the RayCluster that a RayJob or RayService would make."""
        assert layout.wraps is not None
        meta: Json = {"namespace": name[0], "name": name[1]}
        meta["annotations"] = entry.body["metadata"].get("annotations", {})
        spec = Field.of(entry.body).at(f"spec.{layout.wrapped_at}").value
        kind = kinds.FRAMEWORKS[layout.wraps]
        if name not in self._inventory.entries[kind]:
            self._observe(kind, Key(*name), read_as(kind, {"metadata": meta, "spec": spec}))

    def _autoscaled(self, kind: Kind, name: Name, body: Json) -> Json:
        """Its StatefulSet of the same name has the number that an autoscaler has set."""
        spec = Field.of(body).at("spec")
        leaders = self._workloads.ownership.pods_of(kinds.STATEFUL_SETS, name)
        scaled = self._workloads.autoscalers.scaled(
            kind, name, spec.number("replicas", len(leaders) or 1)
        )
        return (
            body | {"spec": spec.value | {"replicas": scaled.replicas}}
            if scaled.replicas != 1
            else body
        )

    def _is_suspended(self, entry: Entry, path: str) -> bool:
        if (is_suspended := children.is_suspended(entry.body, path)) and entry.is_change:
            self._inventory.note(f"{entry.document} is suspended, so it makes no pods.")
        return is_suspended

    def _has_run(self, kind: Kind, name: Name, entry: Entry, workloads: list[Workload]) -> bool:
        applied = [entry.below or entry.body] if entry.is_stored or entry.below else []
        # A Job that has ended makes no pods anyway, but a launcher's end is also its workers'.
        if any(each.kind is kind for each in workloads):
            applied += [each.entry.below for each in workloads if each.entry.below]
        has_succeeded = self._workloads.ownership.has_succeeded(kind, name)
        return has_succeeded or any(map(children.has_ended, applied))

    def _scale_down(self, workload: Workload) -> _Scaled:
        has_changed = rollouts.has_changed(workload, self._templates)
        if workload.origin.is_change:
            self._check(workload, has_changed=has_changed)
        if has_changed:
            for pod in workload.pods:
                self._pods.remove(pod)
            workload = workload._replace(pods=[])
            if workload.kind is kinds.JOBS and workload.entry.below:
                workload = self._made_anew(workload)
        elif workload.kind is not kinds.DAEMON_SETS:
            workload = workload._replace(pods=replicas.scale_down(workload, self._pods))
        if workload.is_change or workload.is_child:
            self._observe_scaled(workload)
        return _Scaled(workload, has_changed)

    def _made_anew(self, job: Workload) -> Workload:
        self._inventory.note(
            f"{job.origin.document}: the template of Job {job.name} cannot change, so the Job is"
            " planned as if it were deleted first."
        )
        is_suspended = children.is_suspended(job.entry.body, "suspend")
        entry = job.entry._replace(is_stored=False, below=None)
        return job._replace(entry=entry, wanted=0 if is_suspended else at_once(job.spec))

    def _check(self, workload: Workload, *, has_changed: bool) -> None:
        document, template = workload.origin.document, workload.spec.template
        made = self._templates.sample(workload, template)
        mistakes = list(mistakes_in_resources(made.resources))
        if not workload.is_child or document.kind == kinds.CRON_JOBS.name:
            mistakes += mistakes_in_workload(workload.kind, template, workload.selector)
        for mistake in mistakes:
            self._inventory.warn(f"{document}: the API server would refuse it: {mistake}")
        if has_changed and rollouts.needs_a_surge(workload):
            self._pods.ledger.describe(made.pod, made.resources)
            if refusal := self._pods.ledger.refusal_of(made.pod):
                self._inventory.note(
                    f"{document}: its rollout may stall, since it must make a pod before it removes"
                    f" one: {refusal.cause}"
                )

    def _scale_up(self, scaled: _Scaled, nodes: Nodes, new_nodes: Collection[str]) -> None:
        workload, pods = scaled.workload, self._pods
        if workload.kind is kinds.DAEMON_SETS:
            is_settled = workload.entry.is_stored and not scaled.has_changed
            names = new_nodes if is_settled else nodes.by_name
            growth = daemons.cover_nodes(workload, self._templates, pods, nodes, names)
        else:
            growth = replicas.scale_up(workload, self._templates, pods)
        words = ""
        if growth.refusal:
            total = len(workload.pods) + len(growth.made) + growth.refused
            of = f" of {workload.name}" if workload.is_child else ""
            what = f"{growth.refused:,} of the {total:,} pod(s){of}"
            refusal = growth.refusal._replace(
                is_by_change=growth.refusal.is_by_change or workload.is_change
            )
            words = refusal.report(self._inventory, workload.origin, what)
        uids = [pod.uid for pod in growth.made]
        if workload.origin.is_change:
            pods.applied.update(uids)
        if scaled.has_changed or (workload.is_change and not workload.old_template):
            pods.brought.update(uids)
        elif workload.origin.document.kind == kinds.CRON_JOBS.name:
            usual = max(pods_of_a_run(workload.origin.below or {}) - len(workload.pods), 0)
            pods.recurring.update(uids[:usual])
            pods.brought.update(uids[usual:])
        key = workload.kind, (workload.namespace, workload.name)
        self.outcomes[key] = Outcome(workload.pods + growth.made, words)

    def _observe_scaled(self, workload: Workload) -> None:
        """Tells the planner the number of pods, which is a gang's minimum."""
        spec = workload.entry.body["spec"]
        if workload.kind is kinds.JOBS:
            spec = spec | {"suspend": False} if workload.wanted else spec
        else:
            spec = spec | {"replicas": workload.wanted}
        document = workload.entry.document._replace(body=workload.entry.body | {"spec": spec})
        name = workload.namespace, workload.name
        self._observe_as_run(workload.kind, name, workload.entry._replace(document=document))

    def _observe_as_run(self, kind: Kind, name: Name, entry: Entry) -> None:
        if kind in kinds.OBSERVED:
            self._observe(kind, Key(*name), read_as(kind, _as_run(kind, entry, self._pods.now)))


def _as_run(kind: Kind, entry: Entry, now: str) -> Json:
    """Returns a workload with the defaults and the status that it would have once applied."""
    if not entry.is_change:
        return entry.body
    body = entry.as_applied
    defaults = {"podManagementPolicy": "OrderedReady"} if kind is kinds.STATEFUL_SETS else {}
    spec, status = defaults | body.get("spec", {}), {"startTime": now} | body["status"]
    status.pop("replicas", None)  # The missing ones are about to be made.
    return body | {"spec": spec, "status": status}
