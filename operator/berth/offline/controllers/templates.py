"""Makes pods from a workload's template."""

import hashlib
from collections.abc import Hashable
from functools import cached_property
from typing import NamedTuple

import msgspec

from berth.model import kinds, selectors, wire
from berth.model.frameworks.table import RAY_REPLICA
from berth.model.gangs.workload import Place, place_in, place_of
from berth.model.pod import Controller, Pod, read_pod
from berth.model.selectors import Selector
from berth.model.storage.wire import ClaimSpec
from berth.offline.admission.pods import Admission
from berth.offline.admission.refusal import Denial
from berth.offline.admission.resources import PodResources
from berth.offline.controllers.allowance import Allowance
from berth.offline.controllers.pods import LoadedPods
from berth.offline.controllers.table import LAYOUTS
from berth.offline.controllers.volumes import default_class, with_class
from berth.offline.controllers.workloads import Workload
from berth.offline.input.document import Json
from berth.offline.input.inventory import Inventory
from berth.offline.input.normalize import converted

_REVISION = "pod-template-hash"


class Made(NamedTuple):
    """A pod that a controller would ask for, before any quota has been asked."""

    pod: Pod
    resources: PodResources
    refusal: Denial | None


class Templates:
    """Makes pods from templates, and collects the objects that would be made along with them."""

    def __init__(self, inventory: Inventory, admission: Admission, pods: LoadedPods) -> None:
        self._admission = admission
        self._pods = pods
        self._claim_names = set(inventory.entries[kinds.CLAIMS])
        self._default_class = default_class(inventory)
        self.allowance = Allowance()
        self.replica_sets: dict[tuple[str, Controller], Selector] = {}
        """The selectors of the ReplicaSets that Deployments would make."""
        self.claims: list[Json] = []
        """The PersistentVolumeClaims that StatefulSets would make."""

    def sample(self, workload: Workload, template: Json) -> Made:
        """Returns a pod with no name and no revision, only to compare with another."""
        return self._made(workload, template, "", "")

    def new_pod(self, workload: Workload, name: str) -> Made:
        """Returns a pod for the caller to add. Its claims are made first, and may be refused."""
        template = workload.spec.template
        revision = hashlib.sha256(msgspec.json.encode(template, order="sorted")).hexdigest()[:10]
        made = self._made(workload, template, name, revision)
        pod = made.pod
        self._pods.ledger.describe(pod, made.resources)
        if refusal := self._make_claims(workload, name):
            return made._replace(refusal=refusal)
        if pod.claims:
            self._pods.templates[pod.uid] = _pod_spec(workload, template, name)
        if workload.kind is kinds.DEPLOYMENTS and pod.controller:
            selector = workload.selector & selectors.from_labels({_REVISION: revision})
            self.replica_sets[pod.namespace, pod.controller] = selector
        return made

    def _make_claims(self, workload: Workload, pod_name: str) -> Denial | None:
        for claim in _claims(workload, pod_name).values():
            key = workload.namespace, claim["metadata"]["name"]
            if key not in self._claim_names:
                if refusal := self._pods.ledger.admit_claim(with_class(claim, self._default_class)):
                    return refusal._replace(cause=f"for the claim {key[1]}, {refusal.cause}")
                self._claim_names.add(key)
                self.claims.append(claim)
        return None

    def _made(self, workload: Workload, template: Json, name: str, revision: str) -> Made:
        space, path = workload.namespace, workload.path
        meta = converted(template.get("metadata", {}), dict, f"{path}.metadata")
        labels = converted(meta.get("labels", {}), dict, f"{path}.metadata.labels")
        owner, labels = _owner(workload, revision), labels | _added_labels(workload, name, revision)
        if name and (
            place := place_in(owner["apiVersion"], owner["kind"], owner["name"], space, labels)
        ):
            labels |= self._labels_of_siblings(place)
        own = {
            "name": name,
            "namespace": space,
            "uid": f"{space}/{name}",
            "creationTimestamp": self._pods.now,
            "labels": labels,
            "ownerReferences": [owner],
        }
        body = {"metadata": meta | own, "spec": _pod_spec(workload, template, name)}
        admitted = self._admission.admitted(body, path)
        return Made(read_pod(admitted.pod), admitted.resources, admitted.refusal)

    def _labels_of_siblings(self, place: Place) -> dict[str, str]:
        """Returns the hashes and counters that its controller has given the rest of its gang."""
        own = self._siblings.get((place.gang, place.role, place.copy))
        labels = pod.identity.labels if (pod := own or self._siblings.get(place.gang)) else {}
        return place.framework.labels_from(labels, is_of_its_job=own is not None)

    @cached_property
    def _siblings(self) -> dict[Hashable, Pod]:
        """It is first read once all the pods that must go have been removed."""
        found: dict[Hashable, Pod] = {}
        for pod in self._pods:
            if not (pod.finished or pod.terminating) and (place := place_of(pod)):
                found[place.gang] = found[place.gang, place.role, place.copy] = pod
        return found


