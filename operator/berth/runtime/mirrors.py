"""Connects the mirrored resources, apart from pods, to the scheduler."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from berth.cluster.workloads import Workloads
from berth.kube import resources
from berth.kube.api import Api
from berth.kube.mirror import Key, Mirror
from berth.kube.resources import Resource
from berth.model import selectors, wire
from berth.model.budget import read_budget
from berth.model.group import History, read_group
from berth.model.membership import GroupRef
from berth.model.node import read_node
from berth.model.pod import Controller
from berth.model.selectors import Selector
from berth.model.usage import read_report
from berth.planner.scheduler import Scheduler

T = TypeVar("T", wire.SelectsByLabelMap, wire.SelectsByLabelSelector)


def mirrors(
    api: Api,
    scheduler: Scheduler,
    node_manifests: dict[str, bytes] | None,
    changed: Callable[[], None],
) -> list[Mirror[Any]]:
    def on_node(key: Key, node: wire.Node | None) -> None:
        scheduler.observe_node(key.name, read_node(node) if node else None)
        changed()

    def on_load(key: Key, load: wire.NodeLoad | None) -> None:
        scheduler.observe_load(key.name, read_report(load.report) if load else None)
        changed()

    def on_namespace(key: Key, namespace: wire.Object | None) -> None:
        scheduler.observe_namespace(key.name, namespace.metadata.labels if namespace else None)
        changed()

    def on_budget(key: Key, budget: wire.Budget | None) -> None:
        scheduler.observe_budget(key.namespace, key.name, read_budget(budget) if budget else None)
        changed()

    return [
        Mirror(api, resources.NODES, wire.Node, on_node, manifests=node_manifests),
        Mirror(api, resources.NODE_LOADS, wire.NodeLoad, on_load),
        Mirror(api, resources.NAMESPACES, wire.Object, on_namespace),
        Mirror(api, resources.BUDGETS, wire.Budget, on_budget),
        *(_foreign_groups(api, each, scheduler, changed) for each in resources.FOREIGN_GROUPS),
        *(_storage(api, each, scheduler, changed) for each in resources.STORAGE),
        *_workloads(api, scheduler.cluster.workloads),
    ]


def _foreign_groups(
    api: Api, resource: Resource, scheduler: Scheduler, changed: Callable[[], None]
) -> Mirror[wire.ForeignGroup]:
    def on_group(key: Key, group: wire.ForeignGroup | None) -> None:
        if group:
            body = msgspec.to_builtins(group) | {"apiVersion": resource.api_version}
            scheduler.gangs.observe_group(read_group(body), History())
        else:
            scheduler.gangs.group_gone(GroupRef(resource.group, key.namespace, key.name), key.uid)
        changed()

    return Mirror(api, resource, wire.ForeignGroup, on_group, optional=True)


def _storage(
    api: Api, resource: Resource, scheduler: Scheduler, changed: Callable[[], None]
) -> Mirror[wire.Object]:
    shape, observe = scheduler.storage.by_kind()[resource.kind]

    def on_object(key: Key, found: wire.Object | None) -> None:
        observe(key.namespace, key.name, found)
        changed()

    return Mirror(api, resource, shape, on_object)


def _workloads(api: Api, workloads: Workloads) -> list[Mirror[Any]]:
    def on_service(key: Key, service: wire.SelectsByLabelMap | None) -> None:
        workloads.set_service(key.namespace, key.name, service.spec.selector if service else None)

    def controllers(resource: Resource, shape: type[T], read: Callable[[T], Selector]) -> Mirror[T]:
        def on_controller(key: Key, found: T | None) -> None:
            owner = Controller(resource.api_version, resource.kind, key.name)
            node_name = found.spec.template.spec.node_name if found else ""
            workloads.set_controller(
                key.namespace, owner, read(found) if found else None, node_name
            )

        return Mirror(api, resource, shape, on_controller)

    return [
        Mirror(api, resources.SERVICES, wire.SelectsByLabelMap, on_service),
        controllers(resources.REPLICATION_CONTROLLERS, wire.SelectsByLabelMap, _from_map),
        controllers(resources.REPLICA_SETS, wire.SelectsByLabelSelector, _from_selector),
        controllers(resources.STATEFUL_SETS, wire.SelectsByLabelSelector, _from_selector),
    ]


def _from_map(owner: wire.SelectsByLabelMap) -> Selector:
    return selectors.from_labels(owner.spec.selector or {})


def _from_selector(owner: wire.SelectsByLabelSelector) -> Selector:
    return selectors.from_label_selector(owner.spec.selector)
