"""Sets the operator's own planner up with an inventory, as its watches would."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from random import Random
from typing import Any, NamedTuple

from msgspec import structs
from pydantic import ValidationError

from berth.allocators.devices.allocator import devices_of
from berth.errors import UserError
from berth.extensions.plugins import find_plugin
from berth.model import kinds
from berth.model.devices.slices import Slice, class_resource
from berth.model.kinds import Key, Kind
from berth.model.node import Node
from berth.model.pod import Lifetime, Pod
from berth.model.policy import Policy, with_plugins
from berth.model.quantity import seconds_of, timestamp_of
from berth.model.reasons import Reason
from berth.model.schemas.rebalance import RebalanceStatus
from berth.offline.admission.pods import Admission
from berth.offline.controllers import daemons, nodes
from berth.offline.controllers.allowance import MAX_PODS
from berth.offline.controllers.budgets import budget_from
from berth.offline.controllers.devices import ClaimController
from berth.offline.controllers.manager import Controllers
from berth.offline.controllers.pods import LoadedPods
from berth.offline.controllers.templates import Templates
from berth.offline.controllers.volumes import volumes_and_claims
from berth.offline.input.document import cause_of
from berth.offline.input.inventory import Entry, Inventory, Name
from berth.offline.input.normalize import read_as
from berth.offline.validate.schema import with_quoted_quantities
from berth.planner.decisions import Decision, wait_of
from berth.planner.diagnosis.diagnosis import Diagnosis, stated
from berth.planner.results import UsagePolled
from berth.planner.scheduler import Scheduler

# The clock starts here if the input has no time in it.
_ANY_TIME = "2000-01-01T00:00:00Z"
# These need more than their reader. Every other kind in the table is loaded as it is.
_LOADED_APART = {
    kinds.NAMESPACES,
    kinds.NODES,
    kinds.PODS,
    kinds.BUDGETS,
    kinds.CLAIMS,
    kinds.VOLUMES,
    kinds.DEVICE_CLASSES,
    kinds.RESOURCE_SLICES,
    kinds.RESOURCE_CLAIMS,
    *kinds.WORKLOADS,
    *kinds.FRAMEWORKS.values(),
}

_Copies = dict[str, list[Node]]
"""The nodes that are added, by the name of their model."""


class Options(NamedTuple):
    """What the command line can change about how an inventory is loaded."""

    scheduler_names: Sequence[str] = ("berth",)
    seed: int = 0
    now: float | None = None
    """If None, just after the latest time in the input, so that the result does not age."""
    add_nodes: Sequence[tuple[int, str]] = ()
    """How many copies to add of each node."""
    makes_missing_pods: bool = True
    """If False, a stored workload that is no change keeps just the pods that it has."""
    needs_nodes: bool = True
    asked_about: tuple[Kind, Name] | None = None
    """A stored workload that gets its missing pods in any case."""


class LoadedCluster:
    """A `Scheduler` that has observed an inventory, and the pods that controllers would add."""

    def __init__(self, inventory: Inventory, options: Options, tick: Callable[[], None]) -> None:
        self.inventory, self.options = inventory, options
        self.now = options.now or seconds_of(inventory.latest or _ANY_TIME) + 2
        self.scheduler = Scheduler(
            options.scheduler_names, Random(options.seed), imagines_groups=True
        )
        self.scheduler.expect_no_workloads()
        self.cluster = self.scheduler.cluster
        self._own_name = options.scheduler_names[0]
        self.objects: defaultdict[Kind, dict[Name, Any]] = defaultdict(dict)
        """All that the planner has observed, apart from pods."""
        self.faults: dict[str, tuple[Pod, Diagnosis]] = {}
        """By UID, each pod that the planner raised an error for."""
        self.nodes_before, self.node_templates = nodes.read_nodes(inventory)
        if options.needs_nodes and not (self.nodes_before or self.node_templates):
            raise UserError(
                "the input has no Nodes; add them, as `berth snapshot` does, or use --live"
            )
        admission = Admission(inventory)
        self.pods = LoadedPods(inventory, admission, timestamp_of(self.now))
        added = self._load_nodes(options)
        self.slices: dict[str, Slice] = {}
        self._load_devices(added)
        templates = Templates(inventory, admission, self.pods)
        controllers = Controllers(inventory, self.pods, templates, self.observe)
        new_nodes = self._new_nodes(added)
        controllers.run(
            self.cluster.nodes,
            new_nodes,
            stored_too=options.makes_missing_pods,
            but_for=options.asked_about,
        )
        self.workloads = controllers.outcomes
        """The pods of each workload that was run, by its kind and name."""
        for kind, key, value in volumes_and_claims(inventory, self.pods, templates.claims):
            self._observe_made(kind, key, value)
        self.claims = ClaimController(inventory, self.pods, self.observe)
        self.claims.load()
        self._load_namespaces()
        for kind in (each for each in kinds.OBSERVED if each not in _LOADED_APART):
            self._each(kind, partial(self._loader_of(kind), kind))
        for name, entry in controllers.pod_groups.items():
            self._group(kinds.VOLCANO_GROUPS, name, entry)
        self._copy_attach_limits(added)
        for pod in self.pods:
            self.submit(pod)
            tick()
        if self.slices:
            self._allocate_for_written_pods()
        self._each(kinds.BUDGETS, self._budget)
        self._load_pod_usage()

    def note_unused_templates(self) -> None:
        """It is for the commands that grow no pool."""
        if self.node_templates:
            self.inventory.note(
                f"{len(self.node_templates):,} template(s) of pools, such as"
                f" {min(self.node_templates)}, add no nodes here; `berth simulate` adds them."
            )

    def observe(self, kind: Kind, key: Key, value: Any) -> None:
        self.scheduler.observe(kind, key, value, self.now)
        if value is None:
            self.objects[kind].pop(key[:2], None)
        elif kind is not kinds.PODS:
            self.objects[kind][key[:2]] = value

    def submit(self, pod: Pod) -> None:
        """Tells the planner of a pod. One without a node is planned whatever its schedulerName."""
        try:
            if pod.finished:
                self.claims.release(pod.uid)
            elif not pod.node_name:
                pod = self.claims.with_claims(structs.replace(pod, scheduler_name=self._own_name))
            self.observe(kinds.PODS, Key(pod.namespace, pod.name, pod.uid), pod)
        except Exception as error:
            self.record_fault(pod, error)
            with suppress(Exception):  # It may have been taken in only in part.
                self.remove(pod)

    def decide(self, now: float) -> Decision | None:
        """Returns the planner's next decision, with the claims that it gives up cleared."""
        decision = self.scheduler.decide(now)
        if wait := wait_of(decision):
            self.claims.clear(wait.releases)
        return decision

    @property
    def device_classes(self) -> list[str]:
        return [name for _, name in self.inventory.entries[kinds.DEVICE_CLASSES]]

    def devices_in_use(self) -> Counter[tuple[str, str]]:
        """Returns the placed pods' devices, by node and `class_resource`."""
        names, requested = self.cluster.rows.names, self.cluster.requested.amounts
        return Counter(
            {
                (names[row], resource): count
                for resource in map(class_resource, self.device_classes)
                for row, count in requested.get(resource, {}).items()
            }
        )

    def record_fault(self, pod: Pod | None, error: Exception) -> None:
        """Notes an error in planning a pod, once, or in rebalancing if there is no pod."""
        cause = cause_of(error)
        if pod is None:
            self.inventory.note(f"Rebalancing ended early: {cause}")
        elif pod.uid not in self.faults:
            self.inventory.note(f"Pod {pod} cannot be planned: {cause}")
            self.faults[pod.uid] = pod, stated(Reason.SCHEDULER_ERROR, f"internal error: {cause}")

    def remove(self, pod: Pod) -> None:
        self.observe(kinds.PODS, Key(pod.namespace, pod.name, pod.uid), None)
        self.claims.release(pod.uid)

    def _loader_of(self, kind: Kind) -> Callable[[Kind, Name, Entry], None]:
        if kind in kinds.POD_GROUPS_BY_API_GROUP.values():
            return self._group
        return {kinds.POLICIES: self._policy, kinds.QUEUES: self._queue}.get(kind, self._as_it_is)

    def _each(self, kind: Kind, take: Callable[[Name, Entry], None]) -> None:
        for name, entry in self.inventory.of(kind):
            with self.inventory.reading(entry):
                take(name, entry)

    def _observe_made(self, kind: Kind, key: Key, value: Any) -> None:
        """Observes a value that may have no document of its own, such as a StatefulSet's claim."""
        try:
            self.observe(kind, key, value)
        except Exception as error:
            name = "/".join(filter(None, [key.namespace, key.name]))
            self.inventory.note(f"{kind.name} {name} is left out: {cause_of(error)}")

    def _load_nodes(self, options: Options) -> _Copies:
        added: _Copies = {}
        models = self.nodes_before | {k: each.node for k, each in self.node_templates.items()}
        counts: Counter[str] = Counter()
        for count, like in options.add_nodes:
            counts[nodes.named(models, like, "--like").name] += count
        for like, count in counts.items():
            model = models[like]
            copies = added[like] = list(nodes.copies(model, count, models))
            there = [pod for pod in self.pods if pod.node_name == model.name and not pod.finished]
            copied = [each for each in there if each.lifetime >= Lifetime.DAEMON]
            if len(copied) * count > MAX_PODS:
                raise UserError(f"--add-nodes: their daemons would be more than {MAX_PODS:,} pods")
            for pod in copied:
                for node in copies:
                    self.pods.add(
                        daemons.for_node(pod, f"{pod.name}-{node.name}", node.name, self.pods.now)
                    )
        for node in chain(self.nodes_before.values(), *added.values()):
            self._observe_made(kinds.NODES, Key("", node.name), node)
        return added

    def _load_devices(self, added: _Copies) -> None:
        """Leaves each node with its devices among its allocatable resources."""

        def take(name: Name, entry: Entry) -> None:
            bodies = {name[1]: entry.body}
            for like, copies in added.items():
                bodies.update(nodes.slices_for(copies, like, entry.body))
            for own_name, body in bodies.items():
                self.slices[own_name] = found = read_as(kinds.RESOURCE_SLICES, body)
                self.observe(kinds.RESOURCE_SLICES, Key("", own_name), found)

        self._each(kinds.RESOURCE_SLICES, take)
        self._each(kinds.DEVICE_CLASSES, partial(self._as_it_is, kinds.DEVICE_CLASSES))
        if self.slices:
            devices_of(self.cluster).offers.are_wanted = True
            self.scheduler.tidy(self.now)

    def _allocate_for_written_pods(self) -> None:
        """A pod that is written with a node tells what there is, so its devices are taken."""
        stored, devices = self.inventory.stored_pods, devices_of(self.cluster)
        for name, pod in self.pods.by_name.items():
            if pod is stored.get(name) or pod.uid not in self.cluster.pods:
                continue
            self.submit(self.claims.with_claims(pod))
            placed = self.cluster.pods.get(pod.uid)
            if placed and placed.has_device_claims and pod.node_name in self.cluster.nodes.by_name:
                self.submit(placed := devices.reserve(placed))
                if placed.resource_claims and not any(e.devices for e in placed.allocations):
                    self.inventory.warn(
                        f"Pod {pod} is written with the node {pod.node_name}, where its claims"
                        " cannot be allocated"
                    )

    def _new_nodes(self, added: _Copies) -> list[str]:
        read = self.inventory.of(kinds.NODES)
        names = [name for (_, name), entry in read if not entry.is_stored and not entry.below]
        names = [name for name in names if name in self.nodes_before]
        return names + [node.name for node in chain(*added.values())]

    def _copy_attach_limits(self, added: _Copies) -> None:
        for like, copies in added.items():
            if limits := self.inventory.entries[kinds.CSI_NODES].get(("", like)):
                for node in copies:
                    self._as_it_is(kinds.CSI_NODES, ("", node.name), limits)

    def _load_namespaces(self) -> None:
        """Loads the namespaces that were read, and those that are only named by a pod."""
        known = {name: labels for (_, name), labels in self.inventory.values(kinds.NAMESPACES)}
        for name in {*known, *(space for space, _ in self.pods.by_name)}:
            labels = known.get(name, {}) | {"kubernetes.io/metadata.name": name}
            self.observe(kinds.NAMESPACES, Key("", name), labels)

    def _as_it_is(self, kind: Kind, name: Name, entry: Entry) -> None:
        body = with_quoted_quantities(entry.body) if kind in kinds.OURS else entry.body
        self.observe(kind, Key(*name), read_as(kind, body))

    def _policy(self, kind: Kind, name: Name, entry: Entry) -> None:
        policy = with_plugins(read_as(kind, entry.body), find_plugin)
        if policy.problem:
            say = self.inventory.warn if entry.is_change else self.inventory.note
            say(f"SchedulingPolicy {policy.name} is not Ready: {policy.problem}")
        self.observe(kind, Key(*name), _without_waiting(policy))
        lists = entry.as_applied.get("status", {}).get("rebalance", {})
        with suppress(ValidationError):
            recorded = RebalanceStatus.model_validate(lists)
            self.scheduler.observe_recorded_moves(policy.name, recorded)

    def _queue(self, kind: Kind, name: Name, entry: Entry) -> None:
        """An edit leaves a Queue the past that its status has."""
        if entry.below:
            entry = entry._replace(document=entry.document._replace(body=entry.as_applied))
        self._as_it_is(kind, name, entry)

    def _group(self, kind: Kind, name: Name, entry: Entry) -> None:
        body = with_quoted_quantities(entry.as_applied)
        meta = {"uid": "/".join(name), "creationTimestamp": self.pods.now} | body["metadata"]
        self.observe(kind, Key(*name, meta["uid"]), read_as(kind, body | {"metadata": meta}))

    def _budget(self, name: Name, entry: Entry) -> None:
        self.observe(kinds.BUDGETS, Key(*name), budget_from(entry.body, self.cluster))

    def _load_pod_usage(self) -> None:
        samples = {
            pod.uid: sample
            for name, sample in self.inventory.values(kinds.POD_METRICS)
            if sample and (pod := self.pods.by_name.get(name))
        }
        self.scheduler.report(UsagePolled(samples), self.now)


def _without_waiting(policy: Policy) -> Policy:
    """Returns the policy with no delays, as if overloads lasted and pods went on waiting."""
    if rules := policy.rebalancing:
        overloaded = rules.overloaded and structs.replace(rules.overloaded, sustained=0)
        after = None if rules.defragment_after is None else 0
        rules = structs.replace(rules, overloaded=overloaded, defragment_after=after)
    return structs.replace(policy, rebalancing=rules)
