"""`berth replay`: plays a history, with and without its change, and sums each run up by team."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from berth.cluster.quota.accounting import in_hours
from berth.errors import UserError
from berth.model.quantity import CPU, MEMORY, is_extended, timestamp_of
from berth.offline.history.reading import Reader
from berth.offline.input.document import Json
from berth.offline.replay.assumptions import Assumption, Remark
from berth.offline.replay.growing import IDLE_SECONDS
from berth.offline.replay.meter import Account, Gauge, Key, Meter
from berth.offline.replay.player import Log, Player, Settings
from berth.offline.replay.scenario import Scenario
from berth.text import abridged

_HOUR = 3600


class Team(NamedTuple):
    name: str
    kind: str


class Outcome(NamedTuple):
    """One run of a history."""

    meter: Meter
    teams: dict[Team, list[str]]
    """The namespaces of each."""
    summary: Json


class Replay(NamedTuple):
    after: Outcome
    before: Outcome | None
    """The history without the change, if there is one. It has the same teams."""
    result: Json
    """What `-o json` prints."""


def replay(
    reader: Reader,
    without: Sequence[str],
    settings: Settings,
    begin: Callable[[str], Callable[[], None]],
    log: Log | None = None,
) -> Replay:
    """`begin` is told of each run, and returns what to call for each of its pods."""
    history, remarks = reader.history, reader.remarks
    scenario = Scenario(history, reader.change, without, remarks.ignored_kinds)
    if not scenario.has_nodes:
        raise UserError("the input has no Nodes; add them, or the template of a pool")
    player = Player(history, scenario, settings, log)
    player.play(begin("Pods played"))
    after, before = _outcome(player, player.queue_of), None
    warnings = [*remarks.warnings, *scenario.inventory.warnings, *player.warnings]
    warnings += player.assumptions.said(Assumption, _median(player))
    notes = [*_notes(player), *remarks.notes, *scenario.inventory.notes]
    if (reader.change or without) and (unchanged := Scenario(history)).has_nodes:
        queue_of, player = player.queue_of, Player(history, unchanged, settings)
        player.play(begin("Pods played without the change"))
        before = _outcome(player, player.queue_of | queue_of)
    result = {"warnings": list(dict.fromkeys(warnings)), **after.summary}
    result |= {"before": before and before.summary, "notes": list(map(abridged, notes))}
    return Replay(after, before, result)


def _outcome(player: Player, queue_of: Mapping[str, str]) -> Outcome:
    meter, teams = player.meter, dict[Team, list[str]]()
    for space in sorted(meter.accounts):
        queue = queue_of.get(space)
        team = Team(queue, "Queue") if queue else Team(space, "Namespace")
        teams.setdefault(team, []).append(space)
    teams = dict(sorted(teams.items()))
    summary = {
        "from": timestamp_of(meter.start),
        "to": timestamp_of(meter.end),
        "addedNodes": [
            {"like": pool, "count": count, "hours": _hours(meter, pool)}
            for pool, count in sorted(player.growth.peaks.items())
        ],
        "utilization": _utilization(meter),
        "teams": [_team(k, [meter.accounts[each] for each in own]) for k, own in teams.items()],
    }
    return Outcome(meter, teams, summary)


def _hours(meter: Meter, pool: str) -> float:
    return round(meter.total(Key(Gauge.NODES_ADDED, pool)) / _HOUR, 3)


def _utilization(meter: Meter) -> dict[str, float]:
    used: dict[str, float] = {}
    for key in meter.areas:
        if key.gauge is Gauge.USED:
            used[key.resource] = used.get(key.resource, 0.0) + meter.total(key)
    had = {key.resource: meter.total(key) for key in meter.areas if key.gauge is Gauge.CAPACITY}
    return {
        name: round(used.get(name, 0.0) / had[name], 4)
        for name in sorted(had)
        if had[name] and (name in used or name in (CPU, MEMORY) or is_extended(name))
    }


def _team(team: Team, accounts: list[Account]) -> Json:
    def hours(parts: list[Mapping[str, float]]) -> dict[str, float]:
        return {
            name: round(in_hours(name, sum(each.get(name, 0.0) for each in parts)), 4)
            for name in sorted({*chain(*parts)})
        }

    waits = np.sort(np.concatenate([np.asarray(each.waits) for each in accounts]))
    return {
        "name": team.name,
        "kind": team.kind,
        "started": sum(each.started for each in accounts),
        "neverStarted": sum(each.never_started for each in accounts),
        "evictions": sum(each.evictions for each in accounts),
        "waitSeconds": {
            name: round(float(waits[math.ceil(share * len(waits)) - 1]), 1) if len(waits) else 0.0
            for name, share in (("p50", 0.5), ("p95", 0.95), ("max", 1.0))
        },
        "hours": hours([each.seconds for each in accounts]),
        "lostHours": hours([each.lost for each in accounts]),
    }


def _median(player: Player) -> str:
    if (median := player.tasks.median) is None:
        return "the rest of the history"
    return f"the median of {median:,.0f} s"


def _notes(player: Player) -> list[str]:
    notes = [
        f"{count:,} pod(s) never started for the reason {reason}, such as {example}"
        for reason, (count, example) in sorted(player.why_never.items())
    ]
    notes += player.assumptions.said(Remark)
    if player.growth.peaks:
        notes.append(
            f"An added node is ready at once, and goes after {IDLE_SECONDS // 60} idle minutes."
        )
    return notes
