"""The Queues as a tree: who is below whom, what each level is guaranteed, and what is amiss.

Use is booked to accounts. A Queue's name is the account of its own namespaces' pods. A Queue with
children has a second one, for its whole subtree, in which its own pods are like one more child.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec import structs

from berth.cluster.quota.node_sets import QuotaKey, is_inside, total_inside
from berth.model.quantity import format_quantity
from berth.model.queue import Queue, Quota, describe
from berth.model.schemas.queue import DEFAULT_HALF_LIFE_SECONDS, MAX_LEVELS

NO_QUEUE = ""
"""The account of the namespaces without a Queue."""

PARENT_NOT_FOUND = "ParentNotFound"

_SUBTREE = "/"  # No object's name has one.
_MAX_NAMES_OF_A_CYCLE = 8


class Limit(NamedTuple):
    account: str
    key: QuotaKey
    most: int


class Misplaced(NamedTuple):
    """Why a Queue has no place in the tree."""

    reason: str
    message: str


def queue_of_account(account: str) -> str:
    return account.removesuffix(_SUBTREE)


def lineage(name: str, queues: Mapping[str, Queue]) -> list[str]:
    """Returns a Queue and those above it as they are written, even if they make no valid tree."""
    names: dict[str, None] = {}
    while name in queues and name not in names:
        names[name], name = None, queues[name].parent
    return list(names)


class QueueTree:
    """It is made anew whenever a Queue changes."""

    def __init__(self, queues: Iterable[Queue]) -> None:
        self.queues = {each.name: each for each in queues}
        """A misplaced Queue has that as its `problem` here."""
        self.misplaced: dict[str, Misplaced] = {}
        """Their pods wait, since a limit may be out of reach. None that runs is reclaimed."""
        self.children: dict[str, list[str]] = {}
        self.ancestors: dict[str, tuple[str, ...]] = {}
        """Each Queue's parent, and so on upward."""
        self.guaranteed: dict[str, dict[QuotaKey, float]] = {}
        """By account."""
        self.overcommitted: dict[str, str] = {}
        """Says how, for each Queue that is guaranteed less than its children together."""
        self.past_limit: dict[str, str] = {}
        """The same for its limit. That holds whatever they reclaim, so they still may."""
        self.accounts: dict[str, tuple[str, ...]] = {NO_QUEUE: (NO_QUEUE,)}
        """Those to which each Queue's own pods are booked, from its own upward."""
        self.limits: dict[str, tuple[Limit, ...]] = {}
        """All that bind each Queue's own pods."""
        self.weights: dict[str, int] = {}
        """By account."""
        for name in sorted(self.queues):
            self._place(name)
        for name, (_, message) in self.misplaced.items():
            queue = self.queues[name]
            self.queues[name] = structs.replace(queue, problem=queue.problem or message)
        for name in sorted(self.queues, key=lambda each: -len(self.ancestors[each])):
            self._open_accounts(name)

    def whole(self, name: str) -> str:
        """Returns the account of a Queue together with all below it."""
        return name + _SUBTREE if name in self.children else name

    def above(self, name: str) -> tuple[str, ...]:
        """Returns the accounts that a Queue's own pods share with others, the narrowest first."""
        return self.accounts[name][1:]

    def branches(self, one: str, other: str) -> tuple[str, str]:
        """Returns the accounts by which two Queues are compared: the widest that only one is in."""
        ours, theirs = self.accounts[one], self.accounts[other]
        shared = len({*ours} & {*theirs})
        return ours[-1 - shared], theirs[-1 - shared]

    def entries(self, name: str) -> list[Quota]:
        """Returns the entries of a Queue's quotas, and those of its ancestors'."""
        names = (name, *self.ancestors[name]) if name in self.queues else ()
        return [quota for each in names for quota in self.queues[each].quotas]

    def half_life(self, name: str) -> int:
        written = (self.queues[each].half_life for each in (name, *self.ancestors[name]))
        return next((each for each in written if each is not None), DEFAULT_HALF_LIFE_SECONDS)

    def overcommitted_above(self, name: str) -> str:
        """Returns the nearest Queue, from this one upward, that promises more than it has."""
        names = (name, *self.ancestors[name]) if self.overcommitted else ()
        return next((each for each in names if each in self.overcommitted), "")

    def top_down(self, below: str = "") -> Iterator[str]:
        """Yields each Queue just before those below it, and siblings by name."""
        tops = self.children.get(below, ()) if below else self._roots()
        for name in tops:
            yield name
            yield from self.top_down(name)

    def _roots(self) -> list[str]:
        return [name for name, ancestors in self.ancestors.items() if not ancestors]

    def _place(self, name: str) -> None:
        path, self.ancestors[name] = [name], ()
        while parent := self.queues[path[-1]].parent:
            if fault := self._fault(path, parent):
                self.misplaced[name] = fault
                return
            path.append(parent)
        if len(path) > MAX_LEVELS:
            self.misplaced[name] = _TOO_DEEP
        elif len(path) > 1:
            self.ancestors[name] = tuple(path[1:])
            self.children.setdefault(path[1], []).append(name)

    def _fault(self, path: list[str], parent: str) -> Misplaced | None:
        whose = "its parent" if len(path) == 1 else "its ancestor"
        if parent not in self.queues:
            return Misplaced(PARENT_NOT_FOUND, f"{whose}, Queue {parent}, does not exist")
        if parent in path:
            cycle = " -> ".join([*path[path.index(parent) :], parent])
            return Misplaced("ParentCycle", f"its parents form a cycle: {cycle}")
        if self.queues[parent].problem:
            return Misplaced("ParentInvalid", f"{whose}, Queue {parent}, is unusable")
        return _TOO_DEEP if len(path) >= _MAX_NAMES_OF_A_CYCLE else None

    def _open_accounts(self, name: str) -> None:
        """Those of its children must be open."""
        queue, whole = self.queues[name], self.whole(name)
        upward = [(self.whole(each), self.queues[each]) for each in (name, *self.ancestors[name])]
        self.accounts[name] = tuple(dict.fromkeys([name, *(account for account, _ in upward)]))
        self.limits[name] = tuple(
            Limit(account, (quota.nodes, resource), most)
            for account, each in upward
            for quota in each.quotas
            for resource, most in quota.limit
        )
        self.weights[name], self.weights[whole] = 1, queue.weight
        written: dict[QuotaKey, float] = {}
        for labels, guaranteed, _ in queue.quotas:
            for resource, amount in guaranteed:
                written[labels, resource] = max(written.get((labels, resource), 0), amount)
        if whole != name:
            written, left = self._divide(name, written)
            self._check_limits(name)
            self.guaranteed[name] = {k: v for k, v in left.items() if v > 0 and queue.has_pods}
        self.guaranteed[whole] = {key: amount for key, amount in written.items() if amount}

    def _check_limits(self, name: str) -> None:
        children = [self.guaranteed[self.whole(each)] for each in self.children[name]]
        for account, key, most in self.limits[name]:
            is_own = account == self.whole(name)
            if is_own and (promised := sum(total_inside(each, key) for each in children)) > most:
                self.past_limit[name] = _overpromised(name, key, promised, "its limit is", most)

    def _divide(
        self, name: str, written: dict[QuotaKey, float]
    ) -> tuple[dict[QuotaKey, float], dict[QuotaKey, float]]:
        """Returns what a parent's subtree is guaranteed, and what its children leave of that.

        Where the parent is silent, the subtree has the sum of the children's guarantees.
        """
        children = [self.guaranteed[self.whole(each)] for each in self.children[name]]
        whole, left = dict(written), {}
        for key in sorted(written.keys() | {key for each in children for key in each}):
            if key not in written and any(is_inside(key, wider) for wider in written):
                continue
            promised = sum(total_inside(each, key) for each in children)
            if not any(is_inside(narrower, key) for narrower in written):
                whole[key] = promised
                continue
            own = total_inside(written, key)
            if key in written:
                left[key] = own - promised
            if promised > own and name not in self.overcommitted:
                self.overcommitted[name] = _overpromised(name, key, promised, "it has only", own)
        return whole, left


def _overpromised(name: str, key: QuotaKey, promised: float, words: str, own: float) -> str:
    more, less = (format_quantity(key[1], int(each)) for each in (promised, own))
    return (
        f"the children of Queue {name} are guaranteed {more} {key[1]}{describe(key[0])} in all,"
        f" but {words} {less}"
    )


_TOO_DEEP = Misplaced("TooDeep", f"its parents make a tree of more than {MAX_LEVELS} levels")
