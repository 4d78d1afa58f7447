"""Why a pod is not moved, wherever it could go. Each answer reads after a number of pods."""

from collections.abc import Collection

from berth.cluster.gang import Stage
from berth.cluster.state import Cluster
from berth.model.pod import Pod
from berth.planner.rebalance.flights import Flights
from berth.planner.victims.allowances import Allowances

COOLING_DOWN = "in their workload's cooldown"
UNREADY = "of a workload with an unready replica"


class Protection:
    def __init__(
        self, cluster: Cluster, policy: str, names: Collection[str], flights: Flights
    ) -> None:
        self._cluster = cluster
        self._policy = policy
        self._lifted = cluster.policies.rebalancing[policy].lifted_pins
        self._names = names
        self._flights = flights
        self.refresh()

    def refresh(self) -> None:
        """Due whenever the cluster may have changed."""
        self.allowances = Allowances(self._cluster, strict=True)

    def lasting(self, pod: Pod) -> str:
        cluster = self._cluster
        if cluster.is_leaving(pod):
            return "already leaving"
        for pin in pod.pins:
            if pin not in self._lifted:
                return pin
        if pod.scheduler_name not in self._names:
            return "of another scheduler"
        if self._policy not in cluster.policies.treatment(pod.identity).rebalanced_by:
            return "not selected by this policy"
        if cluster.opinions.can_refuse(pod):
            return "whose node an extender must approve"
        if cluster.workloads.names_the_node(pod):
            return "whose template names their node"
        return "needed by their gang" if pod.group and not self._is_spare(pod) else ""

    def any_cause(self, pod: Pod) -> str:
        """A cooldown comes last, since it alone is sure to pass."""
        return self.lasting(pod) or self._for_now(pod)

    def _for_now(self, pod: Pod) -> str:
        flights = self._flights
        unready = self._cluster.unready.by_owner.get(pod.owner_uid, ())
        if not pod.ready or not all(flights.accounts_for(pod.owner_uid, uid) for uid in unready):
            return UNREADY
        for _, budget in self.allowances.violations([pod]):
            return f"protected by {budget}"
        if cause := flights.refusal_of(pod.uid):
            return f"whose eviction was refused ({cause})"
        return COOLING_DOWN if pod.owner_uid in flights.cooldowns else ""

    def _is_spare(self, pod: Pod) -> bool:
        gang = self._cluster.gangs.by_member.get(pod.uid)
        if gang is None or gang.group is None or gang.group.problem:
            return False
        return gang.need(Stage.RUNNING).without([pod]).is_met
