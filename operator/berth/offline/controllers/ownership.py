"""Which pods each workload has, and which it would adopt."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from berth.model import kinds, selectors, wire
from berth.model.frameworks.table import RAY_CLUSTER, RAY_JOB, RAY_SERVICE
from berth.model.kinds import Kind
from berth.model.pod import Controller, Pod
from berth.model.selectors import Selector
from berth.offline.controllers.pods import LoadedPods
from berth.offline.input.document import FieldError, Json
from berth.offline.input.fields import Field
from berth.offline.input.inventory import Inventory, Name
from berth.offline.input.normalize import converted

_Key = tuple[str, str, str]

_CLUSTER_OF_A_RAY_JOB = re.compile(r"(.+?)(?:-raycluster)?-[a-z0-9]{5}")


class Ownership:
    """An index of the input's pods by their controllers, and by those controllers' own."""

    def __init__(self, inventory: Inventory, pods: LoadedPods) -> None:
        self._inventory = inventory
        self._owned: dict[_Key, list[Pod]] = {}
        self._with_successes: set[_Key] = set()
        self._orphans: dict[tuple[str, ...], dict[str, Pod]] = {}
        """The pods with no controller, by namespace, and by namespace and each label."""
        self._keys: dict[tuple[str, Controller], list[_Key]] = {}
        self._selectors: dict[str, list[tuple[Name, Selector, bool]]] = {}
        self.running_templates: dict[Name, Json] = {}
        """For each Deployment, the template of its newest ReplicaSet that has replicas."""
        self.deployment_of = dict(self._read_replica_sets())
        for pod in pods:
            self._index(pod)

    def pods_of(self, kind: Kind, name: Name) -> list[Pod]:
        """Returns the pods that have neither ended nor are being deleted."""
        return list(self._owned.get(_key(kind.group, kind.name, *name), ()))

    def has_succeeded(self, kind: Kind, name: Name) -> bool:
        """Whether any of its pods has."""
        return _key(kind.group, kind.name, *name) in self._with_successes

    def adopt(self, space: str, selector: Selector, accepts: Callable[[Pod], bool]) -> list[Pod]:
        exact = (r for r in selector.requirements if r.operator == "In" and len(r.values) == 1)
        keys = [(space,), *((space, each.key, *each.values) for each in exact)]
        fewest = min((self._orphans.get(key, {}) for key in keys), key=len)
        adopted = [p for p in fewest.values() if selector.matches(p.identity.labels) and accepts(p)]
        for pod in adopted:
            for key in _orphan_keys(pod):
                self._orphans[key].pop(pod.uid, None)
        return adopted

    def _read_replica_sets(self) -> Iterator[tuple[Name, Name | None]]:
        """Yields each ReplicaSet, the oldest first, with its Deployment if that was read too."""
        deployments = self._inventory.entries[kinds.DEPLOYMENTS]
        sets = self._inventory.parsed(kinds.REPLICA_SETS, wire.Object)
        for name, found in sorted(sets, key=lambda each: each[1].metadata.creation_timestamp or ""):
            entry, owners = (
                self._inventory.entries[kinds.REPLICA_SETS][name],
                found.metadata.owner_references,
            )
            parents = ((name[0], each.name) for each in owners if each.kind == "Deployment")
            parent = next((each for each in parents if each in deployments), None)
            if not owners and found.metadata.labels:
                parent = self._adopter(name[0], found.metadata.labels, is_stored=entry.is_stored)
            spec = entry.body.get("spec")
            if parent and isinstance(spec, dict) and spec.get("replicas") and "template" in spec:
                self.running_templates[parent] = spec["template"]
            yield name, parent

    def _adopter(self, space: str, labels: dict[str, str], *, is_stored: bool) -> Name | None:
        """Returns the Deployment that would adopt a ReplicaSet. It adopts no pods itself."""
        if not self._selectors:
            for name, entry in self._inventory.of(kinds.DEPLOYMENTS):
                with suppress(FieldError):  # It is reported when the Deployment is read.
                    found = name, selector_of(kinds.DEPLOYMENTS, entry.body), entry.is_stored
                    self._selectors.setdefault(name[0], []).append(found)
        for name, selector, is_settled in self._selectors.get(space, ()):
            if (
                not (is_settled and is_stored)
                and selector.requirements
                and selector.matches(labels)
            ):
                return name
        return None

    def _index(self, pod: Pod) -> None:
        is_live = not pod.finished and not pod.terminating
        if pod.controller is None:
            for key in _orphan_keys(pod) if is_live else ():
                self._orphans.setdefault(key, {})[pod.uid] = pod
            return
        owner = pod.namespace, pod.controller
        if (keys := self._keys.get(owner)) is None:
            keys = self._keys[owner] = list(self._owners(*owner))
        if is_live:
            for each in keys:
                self._owned.setdefault(each, []).append(pod)
        elif pod.phase == "Succeeded":
            self._with_successes.update(keys)

    def _owners(self, space: str, owner: Controller) -> Iterator[_Key]:
        """Yields a pod's controller, and the workload that made that one."""
        own = _key(owner.api_version.rpartition("/")[0], owner.kind, space, owner.name)
        yield own
        if own[0] == kinds.REPLICA_SETS.name:
            # Without its manifest, a ReplicaSet's name tells its Deployment's.
            by_name = space, owner.name.rpartition("-")[0]
            if parent := self.deployment_of.get((space, owner.name), by_name):
                yield kinds.DEPLOYMENTS.name, *parent
        elif own[0] == kinds.JOBS.name:
            job = self._inventory.entries[kinds.JOBS].get((space, owner.name))
            for each in job.body["metadata"].get("ownerReferences", ()) if job else ():
                if each.get("kind") == kinds.CRON_JOBS.name:
                    yield kinds.CRON_JOBS.name, space, each.get("name", "")
        elif owner.kind == RAY_CLUSTER.kind and (of := _CLUSTER_OF_A_RAY_JOB.fullmatch(owner.name)):
            for above in (kinds.FRAMEWORKS[RAY_JOB], kinds.FRAMEWORKS[RAY_SERVICE]):
                yield _key(above.group, above.name, space, of[1])


def _key(api_group: str, kind: str, namespace: str, name: str) -> _Key:
    """Other projects have a Job or a StatefulSet too."""
    return f"{kind}.{api_group}" if "." in api_group else kind, namespace, name


def _orphan_keys(pod: Pod) -> list[tuple[str, ...]]:
    return [(pod.namespace,), *((pod.namespace, *label) for label in pod.identity.labels.items())]


def selector_of(kind: Kind, body: Json) -> Selector:
    spec = converted(body.get("spec", {}), dict, "spec")
    source = spec.get("selector") or {}
    if kind is kinds.REPLICATION_CONTROLLERS:
        source = source or Field.of(body).at("spec.template.metadata.labels").value
        return selectors.from_labels(converted(source, dict[str, str], "spec.selector"))
    return selectors.from_label_selector(converted(source, wire.LabelSelector, "spec.selector"))
