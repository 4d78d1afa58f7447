"""What one attempt must place, a pod or enough of a gang's members, and what it is entitled to."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from berth.cluster.gangs import STAYING, Gang, Need
from berth.cluster.quota.guarantees import Guarantees, Use
from berth.cluster.quota.ledger import Ceiling
from berth.model.gangs.membership import GroupRef
from berth.model.pod import Pod
from berth.model.requests import Amounts
from berth.planner.arbiter.entitlement import Entitlement
from berth.planner.arbiter.shortage import (
    Shortage,
    joined,
    likely_shortage,
    shortage_for,
    under_shared_limits,
)
from berth.planner.holds import Backfill, Holds, Requester
from berth.planner.pod_set import PodSet


class SchedulingUnit(NamedTuple):
    """The pods that one attempt places all or not at all."""

    pods: PodSet
    entitlement: Entitlement
    gang: Gang | None = None
    is_minimum: bool = False
    """False for a single pod, even one that joins a gang."""
    requests: Amounts = ()
    """The least that it adds to its Queue's use. `entitled` works this out, and the ceiling."""
    ceiling: Ceiling | None = None
    """Set if it is guaranteed on only some of its nodes, or with only some of its members."""
    has_made_room: bool = False
    """Whether pods were evicted for all its minResources. Only its members' part can be held."""

    @property
    def members(self) -> Sequence[Pod]:
        return self.pods.members

    @property
    def need(self) -> Need:
        return self.pods.need

    @property
    def priority(self) -> int:
        return self.entitlement.priority

    @property
    def lead(self) -> Pod:
        """The pod whose policy applies."""
        return self.gang.eldest if self.gang else self.members[0]

    @property
    def owner(self) -> GroupRef | str:
        """What its holds are kept under."""
        return self.gang.ref if self.gang and self.is_minimum else self.pods.members[0].uid

    def requester(self, *, may_backfill: Backfill) -> Requester:
        return Requester(self.entitlement, self.owner, may_backfill, self.ceiling)

    def with_members(self, members: Sequence[Pod], need: Need) -> "SchedulingUnit":
        return self._replace(pods=self.pods._replace(members=members, need=need))

    def as_borrower(self) -> "SchedulingUnit":
        return self._replace(entitlement=self.entitlement.as_borrower(), ceiling=None)

    def as_guaranteed(self, account: str, ceiling: Ceiling | None = None) -> "SchedulingUnit":
        return self._replace(entitlement=self.entitlement.guaranteed_by(account), ceiling=ceiling)


def unit_of_pod(pod: Pod, gang: Gang | None) -> SchedulingUnit:
    if gang is None or gang.group is None:
        return SchedulingUnit(PodSet((pod,)), Entitlement(pod.priority), gang)
    pods = PodSet((pod,), required=gang.group.required, preferred=gang.group.preferred)
    return SchedulingUnit(pods, Entitlement(pod.priority), gang)


def unit_of_gang(gang: Gang, members: Sequence[Pod]) -> SchedulingUnit:
    """Returns the gang's minimum or, if it has that, one more sub-group that starts whole."""
    members = [*members, *gang.late.stand_ins()] if gang.late.size else members
    need, is_growing = gang.need(*STAYING), False
    if quorum := need.quorum:
        members, is_growing = quorum.startable(members) or members, need.is_met
        if is_growing:
            short = (quorum.short(each) for pod in members for each in quorum.lineage(pod)[:1])
            need = Need(max(min(short, default=1), 1), quorum=quorum)
    pods = PodSet(members, need)
    if group := gang.group:
        resources = () if gang.run.min_resources_taken or is_growing else group.min_resources
        pods = PodSet(members, need, resources, group.required, group.preferred)
    return SchedulingUnit(pods, Entitlement(priority_of(members, need)), gang, is_minimum=True)


def priority_of(members: Sequence[Pod], need: Need) -> int:
    """Returns the highest priority at which there are enough members. Spares do not lower it."""
    for priority in sorted({pod.priority for pod in members}, reverse=True):
        if need.given(pod for pod in members if pod.priority >= priority).is_met:
            break
    return priority


