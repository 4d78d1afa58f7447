"""The overview as text that fits one screen."""

from collections.abc import Iterator, Sequence
from os import terminal_size
from typing import NamedTuple

import click

from berth.cli import tables
from berth.model.quantity import CPU, MEMORY, timestamp_of
from berth.overview import wording
from berth.overview.pools import PoolSummary
from berth.overview.queues import QuotaBar, queue_rows
from berth.overview.survey import Overview
from berth.overview.waiting import Waiter, folded
from berth.overview.wording import amount, counted, duration
from berth.text import MAX_MESSAGE_CHARACTERS, abridged, printable

Row = list[str]

_BAR_CELLS = 10
# A name takes at most this part of a line, so that one long name leaves the other rows readable.
_PART_FOR_A_NAME = 0.25
_MIN_NAME_CHARACTERS = 20
# On a narrower screen, the lesser columns give way to the rest.
_WIDE = 120


class _Table(NamedTuple):
    head: Row
    rows: list[Row]
    weight: int = 1
    """How many rows it gets in each round, while the screen is shared out."""


def as_text(overview: Overview, screen: terminal_size | None) -> str:
    """Without a screen, nothing is left out."""
    runs = folded(overview.waiting) if screen else [[each] for each in overview.waiting]
    is_wide = not screen or screen.columns >= _WIDE
    sections = [
        _Table(["PROBLEMS"], [[each.message] for each in overview.problems], weight=2),
        _pools(overview.pools, is_wide=is_wide),
        _queues(overview),
        _waiting(runs, overview.time, is_wide=is_wide),
        _reservations(overview),
        _moves(overview),
        _notes(overview.notes, screen),
    ]
    sections = [each for each in sections if each.rows]
    lines = [click.style(_cut(_headline(overview), screen), bold=True)]
    if overview.situation.leader and overview.situation.has_leader is not False:
        lines.append(_cut(printable(overview.situation.leader), screen))
    sizes = [len(each.rows) for each in sections]
    if screen:  # The shell's next prompt takes a line too.
        sizes = _share_out(sections, screen.lines - len(lines) - 1)
    for section, size in zip(sections, sizes, strict=True):
        head, *rows = _lines(section, size, screen)
        lines += ["", click.style(head, bold=True), *rows]
    return "\n".join(lines)


def _share_out(sections: Sequence[_Table], lines: int) -> list[int]:
    """Returns how many lines each table gets below its head. Each gets at least one."""
    sizes, left = [1] * len(sections), lines - 3 * len(sections)
    while left > 0 and any(size < len(s.rows) for size, s in zip(sizes, sections, strict=True)):
        for index, section in enumerate(sections):
            more = min(section.weight, len(section.rows) - sizes[index], left)
            sizes[index] += more
            left -= more
    return sizes


def _lines(table: _Table, size: int, screen: terminal_size | None) -> list[str]:
    rows = table.rows if size == len(table.rows) else table.rows[: size - 1]
    if screen:
        longest = max(int(screen.columns * _PART_FOR_A_NAME), _MIN_NAME_CHARACTERS)
        rows = [[*(abridged(cell, longest) for cell in cells), last] for *cells, last in rows]
    filled = [i for i in range(len(table.head)) if not rows or any(row[i] for row in rows)]
    lines = tables.aligned([[row[i] for i in filled] for row in (table.head, *rows)], indent="")
    if hidden := len(table.rows) - len(rows):
        lines.append(f"... and {counted(hidden, 'more row')}; --all prints them")
    return [_cut(line, screen) for line in lines]


def _cut(line: str, screen: terminal_size | None) -> str:
    return printable(line, max(screen.columns, _MIN_NAME_CHARACTERS)) if screen else line


def _headline(overview: Overview) -> str:
    pods, gpus = overview.waiting_pods, overview.gpus
    parts = [
        counted(overview.node_count, "node"),
        counted(len(overview.placed), "pod"),
        f"{pods:,} waiting" if pods else "none waiting",
        *([f"{gpus.used:,} of {counted(gpus.total, 'GPU')} used"] if gpus.total else []),
    ]
    return f"{', '.join(parts)} ({timestamp_of(overview.time)})"


