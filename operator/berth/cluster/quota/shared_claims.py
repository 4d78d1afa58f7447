"""The pods that use one ResourceClaim, whose devices a Queue pays for once however many do."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

from berth.cluster.quota.node_sets import NodeClass
from berth.model.requests import Amounts


class Book(Enum):
    """The ways in which a pod can be counted for its Queue."""

    BOUND = auto()
    TERMINATING = auto()
    """The part of BOUND that is on its way out."""
    SEEN = auto()
    """Holds that bind the present requester, and so count toward its limits."""
    FIRM = auto()
    """Holds of pods that are about to start."""
    RESERVED = auto()
    PROTECTED = auto()
    """The part of BOUND and SEEN that is never reclaimed, and so must fit the guarantee."""
    SPARED = auto()
    """The part of BOUND that has asked for that protection, and is not terminating."""


@dataclass(slots=True)
class SharedClaim:
    """Its pods may disagree about its devices, since one may have come before they were chosen."""

    reported: Counter[tuple[Book, NodeClass, Amounts]] = field(default_factory=Counter)

    def pods(self, book: Book) -> int:
        return sum(count for (each, _, _), count in self.reported.items() if each is book)

    def charged(self, book: Book) -> Counter[str]:
        """Returns what the book has of its devices. A hold pays only for what no bound pod does."""
        bound = self._most(Book.BOUND)
        if book is Book.TERMINATING:
            return bound if self.pods(book) == self.pods(Book.BOUND) else Counter()
        is_hold = book not in (Book.BOUND, Book.PROTECTED, Book.SPARED)
        return self._most(book) - bound if is_hold else self._most(book)

    def charges(self) -> Iterator[tuple[Book, NodeClass, Amounts]]:
        """Its devices count on each set of nodes that has one of its pods."""
        for book in {book for book, _, _ in self.reported}:
            sets = {labels for each, where, _ in self.reported if each is book for labels in where}
            yield book, tuple(sets), tuple(self.charged(book).items())

    def _most(self, book: Book) -> Counter[str]:
        most: Counter[str] = Counter()
        for each, _, amounts in self.reported:
            if each is book:
                most |= Counter(dict(amounts))
        return most
