"""Pages and searches the lists of a view. Each list keeps its place in the view's address."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import urlencode

from berth.model.pod import Pod
from berth.overview.moves import Move
from berth.overview.pools import NodeUse, PoolSummary
from berth.overview.queues import QueueRow
from berth.overview.reservations import Reservation
from berth.overview.waiting import Waiter

_ROWS_A_PAGE = 20
_MAX_SEARCH_WORDS = 8
# A list of so few rows is read faster than it is searched.
_FEW_ROWS = 5


class Listing(NamedTuple):
    """One page of the rows that match a search."""

    name: str
    search: str
    rows: Sequence[Any]
    first: int
    """The place of the first of these among the matches, from 1."""
    matches: int
    total: int
    page: int
    pages: int
    path: str
    query: Mapping[str, str]

    @property
    def last(self) -> int:
        return self.first + len(self.rows) - 1

    @property
    def is_searchable(self) -> bool:
        return bool(self.search) or self.total > _FEW_ROWS

    @property
    def search_key(self) -> str:
        return _key(self.name, "q")

    @property
    def page_key(self) -> str:
        return _key(self.name, "page")

    @property
    def kept_by_a_search(self) -> dict[str, str]:
        return {k: v for k, v in self.query.items() if k not in (self.search_key, self.page_key)}

    def address(self, page: int) -> str:
        return f"{self.path}?{urlencode({**self.query, self.page_key: page}, errors='replace')}"


class Lists:
    """The lists of one request. A view's main list has no name, and goes by `q` and `page`."""

    def __init__(self, path: str, query: Mapping[str, str]) -> None:
        self._path, self._query = path, query

    def of(self, name: str, rows: Iterable[Any], size: int = _ROWS_A_PAGE) -> Listing:
        rows = list(rows)
        return self.page_of(name, matching(rows, self.search(name)), len(rows), size)

    def search(self, name: str) -> str:
        return self._query.get(_key(name, "q"), "")

    def page_of(
        self, name: str, matches: Sequence[Any], total: int, size: int = _ROWS_A_PAGE
    ) -> Listing:
        asked = self._query.get(_key(name, "page"), "")
        pages = max(math.ceil(len(matches) / size), 1)
        page = min(max(int(asked[:9]), 1), pages) if asked.isdecimal() else 1
        return Listing(
            name,
            self.search(name),
            rows=matches[(page - 1) * size : page * size],
            first=(page - 1) * size + 1,
            matches=len(matches),
            total=total,
            page=page,
            pages=pages,
            path=self._path,
            query=self._query,
        )


def matching(rows: list[Any], search: str) -> list[Any]:
    """Returns the rows that have each word of the search, in any case."""
    words = search.lower().split()[:_MAX_SEARCH_WORDS]
    if not words:
        return rows
    texts = (_text(row).lower() for row in rows)
    return [row for row, text in zip(rows, texts, strict=True) if all(w in text for w in words)]


def _key(name: str, part: str) -> str:
    return f"{name}-{part}" if name else part


def _text(row: object) -> str:
    """Returns what a search looks through."""
    parts: Iterable[object]
    match row:
        case Pod():
            return f"{row} {row.node_name}"
        case Waiter():
            members = map(str, row.pods if row.group else ())
            parts = row.name, row.kind, row.queue, row.reason, row.message, *members
        case Move():
            parts = row.pod, row.source, row.to, row.reason, row.detail, row.outcome, row.policy
        case QueueRow():
            parts = *row.lineage, row.trouble, *(bar.resource for bar in row.bars)
        case Reservation():
            parts = row.waiter.name, row.waiter.queue, *row.nodes
        case PoolSummary():
            return row.name
        case NodeUse():
            parts = row.node.name, *row.troubles, *map("=".join, row.node.labels.items())
        case dict():
            parts = row.values()
        case tuple():
            parts = row
        case _:
            return str(row)
    return " ".join(map(_text, parts))