def _pools(pools: Sequence[PoolSummary], *, is_wide: bool) -> _Table:
    def row(pool: PoolSummary) -> Row:
        nodes = [
            f"{n:,}" if n else "" for n in (len(pool.nodes), pool.unavailable, pool.overcommitted)
        ]
        use = [
            f"{pool.percent(each):.0f}%"
            + f" of {amount(each, pool.allocatable.get(each, 0))}" * is_wide
            for each in (CPU, MEMORY)
        ]
        gpus = pool.gpus
        figures = [f"{n:,}" for n in (gpus.total, gpus.used, gpus.held, gpus.free, gpus.stranded)]
        return [pool.name, *nodes, *use, *(each if gpus.total else "" for each in figures)]

    head = ["POOL", "NODES", "UNAVAILABLE", "OVERCOMMITTED", "CPU", "MEMORY"]
    return _Table([*head, "GPUS", "USED", "HELD", "FREE", "STRANDED"], list(map(row, pools)))


def _queues(overview: Overview) -> _Table:
    rows = []
    for row in queue_rows(overview.queues):
        own = [
            [
                f"{wording.short_name(bar.resource)} {wording.on_nodes(bar.quota)}".strip(),
                _bar(bar),
                amount(bar.resource, bar.used),
                amount(bar.resource, bar.guaranteed),
                "" if bar.limit is None else amount(bar.resource, bar.limit),
                *(amount(bar.resource, n) if n else "" for n in (bar.borrowed, bar.waiting)),
            ]
            for bar in row.bars
        ]
        first, *others = own or [["no quotas", *[""] * 6]]
        rows += [["  " * row.depth + row.name, *first, row.trouble]]
        rows += [["", *each, ""] for each in others]
    head = ["QUEUE", "RESOURCE", "", "USED", "GUARANTEED", "LIMIT", "BORROWED", "WAITING", ""]
    return _Table(head, rows)


def _bar(bar: QuotaBar) -> str:
    """Draws the use of a guarantee, with a plus sign for what is borrowed."""
    if not bar.guaranteed:
        return ""
    cells = round(_BAR_CELLS * min(bar.used / bar.guaranteed, 1))
    return f"[{'#' * cells:.<{_BAR_CELLS}}]{'+' * bool(bar.borrowed)}"


def _waiting(runs: Sequence[Sequence[Waiter]], now: float, *, is_wide: bool) -> _Table:
    def rows() -> Iterator[Row]:
        for first, *others in runs:
            size = f"{len(others) + 1:,} alike" if others else "resize" * bool(first.resize_on)
            start = first.earliest_start
            yield [
                f"{first.turn:,}",
                first.name,
                f"gang of {len(first.pods):,}" if first.group else size,
                first.queue if is_wide else "",
                duration(now - first.since) if first.since and is_wide else "",
                f"in {duration(start - now)}" if start else "",
                first.reason if is_wide else "",
                wording.cause(first),
            ]

    head = ["#", "WAITING", "PODS", "QUEUE", "AGE", "STARTS", "REASON", "WHY"]
    return _Table(head, list(rows()), weight=3)


def _reservations(overview: Overview) -> _Table:
    rows = [
        [
            each.waiter.name,
            timestamp_of(each.lent_until) if each.lent_until else "",
            f"{counted(each.node_count, 'node')}: {', '.join(each.nodes)}",
        ]
        for each in overview.reservations
    ]
    return _Table(["RESERVED FOR", "LENT UNTIL", "ON"], rows)


def _moves(overview: Overview) -> _Table:
    rows = [
        [
            each.pod,
            each.source,
            each.to,
            duration(overview.time - each.seconds) if each.time else "",
            each.outcome,
            ": ".join(filter(None, [each.reason, each.detail])),
        ]
        for each in overview.moves
    ]
    return _Table(["MOVED", "FROM", "TO", "AGE", "OUTCOME", "WHY"], rows)


def _notes(notes: Sequence[str], screen: terminal_size | None) -> _Table:
    """Cuts each in the middle, since a note ends with its cause."""
    width = max(screen.columns, _MIN_NAME_CHARACTERS) if screen else MAX_MESSAGE_CHARACTERS
    return _Table(["NOTES"], [[abridged(note, width)] for note in notes])
