"""Reads workloads: what each asks for, and the pods that it has."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from berth.model import kinds, wire
from berth.model.kinds import Kind
from berth.model.pod import Pod
from berth.model.selectors import Selector
from berth.offline.controllers.autoscalers import Autoscalers, Scaled
from berth.offline.controllers.children import Child, has_ended, is_suspended
from berth.offline.controllers.ownership import Ownership, selector_of
from berth.offline.controllers.pods import LoadedPods
from berth.offline.input.document import Document, FieldError, Json
from berth.offline.input.fields import Field
from berth.offline.input.inventory import Entry, Inventory, Name
from berth.offline.input.normalize import converted

_OWN = "kubernetes.io/job-controller"
_ORDINAL = re.compile(r"(.*)-(0|[1-9][0-9]{0,9})")


class _Ordinals(wire.Wire, frozen=True):
    start: int = 0


class _Spec(wire.Wire, frozen=True):
    template: Json
    replicas: int | None = None
    parallelism: int = 1
    completions: int | None = None
    manual_selector: bool = False
    ordinals: _Ordinals = _Ordinals()
    volume_claim_templates: list[Json] = []


class Workload(NamedTuple):
    """A manifest that makes pods, such as a Deployment, and the pods that it has."""

    kind: Kind
    namespace: str
    name: str
    entry: Entry
    spec: _Spec
    selector: Selector
    pods: list[Pod]
    """The pods that it has now."""
    old_template: Json | None
    """What those pods were made from, if that is known."""
    wanted: int
    origin: Entry
    """The manifest in the input that it comes from. For a JobSet's Job, that is the JobSet."""
    is_change: bool
    """Whether the user brought it, or the autoscaler that scales it."""
    path: str = "spec.template"
    """Where its template is in that manifest."""
    has_ordinals: bool = False
    """Whether its pods' names are fixed, as those of a StatefulSet are."""
    indexed_labels: Mapping[str, str] = {}
    """Labels whose values end in the pod's ordinal."""
    hosts: int = 0
    """For a Ray worker group on several hosts, how many pods make one replica."""

    @property
    def is_child(self) -> bool:
        return self.origin.document is not self.entry.document

    def ordinal_of(self, pod_name: str) -> int | None:
        parts = _ORDINAL.fullmatch(pod_name)
        return int(parts[2]) if parts and parts[1] == self.name else None


