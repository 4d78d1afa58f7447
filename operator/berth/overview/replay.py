"""A replay's figures as tables, the same in the terminal and on the page."""

from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

from berth.model.quantity import CPU, is_extended, seconds_of
from berth.offline.input.document import Json
from berth.overview.wording import counted, duration, short_name

_NO_TEAM: Json = {
    **dict.fromkeys(("started", "neverStarted", "evictions"), 0),
    "waitSeconds": dict.fromkeys(("p50", "p95", "max"), 0),
    "hours": {},
    "lostHours": {},
}


class Figure(NamedTuple):
    after: str
    before: str = ""
    """Empty unless the change makes a difference to it."""
    is_better: bool | None = None

    def __str__(self) -> str:
        return f"{self.before} -> {self.after}" if self.before else self.after


class Table(NamedTuple):
    title: str
    heading: list[str]
    rows: list[list[Figure]]


def headline(result: Json) -> str:
    pods = sum(each["started"] + each["neverStarted"] for each in result["teams"])
    span = duration(seconds_of(result["to"]) - seconds_of(result["from"]))
    return f"{counted(pods, 'pod')} in {span}, from {result['from']}"


def resources_of(result: Json) -> list[str]:
    """Returns those that are used, with devices ahead of CPU and the rest."""
    teams = chain(result["teams"], (result["before"] or result)["teams"])
    used = {name for team in teams for name in team["hours"]}
    return sorted(used, key=lambda name: (not is_extended(name), name != CPU, name))


def name_with_unit(resource: str) -> str:
    return short_name(resource) + " GiB" * (resource != CPU and not is_extended(resource))


def teams(result: Json) -> Table:
    """The hours are those of the first resource, and of any other kind of device."""
    resources = resources_of(result)
    shown = [each for each in resources if is_extended(each)][:2] or resources[:1]
    after, before = (
        {(each["name"], each["kind"]): each for each in side["teams"]}
        for side in (result, result["before"] or result)
    )
    heading = ["Team", "Started", "Never", "Evictions", "Wait p50", "p95", "max"]
    heading += (f"{name_with_unit(k)} {what}" for k in shown for what in ("hours", "lost"))
    rows = [
        [Figure(key[0]), *_figures(after.get(key, _NO_TEAM), before.get(key, _NO_TEAM), shown)]
        for key in sorted(after | before)
    ]
    return Table("Teams", heading, rows)


def utilization(result: Json) -> Table:
    after, before = result["utilization"], (result["before"] or result)["utilization"]
    rows = [
        [Figure(name), _figure(after.get(name, 0), before.get(name, 0), "{:.1%}".format)]
        for name in sorted(after | before, key=lambda name: (not is_extended(name), name))
    ]
    return Table("Utilization", ["Resource", "Requested"], rows)


def added_nodes(result: Json) -> Table:
    after, before = (
        {each["like"]: each for each in side["addedNodes"]}
        for side in (result, result["before"] or result)
    )
    rows = [
        [
            Figure(like),
            *(
                _figure(after.get(like, {}).get(key, 0), before.get(like, {}).get(key, 0), number)
                for key in ("count", "hours")
            ),
        ]
        for like in sorted(after | before)
    ]
    return Table("Nodes added", ["Like", "Most at once", "Node hours"], rows)


def _figures(after: Json, before: Json, resources: list[str]) -> list[Figure]:
    def of(field: str, key: str) -> tuple[float, float]:
        return after[field].get(key, 0), before[field].get(key, 0)

    return [
        _figure(after["started"], before["started"], number),
        *(_cost(after[key], before[key], number) for key in ("neverStarted", "evictions")),
        *(_cost(*of("waitSeconds", key), duration) for key in ("p50", "p95", "max")),
        *chain.from_iterable(
            (_figure(*of("hours", each), number), _cost(*of("lostHours", each), number))
            for each in resources
        ),
    ]


def _figure(after: float, before: float, shown: Callable[[float], str]) -> Figure:
    return Figure(shown(after), shown(before) * (shown(before) != shown(after)))


def _cost(after: float, before: float, shown: Callable[[float], str]) -> Figure:
    figure = _figure(after, before, shown)
    return figure._replace(is_better=after < before) if figure.before else figure


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{round(value, 2 if value < 1 else 1):g}"
