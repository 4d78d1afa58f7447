"""The answer of `berth explain`, for a terminal."""

from collections.abc import Iterator
from typing import Any

import click

from berth.cli import tables
from berth.text import MAX_NAME_CHARACTERS, printable

_STATES = {
    "Waiting": ("waits", "red"),
    "Placed": ("is placed", "green"),
    "WouldBePlaced": ("would be placed", "green"),
    "Finished": ("needs no node", None),
    "Refused": ("would not be created", "red"),
    "Unknown": ("cannot be explained", "yellow"),
}
_AMONG = {
    "held": "only because room is held",
    "takenByMembers": "only with its other members there",
}


def as_text(answer: dict[str, Any]) -> str:
    lines = (_queue_lines if answer["state"] == "Queue" else _lines)(answer)
    return "\n".join([*tables.warnings(answer["warnings"]), *lines])


def _lines(answer: dict[str, Any]) -> Iterator[str]:
    words, colour = _STATES[answer["state"]]
    where = f" on {answer['node']}" if "node" in answer else ""
    subject, where = (printable(each, MAX_NAME_CHARACTERS) for each in (answer["subject"], where))
    lead = click.style(f"{subject} {words}{where}.", fg=colour, bold=True)
    yield f"{lead} {printable(answer['summary'])}"
    yield from _leader(answer)
    for title, body in _sections(answer):
        yield from ["", click.style(printable(title), bold=True), *map(printable, body)]
    yield ""
    first, *others = answer["policies"] or ["none, so kube-scheduler's defaults"]
    also = f" (also selected by {', '.join(others)})" if others else ""
    if answer["state"] not in ("Unknown", "Refused") and not answer.get("fromStatus"):
        yield printable(f"Policy: {first}{also}")
    if ahead := answer.get("placedAhead"):
        yield f"{ahead:,} pod(s) ahead of it in the queue count as placed."
    yield from tables.listed(answer["notes"])


def _leader(answer: dict[str, Any]) -> Iterator[str]:
    leader = answer.get("leader")
    if leader and leader["message"] not in answer["summary"]:
        yield click.style(printable(leader["message"]), fg=None if leader["exists"] else "yellow")


def _queue_lines(answer: dict[str, Any]) -> Iterator[str]:
    subject = click.style(printable(answer["subject"]) + ".", bold=True)
    yield f"{subject} {printable(answer['summary'])}"
    yield from _leader(answer)
    borrowers = [
        [b["queue"], b["borrowed"], f"share {b['share']:.3g}"] for b in answer["borrowers"]
    ]
    waiting = [[w["kind"], w["name"], w["reason"], w["message"]] for w in answer["waiting"]]
    namespaces = [[name] for name in answer["namespaces"]]
    for title, rows in (
        *_tree_and_hours(answer),
        ("Namespaces", namespaces),
        ("Who borrows", borrowers),
        ("Who waits", waiting),
    ):
        body = tables.aligned(rows[: tables.MAX_ROWS]) if rows else ["  none"]
        more = [f"  and {len(rows) - tables.MAX_ROWS:,} more"] * (len(rows) > tables.MAX_ROWS)
        yield from ["", click.style(title, bold=True), *map(printable, body), *more]
    yield from tables.listed(answer["notes"])


def _tree_and_hours(answer: dict[str, Any]) -> Iterator[tuple[str, list[list[str]]]]:
    if tree := answer["tree"]:
        figures = "guaranteed", "used", "borrowed", "waiting"
        rows = [
            ["  " * each["depth"] + each["queue"], *map(each.get, figures)]
            + [f"{each[share]:.3f}" for share in ("share", "recentShare")]
            for each in tree
        ]
        yield "Tree", [["QUEUE", *map(str.upper, figures), "SHARE", "RECENT"], *rows]
    if usage := answer["usage"]:
        resources = sorted({name for each in usage for name in each["hours"]})
        rows = [
            [each["month"], *(f"{float(each['hours'].get(k, 0)):,.2f}" for k in resources)]
            for each in usage
        ]
        title = (
            f"Hours of a device, a core or a GiB (its recent share is {answer['recentShare']:.3f})"
        )
        yield title, [["MONTH", *resources], *rows]


def _sections(answer: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
    if said := answer.get("lastSaid"):
        yield "Its scheduler last said", [f"  {said}"]
    if group := answer.get("group"):
        yield group["subject"], [f"  {group['summary']}"]
    if misses := answer.get("nearestMisses"):
        yield "Nearest misses", tables.aligned([[each["node"], each["words"]] for each in misses])
    if suggestion := answer.get("suggestion"):
        where = f" on {suggestion['node']}" if "node" in suggestion else ""
        where += ", once a scheduler tries it" * ("wouldBe" in answer)
        changes = [f"  - {each['words']}" for each in suggestion["changes"]]
        yield f"The smallest change found that would let it run{where}", changes
    if stages := answer.get("funnel"):
        rows = [[str(answer["nodes"]), "in all"]]
        for stage in stages:
            reasons = ", ".join(f"{count} {reason}" for reason, count in stage["reasons"].items())
            among = ", ".join(f"{stage[k]} {words}" for k, words in _AMONG.items() if k in stage)
            rows.append([str(stage["remaining"]), f"after {reasons}{among and f' ({among})'}"])
        yield "Nodes left", tables.aligned(rows)
    if "preemption" in answer:
        yield "Preemption", [f"  {answer['preemption']}"]
    if scores := answer.get("scores"):
        rows = [["", *(each["node"] + "*" * (each["node"] == answer["node"]) for each in scores)]]
        rows += [[rule, *(str(e["points"][rule]) for e in scores)] for rule in scores[0]["points"]]
        yield (
            "Weighted scores now",
            tables.aligned([*rows, ["Total", *(str(e["total"]) for e in scores)]]),
        )
    if members := answer.get("members"):
        yield "Members", tables.aligned(list(members.items())[: tables.MAX_ROWS])
