"""What the runtime and `berth status` may read of the planner's state. Nothing here changes it."""

from collections import Counter
from collections.abc import Collection, Mapping, Set

from berth.allocators.devices.allocator import devices_of
from berth.allocators.protocol import ClaimWrite, NotReady, Patch, Sent, allocators_of, worst
from berth.cluster.gangs import Displacement
from berth.model.gangs.membership import GroupRef
from berth.model.gangs.pod_group import Group
from berth.model.gangs.workload import Workload
from berth.model.pod import Pod, is_same_resize
from berth.model.wire import OwnerReference
from berth.planner.algorithm import SchedulingAlgorithm
from berth.planner.arbiter.entitlement import Purpose
from berth.planner.audit import Audit
from berth.planner.decisions import Evict, Rebalance
from berth.planner.extenders import ExtenderRequests
from berth.planner.gangs.tracker import GangTracker
from berth.planner.pod_states import PodStates
from berth.planner.queue.entry import PodState, QueueEntry
from berth.planner.rebalance.plan import RebalanceContext
from berth.planner.rebalance.usage_needs import UsageNeeds
from berth.planner.verify import Flaw


class View:
    """Answers questions about the planner's state as it is at the moment of asking."""

    def __init__(
        self,
        context: RebalanceContext,
        pods: PodStates,
        gangs: GangTracker,
        extender_requests: ExtenderRequests,
        algorithm: SchedulingAlgorithm,
        audit: Audit,
    ) -> None:
        self._cluster = context.cluster
        self._holds = context.queue.holds
        self._in_flight = context.in_flight
        self._pods = pods
        self._gangs = gangs
        self._extender_requests = extender_requests
        self.names: Collection[str] = context.names
        """The scheduler names that are served."""
        self.pending: Mapping[str, Pod] = pods.pending
        """Our pods that have not been seen on a node, by UID. Assumed ones are among them."""
        self.entry_of: Mapping[str, QueueEntry] = context.queue.entry_of
        """The queue entry of each pending pod that is not gated, assumed or backing off."""
        self.assumed: Set[str] = pods.assumed
        self.overtaken: Set[str] = pods.overtaken
        """The assumed pods whose room has gone to a pod that Berth did not place."""
        self.placed: Mapping[str, Pod] = context.cluster.pods
        """Every scheduler's pods that take room on a node, by UID. Assumed ones are among them."""
        self.evicting: Set[str] = context.cluster.evicting
        self.node_names: Collection[str] = context.cluster.nodes.by_name.keys()
        self.move_outcomes: Mapping[tuple[str, str], int] = context.in_flight.outcomes
        """How many moves have ended, by reason and outcome."""
        self.refused_plans: Mapping[Flaw, int] = algorithm.verifier.refusals
        self.mended_books: Mapping[str, int] = audit.mended
        self._breaker = algorithm.preemption.breaker
        self.usage_needs = UsageNeeds(context)

    def breaker_trips(self) -> int:
        return self._breaker.trips

    def state_of(self, uid: str) -> PodState:
        return self._pods.state_of(uid)

    def count_by_state(self) -> Counter[PodState]:
        return Counter(map(self._pods.state_of, self.pending))

    def queue_of(self, namespace: str) -> str:
        return self._cluster.quotas.name_of(namespace)

    def waiting_gangs(self) -> list[tuple[GroupRef, str, float | None]]:
        """Returns each gang that waits, its reason, and since when it has had enough members."""
        return self._gangs.waiting_gangs()

    def held(self) -> dict[tuple[str, str], int]:
        """Returns the room that is held, by purpose and by a resource that some node has."""
        offered, totals = self._cluster.nodes.allocatable, self._holds.totals().items()
        held = Counter({(purpose.name.lower(), k): amount for (purpose, k), amount in totals})
        for promise in self._cluster.promises.by_gang.values():
            held.update({("promise", k): amount for k, amount in promise.amounts})
        return {key: amount for key, amount in held.items() if key[1] in offered}

    def held_pods(self, *purposes: Purpose) -> list[Pod]:
        """Returns the pods that room is held for, each on the node where the room is."""
        return self._holds.pods(purposes)

    def group_of(self, pod: Pod) -> Group | None:
        gang = self._cluster.gangs.by_ref.get(pod.group) if pod.group else None
        return gang.group if gang else None

    def displacement_of(self, pod: Pod) -> tuple[Group, Displacement] | None:
        """Returns the pod's PodGroup if it is of Berth's kind, and what its status must record."""
        group = self.group_of(pod)
        if group is None or group.ref.is_foreign:
            return None
        return group, self._cluster.gangs.by_ref[group.ref].displacement

    def job(self, uid: str) -> Workload | None:
        return self._cluster.gangs.workloads_by_uid.get(uid)

    def owners_of(self, pod: Pod) -> list[OwnerReference]:
        return self._cluster.workloads.owners(pod)

    def nominated_node(self, uid: str) -> str:
        """Returns the node on which room is held for the pod, or ""."""
        return self._holds.nominated_node(uid)

    def is_nominated(self, plan: Evict) -> bool:
        """Whether every pod that the plan makes room for still waits for just that room."""
        if resized := plan.resized:
            return resized.uid not in self.evicting and is_same_resize(
                resized, self.placed.get(resized.uid)
            )
        return all(self.nominated_node(pod.uid) == pod.node_name for pod in plan.nominees)

    def still_wants(self, decision: Evict | Rebalance, victim: Pod) -> bool:
        """Whether evicting this victim would still serve the decision."""
        if isinstance(decision, Evict):
            return self.is_nominated(decision)
        rules = self._cluster.policies.rebalancing.get(decision.policy)
        moves = (self._in_flight.of(each) for each in decision.moves if each.pod.uid == victim.uid)
        # A pod that came for another reason, such as a scale-up, may have taken the room.
        is_open = all(each and not each.replacement for each in moves)
        return bool(rules and rules.is_active and is_open and self.is_nominated(decision.plan))

    def nodes_for_extenders(self, uid: str) -> tuple[list[str], list[str]]:
        """Returns the nodes to ask the extenders about, and those of them to have scored."""
        return self._extender_requests.question(uid)

    @property
    def rivals_for_devices(self) -> int:
        return devices_of(self._cluster).unchecked_rivals

    def closed_pool_of(self, assumed: Pod) -> str:
        return devices_of(self._cluster).closed_pool_of(assumed)

    def prebind(self, assumed: Pod) -> list[Patch | ClaimWrite]:
        """Returns what must be written before the Binding of a pod that has allocations."""
        return [patch for each in allocators_of(self._cluster) for patch in each.prebind(assumed)]

    def why_not_ready(self, assumed: Pod, sent: Sent) -> NotReady | None:
        """Returns None once the patches have had their effect, and the pod can be bound."""
        if assumed.uid not in self.pending or assumed.uid in self.evicting:
            return NotReady(f"{assumed} was deleted or preempted", is_final=True)
        if assumed.node_name not in self.node_names:
            return NotReady(f"node {assumed.node_name} is gone", is_final=True)
        return worst(each.why_not_ready(assumed, sent) for each in allocators_of(self._cluster))
