"""The nodes of a simulation: those that were read, the templates of pools, and copies."""

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import count, islice
from typing import NamedTuple

from msgspec import structs

from berth.errors import UserError, did_you_mean
from berth.model import kinds, wire
from berth.model.node import CONDITION_TAINTS, CORDON, HOSTNAME, MAX_NODES, Node, read_node
from berth.offline.input.document import FieldError, Json
from berth.offline.input.inventory import Entry, Inventory
from berth.offline.input.normalize import converted

# What a kubelet reports unless it is told otherwise.
_USUAL_POD_SLOTS = "110"
_MAX_POOL_SIZE = 100_000


class Template(NamedTuple):
    """A Node that only stands for those that its pool can add."""

    node: Node
    most: int


def read_nodes(inventory: Inventory) -> tuple[dict[str, Node], dict[str, Template]]:
    nodes, templates = {}, {}
    for (_, name), entry in inventory.of(kinds.NODES):
        with inventory.reading(entry):
            most = converted(entry.body, wire.Node).metadata.annotations.get(MAX_NODES)
            node = read_node(converted(completed(name, entry), wire.Node))
            if most is None:
                nodes[name] = node
            else:
                templates[name] = Template(_healthy(node), _most(most))
    return nodes, templates


def named(nodes: dict[str, Node], name: str, option: str) -> Node:
    name = name.removeprefix("node/")
    if name not in nodes:
        raise UserError(f"{option}: there is no node {name!r}{did_you_mean(name, nodes)}")
    return nodes[name]


def copies(model: Node, how_many: int, taken: Collection[str]) -> Iterator[Node]:
    """Yields copies of a node as if they had just joined: with no images, and not cordoned."""
    names = (f"{model.name}-new-{index}" for index in count(1))
    taints = tuple(each for each in model.taints if each.key != CORDON.key)
    for name in islice((each for each in names if each not in taken), how_many):
        labels = {**model.labels, HOSTNAME: name}
        yield structs.replace(
            model, name=name, labels=labels, taints=taints, cordoned=False, images={}
        )


def slices_for(added: Iterable[Node], like: str, model: Json) -> Iterator[tuple[str, Json]]:
    """Yields a named copy of a ResourceSlice for each added node, if it is that of their model."""
    spec = converted(model.get("spec", {}), dict, "spec")
    for node in added if spec.get("nodeName") == like else ():
        pool = converted(spec.get("pool", {}), dict, "spec.pool")
        own = {"nodeName": node.name, "pool": pool | {"name": f"{node.name}/{pool.get('name')}"}}
        yield f"{node.name}/{model['metadata']['name']}", model | {"spec": spec | own}


def _healthy(node: Node) -> Node:
    """A template may have been copied from a node that was not ready."""
    taints = tuple(each for each in node.taints if each.key not in CONDITION_TAINTS)
    return structs.replace(node, taints=taints, ready=True)


def _most(text: str) -> int:
    if re.fullmatch(r"\s*[0-9]{1,6}\s*", text) and int(text) <= _MAX_POOL_SIZE:
        return int(text)
    raise FieldError(
        f"metadata.annotations.{MAX_NODES}",
        f"{text!r} must be a number of nodes from 0 to {_MAX_POOL_SIZE}",
    )


def completed(name: str, entry: Entry) -> Json:
    """Returns a Node with what its kubelet, or the stored one below it, would add."""
    if entry.is_stored:
        return entry.body
    body, below = entry.body, entry.below or {"metadata": {}}
    status = body.get("status") or below.get("status", {})
    room = status.get("allocatable") or status.get("capacity", {})
    labels = (
        {HOSTNAME: name} | below["metadata"].get("labels", {}) | body["metadata"].get("labels", {})
    )
    return {
        "metadata": body["metadata"] | {"labels": labels},
        "spec": below.get("spec", {}) | body.get("spec", {}),
        "status": status | {"allocatable": {"pods": _USUAL_POD_SLOTS} | room},
    }
