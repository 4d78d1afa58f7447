"""Holds the room of a gang's late members, from the Binding of its first until they have come."""

import math
from collections import Counter
from collections.abc import Sequence

from berth.cluster.gangs import CONFIRMED, STAYING, Gang, Need, Stage
from berth.cluster.state import Cluster
from berth.model.gangs.pod_group import Group
from berth.model.pod import Pod
from berth.model.quantity import seconds_of
from berth.planner.arbiter.entitlement import Purpose
from berth.planner.gangs.messages import too_varied
from berth.planner.gangs.placement import GangPlacer, find_layout, layout_in
from berth.planner.holds import ABOVE_ALL, LOWEST_PRIORITY, Holds
from berth.planner.unit import SchedulingUnit, entitled, unit_of_gang

# A leader may have to pull a large image and load a model before it is ready.
_USUAL_SECONDS = 1800.0
# No ResourceQuota counts held room, so a tenant may not make it last.
_MAX_SECONDS = 2 * 3600.0
_CHECK_SECONDS = 15.0


def seconds_held(group: Group | None) -> float:
    own = group.partial_bind_timeout if group and group.has_own_timeout else 0
    return min(own or _USUAL_SECONDS, _MAX_SECONDS)


class LateHold:
    """The clocks of one gang's hold. The room itself is in `Gang.displacement`."""

    def __init__(self) -> None:
        self.next_due = math.inf
        self._has_expired = False
        self._had_late_members = False
        self._since = math.inf
        self._next_check = -math.inf

    def hold(self, gang: Gang, stand_ins: list[Pod], holds: Holds) -> None:
        for pod in holds.cluster.pacer.paced(gang.displacement.late):
            holds.drop(Purpose.VACANCY, pod.uid)
        gang.displacement.late = stand_ins
        for pod in holds.cluster.pacer.paced(stand_ins):
            holds.add(Purpose.VACANCY, pod)

    def first_members_bound(
        self, gang: Gang, stand_ins: list[Pod], holds: Holds, now: float
    ) -> None:
        self._since, self._next_check = min(self._since, now), now + _CHECK_SECONDS
        self.hold(gang, stand_ins, holds)

    def is_patient(self, gang: Gang) -> bool:
        """Releasing a leader that is slow to get ready would only make it start over."""
        if not gang.late.size or gang.group is None or gang.group.has_own_timeout:
            return False
        return not self._has_expired or not all(pod.ready for pod in gang.at(*STAYING))

    def review(self, gang: Gang, holds: Holds, now: float) -> None:
        """Ends a hold that is of no more use or is too old, and replaces one that was lost."""
        self.next_due, self._has_expired = math.inf, False
        if self._had_late_members:
            _drop_useless_nominations(gang, holds)
        self._had_late_members = gang.late.size > 0
        is_starting = gang.count(*STAYING) and not (gang.group and gang.need(*STAYING).is_met)
        if not is_starting or not (gang.late.size or gang.displacement.late):
            self._since = self._since if is_starting else math.inf
            self.hold(gang, [], holds)
            return
        if self._since == math.inf:  # An earlier leader has bound the first members.
            arrivals = (pod.arrived for pod in gang.at(*CONFIRMED) if pod.arrived > "0")
            first_of_this_start = max if gang.run.whole_with else min
            self._since = seconds_of(first_of_this_start(arrivals, default=None)) or now
        self._since = min(self._since, now)
        until = gang.displacement.late_until = self._since + seconds_held(gang.group)
        self._has_expired = until <= now
        if self._has_expired or gang.workload is None or not gang.workload.makes_pods:
            self.hold(gang, [], holds)
            return
        if not now < self._next_check <= now + _CHECK_SECONDS:
            self._next_check = now + _CHECK_SECONDS
            if _needs_other_room(gang, holds) and (room := _free_room(gang, holds)):
                self.hold(gang, room, holds)
        self.next_due = min(until, self._next_check)


def lacks_late_nominees(unit: SchedulingUnit, nominees: Sequence[Pod], cluster: Cluster) -> bool:
    """Whether only its real members are nominated. No pod stores the others for a restart."""
    is_open = all(not pod.is_late and pod.node_name in cluster.nodes.by_name for pod in nominees)
    return is_open and any(pod.is_late for pod in unit.members)


def nominate_late_members(
    unit: SchedulingUnit, nominees: Sequence[Pod], leaving: Sequence[Pod], holds: Holds
) -> None:
    """Holds room for them beside the nominees, if they need none that is held for others."""
    cluster, late = holds.cluster, [pod for pod in unit.members if pod.is_late]
    with (
        holds.seen_by(LOWEST_PRIORITY._replace(owner=unit.owner)),
        cluster.trial(anticipates=True) as trial,
    ):
        trial.remove(leaving)
        for pod in nominees:
            trial.place(pod, pod.node_name)
        placer = GangPlacer(cluster, unit.as_borrower().with_members(late, Need(len(late))))
        domain = placer.topology.domain_of(nominees[0].node_name)
        layout = layout_in(placer, domain, placer.tightest)
    for pod in layout.placed if layout.is_complete else ():
        holds.add(Purpose.NOMINATION, pod)


def _drop_useless_nominations(gang: Gang, holds: Holds) -> None:
    nominees = holds.nominees_of_gang(gang.ref)
    late = [pod for pod in nominees if pod.is_late]
    if len(late) != gang.late.size or len(late) == len(nominees):
        for pod in holds.cluster.pacer.paced(late):
            holds.drop(Purpose.NOMINATION, pod.uid)


def _needs_other_room(gang: Gang, holds: Holds) -> bool:
    """Whether no room is held, or a node has gone, or work that the hold does not bind has come."""
    cluster, held = holds.cluster, gang.displacement.late
    # A gang that has been whole has vacancies, and one with pending members has attempts.
    if gang.run.whole_with or gang.count(Stage.PENDING) or not gang.is_usable:
        return False
    nodes = [cluster.nodes.by_name.get(pod.node_name) for pod in held]
    if not held or not all(node and not node.cordoned for node in nodes):
        return True
    asked: Counter[tuple[str, str]] = Counter()
    for pod in cluster.pacer.paced(held):
        asked.update({(pod.node_name, k): amount for k, amount in pod.demand.requests})
    with holds.seen_by(ABOVE_ALL):
        free = {resource: cluster.free(resource) for resource in {key[1] for key in asked}}
    return any(free[k][cluster.rows.by_name[name]] < amount for (name, k), amount in asked.items())


def _free_room(gang: Gang, holds: Holds) -> list[Pod]:
    if not gang.late.size:
        return []
    unit = unit_of_gang(gang, [])
    unit = entitled(unit.with_members(unit.members, Need(len(unit.members))), holds).as_borrower()
    with holds.seen_by(unit.requester(may_backfill=False)):
        placer = GangPlacer(holds.cluster, unit)
        layout = None if too_varied(placer) else find_layout(placer, placer.tightest)
    return layout.placed if layout and layout.is_complete else []
