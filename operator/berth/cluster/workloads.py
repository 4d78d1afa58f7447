"""The workloads that pods belong to: their Services, controllers and unready replicas."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from berth.cluster.indexes.query_index import QueryIndex, discard_from
from berth.model import selectors
from berth.model.gangs.workload import Workload
from berth.model.limits import MAX_SELECTOR_REQUIREMENTS
from berth.model.pod import Controller, Pod
from berth.model.selectors import EVERYTHING, ControllerSpec, PodQuery, Scope, Selector
from berth.model.wire import OwnerReference

_NO_CONTROLLER = ControllerSpec(EVERYTHING)
# Owner references can form a loop. A LeaderWorkerSet's worker is four steps from the top.
_MAX_OWNERS = 8
# Every placement tries these selectors. A pod that has more is spread by its controller alone.
_MAX_SERVICES = 256


class Workloads:
    """The Services and controllers, which decide a pod's default spreading and its top owner."""

    def __init__(self, placed: Mapping[str, Pod]) -> None:
        self._placed = placed
        self._controllers: dict[tuple[str, Controller], ControllerSpec] = {}
        self._owner_of: dict[str, OwnerReference] = {}
        """By a controller's UID."""
        self._incomplete: dict[str, set[Controller]] = {}
        """By namespace, the controllers that have yet to create some replicas."""
        self._services: dict[tuple[str, str], PodQuery] = {}
        self._service_counts: Counter[PodQuery] = Counter()
        self._service_index: QueryIndex[PodQuery] = QueryIndex()

    def set_controller(
        self, namespace: str, owner: Controller, spec: ControllerSpec | None
    ) -> None:
        if old := self._controllers.pop((namespace, owner), None):
            self._owner_of.pop(old.uid, None)
            discard_from(self._incomplete, namespace, owner)
        if spec:
            self._controllers[namespace, owner] = spec
            if spec.uid and spec.owner:
                self._owner_of[spec.uid] = spec.owner
            if spec.missing:
                self._incomplete.setdefault(namespace, set()).add(owner)

    def set_job(self, old: Workload | None, new: Workload | None) -> None:
        """A JobSet's restart makes its Jobs anew, so limits and cooldowns must go by the set."""
        if old and old.place and old.kind == "Job":
            self._owner_of.pop(old.uid, None)
        if new and new.place and new.kind == "Job" and new.owner:
            self._owner_of[new.uid] = new.owner

    def set_service(self, namespace: str, name: str, labels: selectors.Labels | None) -> None:
        key = (namespace, name)
        if old := self._services.pop(key, None):
            self._service_counts[old] -= 1
            if not self._service_counts[old]:
                del self._service_counts[old]
                self._service_index.remove(old, old)
        if labels and len(labels) <= MAX_SELECTOR_REQUIREMENTS:
            query = PodQuery(selectors.from_labels(labels), (Scope(frozenset([namespace])),))
            self._services[key] = query
            self._service_counts[query] += 1
            self._service_index.add(query, query)

    def siblings(self, pod: Pod) -> Selector | None:
        """Selects the pods that share the pod's controller and all its Services, if it has any."""
        selector = self._controller_of(pod).selector
        index = self._service_index
        is_affordable = index.count_candidates(pod.identity, {}) <= _MAX_SERVICES
        if is_affordable and (services := index.matching(pod.identity, {})):
            # They all match the pod, so no two requirements that differ have the same key.
            by_key = {each.key: each for query in services for each in query.selector.requirements}
            selector &= Selector(tuple(by_key[key] for key in sorted(by_key)))
        return selector if selector.requirements else None

    def names_the_node(self, pod: Pod) -> bool:
        """Whether the pod's template sets nodeName, so that its replacement skips scheduling."""
        return bool(self._controller_of(pod).node_name)

    def owners(self, pod: Pod) -> list[OwnerReference]:
        """Returns the pod's controller, and that one's own, such as a Deployment."""
        if (owner := pod.controller) is None:
            return []
        own = OwnerReference(owner.api_version, owner.kind, owner.name, pod.owner_uid)
        return [each for each in (own, self._controller_of(pod).owner) if each]

    def top_owner(self, owner_uid: str) -> str:
        """Returns the UID of the last owner that is known above a controller, or else its own."""
        for _ in range(_MAX_OWNERS):
            if owner := self._owner_of.get(owner_uid):
                owner_uid = owner.uid
            elif (pod := self._placed.get(owner_uid)) and pod.owner_uid:
                owner_uid = pod.owner_uid
            else:
                break
        return owner_uid

    def incomplete(self, namespace: str) -> Iterator[ControllerSpec]:
        """Yields the controllers that have yet to create some of their replicas."""
        return (self._controllers[namespace, each] for each in self._incomplete.get(namespace, ()))

    def _controller_of(self, pod: Pod) -> ControllerSpec:
        if pod.controller is None:
            return _NO_CONTROLLER
        return self._controllers.get((pod.namespace, pod.controller), _NO_CONTROLLER)


class UnreadyReplicas:
    """The UIDs of each controller's replicas that do not serve. Trials do not change it."""

    def __init__(self) -> None:
        self._by_namespace: dict[str, dict[str, set[str]]] = {}
        self._place_of: dict[str, tuple[str, str]] = {}

    def by_owner(self, namespace: str) -> Mapping[str, Collection[str]]:
        return self._by_namespace.get(namespace, {})

    def set_pod(self, uid: str, pod: Pod | None) -> None:
        if place := self._place_of.pop(uid, None):
            namespace, owner_uid = place
            discard_from(self._by_namespace[namespace], owner_uid, uid)
            if not self._by_namespace[namespace]:
                del self._by_namespace[namespace]
        if pod and pod.owner_uid and _counts_as_unready(pod):
            self._place_of[uid] = pod.namespace, pod.owner_uid
            by_owner = self._by_namespace.setdefault(pod.namespace, {})
            by_owner.setdefault(pod.owner_uid, set()).add(uid)


def _counts_as_unready(pod: Pod) -> bool:
    """Whether the pod counts as an unready replica.

    A terminating pod does not, since its replacement counts instead. The exception is a
    StatefulSet's, whose replacement must wait for it to be gone.
    """
    if pod.terminating:
        return pod.is_stateful
    return not pod.ready
