"""Pods that stand in for what a gang's minResources asks beyond its members."""

import math

from msgspec import structs

from berth.cluster.gangs import STAYING, Gang, Stage
from berth.model.quantity import PODS
from berth.model.selectors import EVERYTHING
from berth.planner.unit import SchedulingUnit

_MAX_STAND_INS = 256


def with_stand_ins(gang: Gang, unit: SchedulingUnit) -> SchedulingUnit:
    """Adds pods like the last member, to hold what minResources asks beyond the members."""
    model = unit.members[-1]
    counted = [*gang.at(*STAYING, Stage.SUCCEEDED), *unit.members[: unit.need.size]]
    beyond = {
        resource: extra
        for resource, amount in unit.pods.min_resources
        if resource != PODS and model.demand.of(resource)
        if (extra := amount - sum(pod.demand.of(resource) for pod in counted)) > 0
    }
    copies = (math.ceil(extra / model.demand.of(resource)) for resource, extra in beyond.items())
    count = min(max(copies, default=0), _MAX_STAND_INS)
    if not count:
        return unit._replace(pods=unit.pods._replace(min_resources=()))
    requests = (
        *((resource, extra // count or 1) for resource, extra in beyond.items()),
        (PODS, 1),
    )
    demand = structs.replace(model.demand, requests=requests, ports=(), devices=(), shared=())
    # The pods that are to come need not select the nodes that their driver does.
    rules = structs.replace(model.node_rules, selector=EVERYTHING, required=None, named_nodes=None)
    stand_ins = [
        structs.replace(model, uid=f"{model.uid}/{i}", demand=demand, node_rules=rules, claims=())
        for i in range(count)
    ]
    are_alike = not (unit.need.roles or gang.sub_groups.rules)
    members = unit.members[: unit.need.size] if are_alike else unit.members
    need = unit.need._replace(members=unit.need.size + count)
    pods = unit.pods._replace(members=[*members, *stand_ins], need=need, min_resources=())
    pods = pods._replace(in_no_sub_group=frozenset(pod.uid for pod in stand_ins))
    return unit._replace(pods=pods)