class Workloads:
    def __init__(self, inventory: Inventory, pods: LoadedPods) -> None:
        self._inventory = inventory
        self.ownership = Ownership(inventory, pods)
        self.autoscalers = Autoscalers(inventory)

    def read(self, kind: Kind, name: Name, entry: Entry) -> Workload | None:
        """Returns the workload, or None if it is being deleted or a Deployment speaks for it."""
        has_parent = kind is kinds.REPLICA_SETS and self.ownership.deployment_of.get(name)
        if has_parent or "deletionTimestamp" in entry.body["metadata"]:
            return None
        spec = converted(entry.body.get("spec", {}), _Spec, "spec")
        pods = self.ownership.pods_of(kind, name)
        old = entry.below.get("spec", {}).get("template") if entry.below else None
        if kind is kinds.DEPLOYMENTS:
            old = old or self.ownership.running_templates.get(name)
        if kind is kinds.JOBS:
            scaled = Scaled(self._job_pods(name, entry, spec, len(pods)))
        else:
            scaled = self.autoscalers.scaled(kind, name, _replicas(entry, spec, len(pods)))
        workload = Workload(
            *(kind, *name, entry, spec, selector_of(kind, entry.body), pods, old, scaled.replicas),
            origin=entry,
            is_change=entry.is_change or scaled.is_by_change,
            has_ordinals=kind is kinds.STATEFUL_SETS,
        )
        pods += self._adopted(workload)
        return workload

    def read_child(self, kind: Kind, name: Name, origin: Entry, child: Child) -> Workload | None:
        """Returns None if the child is stored, and what it comes from has not changed."""
        key = name[0], child.name
        stored = self._inventory.entries[child.kind].get(key) if child.kind is not kind else None
        below = stored.body if stored and stored.is_stored else None
        if below and not origin.is_change:
            return None
        metadata = {"namespace": name[0], "name": child.name}
        body = {"apiVersion": child.kind.api_version, "kind": child.kind.name, "metadata": metadata}
        entry = Entry(Document(body | {"spec": child.spec}, origin.document.place), False, below)
        spec = converted(child.spec, _Spec, child.path.rpartition(".")[0])
        is_direct = child.kind is kind or kind is kinds.CRON_JOBS
        pods = self.ownership.pods_of(*((kind, name) if is_direct else (child.kind, key)))
        old = below and below.get("spec", {}).get("template")
        if old and child.exclusive_domain:
            old = _without_selector(old, child.exclusive_domain)
        if kind is kinds.CRON_JOBS and origin.below:
            old = Field.of(origin.below).at("spec.jobTemplate.spec.template").value
        is_job = child.kind is kinds.JOBS
        workload = Workload(
            *(
                child.kind,
                *key,
                entry,
                spec,
                selector_of(child.kind, entry.body),
                pods,
                old or None,
            ),
            wanted=self._job_pods(key, entry, spec, len(pods)) if is_job else spec.replicas or 0,
            origin=origin,
            is_change=origin.is_change,
            path=child.path,
            has_ordinals=child.has_ordinals,
            indexed_labels=child.indexed_labels,
            hosts=child.hosts,
        )
        if child.kind is kind:
            pods[:] = [pod for pod in pods if _is_of_the_role(pod, workload, child)]
        return workload

    def _job_pods(self, name: Name, entry: Entry, spec: _Spec, running: int) -> int:
        applied = entry.below or (entry.body if entry.is_stored else None)
        if entry.is_change and is_suspended(entry.body, "suspend"):
            return 0
        if applied is None:
            return at_once(spec)
        before, status = Field.of(applied).at("spec"), Field.of(applied).at("status")
        is_held = entry.body["spec"].get("suspend") or before.get("managedBy", _OWN) != _OWN
        if is_held or has_ended(applied):
            return running
        succeeded = status.number("succeeded", 0)
        if before.get("suspend", False) or spec.parallelism != before.number("parallelism", 1):
            return at_once(spec, succeeded)
        is_starting = "startTime" in status.value and "failedIndexes" not in status.value
        if is_starting and not succeeded and not self.ownership.has_succeeded(kinds.JOBS, name):
            return at_once(spec)
        return running  # Once pods have ended, how many more it needs is for its controller to say.

    def _adopted(self, workload: Workload) -> list[Pod]:
        """A Deployment's ReplicaSets, and most Jobs, select by a label that no bare pod has."""
        kind, selector = workload.kind, workload.selector
        never = kind is kinds.DEPLOYMENTS or (
            kind is kinds.JOBS and not workload.spec.manual_selector
        )
        if never or workload.entry.is_stored or not selector.requirements:
            return []

        def accepts(pod: Pod) -> bool:
            return not workload.has_ordinals or workload.ordinal_of(pod.name) is not None

        return self.ownership.adopt(workload.namespace, selector, accepts)


def _without_selector(template: Json, key: str) -> Json:
    spec = Field.of(template).at("spec")
    kept = {k: value for k, value in spec.at("nodeSelector").value.items() if k != key}
    return template | {"spec": spec.value | {"nodeSelector": kept}}


def _is_of_the_role(pod: Pod, workload: Workload, child: Child) -> bool:
    if child.has_ordinals:
        return workload.ordinal_of(pod.name) is not None
    # The cluster of a RayJob has a generated name, so the label with the name is not compared.
    of_the_role = {
        k: v for k, v in child.labels.items() if v != workload.origin.document.meta("name")
    }
    return of_the_role.items() <= pod.identity.labels.items()


def _replicas(entry: Entry, spec: _Spec, running: int) -> int:
    if spec.replicas is None:  # left to an autoscaler
        return int(entry.below["spec"].get("replicas", 1)) if entry.below else running or 1
    if spec.replicas < 0:
        raise FieldError("spec.replicas", "must not be negative")
    return spec.replicas


def at_once(spec: _Spec, succeeded: int = 0) -> int:
    """Returns how many pods a Job runs at the same time."""
    if spec.parallelism < 0:
        raise FieldError("spec.parallelism", "must not be negative")
    left = spec.parallelism if spec.completions is None else spec.completions - succeeded
    return max(min(spec.parallelism, left), 0)


def pods_of_a_run(cron_job: Json) -> int:
    """Returns how many pods a stored CronJob starts at once."""
    if Field.of(cron_job).at("spec").get("suspend", False):
        return 0
    job = Field.of(cron_job).at("spec.jobTemplate.spec")
    parallelism = job.number("parallelism", 1)
    return min(parallelism, job.number("completions", parallelism))
