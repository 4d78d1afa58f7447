"""Finds the Queues that the API server accepts one by one, but that make no sound tree."""

from collections.abc import Iterator, Sequence

from berth.cluster.quota.tree import PARENT_NOT_FOUND, QueueTree
from berth.errors import did_you_mean
from berth.model.queue import Queue


def tree_problems(
    queues: Sequence[Queue], source: str = "these files"
) -> Iterator[tuple[str, str, bool]]:
    """Yields a Queue's name, its problem, and whether that is one whatever else the cluster has."""
    tree = QueueTree(queues)
    for name, (reason, message) in tree.misplaced.items():
        parent = tree.queues[name].parent
        if reason != PARENT_NOT_FOUND:
            yield name, f"spec.parent: {message}", True
        elif parent not in tree.queues:
            hint = did_you_mean(parent, [each for each in tree.queues if each != name])
            yield name, f"spec.parent: Queue {parent} is not in {source}{hint}", False
    for name, message in (tree.past_limit | tree.overcommitted).items():
        yield name, message, True
    parents = {each.parent for each in queues}
    for queue in queues:
        if not queue.has_pods and queue.name not in parents:
            yield queue.name, f"it has no namespaceSelector, and no child in {source}", False
