"""Whether a pod may be evicted for a move, wherever it would go: protections and limits."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cache

from berth.allocators.volumes.allocator import volumes_of
from berth.cluster.gangs import Stage
from berth.cluster.state import Cluster
from berth.model.eviction_blockers import EvictionBlocker, is_job
from berth.model.pod import RESOURCE_CLAIM, VOLUME_CLAIM, Pod
from berth.model.policy import Limits
from berth.model.schemas.rebalance import MAX_IN_FLIGHT
from berth.model.selectors import PodQuery
from berth.planner.preemption.pdb import DisruptionsAllowed
from berth.planner.rebalance.causes import Cause, Stays
from berth.planner.rebalance.devices import has_unsupported_claim
from berth.planner.rebalance.in_flight import InFlightMoves
from berth.planner.rebalance.placed_rules import PlacedRules
from berth.planner.rebalance.replicas import Replicas

# Replacements that never get ready must not use up the room in the status for all namespaces.
_IN_FLIGHT_PER_NAMESPACE = MAX_IN_FLIGHT // 4


class Protection:
    """Says why one policy may not move a pod."""

    def __init__(
        self, cluster: Cluster, policy: str, names: Collection[str], in_flight: InFlightMoves
    ) -> None:
        self._cluster = cluster
        self._policy = policy
        self._rules = cluster.policies.rebalancing[policy]
        self._names = names
        self._in_flight = in_flight
        self.replicas = Replicas(cluster, in_flight)
        """A cycle fills this before it asks for `any_cause`."""
        self.refresh()

    def refresh(self) -> None:
        """Reads budgets and readiness anew. Call it whenever the cluster may have changed."""
        self._unready_workloads = cache(self._find_unready_workloads)
        self.disruptions_allowed = DisruptionsAllowed(self._cluster, strict=True)

    def lasting(self, pod: Pod) -> Stays | None:
        """Returns a cause that waiting will not lift, if there is one."""
        cluster = self._cluster
        if cluster.is_leaving(pod):
            return Stays(Cause.LEAVING)
        of_job = [EvictionBlocker.JOB] if any(map(is_job, cluster.workloads.owners(pod))) else []
        for blocker in (*pod.eviction_blockers, *of_job):
            if blocker not in self._rules.lifted_blockers:
                return Stays(Cause.EVICTION_BLOCKER, blocker)
        if pod.scheduler_name not in self._names:
            return Stays(Cause.OTHER_SCHEDULER)
        if stays := self._by_policy(pod):
            return stays
        if pod.claims and has_unsupported_claim(pod):
            return Stays(Cause.EVICTION_BLOCKER, EvictionBlocker.UNSUPPORTED)
        if pod.has_volumes and volumes_of(cluster).is_tied_to_a_neighbour(pod):
            return Stays(Cause.SHARED_VOLUME)
        if cluster.extender_results.can_refuse(pod):
            return Stays(Cause.EXTENDER)
        if cluster.workloads.names_the_node(pod):
            return Stays(Cause.NODE_IN_TEMPLATE)
        return self._for_its_group(pod)

    def any_cause(self, pod: Pod) -> Stays | None:
        """Returns the first cause, if any. A cooldown comes last, as it alone is sure to pass."""
        return self.lasting(pod) or self._for_now(pod)

    def _by_policy(self, pod: Pod) -> Stays | None:
        effective = self._cluster.policies.effective(pod.identity)
        if effective.pinned_by:
            return Stays(Cause.PINNED, effective.pinned_by)
        if self._policy not in effective.rebalanced_by:
            return Stays(Cause.NOT_SELECTED)
        pinning = self._rules.pinning_claims
        if VOLUME_CLAIM in pinning and pod.claim_names(VOLUME_CLAIM):
            return Stays(Cause.CLAIM, VOLUME_CLAIM)
        # `pod.claims` would also have a request that a device plugin serves on this node.
        if RESOURCE_CLAIM in pinning and pod.resource_claims:
            return Stays(Cause.CLAIM, RESOURCE_CLAIM)
        return None

    def _for_now(self, pod: Pod) -> Stays | None:
        in_flight, fewest = self._in_flight, self._rules.min_replicas
        workload = in_flight.workload_of(pod)
        if not pod.ready or workload in self._unready_workloads(pod.namespace):
            return Stays(Cause.UNREADY_REPLICA)
        if fewest > 1 and not self.replicas.has_at_least(pod.owner_uid, fewest):
            return Stays(Cause.FEW_REPLICAS)
        for _, budget in self.disruptions_allowed.violations([pod]):
            return Stays(Cause.BUDGET, budget)
        if cause := in_flight.refusal_of(pod.uid):
            return Stays(Cause.EVICTION_REFUSED, cause)
        return Stays(Cause.COOLDOWN) if workload in in_flight.cooldowns else None

    def _find_unready_workloads(self, namespace: str) -> set[str]:
        """Returns the top owners that lack a ready replica, other than by a move in flight."""
        cluster, in_flight = self._cluster, self._in_flight
        owners = [
            owner_uid
            for owner_uid, unready in cluster.unready.by_owner(namespace).items()
            if not all(in_flight.accounts_for(owner_uid, uid) for uid in unready)
        ]
        owners += (
            each.uid
            for each in cluster.workloads.incomplete(namespace)
            if each.missing > len(in_flight.of_owner(each.uid))
        )
        return set(map(cluster.workloads.top_owner, owners))

    def _for_its_group(self, pod: Pod) -> Stays | None:
        if pod.group and not self._is_spare(pod):
            return Stays(Cause.NEEDED_BY_GANG)
        return Stays(Cause.RESTARTS_GROUP) if self._cluster.gangs.restarts_its_group(pod) else None

    def _is_spare(self, pod: Pod) -> bool:
        gang = self._cluster.gangs.by_member.get(pod.uid)
        if gang is None or gang.group is None or gang.group.problem:
            return False
        return gang.can_spare([pod], Stage.RUNNING)


class MoveLimits:
    """Keeps one cycle's moves within the policy's limits and independent of each other."""

    def __init__(
        self,
        cluster: Cluster,
        limits: Limits,
        in_flight: InFlightMoves,
        protection: Protection,
        placed_rules: PlacedRules,
    ) -> None:
        self._cluster = cluster
        self._limits = limits
        self._in_flight = in_flight
        self._protection = protection
        self._placed_rules = placed_rules
        self.planned: list[Pod] = []
        self._watched: dict[str, set[PodQuery]] = {}

    @property
    def remaining(self) -> int:
        return min(self._limits.per_cycle, self._in_flight.slots_left) - len(self.planned)

    def objection(self, pods: Sequence[Pod]) -> Stays | None:
        """Returns why these pods cannot move on top of those planned and in flight, if so."""
        limits, in_cycle = self._limits, [*self.planned, *pods]
        in_flight = [tracked.stand_in for tracked in self._in_flight]
        if len(pods) > self.remaining:
            is_full = len(in_cycle) <= limits.per_cycle
            return Stays(Cause.STATUS_FULL) if is_full else Stays(Cause.OVER_LIMIT, "perCycle")
        if _max_count(pod.node_name for pod in in_cycle) > limits.per_node:
            return Stays(Cause.OVER_LIMIT, "perNode")
        if _max_count(pod.namespace for pod in in_cycle) > limits.per_namespace:
            return Stays(Cause.OVER_LIMIT, "perNamespace")
        spaces = Counter(pod.namespace for pod in in_cycle + in_flight)
        most = max(limits.per_namespace, _IN_FLIGHT_PER_NAMESPACE)
        if any(spaces[pod.namespace] > most for pod in pods):
            return Stays(Cause.NAMESPACE_BUSY)
        workload_of = self._in_flight.workload_of
        moving = Counter(
            [*map(workload_of, in_cycle), *(each.workload for each in self._in_flight)]
        )
        if any(moving[workload_of(pod)] > limits.per_workload for pod in pods):
            return Stays(Cause.OVER_LIMIT, "perWorkload")
        for _, budget in self._protection.disruptions_allowed.violations(in_cycle):
            return Stays(Cause.BUDGET, budget)
        others = self.planned + in_flight
        for pod in pods:
            if any(self._depend(pod, other) for other in others):
                return Stays(Cause.DEPENDS_ON_MOVE)
            others.append(pod)
        return None

    def _depend(self, one: Pod, other: Pod) -> bool:
        """Whether one pod's destination could depend on the other's.

        Such pods do not move together, since replacements come in any order.
        """
        if one.group and one.group == other.group:
            return True
        matcher = self._cluster.matcher
        return any(
            matcher(query)(watched)
            for watcher, watched in ((one, other), (other, one))
            for query in self._queries_of(watcher)
        )

    def _queries_of(self, pod: Pod) -> set[PodQuery]:
        if pod.uid not in self._watched:
            rules = pod.neighbour_rules
            own = [each.query for each in rules.affinity] + [s.query for s in rules.hard_spread]
            counting = (rule.spread.query for rule in self._placed_rules.hard_spreads.counting(pod))
            self._watched[pod.uid] = {*own, *counting}
        return self._watched[pod.uid]


def _max_count(keys: Iterable[str]) -> int:
    return max(Counter(keys).values(), default=0)
