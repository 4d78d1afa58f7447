"""Reads each pool's template, with all that comes with one of its nodes."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from berth.cluster import node_matching
from berth.cluster.nodes import Nodes
from berth.model import kinds
from berth.model.kinds import Kind
from berth.model.node import Node
from berth.model.pod import Lifetime, Pod
from berth.offline.controllers import daemons, nodes
from berth.offline.input.document import Json
from berth.offline.input.inventory import Entry, Inventory
from berth.offline.input.normalize import read_as
from berth.offline.load import LoadedCluster, Options

# These decide which daemons a node gets, and what those ask for.
_FOR_DAEMONS = kinds.DAEMON_SETS, kinds.PRIORITY_CLASSES, kinds.RUNTIME_CLASSES, kinds.LIMIT_RANGES

Part = tuple[Kind, str, Any]
"""An object without a namespace: its kind, its name, and its value for the planner."""


class Pool(NamedTuple):
    template: Node
    most: int
    daemons: list[Pod]
    slices: list[Json]
    attach_limits: Any
    """Its CSINode, or None."""

    @property
    def name(self) -> str:
        return self.template.name

    def parts_of(self, node: Node) -> Iterator[Part]:
        """Yields a copy of the template, and then the objects that describe it further."""
        yield kinds.NODES, node.name, node
        if self.attach_limits is not None:
            yield kinds.CSI_NODES, node.name, self.attach_limits
        for model in self.slices:
            for name, body in nodes.slices_for([node], self.name, model):
                yield kinds.RESOURCE_SLICES, name, read_as(kinds.RESOURCE_SLICES, body)


def read_pools(inventory: Inventory) -> list[Pool]:
    _, templates = nodes.read_nodes(inventory)
    if not templates:
        return []
    own_daemons = daemons_of_new_nodes(inventory, templates)
    limits = {name: value for (_, name), value in inventory.values(kinds.CSI_NODES)}
    slices = [entry.body for _, entry in inventory.of(kinds.RESOURCE_SLICES)]
    return [
        Pool(
            node,
            most,
            own_daemons[name],
            [each for each in slices if each.get("spec", {}).get("nodeName") == name],
            limits.get(name),
        )
        for name, (node, most) in templates.items()
    ]


def daemons_of_new_nodes(inventory: Inventory, names: Collection[str]) -> dict[str, list[Pod]]:
    """Returns the daemons that each of these Nodes would get if it joined the cluster.

    Where the input lacks a DaemonSet, one of its pods stands for it.
    """
    apart = Inventory(inventory.namespace)
    for kind in _FOR_DAEMONS:
        apart.entries[kind] = dict(inventory.entries[kind])
    for name in names:
        entry = inventory.entries[kinds.NODES]["", name]
        body = nodes.completed(name, entry)
        body = body | {"metadata": body["metadata"] | {"annotations": {}}}
        apart.entries[kinds.NODES]["", name] = Entry(entry.document._replace(body=body), False)
    loaded = LoadedCluster(apart, Options(), lambda: None)
    found: dict[str, list[Pod]] = {name: [] for name in names}
    for pod in loaded.pods:
        for name in pod.node_rules.named_nodes or ():
            found[name].append(pod)
    for pod in _without_daemon_set(inventory):
        for name in _suiting(pod, loaded.cluster.nodes):
            found[name].append(pod)
    return found


def daemons_on(node_name: str, models: list[Pod], now: str) -> list[Pod]:
    """Returns pods like these that are on the node, since its daemons come with it."""
    owned = ((pod, pod.controller.name) for pod in models if pod.controller)
    return [
        daemons.for_node(pod, f"{owner}-{node_name}", node_name, now).on(node_name)
        for pod, owner in owned
    ]


def _without_daemon_set(inventory: Inventory) -> list[Pod]:
    by_owner = {
        (pod.namespace, pod.controller.name): pod
        for pod in inventory.stored_pods.values()
        if pod.lifetime is Lifetime.DAEMON and pod.controller and not pod.finished
    }
    known = inventory.entries[kinds.DAEMON_SETS]
    return [by_owner[owner] for owner in sorted(by_owner) if owner not in known]


def _suiting(daemon: Pod, new: Nodes) -> list[str]:
    """Its affinity names its own node, so only its nodeSelector and tolerations tell."""
    suits = node_matching.selected(new, daemon.node_rules.selector)
    taints = node_matching.untolerated(new, daemon.node_rules, node_matching.BLOCKING)
    suits = suits if taints is None else suits & (taints == 0)
    return [name for name in new.by_name if suits[new.rows.by_name[name]]]
