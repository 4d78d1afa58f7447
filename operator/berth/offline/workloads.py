"""Does what the workload controllers would do, up to the end of any rollout."""

import hashlib
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import msgspec
from msgspec import structs

from berth.kube import resources
from berth.kube.resources import Resource
from berth.model import selectors, wire
from berth.model.pod import Controller, Pod, read_pod
from berth.model.selectors import Selector
from berth.model.wire_storage import ClaimSpec
from berth.offline import kinds
from berth.offline.admission import Admission
from berth.offline.input.document import FieldError, Json
from berth.offline.inventory import Entry, Inventory, Name
from berth.offline.pod_set import PodSet, successor
from berth.offline.tidying import converted

MOST_PODS = 1_000_000

_TEMPLATE = "spec.template"
# The others leave their pods as they are when the template changes.
_ROLLING = (kinds.DEPLOYMENTS, kinds.DAEMON_SETS, resources.STATEFUL_SETS)


class _Spec(wire.Wire, frozen=True):
    template: Json
    replicas: int | None = None
    parallelism: int = 1
    completions: int | None = None
    suspend: bool = False
    volume_claim_templates: list[Json] = []


class Workload(NamedTuple):
    resource: Resource
    namespace: str
    name: str
    entry: Entry
    spec: _Spec
    selector: Selector
    pods: list[Pod]
    """Those that it has now."""


