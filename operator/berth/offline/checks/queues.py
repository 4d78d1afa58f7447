"""Finds what a Queue names that the input does not have, which is how a typo shows."""

from collections.abc import Collection, Iterator

from berth.cluster.quota.tree import lineage
from berth.errors import did_you_mean
from berth.model import kinds
from berth.model.devices.slices import class_resource
from berth.model.node import Node
from berth.model.queue import Queue, describe
from berth.model.selectors import NOTHING, Labels
from berth.offline.load import LoadedCluster
from berth.offline.validate.queue_tree import tree_problems


def check_queues(loaded: LoadedCluster) -> None:
    """Warns of the Queues that the user brought."""
    nodes = list(loaded.cluster.nodes.by_name.values())
    nodes += (template.node for template in loaded.node_templates.values())
    resources = {resource for node in nodes for resource in node.allocatable}
    resources.update(map(class_resource, loaded.device_classes))
    for name, entry in loaded.inventory.of(kinds.QUEUES):
        queue: Queue | None = loaded.objects[kinds.QUEUES].get(name)
        if queue and entry.is_change and not queue.problem:
            namespaces = loaded.cluster.namespaces.values()
            for problem in (*_selecting_none(queue, namespaces), *_absent(queue, nodes, resources)):
                loaded.inventory.warn(f"Queue {queue.name}: {problem}")
    _check_tree(loaded)


def _check_tree(loaded: LoadedCluster) -> None:
    """A fault that is neither above nor below a changed Queue is only a note."""
    inventory = loaded.inventory
    queues: dict[str, Queue] = {k: v for (_, k), v in loaded.objects[kinds.QUEUES].items()}
    changed = {name for (_, name), entry in inventory.of(kinds.QUEUES) if entry.is_change}
    above = {each for name in changed for each in lineage(name, queues)}
    for name, problem, _ in tree_problems(list(queues.values()), "the input"):
        is_changed = name in above or not changed.isdisjoint(lineage(name, queues))
        (inventory.warn if is_changed else inventory.note)(f"Queue {name}: {problem}")


def _selecting_none(queue: Queue, namespaces: Collection[Labels]) -> Iterator[str]:
    if queue.namespaces == NOTHING or any(map(queue.namespaces.matches, namespaces)):
        return
    wanted = [(r.key, v) for r in queue.namespaces.requirements for v in r.values]
    yield f"its namespaceSelector matches no namespace{_nearest(wanted, namespaces)}"


def _absent(queue: Queue, nodes: list[Node], resources: set[str]) -> Iterator[str]:
    for quota in queue.quotas:
        if not any(all(node.labels.get(k) == v for k, v in quota.nodes) for node in nodes):
            guess = _nearest(quota.nodes, [node.labels for node in nodes])
            yield f"its quota{describe(quota.nodes)} matches no node{guess}"
        for resource in sorted(dict(quota.guaranteed + quota.limit).keys() - resources):
            yield f"no node has the resource {resource}{did_you_mean(resource, resources)}"


def _nearest(wanted: Collection[tuple[str, str]], labelled: Collection[Labels]) -> str:
    present = {f"{key}={value}" for labels in labelled for key, value in labels.items()}
    absent = (each for key, value in wanted if (each := f"{key}={value}") not in present)
    return did_you_mean(next(absent, ""), present)
