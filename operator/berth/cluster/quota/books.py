"""The running totals of each account. `ledger.py` says what is entered in them, and reads them."""

from collections import defaultdict
from collections.abc import Iterable

from berth.cluster.quota.accounting import Accounting
from berth.cluster.quota.guarantees import Guarantees
from berth.cluster.quota.node_sets import NodeClass, NodeSets, QuotaKey
from berth.cluster.quota.shared_claims import Book, SharedClaim
from berth.cluster.quota.tree import QueueTree
from berth.model.requests import Amounts, Requests


class Books:
    """They are opened anew for each recount."""

    def __init__(
        self, tree: QueueTree, sets: NodeSets, accounting: Accounting, changed: set[str]
    ) -> None:
        """Each account in which something is entered is added to `changed`."""
        self._tree, self._sets, self._accounting, self._changed = tree, sets, accounting, changed
        self.uses = {book: defaultdict[str, dict[QuotaKey, int]](dict) for book in Book}
        self.bound, self.seen = self.uses[Book.BOUND], self.uses[Book.SEEN]
        self.shared: dict[tuple[str, str], SharedClaim] = {}
        self.over: set[str] = set()
        """All accounts whose pods take more of something than is written, and some that did."""

    def enter(
        self, book: Book, queue: str, space: str, demand: Requests, where: NodeClass, times: int
    ) -> None:
        """Books pods of a namespace to their Queue and its ancestors."""
        self._book(book, queue, where, demand.charged, times)
        for name, amounts in demand.shared:
            self._book(book, queue, where, amounts, -times)
            claim = self.shared.setdefault((space, name), SharedClaim())
            self._book_shared(queue, claim, -1)
            claim.reported[book, where, amounts] += times
            claim.reported = +claim.reported
            self._book_shared(queue, claim, +1)
            if not claim.reported:
                del self.shared[space, name]

    def share(self, account: str, guarantees: Guarantees) -> float:
        """Returns that of the account's bound pods."""
        use, written = self.bound[account], guarantees.of[account]
        if share := guarantees.share(account, use):
            return share
        if all(used <= written.get(key, 0) for key, used in use.items()):
            self.over.discard(account)
        return 0.0

    def _book_shared(self, queue: str, claim: SharedClaim, sign: int) -> None:
        for book, where, amounts in claim.charges():
            self._book(book, queue, where, amounts, sign)

    def _book(self, book: Book, queue: str, where: NodeClass, amounts: Amounts, times: int) -> None:
        accounts, charges = self._tree.accounts[queue], self._sets.charges(where, amounts)
        self._changed.update(accounts)
        if book is not Book.BOUND or not queue:
            for account in accounts:
                add_charges(self.uses[book][account], charges, times)
            return
        self._accounting.count(queue, amounts, times)
        for account in accounts:
            use, written = self.bound[account], self._tree.guaranteed[account]
            for key, amount in charges:
                if total := use.pop(key, 0) + times * amount:
                    use[key] = total
                    if total > written.get(key, 0):
                        self.over.add(account)
            if account in self.over:
                self._accounting.changed.add(account)


def add_charges(
    use: dict[QuotaKey, int], charges: Iterable[tuple[QuotaKey, int]], times: int
) -> None:
    for key, amount in charges:
        if total := use.pop(key, 0) + times * amount:
            use[key] = total