class Workloads:
    def __init__(self, inventory: Inventory, admission: Admission, pods: PodSet) -> None:
        self._inventory = inventory
        self._admission = admission
        self._pods = pods
        self.selectors: dict[tuple[str, Controller], Selector] = {}
        """Of the controllers that are made here."""
        self.claims: list[Json] = []
        self._owned: dict[tuple[str, str, str], list[Pod]] = {}
        self._orphans: dict[str, dict[str, Pod]] = {}
        self._current_templates: dict[Name, Json] = {}
        self._index()

    def each(self, resource: Resource, act: Callable[[Workload], None]) -> None:
        for name, entry in self._inventory.of(resource):
            try:
                if (
                    not self._deployment_of(name, entry)
                    and "deletionTimestamp" not in entry.body["metadata"]
                ):
                    act(self._read(resource, name, entry))
            except FieldError as error:
                raise entry.document.error(error) from error

    def scale(self, workload: Workload) -> None:
        """For all but a DaemonSet."""
        if workload.resource is kinds.JOBS and not workload.entry.is_news:
            return  # how many more it needs is for its controller to say
        wanted, kept = self._wanted(workload), self.keep_if_unchanged(workload)
        is_stateful = workload.resource is resources.STATEFUL_SETS
        kept.sort(
            key=lambda p: (
                (len(p.name), p.name) if is_stateful else (not p.node_name, p.created, p.name)
            )
        )
        for pod in kept[wanted:] if workload.entry.is_news else ():
            if (pod.namespace, pod.name) not in self._inventory.entries[
                resources.PODS
            ] or pod.node_name:
                self._pods.remove(pod)
        missing = max(wanted - len(kept), 0)
        if len(self._pods.by_name) + missing > MOST_PODS:
            raise FieldError(
                "spec.replicas", f"{wanted:,} would make more than {MOST_PODS:,} pods in all"
            )
        model = kept[0] if kept and not is_stateful and not kept[0].claims else None
        for name in islice(self._pods.free_names(workload.namespace, workload.name), missing):
            uid = f"{workload.namespace}/{name}"
            made = (
                successor(model, name, uid, self._pods.now)
                if model
                else self.new_pod(workload, name)
            )
            self._pods.add(made)
            model = None if is_stateful or made.claims or made.node_name else made
        if not missing:
            self.new_pod(workload, "", check_only=True)

    def keep_if_unchanged(self, workload: Workload) -> list[Pod]:
        if not self._has_changed(workload):
            return list(workload.pods)
        for pod in workload.pods:
            self._pods.remove(pod)
        return []

    def new_pod(
        self,
        workload: Workload,
        name: str,
        *,
        check_only: bool = False,
        template: Json | None = None,
    ) -> Pod:
        resource, space = workload.resource, workload.namespace
        template = template or workload.spec.template
        meta = converted(template.get("metadata", {}), dict, f"{_TEMPLATE}.metadata")
        spec = converted(template.get("spec", {}), dict, f"{_TEMPLATE}.spec")
        owner, added = _owner_and_labels(workload, name, template)
        labels = converted(meta.get("labels", {}), dict, f"{_TEMPLATE}.metadata.labels") | added
        claims = list(_claims(workload, name))
        if claims:
            own = {claim["metadata"]["name"]: mount for mount, claim in claims}
            volumes = [
                {"name": m, "persistentVolumeClaim": {"claimName": c}} for c, m in own.items()
            ]
            spec = spec | {
                "volumes": [
                    *converted(spec.get("volumes", []), list, f"{_TEMPLATE}.spec.volumes"),
                    *volumes,
                ]
            }
        reference = {"apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name}
        identity = {"name": name, "namespace": space, "uid": f"{space}/{name}", "labels": labels}
        identity |= {"creationTimestamp": self._pods.now}
        references = [reference | {"uid": f"{space}/{owner.kind}/{owner.name}", "controller": True}]
        body = {"metadata": meta | identity | {"ownerReferences": references}, "spec": spec}
        pod = read_pod(self._admission.admitted(body, _TEMPLATE))
        if not check_only:
            self.claims += (claim for _, claim in claims)
            if pod.claims:
                self._pods.templates[pod.uid] = spec
            if resource is kinds.DEPLOYMENTS:
                self.selectors[space, owner] = workload.selector & selectors.from_labels(added)
        return pod

    def _wanted(self, workload: Workload) -> int:
        spec, below = workload.spec, workload.entry.below
        if workload.resource is kinds.JOBS:
            wanted = (
                0 if spec.suspend else min(spec.parallelism, spec.completions or spec.parallelism)
            )
        elif spec.replicas is None:  # left to an autoscaler
            wanted = below["spec"].get("replicas", 1) if below else len(workload.pods) or 1
        else:
            wanted = spec.replicas
        if wanted < 0:
            raise FieldError("spec.replicas", "must not be negative")
        return wanted

    def _has_changed(self, workload: Workload) -> bool:
        """Pods differ from their template by what webhooks add, so templates are compared first."""
        entry, name = workload.entry, (workload.namespace, workload.name)
        if not workload.pods or workload.resource not in _ROLLING:
            return False
        old = entry.below["spec"].get("template") if entry.below else None
        if workload.resource is kinds.DEPLOYMENTS:
            old = old or self._current_templates.get(name)
        if old is None and entry.is_stored:
            return False
        new = self.new_pod(workload, "", check_only=True)
        if old:
            return _essence(self.new_pod(workload, "", check_only=True, template=old)) != _essence(
                new
            )
        return not any(_outline(pod) == _outline(new) for pod in workload.pods)

    def _read(self, resource: Resource, name: Name, entry: Entry) -> Workload:
        spec = converted(entry.body.get("spec", {}), _Spec, "spec")
        selector = selector_of(resource, entry.body)
        pods = list(self._owned.get((name[0], resource.kind, name[1]), ()))
        if selector.requirements and not entry.is_stored:  # as pods written by hand have no owner
            orphans = self._orphans.get(name[0], {})
            alike = [pod for pod in orphans.values() if selector.matches(pod.identity.labels)]
            pods += (orphans.pop(pod.uid) for pod in alike[: spec.replicas])
        return Workload(resource, *name, entry, spec, selector, pods)

    def _deployment_of(self, name: Name, entry: Entry) -> Name | None:
        """A ReplicaSet's, if that was read too."""
        for owner in entry.body["metadata"].get("ownerReferences", ()):
            key = name[0], owner.get("name")
            if (
                owner.get("kind") == "Deployment"
                and key in self._inventory.entries[kinds.DEPLOYMENTS]
            ):
                return key
        return None

    def _index(self) -> None:
        sets, parents = self._inventory.of(resources.REPLICA_SETS), {}
        for name, entry in sorted(
            sets, key=lambda each: each[1].body["metadata"].get("creationTimestamp", "")
        ):
            parents[name] = parent = self._deployment_of(name, entry)
            spec = entry.body.get("spec")
            if parent and isinstance(spec, dict) and spec.get("replicas") and "template" in spec:
                self._current_templates[parent] = spec["template"]
        for pod in self._pods:
            space, owner = pod.namespace, pod.controller
            if pod.finished or pod.terminating:
                continue
            if owner is None:
                if pod.node_name:
                    self._orphans.setdefault(space, {})[pod.uid] = pod
                continue
            self._owned.setdefault((space, owner.kind, owner.name), []).append(pod)
            # Without its manifest, a ReplicaSet's name tells its Deployment's.
            guess = space, owner.name.rpartition("-")[0]
            if owner.kind == "ReplicaSet" and (parent := parents.get((space, owner.name), guess)):
                self._owned.setdefault((space, "Deployment", parent[1]), []).append(pod)


def selector_of(resource: Resource, body: Json) -> Selector:
    source = converted(body.get("spec", {}), dict, "spec").get("selector")
    if resource is resources.REPLICATION_CONTROLLERS:
        return selectors.from_labels(converted(source or {}, dict[str, str], "spec.selector"))
    return selectors.from_label_selector(
        converted(source or {}, wire.LabelSelector, "spec.selector")
    )


def _owner_and_labels(workload: Workload, name: str, template: Json) -> tuple[Controller, Json]:
    resource = workload.resource
    owner = Controller(resource.api_version, resource.kind, workload.name)
    revision = hashlib.sha256(msgspec.json.encode(template, order="sorted")).hexdigest()[
        :10
    ] * bool(name)
    if resource is kinds.DEPLOYMENTS:
        replica_set = structs.replace(owner, kind="ReplicaSet", name=f"{workload.name}-{revision}")
        return replica_set, {"pod-template-hash": revision}
    if resource is resources.STATEFUL_SETS:
        index = name.rpartition("-")[2]
        return owner, {
            "statefulset.kubernetes.io/pod-name": name,
            "apps.kubernetes.io/pod-index": index,
        }
    if resource is kinds.JOBS:
        return owner, {"job-name": workload.name, "batch.kubernetes.io/job-name": workload.name}
    return owner, {}


def _claims(workload: Workload, pod_name: str) -> Iterator[tuple[str, Json]]:
    """A StatefulSet's, each after the name of its volume."""
    for at, template in enumerate(workload.spec.volume_claim_templates):
        meta = converted(
            template.get("metadata", {}), wire.Metadata, f"spec.volumeClaimTemplates[{at}].metadata"
        )
        converted(template.get("spec", {}), ClaimSpec, f"spec.volumeClaimTemplates[{at}].spec")
        own = {
            "name": f"{meta.name}-{pod_name}",
            "namespace": workload.namespace,
            "annotations": meta.annotations,
        }
        yield meta.name, {"metadata": own, "spec": template.get("spec", {})}


def _essence(pod: Pod) -> object:
    rules = pod.node_rules, pod.neighbour_rules
    return pod.demand, rules, pod.identity, pod.priority, pod.claims, pod.group, pod.node_name


def _outline(pod: Pod) -> object:
    return pod.demand.requests, pod.node_rules.selector, pod.priority
