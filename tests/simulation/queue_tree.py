"""The checker's view of the Queues as a tree, worked out from a history's values alone."""

from dataclasses import dataclass, field

from tests.simulation.history import Quota

_MOST_LEVELS = 5


@dataclass(eq=False)
class Level:
    """The pods of one Queue, or of a whole subtree, and the quotas that hold for them together."""

    name: str
    queues: set[str]
    quotas: tuple[Quota, ...]
    weight: int = 1
    reclaim: str = "Guarantee"
    min_run: int = 0
    above: list["Level"] = field(default_factory=list)
    is_misplaced: bool = False
    promises_too_much: bool = False

    @property
    def upward(self):
        return [self, *self.above]

    @property
    def may_reclaim(self):
        return self.reclaim != "Never" and not any(each.promises_too_much for each in self.upward)

    def apart_from(self, other):
        """Returns its levels that another Queue, or work without one, is not in."""
        return [each for each in self.upward if other is None or each not in other.above]


def levels_of(queues):
    """Returns the level of each Queue's own pods, by name."""
    parents = {name: _ancestors(name, queues) for name in queues}
    own, whole = {}, {}
    for name in sorted(queues, key=lambda each: -len(parents[each] or ())):
        queue = queues[name]
        children = [whole[each] for each in queues if (parents[each] or [""])[0] == name]
        own[name] = whole[name] = Level(
            name, {name}, queue.quotas, queue.weight, queue.reclaim, queue.min_run
        )
        own[name].is_misplaced = parents[name] is None
        if children:
            whole[name] = _subtree(own[name], children)
            for each in whole[name].queues:
                own[each].above.append(whole[name])
    return own


def _ancestors(name, queues):
    found = []
    while name := queues[name].parent:
        found.append(name)
        if name not in queues or len(found) == _MOST_LEVELS:
            return None
    return found


def _subtree(own, children):
    """Leaves the parent's own pods what is not promised to its children."""
    names = {own.name}.union(*(each.queues for each in children))
    level = Level(f"all of {own.name}", names, own.quotas, own.weight)
    written = {(q.resource, q.model): q.guaranteed for q in own.quotas if q.guaranteed}
    below = {(q.resource, q.model) for each in children for q in each.quotas if q.guaranteed}
    own.quotas, own.weight = (), 1
    for resource, model in sorted(below | written.keys()):
        promised = sum(_inside(each.quotas, resource, model) for each in children)
        has = _inside([Quota(k, v, None, on) for (k, on), v in written.items()], resource, model)
        if has:
            level.promises_too_much |= promised > has
        elif (resource, "") not in written:
            level.quotas += (Quota(resource, promised, None, model),)
        if (resource, model) in written and has > promised:
            own.quotas += (Quota(resource, has - promised, None, model),)
    return level


def _inside(quotas, resource, model):
    amounts = {q.model: q.guaranteed for q in quotas if q.resource == resource and q.guaranteed}
    if model:
        return amounts.get(model, 0)
    return max(amounts.pop("", 0), sum(amounts.values()))