def entitled(unit: SchedulingUnit, holds: Holds) -> SchedulingUnit:
    """Returns the unit with all that it may be entitled to, before any member is placed."""
    if (gang := unit.gang) and not unit.is_minimum:
        unit = _beside_nominees(unit, gang, holds)
    if not holds.quotas.by_name:
        return unit
    arbiter, pod = holds.arbiter, unit.members[0]
    queue = holds.quotas.name_of(pod.namespace)
    if not unit.is_minimum and arbiter.is_plainly_guaranteed(pod, queue):
        work = arbiter.as_guaranteed(unit.priority, queue, pod.demand.charged)
        return SchedulingUnit(unit.pods, work, unit.gang, False, pod.demand.charged)
    requests = arbiter.requests(unit.pods)
    work = arbiter.as_borrower(unit.priority, pod.namespace, requests)
    unit = SchedulingUnit(unit.pods, work, unit.gang, unit.is_minimum, requests)
    if not (work.queue and work.named):
        return unit
    guarantees = holds.quotas.guarantees
    lower, is_next = holds.nominated_below(work) if len(holds) else (), False
    for account in (work.queue, *work.above):
        use = queue_use(unit, holds, account)
        if within := within_guarantee(unit, holds, guarantees, use, account):
            unit = within
            break
        if lower and not is_next:
            use = holds.use_beside(work, unit.owner, unit.members[0].group, lower, account)
            is_next = bool(within_guarantee(unit, holds, guarantees, use, account))
    if is_next:
        return unit._replace(entitlement=unit.entitlement._replace(is_next_for_guarantee=True))
    return unit


def _beside_nominees(unit: SchedulingUnit, gang: Gang, holds: Holds) -> SchedulingUnit:
    """Else two members of a new sub-group could each have pods evicted, in different domains."""
    (pod,), index = unit.members, gang.sub_groups
    if all(each in index.nodes or not each.rule.required for each in index.of(pod)):
        return unit
    others = holds.nominees(each for each in gang.pending if each.uid != pod.uid)
    return unit._replace(pods=unit.pods._replace(nominated=others))


def within_guarantee(
    unit: SchedulingUnit, holds: Holds, guarantees: Guarantees, use: Use, account: str = ""
) -> SchedulingUnit | None:
    """Returns the unit as guaranteed work, confined to where it is that, or None if nowhere."""
    account = account or unit.entitlement.queue
    cover = holds.arbiter.cover(unit.pods, unit.requests, account, use, guarantees)
    if cover.is_complete:
        return unit.as_guaranteed(account)
    if not cover.balances:
        return None
    shortage: Shortage = {}
    if over := cover.over:
        with holds.seen_by(unit.as_borrower().requester(may_backfill=False)):
            shortage = likely_shortage(unit.pods, over, holds.cluster)
            shortage = joined([shortage, *at_shared_limits(unit, holds).values()])
    ceiling = holds.arbiter.ceiling(account, cover, shortage, guarantees)
    return ceiling and unit.as_guaranteed(account, ceiling)


def each_way(unit: SchedulingUnit) -> Iterator[SchedulingUnit]:
    """Yields the unit as guaranteed work first, and then as a borrower if that opens more nodes."""
    yield unit
    if unit.ceiling:
        yield unit.as_borrower()


def as_placed(
    unit: SchedulingUnit,
    placed: Sequence[Pod],
    gone: Iterable[Pod],
    holds: Holds,
    guarantees: Guarantees | None = None,
) -> SchedulingUnit:
    """Returns the unit with the entitlement of the pods that really start, on their nodes."""
    if not holds.quotas.by_name:
        return unit
    asked = tuple({each for pod in placed for each in pod.demand.charged}) + unit.requests
    named = holds.arbiter.as_borrower(unit.priority, placed[0].namespace, asked).named
    work = unit.entitlement.as_borrower()._replace(named=named)
    unit = unit._replace(entitlement=work, ceiling=None)
    gone, shortage = list(gone), partial(_shortage_of_a_borrower, unit, placed, holds)
    for account in (work.queue, *work.above) if work.queue else ():
        if holds.arbiter.is_guaranteed(
            placed,
            gone,
            account,
            queue_use(unit, holds, account),
            guarantees or holds.quotas.guarantees,
            shortage,
            unit.pods.min_resources,
        ):
            return unit.as_guaranteed(account)
    return unit


def queue_use(unit: SchedulingUnit, holds: Holds, account: str = "") -> Use:
    """Returns all that the unit's Queue keeps from others, but for what is held for the unit."""
    return holds.use_beside(unit.entitlement, unit.owner, unit.members[0].group, (), account)


def at_shared_limits(unit: SchedulingUnit, holds: Holds) -> dict[str, Shortage]:
    queue, gang = unit.entitlement.queue, unit.members[0].group
    return under_shared_limits(queue, unit.requests, gang, holds.cluster)


def _shortage_of_a_borrower(unit: SchedulingUnit, placed: Sequence[Pod], holds: Holds) -> Shortage:
    with holds.seen_by(unit.requester(may_backfill=True)):
        shortage = shortage_for(placed, unit.entitlement.named, holds.cluster)
        return joined([shortage, *at_shared_limits(unit, holds).values()])
