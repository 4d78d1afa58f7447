"""Which Queue each namespace is in, and what each Queue uses. Trials change it as pods do.

Where a method takes a `queue` by name, any account of `tree.py` will do.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import structs

from berth.cluster.indexes.query_index import add_to
from berth.cluster.indexes.rows import Mask, Vector
from berth.cluster.nodes import Nodes
from berth.cluster.pacing import Pacer
from berth.cluster.policies import Policies
from berth.cluster.quota.accounting import Accounting
from berth.cluster.quota.books import Books, add_charges
from berth.cluster.quota.guarantees import Guarantees, Use
from berth.cluster.quota.membership import QueueIndex, precedence
from berth.cluster.quota.node_sets import NodeClass, NodeSets, QuotaKey
from berth.cluster.quota.shared_claims import Book
from berth.cluster.quota.tree import NO_QUEUE, Limit, QueueTree
from berth.model.pod import Pod
from berth.model.queue import NodeLabels, Queue
from berth.model.requests import Amounts, Requests
from berth.model.selectors import Identity, Labels

Gone = Counter[tuple[Book, str, str]]
"""How many pods of each shared claim are taken to be gone."""

# A deleted namespace may still have pods, so only a recount can forget it.
_MAX_DELETED_NAMESPACES = 10_000


class StaleBooksError(RuntimeError):
    """The books were read between a change of the Queues and the recount that it calls for."""

    def __init__(self) -> None:
        super().__init__("the Queues have changed, and their use has not been counted yet")


class Ceiling(NamedTuple):
    """What keeps an attempt within its Queue's guarantee."""

    resources: frozenset[str]
    """A pod that asks for none of these may go anywhere."""
    nodes: Mask
    amounts: Sequence[tuple[QuotaKey, float]]
    account: str


class _Held(NamedTuple):
    book: Book
    identity: Identity
    demand: Requests
    is_protected_by_itself: bool


