"""Connects the mirrored resources to the scheduler."""

from collections.abc import Callable
from typing import Any

from berth.kube import resources
from berth.kube.api import Api
from berth.kube.mirror import Key, Mirror, T
from berth.kube.resources import Resource
from berth.model import selectors, wire
from berth.model.node import read_node
from berth.model.pod import Controller, read_pod
from berth.model.selectors import Selector
from berth.planner.scheduler import Scheduler

_PLACED = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"


def mirrors(api: Api, scheduler: Scheduler, changed: Callable[[], None]) -> list[Mirror[Any]]:
    workloads = scheduler.cluster.workloads

    def on_pod(key: Key, pod: wire.Pod | None) -> None:
        scheduler.observe_placed(key.uid, read_pod(pod) if pod else None)
        changed()

    def on_node(key: Key, node: wire.Node | None) -> None:
        scheduler.observe_node(key.name, read_node(node) if node else None)
        changed()

    def on_namespace(key: Key, namespace: wire.Object | None) -> None:
        scheduler.observe_namespace(key.name, namespace.metadata.labels if namespace else None)
        changed()

    def on_service(key: Key, service: wire.SelectsByLabelMap | None) -> None:
        workloads.set_service(key.namespace, key.name, service.spec.selector if service else None)

    def controllers(resource: Resource, shape: type[T], read: Callable[[T], Selector]) -> Mirror[T]:
        def on_controller(key: Key, found: T | None) -> None:
            owner = Controller(resource.api_version, resource.kind, key.name)
            workloads.set_controller(key.namespace, owner, read(found) if found else None)

        return Mirror(api, resource, shape, on_controller)

    return [
        Mirror(api, resources.PODS, wire.Pod, on_pod, field_selector=_PLACED),
        Mirror(api, resources.NODES, wire.Node, on_node),
        Mirror(api, resources.NAMESPACES, wire.Object, on_namespace),
        Mirror(api, resources.SERVICES, wire.SelectsByLabelMap, on_service),
        controllers(resources.REPLICATION_CONTROLLERS, wire.SelectsByLabelMap, _from_map),
        controllers(resources.REPLICA_SETS, wire.SelectsByLabelSelector, _from_selector),
        controllers(resources.STATEFUL_SETS, wire.SelectsByLabelSelector, _from_selector),
    ]


def _from_map(owner: wire.SelectsByLabelMap) -> Selector:
    return selectors.from_labels(owner.spec.selector or {})


def _from_selector(owner: wire.SelectsByLabelSelector) -> Selector:
    return selectors.from_label_selector(owner.spec.selector)
