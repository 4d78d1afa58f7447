"""Why a gang's sub-groups or topology keep it waiting, where no new node would help."""

from collections.abc import Sequence

from berth.cluster.gangs import STAYING, Gang
from berth.model.node import HOSTNAME
from berth.model.pod import Pod
from berth.model.reasons import Reason
from berth.planner.diagnosis.diagnosis import Diagnosis, stated
from berth.planner.feasibility import eligible_nodes
from berth.planner.gangs.placement import GangPlacer
from berth.text import printable

# The search works out the room for each kind of member in each sub-group. Members that share
# one sub-group but not another are of two kinds.
MAX_SUB_GROUP_SHAPES = 4096
# It keeps a column over all nodes for each of these.
MAX_TOPOLOGIES = 64


def lacking_sub_groups(gang: Gang, available: Sequence[Pod]) -> Diagnosis | None:
    """Says so if there are enough members, but too few of them make up whole sub-groups."""
    need = gang.need(*STAYING)
    if need.quorum is None:
        return None
    startable, full = need.quorum.startable(available), need.quorum.given(available)
    if (startable or not available) and need.given(startable).is_met:
        return None
    begun = (each for pod in available for each in full.lineage(pod)[:-1])
    roots = sorted(gang.sub_groups.roots, key=str)
    short = next(each for each in (*begun, *roots) if full.short(each) > 0)
    minimum, is_of_pods = short.rule.minimum, gang.sub_groups.is_of_pods(short)
    has = f"{minimum - full.short(short)} of {minimum}"
    cause = f"{short} has {has} " + ("members" if is_of_pods else "whole sub-groups")
    subject = "sub-group " if is_of_pods else ""
    message = f"waiting for more pods of {gang.ref}: {subject}{cause}"
    return stated(Reason.NOT_ENOUGH_MEMBERS, message)


def unusable_topology(placer: GangPlacer) -> Diagnosis | None:
    return _past_a_limit(placer) or _contradiction(placer)


def _past_a_limit(placer: GangPlacer) -> Diagnosis | None:
    sub_groups = placer.partition.members
    members = placer.cluster.pacer.paced(placer.unit.members if sub_groups else ())
    kinds = {(placer.shape_of[pod.uid], placer.partition.cell_of(pod)) for pod in members}
    shapes = sum(len(cell) for _, cell in kinds)
    if shapes > MAX_SUB_GROUP_SHAPES:
        message = (
            f"the gang has {shapes} sub-groups, counting each once for each kind of member in it;"
            f" the limit is {MAX_SUB_GROUP_SHAPES}"
        )
        return stated(Reason.LIMIT_EXCEEDED, message)
    if (count := len({(s.rule.required, s.rule.preferred) for s in sub_groups})) > MAX_TOPOLOGIES:
        message = f"the sub-groups have {count} different topologies; the limit is {MAX_TOPOLOGIES}"
        return stated(Reason.LIMIT_EXCEEDED, message)
    return None


def _contradiction(placer: GangPlacer) -> Diagnosis | None:
    """Says so if members must share a domain, and their selectors pin them to different ones."""
    unit, cluster = placer.unit, placer.cluster
    if len(unit.members) > unit.need.size:
        return None  # the pinned ones may not be needed
    sub_groups = [(s.rule.required, pods) for s, pods in placer.partition.members.items()]
    for keys, members in [(unit.pods.required, unit.members), *sub_groups]:
        distinct = {pod.node_rules: pod for pod in members if keys and _pins(pod, keys)}
        first, shared = None, set[int]()
        for pod in cluster.pacer.paced(distinct.values()):
            own = set(cluster.nodes.domains(keys).ids[eligible_nodes(pod, cluster)].tolist())
            if own and first and shared.isdisjoint(own) and _pins(first, keys) != _pins(pod, keys):
                message = (
                    f"the required topology asks for one {', '.join(keys)}, but the nodeSelector"
                    f" {_pins(first, keys)} of {first.name} and {_pins(pod, keys)} of {pod.name}"
                    " allow none in common. If Kueue's topology-aware scheduling has set them, use"
                    " kueue.x-k8s.io/podset-required-topology instead of Berth's required topology"
                )
                return stated(Reason.INVALID_SPEC, message)
            if own and not first:
                first, shared = pod, own
    return None


def _pins(pod: Pod, keys: tuple[str, ...]) -> str:
    """Returns the part of its nodeSelector that names places, which no new node can change."""
    pins = (
        f"{each.key}={min(each.values)}"
        for each in pod.node_rules.selector.requirements
        if each.key == HOSTNAME or each.key in keys
    )
    return printable(",".join(pins), 256)