class Quotas:
    """Only the resources that some Queue names are counted, on the sets that it names them for."""

    def __init__(
        self,
        nodes: Nodes,
        namespaces: Mapping[str, Labels],
        pods: Mapping[str, Pod],
        policies: Policies,
        pacer: Pacer,
    ) -> None:
        self._nodes = nodes
        self._namespaces = namespaces
        self._pods = pods
        self._pacer = pacer
        self._policies = policies
        self._observed: dict[str, Queue] = {}
        self.by_name: dict[str, Queue] = {}
        self.tree = QueueTree(())
        """As of the last recount."""
        self._resources: set[str] = set()
        """All that a node has had, or a Queue has named."""
        self.accounting = Accounting(self._present_share, self.name_of, self._resources)
        self.changed: set[str] = set()
        """The accounts whose turn may have changed, for the scheduling queue to take."""
        self.epoch = 0
        """Rises whenever all must be counted anew."""
        self.is_stale = False
        self.ceiling: Ceiling | None = None
        """That of the present requester."""
        self._index = QueueIndex(())
        self._sets = NodeSets((), nodes)
        self._guarantees = Guarantees({}, self._sets, self.tree)
        self._shrunk: Guarantees | None = None
        self._queue_of: dict[str, Queue | None] = {}
        """The Queue under which each namespace is booked. Only a recount changes it."""
        self._books = Books(self.tree, self._sets, self.accounting, self.changed)
        self._has_new_capacity = False
        self._holds: dict[str, Counter[_Held]] = {}
        """By node."""
        self._promises: dict[Hashable, tuple[str, Use]] = {}
        self._promised: defaultdict[str, Counter[QuotaKey]] = defaultdict(Counter)
        self._overdue: set[str] = set()
        self._reachable: set[str] = set()
        nodes.rows.on_growth(lambda: self._sets.forget_layout())

    # What is observed

    def observe(self, name: str, uid: str, queue: Queue | None) -> bool:
        """Returns whether that changes anything, which a new status does not."""
        if queue is None:
            self.accounting.queue_gone(name)
            del self._observed[name], self.by_name[name]
        else:
            is_new = self.accounting.queue_seen(name, uid, queue.stored)
            queue = structs.replace(queue, stored=None)
            if not is_new and self._observed[name] == queue:
                return False
            self._observed[name] = self.by_name[name] = queue
        self.outdate()
        return True

    def advance(self, now: float) -> None:
        """Takes the time of the changes that follow. No trial may be open."""
        if self.by_name and not self.is_stale:
            self.changed.update(self.accounting.settle(self._pods))
        if moved := self.accounting.advance(now):
            self.changed.update(moved)

    def catch_up(self, now: float) -> None:
        """Also takes the nodes' changes into the shares, which is too slow to do after each."""
        if self._has_new_capacity:
            self._has_new_capacity = False
            self.accounting.changed.update(self._books.over)
        self.advance(now)

    def outdate(self) -> None:
        self.is_stale = True
        self.epoch += 1

    def namespace_changed(self, name: str) -> None:
        has_moved = name in self._queue_of and self._queue_of[name] is not self._find_queue(name)
        if has_moved or len(self._queue_of) > len(self._namespaces) + _MAX_DELETED_NAMESPACES:
            self.outdate()

    def node_changed(self, name: str, pods: Sequence[Pod]) -> None:
        node = self._nodes.by_name.get(name)
        is_reachable = node is not None and node.is_reachable
        is_booked_anew = self._is_counting and (
            is_reachable != (name in self._reachable)
            or self._sets.class_of(name) != self._sets.by_its_labels(name)
        )
        if is_booked_anew:
            self._count_on(name, pods, -1)
        self._sets.node_changed(name, is_in_use=bool(pods) or name in self._holds)
        self._shrunk = None
        (self._reachable.add if is_reachable else self._reachable.discard)(name)
        if is_booked_anew:
            self._count_on(name, pods, +1)
        self._resources.update(node.allocatable if node else ())
        self.changed.update(self.tree.weights)
        self._has_new_capacity = True

    def set_overdue(self, uid: str, *, is_overdue: bool) -> None:
        """Takes whether a pod is past its grace period. On a dead node it then counts no more."""
        if is_overdue != (uid in self._overdue):
            pods = [self._pods[uid]] if uid in self._pods else []
            for pod in pods:
                self.count(pod, -1)
            self._overdue ^= {uid}
            for pod in pods:
                self.count(pod, +1)

    def count(self, pod: Pod, sign: int) -> None:
        if self._is_counting and not (pod.terminating and self.is_written_off(pod)):
            self._enter(Book.BOUND, pod.namespace, pod.demand, pod.node_name, sign)
            if pod.terminating:
                self._enter(Book.TERMINATING, pod.namespace, pod.demand, pod.node_name, sign)
            if (is_protected := self.is_protected(pod)) or pod.is_never_reclaimed:
                self._enter(Book.PROTECTED, pod.namespace, pod.demand, pod.node_name, sign)
            if is_protected and not pod.terminating:
                self._enter(Book.SPARED, pod.namespace, pod.demand, pod.node_name, sign)

    def count_hold(self, book: Book, pod: Pod, sign: int) -> None:
        asks = pod.is_never_reclaimed or pod.wants_protection
        add_to(
            self._holds, pod.node_name, held := _Held(book, pod.identity, pod.demand, asks), sign
        )
        if self._is_counting:
            self._enter_hold(held, pod.node_name, sign)

    def count_promise(self, gang: Hashable, queue: str, amounts: Use) -> None:
        """Replaces what is charged for a gang's promise. A recount forgets it."""
        if old := self._promises.pop(gang, None):
            for account in self.tree.accounts[old[0]]:
                self._promised[account] -= Counter(old[1])
                self.changed.add(account)
        if amounts:
            self._promises[gang] = queue, amounts
            for account in self.tree.accounts[queue]:
                self._promised[account].update(amounts)
                self.changed.add(account)

    def recount(self) -> None:
        self.tree = QueueTree(self._pacer.paced(sorted(self._observed.values(), key=precedence)))
        self.by_name = dict(self.tree.queues)
        queues = self.by_name.values()
        self._index = QueueIndex(each for each in self._pacer.paced(queues) if each.has_pods)
        self._sets = NodeSets(self._pacer.paced(queues), self._nodes)
        self._guarantees = Guarantees(self.tree.guaranteed, self._sets, self.tree)
        self._resources.update(self._sets.resources)
        self._shrunk = None
        for records in (self._queue_of, self._promises, self._promised):
            records.clear()
        self.is_stale = False
        self._count_all()

    def audit(self) -> int:
        """Counts all anew from the objects. Returns how many Queues' use that changes."""
        if not self._is_counting:
            return 0
        before = self._totals()
        self._queue_of.clear()
        self._sets.forget_nodes()
        self._count_all()
        return len({queue for (_, queue, _), _ in before.items() ^ self._totals().items()})

    # What may be asked

    def of(self, namespace: str) -> Queue | None:
        if not self.by_name:
            return None
        if namespace not in self._queue_of:
            self._queue_of[namespace] = self._find_queue(namespace)
        return self._queue_of[namespace]

    def name_of(self, namespace: str) -> str:
        queue = self.of(namespace)
        return queue.name if queue else NO_QUEUE

    @property
    def sets(self) -> NodeSets:
        self._check()
        return self._sets

    @property
    def guarantees(self) -> Guarantees:
        """Those that are written."""
        self._check()
        return self._guarantees

    @property
    def shrunk(self) -> Guarantees:
        """Those that the usable nodes can keep."""
        self._shrunk = self._shrunk or self.guarantees.shrunk(self._pacer)
        return self._shrunk

    def keeps_only_its_guarantee(self, account: str) -> bool:
        """A quick test that its share is 0, whatever is held for whom. False may be wrong."""
        return not (account in self._books.over or self._holds or self._promises)

    def accounts_of(self, namespace: str) -> tuple[str, ...]:
        """Returns the accounts to which a namespace's pods are booked, from its Queue's upward."""
        return self.tree.accounts[self.name_of(namespace)]

    def is_protected(self, pod: Pod) -> bool:
        """Whether an annotation or a policy asks that the pod is not reclaimed."""
        return pod.wants_protection or self.is_protected_by_policy(pod.identity)

    def is_protected_by_policy(self, pod: Identity) -> bool:
        return self._policies.may_protect and not self._policies.effective(pod).is_reclaimable

    def is_written_off(self, pod: Pod) -> bool:
        return pod.uid in self._overdue and pod.node_name not in self._reachable

    def bound(self, queue: str) -> Use:
        """Returns what the Queue's pods take, those that are terminating included."""
        self._check()
        return self._books.bound[queue]

    def protected(self, queue: str) -> Use:
        """Returns what is taken by, or held for, those of its pods that are never reclaimed."""
        self._check()
        return self._books.uses[Book.PROTECTED][queue]

    def spared(self, queue: str) -> Use:
        """Returns what its pods take that have asked for protection, and are not terminating."""
        self._check()
        return self._books.uses[Book.SPARED].get(queue, {})

    def staying(self, queue: str) -> Use:
        """Returns what the Queue's pods take that are not terminating."""
        bound, leaving = self.bound(queue), self._books.uses[Book.TERMINATING].get(queue)
        return {k: v - leaving.get(k, 0) for k, v in bound.items()} if leaving else bound

    def kept(
        self,
        queue: str,
        without: Iterable[tuple[Book, Pod]] = (),
        gang: Hashable = None,
        *,
        with_reservation: bool = True,
    ) -> Use:
        """Returns all that the Queue keeps from others, but for some holds and a gang's promise."""
        bound, books = self.bound(queue), self._books.uses
        if not (self._holds or self._promises):
            return bound
        beside = (
            books[Book.FIRM].get(queue),
            books[Book.RESERVED].get(queue) if with_reservation else None,
        )
        if not (beside[0] or beside[1] or self._promised.get(queue)):
            return bound
        use = Counter(bound)
        for each in (*beside, self._promised.get(queue)):
            use.update(each)
        use.subtract(self._promises[gang][1] if gang in self._promises else {})
        gone: Gone = Counter()
        for book, pod in without:
            self.charge(use, pod.node_name, self.freed_by(pod, gone, book), -1)
        return use

    def limits(self, queue: Queue) -> Iterator[tuple[QuotaKey, int]]:
        """Yields each limit that binds the Queue's pods, less what other Queues use of it."""
        for account, key, most in self.tree.limits[queue.name]:
            if account != queue.name:
                most -= self.against_limit(account, key) - self.against_limit(queue.name, key)
            yield key, most

    def limits_passed(
        self, queue: str, requests: Amounts, gang: Hashable
    ) -> Iterator[tuple[Limit, int]]:
        """Yields the limits that these requests would take the Queue past, and by how much."""
        self._check()
        asked, is_plain = dict(requests), not (self._holds or self._promises)
        for limit in self.tree.limits[queue]:
            account, key, most = limit
            if amount := asked.get(key[1]):
                bound = self._books.bound[account].get(key, 0)
                used = bound if is_plain else self.against_limit(account, key, gang)
                if used + amount > most:
                    yield limit, used + amount - most

    def against_limit(self, queue: str, key: QuotaKey, gang: Hashable = None) -> int:
        """Returns the Queue's use as the present requester sees it, but for its gang's promise."""
        used = self.bound(queue).get(key, 0)
        if queue in self._books.seen:
            used += self._books.seen[queue].get(key, 0)
        if queue in self._promised:
            own = self._promises.get(gang)
            used += self._promised[queue][key] - (own[1].get(key, 0) if own else 0)
        return used

    def within_limits(
        self, queue: Queue, resource: str, amount: int, room: Vector, gang: Hashable
    ) -> dict[NodeClass, int]:
        """Spreads as much of an amount over each node's room as the Queue's limits allow."""
        classes, left = self.sets.layout.classes, dict[NodeLabels, int]()
        for key, most in self.limits(queue):
            if key[1] == resource:
                unused = max(most - self.against_limit(queue.name, key, gang), 0)
                left[key[0]] = min(left.get(key[0], unused), unused)
        totals, parts = classes.totals(room), {}
        limited = {where: left.keys() & where for where in self.sets.layout.all_classes}
        for where in sorted(limited, key=lambda each: len(limited[each])):
            most = min([int(totals[classes.id_of[where]]), *map(left.__getitem__, limited[where])])
            if part := min(amount, most):
                parts[where], amount = part, amount - part
                left |= {labels: left[labels] - part for labels in limited[where]}
        return parts

    def borrows(self, queue: Queue) -> bool:
        """Whether it or an ancestor takes more on some set of nodes than is written for that."""
        written = self.guarantees.of
        return any(
            used > written[account].get(key, 0)
            for account in self.tree.accounts[queue.name]
            for key, used in self.bound(account).items()
        )

    def gaining_from(self, queue: str) -> Iterator[str]:
        """Yields the accounts in which less use by a Queue may let other work start or reclaim."""
        yield queue
        limited = {each.account for each in self.tree.limits.get(queue, ())}
        for account in self.tree.accounts.get(queue, ())[1:]:
            use, guaranteed = self.bound(account), self.tree.guaranteed[account]
            if account in limited or any(use.get(k, 0) <= v for k, v in guaranteed.items()):
                yield account

    def asked_by(self, pod: Pod, resource: str, book: Book = Book.BOUND) -> int:
        """Returns what one more pod adds. What other pods pay for a claim is not paid again."""
        asked = pod.demand.of(resource)
        for name, amounts in pod.demand.shared:
            paid = self.paid(pod.namespace, name, book)
            asked -= min(dict(amounts).get(resource, 0), paid[resource])
        return asked

    def paid(self, namespace: str, claim: str, book: Book = Book.BOUND) -> Counter[str]:
        found = self._books.shared.get((namespace, claim))
        return found.charged(book) if found else Counter()

    def freed_by(self, pod: Pod, gone: Gone, book: Book = Book.BOUND) -> Amounts:
        """Returns what a counted pod frees after those in `gone`, and adds it to them.

        The devices of a shared claim go with its last pod.
        """
        freed = pod.demand.charged
        for name, amounts in pod.demand.shared:
            freed += tuple((resource, -amount) for resource, amount in amounts)
            gone[key := (book, pod.namespace, name)] += 1
            if (claim := self._books.shared.get(key[1:])) and gone[key] == claim.pods(book):
                freed += tuple(claim.charged(book).items())
        return freed

    def charge(self, use: dict[QuotaKey, int], node: str, requests: Amounts, times: int) -> None:
        """Adds requests on a node to a copy of a Queue's use."""
        add_charges(use, self._sets.charges(self._sets.class_of(node), requests), times)

    @property
    def _is_counting(self) -> bool:
        return not self.is_stale and bool(self.by_name)

    def _check(self) -> None:
        if self.is_stale:
            raise StaleBooksError

    def _totals(self) -> dict[tuple[Book, str, QuotaKey], int]:
        books = self._books.uses.items()
        uses = self._pacer.paced((book, *each) for book, uses in books for each in uses.items())
        return {(book, queue, k): v for book, queue, use in uses for k, v in use.items()}

    def _count_all(self) -> None:
        self.accounting.begin_anew(self.tree)
        self._books = Books(self.tree, self._sets, self.accounting, self.changed)
        for pod in self._pacer.paced(self._pods.values() if self.by_name else ()):
            self.count(pod, +1)
        for node_name in self._pacer.paced(self._holds if self.by_name else ()):
            self._count_on(node_name, (), +1)
        self.changed.update(self.tree.weights)

    def _count_on(self, node_name: str, pods: Iterable[Pod], sign: int) -> None:
        for pod in pods:
            self.count(pod, sign)
        for held, count in self._holds.get(node_name, {}).items():
            self._enter_hold(held, node_name, sign * count)

    def _enter_hold(self, held: _Held, node: str, times: int) -> None:
        book, identity, demand, is_protected = held
        self._enter(book, identity.namespace, demand, node, times)
        if book is Book.SEEN and (is_protected or self.is_protected_by_policy(identity)):
            self._enter(Book.PROTECTED, identity.namespace, demand, node, times)

    def _enter(self, book: Book, space: str, demand: Requests, node: str, times: int) -> None:
        self._books.enter(
            book, self.name_of(space), space, demand, self._sets.class_of(node), times
        )

    def _present_share(self, account: str) -> float:
        return self._books.share(account, self._guarantees)

    def _find_queue(self, namespace: str) -> Queue | None:
        labels = self._namespaces.get(namespace)
        return None if labels is None else self._index.selecting(labels)
