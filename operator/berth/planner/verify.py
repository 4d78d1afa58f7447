"""The one check on every gang's Binding and every preemption, just before it is carried out.

It goes by the pods that are really placed, and by nothing that the search has assumed. So a search
may miss a placement, but cannot evict wrongly.
"""

from collections import Counter
from enum import StrEnum

from berth.cluster.quota.ledger import StaleBooksError
from berth.planner.gangs.placement import GangPlacer
from berth.planner.holds import Backfill, Holds
from berth.planner.plan import Plan
from berth.planner.preemption.preemptor import Preemption
from berth.planner.unit import SchedulingUnit, as_placed


class Flaw(StrEnum):
    """Why a plan may not be carried out."""

    NOT_ASKED = "NotAsked"
    """An extender that could refuse one of its pods has not answered."""
    NOT_ENTITLED = "NotEntitled"
    NO_FIT = "NoFit"


class Verifier:
    def __init__(self, holds: Holds, preemption: Preemption) -> None:
        self._holds = holds
        self._preemption = preemption
        self.refusals: Counter[Flaw] = Counter()
        """Those of plans that nothing had overtaken, each of which shows a fault in a search."""

    def verify(
        self, plan: Plan, unit: SchedulingUnit, now: float, *, may_backfill: Backfill
    ) -> Plan | Flaw:
        """Returns the plan with its pods in an order in which each fits, or why it is refused."""
        holds, cluster = self._holds, self._holds.cluster
        if cluster.quotas.is_stale:
            raise StaleBooksError
        answers = cluster.extender_results
        if answers.extenders and any(
            answers.can_refuse(pod) and pod.uid not in answers.by_pod for pod in plan.placed
        ):
            return Flaw.NOT_ASKED
        if not all(pod.node_name in cluster.nodes.by_name for pod in plan.placed):
            return Flaw.NO_FIT
        unit, gone = as_placed(unit, plan.placed, plan.gone, holds), plan.gone
        with holds.seen_by(unit.requester(may_backfill=may_backfill)):
            if gone and self._preemption.ways.allowing(unit, plan, now) is None:
                return Flaw.NOT_ENTITLED
            with cluster.trial(anticipates=plan.waits) as trial:
                trial.remove(gone)
                placed = GangPlacer(cluster, unit).confirmed(plan.placed)
        return plan._replace(placed=placed) if placed else Flaw.NO_FIT
