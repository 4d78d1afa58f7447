"""A policy's rebalance section, in the form that the planner uses."""

from typing import NamedTuple

from berth.model.demand import Amounts
from berth.model.interning import Value
from berth.model.pins import Pin
from berth.model.quantity import DIRECTIONS
from berth.model.rebalance_resource import NETWORK, OverloadedSpec, RebalanceSpec, Repair

# Usage has spikes. Requests have none.
_USAGE_SUSTAINED_SECONDS = 120
_LIFTED_BY = {"LocalStorage": Pin.LOCAL_STORAGE, "JobPods": Pin.JOB}


class Thresholds(Value, frozen=True):
    by_usage: bool
    above: Amounts
    """In percent, as is the target."""
    target: Amounts
    sustained: int


class Limits(NamedTuple):
    per_cycle: int
    per_node: int
    per_namespace: int
    per_workload: int


class Rebalancing(Value, frozen=True):
    is_active: bool
    """False in DryRun."""
    interval: int
    cooldown: int
    overloaded: Thresholds | None
    repairs: frozenset[Repair]
    idle_below: Amounts
    defragment_after: int | None
    limits: Limits
    lifted_pins: frozenset[Pin]

    @property
    def by_usage(self) -> bool:
        return self.overloaded is not None and self.overloaded.by_usage


def read_rebalancing(spec: RebalanceSpec) -> Rebalancing | None:
    if spec.mode == "Disabled":
        return None
    return Rebalancing(
        is_active=spec.mode == "Active",
        interval=spec.interval_seconds,
        cooldown=spec.cooldown_seconds,
        overloaded=_thresholds(spec.overloaded) if spec.overloaded else None,
        repairs=frozenset(spec.repair),
        idle_below=tuple(sorted(spec.consolidate.below.items())) if spec.consolidate else (),
        defragment_after=spec.defragment.after_seconds if spec.defragment.enabled else None,
        limits=Limits(**dict(spec.limits)),
        lifted_pins=frozenset(_LIFTED_BY[each] for each in spec.also_move),
    )


def _thresholds(spec: OverloadedSpec) -> Thresholds:
    by_usage = spec.source == "Usage"
    usual = _USAGE_SUSTAINED_SECONDS if by_usage else 0
    return Thresholds(
        by_usage=by_usage,
        above=_by_direction(spec.above),
        target=_by_direction(spec.above | (spec.target or {})),
        sustained=usual if spec.for_seconds is None else spec.for_seconds,
    )


def _by_direction(percentages: dict[str, int]) -> Amounts:
    named = ((DIRECTIONS if name == NETWORK else (name,), p) for name, p in percentages.items())
    return tuple(sorted((name, percent) for names, percent in named for name in names))
