"""A replay as one page that needs nothing else: its styles are inline, and it has no script."""

import math
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from importlib.resources import files
from itertools import zip_longest
from typing import NamedTuple

from markupsafe import Markup

from berth.cluster.quota.accounting import in_hours
from berth.dashboard.rendering import render
from berth.offline.replay.meter import Gauge, Key
from berth.offline.replay.report import Outcome, Replay, Team
from berth.overview import replay as figures

# The style sheet has this many colours for teams. The smaller teams share one more.
_COLOURS = 7
_MAX_RESOURCES = 4
_SIZE = 1000
"""The width and the height of a chart's viewBox."""
_DAY = 86400
_TICK_SECONDS = (1, 5, 15, 30, 60, 300, 900, 1800, 3600, 10800, 21600, 43200, _DAY, 2 * _DAY)
_MAX_TICKS = 6


class _Band(NamedTuple):
    """A team, or all the small ones."""

    name: str
    colour: int
    teams: list[Team]


class _Levels(NamedTuple):
    outcome: Outcome
    bands: list[list[float]]
    capacity: list[float]


class _Chart(NamedTuple):
    title: str
    areas: list[tuple[int, str]]
    """Each band's colour and path, the top one first."""
    capacity: str
    columns: list[tuple[float, float, str]]
    """Where each step starts, its width, and what it says when it is pointed at."""
    levels: list[tuple[float, str]]
    times: list[tuple[float, str]]
    """Like `levels`, each label with its place in percent."""


def page(played: Replay, paths: Sequence[str], without: Sequence[str]) -> str:
    result, static = played.result, files("berth.dashboard") / "static"
    sides = {"Without the change": played.before, "With the change": played.after}
    shown = {k: v for k, v in sides.items() if v} if played.before else {"": played.after}
    resources = figures.resources_of(result)[:_MAX_RESOURCES]
    bands = _bands(list(shown.values()), resources[0] if resources else "")
    styles = "".join((static / name).read_text() for name in ("page.css", "replay.css"))
    return render(
        "replay.html",
        styles=Markup(styles),
        icon=Markup(
            (static / "icon.svg").read_text().replace(' xmlns="http://www.w3.org/2000/svg"', "")
        ),
        source=", ".join("standard input" if each == "-" else each for each in paths),
        without=without,
        result=result,
        figures=figures,
        bands=bands,
        colour_of={team.name: band.colour for band in bands for team in band.teams},
        use={each: _charts(shown, bands, Gauge.USED, each) for each in resources},
        waiting=_charts(shown, bands, Gauge.WAITING, ""),
        size=_SIZE,
    )


def _bands(outcomes: list[Outcome], resource: str) -> list[_Band]:
    def weight(team: Team) -> float:
        return sum(
            each.meter.total(Key(Gauge.USED, space, resource))
            for each in outcomes
            for space in each.teams.get(team, ())
        )

    teams = sorted({team for each in outcomes for team in each.teams})
    largest = sorted(teams, key=weight, reverse=True)[:_COLOURS]
    bands = [_Band(team.name, at, [team]) for at, team in enumerate(sorted(largest))]
    rest = [team for team in teams if team not in largest]
    return bands + [_Band(f"{len(rest):,} more", _COLOURS, rest)] * bool(rest)


def _charts(sides: dict[str, Outcome], bands: list[_Band], gauge: Gauge, of: str) -> list[_Chart]:
    """They have the same axes, so that they can be compared."""

    def means(outcome: Outcome, keys: list[Key]) -> list[float]:
        return [in_hours(of, 3600 * each) if of else each for each in outcome.meter.means(keys)]

    def keys(outcome: Outcome, band: _Band) -> list[Key]:
        return [Key(gauge, space, of) for t in band.teams for space in outcome.teams.get(t, ())]

    levels = {
        title: _Levels(
            each,
            [means(each, keys(each, band)) for band in bands],
            means(each, [Key(Gauge.CAPACITY, "", of)]) if of else [],
        )
        for title, each in sides.items()
    }
    used = max(
        (sum(at) for each in levels.values() for at in zip(*each.bands, strict=True)), default=0
    )
    had = max((at for each in levels.values() for at in each.capacity), default=0)
    # On a cluster that is mostly idle, its capacity would flatten the rest.
    highest = max(used, had if had < 4 * used else 0, 1)
    span = max(each.meter.end - each.meter.start for each in sides.values()) or 1
    return [_chart(title, each, bands, highest, span) for title, each in levels.items()]


def _chart(title: str, levels: _Levels, bands: list[_Band], highest: float, span: float) -> _Chart:
    meter, top = levels.outcome.meter, 1.06 * highest
    steps = range(len(levels.bands[0]) if levels.bands else 0)
    edges = [
        round(_SIZE * min(at * meter.step, meter.end - meter.start) / span, 1)
        for at in range(len(steps) + 1)
    ]

    def outline(values: Sequence[float]) -> str:
        heights = [round(_SIZE * (1 - each / top)) for each in values]
        following = zip_longest(heights, heights[1:], edges[1 : len(heights) + 1])
        return "".join(f"V{y}H{x:g}" for y, later, x in following if y != later)

    areas, stacked = [], [0.0] * len(steps)
    for band, own in zip(bands, levels.bands, strict=True):
        stacked = [sum(each) for each in zip(stacked, own, strict=True)]
        areas += [(band.colour, f"M0 {_SIZE}{outline(stacked)}V{_SIZE}Z")] * any(own)
    when = _clock(span, is_exact=True)
    columns = []
    for at in steps:
        parts = [
            f"{b.name} {figures.number(own[at])}"
            for b, own in zip(bands, levels.bands, strict=True)
            if own[at]
        ]
        said = f"{when(meter.start + at * meter.step)}: {', '.join(parts)}"
        columns += [(edges[at], round(edges[at + 1] - edges[at], 1), said)] * bool(parts)
    capacity = outline(levels.capacity).replace("V", "M0 ", 1)
    marks = [(100 * each / top, f"{each:,.10g}") for each in _round_levels(highest)]
    return _Chart(title, areas[::-1], capacity, columns, marks, list(_times(meter.start, span)))


def _round_levels(highest: float) -> list[float]:
    power = 10.0 ** math.floor(math.log10(max(highest / 4, 1)))
    step = next(power * each for each in (1, 2, 5, 10) if highest / (power * each) < 5)
    return [step * at for at in range(int(highest / step + 1e-6) + 1)]


def _times(start: float, span: float) -> Iterator[tuple[float, str]]:
    weeks = 7 * _DAY * math.ceil(span / _MAX_TICKS / (7 * _DAY))
    step = next((each for each in _TICK_SECONDS if span / each <= _MAX_TICKS), weeks)
    when = _clock(span, is_exact=step < _DAY)
    for time in range(math.ceil(start / step) * step, math.floor(start + span * 0.97), step):
        yield 100 * (time - start) / span, when(time)


def _clock(span: float, *, is_exact: bool) -> Callable[[float], str]:
    of_day = "%H:%M:%S" if span < 600 else "%H:%M"
    shown = "%d %b" if not is_exact else of_day if span < _DAY else f"%d %b {of_day}"
    return lambda time: (
        datetime.fromtimestamp(time, UTC).strftime(shown).removeprefix("0" * ("%d" in shown))
    )
