"""Gives a history's Queues parents and a memory, and protects some of its work.

It draws from a generator of its own, so that the rest of each seed's history stays as it is.
"""

from collections import Counter
from random import Random

from msgspec.structs import replace

from tests.simulation.history import Delete, Disturb, Policy, Queue, Quota, Work

FEATURES = {
    "tree": (0.45, "queues"),
    "parents' limits": (0.4, "tree"),
    "broken tree": (0.15, "tree"),
    "memory": (0.4, "queues"),
    "protected work": (0.3, "queues"),
    "protecting policy": (0.4, "protected work"),
}
_SHAPES = (
    {"qa": "dept", "qb": "dept"},
    {"qa": "dept", "qc": "dept"},
    {"qa": "dept", "qb": "dept", "qc": "dept"},
    {"qa": "dept", "qb": "lab"},
    {"qa": "dept", "qb": "dept", "qc": "org", "dept": "org"},
    {"qa": "lab", "qb": "dept", "lab": "dept"},
    {"qb": "qa"},
    {"qc": "qb", "qb": "dept", "qa": "dept"},
)


def organised(steps, seed, features):
    """Returns the new history, and adds to `features`."""
    random = Random(f"organisation {seed}")
    for name, (chance, needs) in FEATURES.items():
        if random.random() < chance and needs in features:
            features.add(name)
    organisation = _Organisation(random, features)
    return [replace(step, event=each) for step in steps for each in organisation.of(step.event)]


class _Organisation:
    def __init__(self, random, features):
        self._random, self._features = random, features
        self._parents = random.choice(_SHAPES) if "tree" in features else {}
        self._drawn, self._queues, self._lent = {}, {}, {}

    def of(self, event):
        """Yields the events that take the place of one."""
        if isinstance(event, Queue):
            self._drawn[event.name] = event
            yield from self._with_ancestors(event.name)
        elif isinstance(event, Work):
            yield replace(event, is_protected=self._chance(0.3, "protected work"))
            if self._chance(0.15, "protecting policy"):
                space = self._random.choice([event.namespace, event.namespace, ""])
                yield Policy("protection", protects=space) if space else Delete("protection")
            if self._chance(0.1, "protected work"):
                yield Disturb(f"w{self._random.randint(0, int(event.name[1:]))}", 0, "protect")
            if self._chance(0.15, "broken tree"):
                yield from self._break_or_mend()
        else:
            yield event

    def _chance(self, chance, feature):
        return feature in self._features and self._random.random() < chance

    def _with_ancestors(self, name):
        """Parents come first, or each edit would begin with a broken tree."""
        edits = []
        while name:
            edits.append(self._queue(name))
            name = self._parents.get(name)
        return reversed(edits)

    def _queue(self, name):
        random, queue = self._random, self._drawn.get(name, Queue(name))
        parent, quotas, self._lent[name] = self._parents.get(name, ""), queue.quotas, Counter()
        children = [each for each in self._queues.values() if each.parent == name]
        if children:
            quotas = self._quotas_of_a_parent(queue, children)
        if parent and random.random() < 0.4:  # Its guarantees go to its parent.
            self._lent[name] = _guarantees(quotas)
            quotas = tuple(replace(q, guaranteed=0) for q in quotas if q.limit is not None)
        half_life = random.choice([None, 0, 60, 600, 600]) if "memory" in self._features else None
        self._queues[name] = replace(queue, parent=parent, quotas=quotas, half_life=half_life)
        return self._queues[name]

    def _quotas_of_a_parent(self, queue, children):
        random, own = self._random, _guarantees(queue.quotas)
        total = sum((self._all_guaranteed(each.name) for each in children), own)
        is_silent = not own and not any(self._lent[each.name] for each in children)
        is_silent &= random.random() < 0.5
        quotas = []
        for (resource, model), amount in sorted(total.items()):
            if not model:
                amount += sum(v for (k, on), v in total.items() if k == resource and on)
            amount -= self._chance(0.2, "broken tree")
            limit = amount + random.choice([0, 0, 1, 4])
            limit = limit if self._chance(0.7, "parents' limits") else None
            quotas.append(Quota(resource, 0 if is_silent else amount, limit, model))
        return tuple(each for each in quotas if each.guaranteed or each.limit is not None)

    def _all_guaranteed(self, name):
        if own := _guarantees(self._queues[name].quotas) + self._lent[name]:
            return own
        below = (each.name for each in self._queues.values() if each.parent == name)
        return sum(map(self._all_guaranteed, below), Counter())

    def _break_or_mend(self):
        if parents := sorted(self._queues.keys() & self._parents.values()):
            queue = self._queues[self._random.choice(parents)]
            cycle = replace(queue, parent=self._random.choice(sorted(self._queues)))
            yield self._random.choice([Delete(queue.name), cycle, queue, queue])


def _guarantees(quotas):
    return +Counter({(each.resource, each.model): each.guaranteed for each in quotas})
