"""A simulation's outcome, for a terminal or a pull request."""

from collections.abc import Iterator
from typing import NamedTuple

import click

from berth.cli import markdown, tables
from berth.offline.input.document import Json

_BAR_WIDTH = 20


class _Section(NamedTuple):
    title: str
    colour: str | None
    heading: list[str]
    rows: list[list[str]]


def as_text(result: Json) -> str:
    lines = [*tables.warnings(result["warnings"]), click.style(_headline(result), bold=True)]
    new, old = _new_and_old(result)
    pending = {"Pending": new, "Pending without the change too": old} if new else {"Pending": old}
    for title, colour, heading, rows in _sections(result, pending):
        lines += ["", click.style(title, fg=colour, bold=True)]
        lines += tables.aligned([heading, *rows[: tables.MAX_ROWS]])
        lines += (f"  {each}" for each in tables.rest(len(rows) - tables.MAX_ROWS))
    return "\n".join([*lines, "", *tables.listed(_notes(result))])


def as_markdown(result: Json) -> str:
    """Leaves out the pods that would be pending without the change too."""
    new, old = _new_and_old(result)
    lines = []
    if warnings := result["warnings"]:
        lines += [f"### {len(warnings):,} warning(s)", "", *markdown.bullets(warnings), ""]
    lines.append(f"### {_headline(result | {'pending': new}, 'newly ' * bool(old))}")
    if old:
        lines += ["", f"Not shown: {len(old):,} pod(s) that are pending without the change too."]
    for title, _, heading, rows in _sections(result, {"Pending": new}):
        lines += ["", f"**{title}**", "", *markdown.table(heading, rows)]
    return "\n".join([*lines, "", *markdown.bullets(_notes(result))])


def _new_and_old(result: Json) -> tuple[list[Json], list[Json]]:
    new, pending = set(result["newPending"]), result["pending"]
    return [e for e in pending if e["pod"] in new], [e for e in pending if e["pod"] not in new]


def _headline(result: Json, newly: str = "") -> str:
    bound, pending, evicted = (len(result[key]) for key in ("bindings", "pending", "evictions"))
    jobs, added = result["suspensions"], sum(each["count"] for each in result["addedNodes"])
    evicted -= sum(len(each["pods"]) for each in jobs)
    return (
        f"{bound:,} bound, {pending:,} {newly}pending, {evicted:,} evicted"
        + f", {len(jobs):,} job(s) suspended" * bool(jobs)
        + f", {added:,} node(s) added" * bool(added)
    )


def _sections(result: Json, pending: dict[str, list[Json]]) -> list[_Section]:
    def moves(key: str) -> list[list[str]]:
        return [
            [
                e["pod"],
                e["from"],
                e["to"] or "-",
                ": ".join(filter(None, [e["reason"], e.get("detail")])),
            ]
            for e in result[key]
            if "suspendedJob" not in e
        ]

    of_moves = ["POD", "FROM", "TO", "WHY"]
    blocked = [[each["subject"], each["reason"], each["message"]] for each in result["blocked"]]
    suspended = [
        [each["job"], f"{len(each['pods']):,}", f"{each['reason']}: {each['detail']}"]
        for each in result["suspensions"]
    ]
    added = [[each["like"], f"{each['count']:,}"] for each in result["addedNodes"]]
    sections = [
        *(_Section(k, "red", ["POD", "WHY"], list(_pending(v))) for k, v in pending.items()),
        _Section("Evicted", "yellow", of_moves, moves("evictions")),
        _Section("Suspended, and then resumed", "yellow", ["JOB", "PODS", "WHY"], suspended),
        _Section("Nodes added", "green", ["LIKE", "COUNT"], added),
        _Section("Moves that a DryRun policy would list", None, of_moves, moves("dryRunMoves")),
        _Section("What rebalancing cannot mend", None, ["SUBJECT", "PROBLEM", "WHY"], blocked),
        _Section(
            "Bound", "green", ["POD", "NODE"], [[e["pod"], e["node"]] for e in result["bindings"]]
        ),
        _Section(
            "Requested, by node pool",
            None,
            ["POOL", "NODES", "RESOURCE", "BEFORE", "AFTER"],
            list(_pools(result)),
        ),
    ]
    return [section for section in sections if section.rows]


def _pending(pods: list[Json]) -> Iterator[list[str]]:
    by_message: dict[str, list[str]] = {}
    for each in pods:
        by_message.setdefault(each["message"], []).append(each["pod"])
    for message, (first, *others) in by_message.items():
        yield [f"{first} and {len(others):,} more" if others else first, message]


def _pools(result: Json) -> Iterator[list[str]]:
    for pool in result["pools"]:
        before, after = pool["before"], pool["after"]
        counts = dict.fromkeys(str(each["nodes"]) for each in (before, after))
        lead = [pool["name"], " -> ".join(counts)]
        for resource in before["percent"] | after["percent"]:
            yield [
                *lead,
                resource,
                *(_bar(each["percent"].get(resource, 0)) for each in (before, after)),
            ]
            lead = ["", ""]


def _bar(percent: float) -> str:
    full = round(max(0, min(percent, 100)) * _BAR_WIDTH / 100)
    return f"{'█' * full}{'░' * (_BAR_WIDTH - full)} {percent:3.0f}%"


def _notes(result: Json) -> list[str]:
    notes = []
    if replaced := result["replaced"]:
        notes.append(
            f"{len(replaced):,} running pod(s) go because their workload is updated or scaled down."
        )
    if kinds := result["passedOver"]:
        notes.append(
            f"Passed over: {', '.join(f'{count} {kind}' for kind, count in kinds.items())}."
        )
    # The notes on single objects come last, since there can be more of them than are shown.
    return [*result["notes"][:1], *notes, *result["notes"][1:]]
