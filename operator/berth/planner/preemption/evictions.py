"""Says how each of a plan's victims is to be removed, and in which order."""

from berth.model.pod import Pod
from berth.planner.decisions import Evict, Eviction
from berth.planner.preemption.victim_policy import LowerPriority, Victims
from berth.planner.unit import SchedulingUnit


def evictions_of(
    unit: SchedulingUnit, policy: LowerPriority, victims: Victims, placed: list[Pod]
) -> Evict:
    def eviction(pod: Pod) -> Eviction:
        return Eviction(pod, policy.keeps_budgets_of(pod), policy.reclaimed_by(pod))

    victim_sets = [list(map(eviction, each)) for each in victims.victim_sets]
    # A deletion could use up the budget that an eviction needs.
    for victim_set in victim_sets:
        victim_set.sort(key=lambda eviction: not eviction.keeps_budgets)
    victim_sets.sort(key=lambda victim_set: not victim_set[0].keeps_budgets)
    return Evict(victim_sets, placed, unit.gang.group if unit.gang else None)
