"""What Services and controllers say about their pods, such as whom they spread from."""

from berth.cluster.query_index import QueryIndex
from berth.model import selectors
from berth.model.pod import Controller, Pod
from berth.model.query import PodQuery, Scope
from berth.model.selectors import EVERYTHING, Selector


class Workloads:
    def __init__(self) -> None:
        self._controllers: dict[tuple[str, Controller], Selector] = {}
        self._naming_nodes: set[tuple[str, Controller]] = set()
        self._services: dict[tuple[str, str], PodQuery] = {}
        self._service_index: QueryIndex[tuple[str, str]] = QueryIndex()

    def set_controller(
        self, namespace: str, owner: Controller, selector: Selector | None, node_name: str = ""
    ) -> None:
        """`node_name` is that in the pod template."""
        (self._naming_nodes.add if node_name else self._naming_nodes.discard)((namespace, owner))
        if selector is None:
            self._controllers.pop((namespace, owner), None)
        else:
            self._controllers[namespace, owner] = selector

    def set_service(self, namespace: str, name: str, labels: selectors.Labels | None) -> None:
        key = (namespace, name)
        if old := self._services.pop(key, None):
            self._service_index.remove(old, key)
        if labels:
            query = PodQuery(selectors.from_labels(labels), (Scope(frozenset([namespace])),))
            self._services[key] = query
            self._service_index.add(query, key)

    def siblings(self, pod: Pod) -> Selector | None:
        """Selects the pods that share the pod's controller and all its Services, if it has any."""
        selector = EVERYTHING
        if pod.controller:
            selector = self._controllers.get((pod.namespace, pod.controller), EVERYTHING)
        for key in sorted(self._service_index.matching(pod.identity, {})):
            selector &= self._services[key].selector
        return selector if selector.requirements else None

    def names_the_node(self, pod: Pod) -> bool:
        """If so, the pod's replacement comes to no scheduler."""
        return (pod.namespace, pod.controller) in self._naming_nodes
