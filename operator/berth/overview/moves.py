"""The moves that the policies' status records."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec

from berth.model import kinds
from berth.model.quantity import seconds_of
from berth.offline.load import LoadedCluster

IN_FLIGHT = "in flight"
DRY_RUN = "dry run"


class Move(msgspec.Struct, frozen=True):
    """A pod that rebalancing has moved, is moving or would move."""

    pod: str
    source: str = msgspec.field(name="from")
    to: str
    reason: str
    detail: str = ""
    outcome: str = ""
    time: str | None = None
    policy: str = ""

    @property
    def seconds(self) -> float:
        return seconds_of(self.time)


class _Listed(Move, frozen=True):
    writer: str | None = None

    @property
    def route(self) -> tuple[str, str, str, str]:
        return self.pod, self.source, self.to, self.reason


class _InFlight(_Listed, frozen=True):
    started: str | None = None


class _Ended(_Listed, frozen=True):
    landed_on: str = msgspec.field(default="", name="landedOn")


class _Lists(msgspec.Struct, rename="camel"):
    in_flight: list[_InFlight] = []
    recent: list[_Ended] = []
    moves: list[_Listed] = []


def recent_moves(loaded: LoadedCluster) -> list[Move]:
    """Returns those in flight, then those that have ended, the latest first, then dry runs."""
    found: list[tuple[tuple[bool, float], Move]] = []
    for (_, policy), entry in loaded.inventory.of(kinds.POLICIES):
        rules = loaded.cluster.policies.rebalancing.get(policy)
        status = entry.body.get("status")
        # The planner, too, takes an unreadable status as absent.
        with suppress(msgspec.ValidationError, ValueError):
            if isinstance(status, dict):
                lists = msgspec.convert(status.get("rebalance", {}), _Lists)
                generation = entry.body["metadata"].get("generation")
                is_current = status.get("observedGeneration", generation) == generation
                is_active = rules.is_active if rules and is_current else None
                moves = _moves(lists, policy, is_active=is_active)
                found += [((each.outcome != IN_FLIGHT, -each.seconds), each) for each in moves]
    return [move for _, move in sorted(found, key=lambda each: each[0])]


def _moves(lists: _Lists, policy: str, *, is_active: bool | None) -> Iterator[Move]:
    """Yields each move once, though the last cycle's are in the other lists too.

    `is_active` is None if the spec no longer says in which mode that cycle ran. Then the lists
    tell: of a cycle that has evicted, at least the last move is in flight or among the recent.
    """
    for begun in lists.in_flight:
        yield Move(*begun.route, begun.detail, IN_FLIGHT, begun.started, policy)
    for ended in lists.recent:
        route = ended.pod, ended.source, ended.landed_on or ended.to, ended.reason
        yield Move(*route, ended.detail, ended.outcome, ended.time, policy)
    made = {each.route for each in (*lists.in_flight, *lists.recent) if each.outcome != "refused"}
    have_evicted = {each.writer for each in lists.moves if each.route in made}
    for each in lists.moves:
        is_real = each.writer in have_evicted if is_active is None else is_active
        if not (is_real and each.route in made):
            yield Move(*each.route, outcome="evicted" if is_real else DRY_RUN, policy=policy)