def _pod_spec(workload: Workload, template: Json, name: str) -> Json:
    """A claim template takes the place of the pod template's volume of the same name."""
    spec = converted(template.get("spec", {}), dict, f"{workload.path}.spec")
    volumes = converted(spec.get("volumes", []), list[Json], f"{workload.path}.spec.volumes")
    claims = _claims(workload, name)
    mounts = [
        {"name": volume, "persistentVolumeClaim": {"claimName": claim["metadata"]["name"]}}
        for volume, claim in claims.items()
    ]
    return spec | {"volumes": [v for v in volumes if str(v.get("name")) not in claims] + mounts}


def _owner(workload: Workload, revision: str) -> Json:
    kind, name = workload.kind, workload.name
    if kind is kinds.DEPLOYMENTS:
        kind, name = kinds.REPLICA_SETS, f"{name}-{revision}"
    applied = workload.entry.below or workload.entry.body
    if kind not in kinds.WORKLOADS:
        name, applied = workload.origin.document.meta("name"), workload.origin.as_applied
        kind = kinds.FRAMEWORKS[inner] if (inner := LAYOUTS[kind].wraps) else kind
    owner = {"apiVersion": kind.api_version, "kind": kind.name, "controller": True}
    uid = applied["metadata"].get("uid") if kind is workload.kind else None
    return owner | {"name": name, "uid": uid or f"{workload.namespace}/{kind.name}/{name}"}


def _added_labels(workload: Workload, name: str, revision: str) -> dict[str, str]:
    if workload.kind is kinds.STATEFUL_SETS:
        index = name.rpartition("-")[2]
        own = {"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": index}
        return own | {key: start + index for key, start in workload.indexed_labels.items()}
    if workload.hosts and name:
        return {RAY_REPLICA: str(int(name.rpartition("-")[2]) // workload.hosts)}
    if workload.kind is kinds.JOBS:
        return {"job-name": workload.name, "batch.kubernetes.io/job-name": workload.name}
    return {_REVISION: revision} if workload.kind is kinds.DEPLOYMENTS else {}


def _claims(workload: Workload, pod_name: str) -> dict[str, Json]:
    """Returns a pod's claims, by the name of their volume."""
    claims = {}
    holder = workload.path.rpartition(".")[0]
    for at, template in enumerate(workload.spec.volume_claim_templates):
        path, spec = f"{holder}.volumeClaimTemplates[{at}]", template.get("spec", {})
        meta = converted(template.get("metadata", {}), wire.Metadata, f"{path}.metadata")
        converted(spec, ClaimSpec, f"{path}.spec")
        own = {"name": f"{meta.name}-{pod_name}", "namespace": workload.namespace}
        claims[meta.name] = {"metadata": own | {"annotations": meta.annotations}, "spec": spec}
    return claims
