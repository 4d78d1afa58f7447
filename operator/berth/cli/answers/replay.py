"""A replay's outcome, for a terminal or a pull request."""

import click

from berth.cli import markdown, tables
from berth.offline.input.document import Json
from berth.overview import replay
from berth.overview.replay import Table

_COMPARED = "Where there are two figures, the first is without the change."


def as_text(result: Json) -> str:
    lines = [*tables.warnings(result["warnings"]), click.style(replay.headline(result), bold=True)]
    for title, heading, rows in _tables(result):
        cells = [list(map(str, row)) for row in rows[: tables.MAX_ROWS]]
        lines += ["", click.style(title, bold=True)]
        lines += tables.aligned([list(map(str.upper, heading)), *cells])
        lines += (f"  {each}" for each in tables.rest(len(rows) - tables.MAX_ROWS))
    return "\n".join([*lines, "", *tables.listed(_notes(result))]).rstrip()


def as_markdown(result: Json) -> str:
    lines = []
    if warnings := result["warnings"]:
        lines += [f"### {len(warnings):,} warning(s)", "", *markdown.bullets(warnings), ""]
    lines.append(f"### {replay.headline(result)}")
    for title, heading, rows in _tables(result):
        cells = [list(map(str, row)) for row in rows]
        lines += ["", f"**{title}**", "", *markdown.table(heading, cells)]
    return "\n".join([*lines, "", *markdown.bullets(_notes(result))]).rstrip()


def _tables(result: Json) -> list[Table]:
    made = replay.teams(result), replay.utilization(result), replay.added_nodes(result)
    return [each for each in made if each.rows]


def _notes(result: Json) -> list[str]:
    return [_COMPARED] * bool(result["before"]) + list(result["notes"])
