"""Says how each of a plan's victims is to be removed, and in which order."""

from berth.cluster.state import Cluster
from berth.model.gangs.pod_group import Group
from berth.model.pod import Pod
from berth.planner.decisions import Evict, Eviction
from berth.planner.preemption.jobs import Jobs
from berth.planner.preemption.victim_policy import LowerPriority, Victims
from berth.planner.unit import SchedulingUnit


def evictions_of(
    unit: SchedulingUnit, policy: LowerPriority, victims: Victims, placed: list[Pod]
) -> Evict:
    def eviction(pod: Pod) -> Eviction:
        how = policy.keeps_budgets_of(pod), policy.reclaimed_by(pod), policy.grace_of(pod)
        return Eviction(pod, *how)

    victim_sets = [list(map(eviction, each)) for each in victims.victim_sets]
    return plan_for(victim_sets, placed, unit.gang.group if unit.gang else None, policy.cluster)


def plan_for(
    victim_sets: list[list[Eviction]], nominees: list[Pod], group: Group | None, cluster: Cluster
) -> Evict:
    """Returns the plan that removes these victims, and suspends the jobs that this would harm."""
    evictions = {each.pod.uid: each for victim_set in victim_sets for each in victim_set}
    suspensions = list(Jobs(cluster).suspensions(each.pod for each in evictions.values()))
    set_of = {each.pod.uid: victim_set for victim_set in victim_sets for each in victim_set}
    for _, (first, *others) in suspensions:
        # A job's pods go together. Those that the plan does not need would end with the job anyway.
        joined, along = set_of[first.uid], evictions[first.uid]
        for pod in others:
            if pod.uid not in set_of:
                joined.append(along._replace(pod=pod))
            elif (apart := set_of[pod.uid]) is not joined:
                set_of.update({each.pod.uid: joined for each in apart})
                joined += apart
                apart.clear()
    victim_sets = list(filter(None, victim_sets))
    # A deletion could use up the budget that an eviction needs.
    for victim_set in victim_sets:
        victim_set.sort(key=lambda eviction: not eviction.keeps_budgets)
    victim_sets.sort(key=lambda victim_set: not victim_set[0].keeps_budgets)
    groups = (each.pod.group for each in evictions.values() if each.pod.group)
    stranded = frozenset(cluster.gangs.stranded.intersection(groups))
    real = [pod for pod in nominees if not pod.is_late]
    return Evict(victim_sets, real, group, suspensions, stranded)
