"""The pods of a simulation before it starts: those that were read, and those that would be made."""

from collections.abc import Iterator
from itertools import count

from msgspec import structs

from berth.model import kinds
from berth.model.eviction_blockers import EvictionBlocker
from berth.model.pod import Pod, read_pod
from berth.model.selectors import identity
from berth.offline.admission.ledger import Ledger
from berth.offline.admission.pods import Admission, Admitted
from berth.offline.admission.validation import mistakes_in_resources
from berth.offline.input.document import FieldError, Json
from berth.offline.input.inventory import Entry, Inventory, Name

_READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


class LoadedPods:
    """The pods to load, which the simulated controllers add to and remove from."""

    def __init__(self, inventory: Inventory, admission: Admission, now: str) -> None:
        self.now = now
        self.by_name = dict(inventory.stored_pods)
        self.before = [pod for pod in self.by_name.values() if pod.node_name]
        """The pods that have a node, as they were read."""
        self.removed: list[Pod] = []
        """The placed pods that go because their workload is updated or scaled down."""
        self.asked_for: set[str] = set()
        """The UIDs of unbound pods that were written by hand, and so are planned in any case."""
        self.brought: set[str] = set()
        """The UIDs of pods that would surely not be there without the change."""
        self.applied: set[str] = set()
        """The UIDs of all new pods that come from the user's manifests."""
        self.recurring: set[str] = set()
        """The UIDs of the pods of a CronJob's next run, where its template has not changed."""
        self.templates: dict[str, Json] = {}
        """By UID, the spec of each pod that has claims and has not been stored."""
        self.refused: dict[Name, str] = {}
        """Why the API server would not create a pod that was written by hand."""
        self.ledger = Ledger(inventory, admission.limit_ranges)
        new = []
        for name, entry in inventory.of(kinds.PODS):
            with inventory.reading(entry):
                pod, admitted = self._read(name, entry.body, admission)
                if name in self.by_name or not (entry.is_stored or pod.node_name):
                    new.append((entry, pod, admitted))
                else:  # It tells what there is, so it has been admitted.
                    self._take(entry, pod)
                    self.before += [pod] if pod.node_name else []
        self.ledger.open(list(self))
        for entry, pod, admitted in new:
            self._create(inventory, entry, pod, admitted)

    def __iter__(self) -> Iterator[Pod]:
        return iter(self.by_name.values())

    def add(self, pod: Pod) -> None:
        self.by_name[pod.namespace, pod.name] = pod

    def remove(self, pod: Pod, *, is_replaced: bool = True) -> None:
        if self.by_name.get((pod.namespace, pod.name)) is pod:
            del self.by_name[pod.namespace, pod.name]
            self.ledger.release(pod)
            if pod.node_name and is_replaced:
                self.removed.append(pod)

    def free_names(self, namespace: str, prefix: str) -> Iterator[str]:
        names = (f"{prefix}-{index}" for index in count())
        return (name for name in names if (namespace, name) not in self.by_name)

    def _read(self, name: Name, body: Json, admission: Admission) -> tuple[Pod, Admitted]:
        meta = {"uid": "/".join(name), "creationTimestamp": self.now} | body["metadata"]
        is_placed = isinstance(body.get("spec"), dict) and body["spec"].get("nodeName")
        admitted = admission.admitted(
            {"status": _READY if is_placed else {}} | body | {"metadata": meta}
        )
        try:
            pod = read_pod(admitted.pod)
        except ValueError as error:
            raise FieldError("spec", str(error)) from error
        if pod.controller and not pod.owner_uid:
            pod = structs.replace(pod, owner_uid=f"{pod.namespace}/{pod.controller}")
        self.ledger.describe(pod, admitted.resources)
        return pod, admitted

    def _create(self, inventory: Inventory, entry: Entry, pod: Pod, admitted: Admitted) -> None:
        if running := self.by_name.get((pod.namespace, pod.name)):
            is_alike = running.demand == pod.demand and named_claims(running) == named_claims(pod)
            if is_alike and pod.node_name in ("", running.node_name):
                return
            self.remove(running)
        for mistake in mistakes_in_resources(admitted.resources):
            inventory.warn(f"{entry.document}: the API server would refuse it: {mistake}")
        if refusal := admitted.refusal or self.ledger.admit_pod(pod):
            self.refused[pod.namespace, pod.name] = refusal.report(inventory, entry, "it")
        else:
            self._take(entry, pod)
            self.brought.add(pod.uid)
            self.applied.add(pod.uid)

    def _take(self, entry: Entry, pod: Pod) -> None:
        self.add(pod)
        if not pod.node_name:
            self.asked_for.add(pod.uid)
        if pod.claims:
            self.templates[pod.uid] = entry.body["spec"]


def named_claims(pod: Pod) -> list[tuple[str, str]]:
    """Returns the ResourceClaims and templates that its spec names."""
    return [(each.template, "" if each.template else each.name) for each in pod.claims_in_spec]


def successor(pod: Pod, name: str, uid: str, now: str) -> Pod:
    """Returns a new pending pod like this one, as its controller would make it."""
    unsupported = pod.unsupported or (
        f"pod is one {EvictionBlocker.UNSUPPORTED}"
        * (EvictionBlocker.UNSUPPORTED in pod.eviction_blockers)
    )
    return structs.replace(
        pod.on(""),
        name=name,
        uid=uid,
        created=now,
        identity=identity(pod.namespace, pod.identity.labels, False),
        phase="Pending",
        ready=False,
        nominated_node="",
        arrived="",
        started="",
        deletion_due="",
        unsupported=unsupported,
        # It would get an ephemeral volume of its own, where the old one could be had.
        claims=tuple(each._replace(is_generated=False) for each in pod.claims),
    )
