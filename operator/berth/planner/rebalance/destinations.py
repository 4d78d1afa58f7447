"""Where a pod may be moved. `Destinations.open_to` shows the order of all checks."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
from msgspec import structs

from berth.cluster import node_matching
from berth.cluster.indexes.rows import Mask, Vector
from berth.cluster.state import Cluster
from berth.cluster.utilization import Utilization
from berth.model.pod import Pod
from berth.model.policy import Rebalancing, Thresholds
from berth.planner.arbiter.arbiter import Arbiter
from berth.planner.diagnosis.diagnosis import Diagnosis
from berth.planner.feasibility import feasible_nodes
from berth.planner.holds import Holds
from berth.planner.move import stand_in_uid, terminating
from berth.planner.rebalance import devices
from berth.planner.rebalance.causes import Cause, Stays
from berth.planner.rebalance.overload import Overloads, usage_to_expect
from berth.planner.rebalance.placed_rules import PlacedRules, Skew, SpreadRule

Check = Callable[[], Mask]


class Destinations:
    """Finds the nodes that a pod may be moved to, during one cycle."""

    def __init__(
        self,
        cluster: Cluster,
        holds: Holds,
        rules: Rebalancing,
        utilization: Utilization,
        overloads: Overloads,
        placed_rules: PlacedRules,
    ) -> None:
        self._cluster = cluster
        self._holds = holds
        self._rules = rules
        self._utilization = utilization
        self._overloads = overloads
        self._placed_rules = placed_rules
        self._usage_of_stand_ins: dict[str, Mapping[str, int]] = {}

    @property
    def go_by_usage(self) -> bool:
        """Whether some node's target is for its measured usage."""
        return any(thresholds.by_usage for thresholds, _ in self._targets())

    def open_to(
        self,
        pod: Pod,
        shut: Iterable[str],
        mends: SpreadRule | None = None,
        better: Mask | None = None,
    ) -> Mask | Stays:
        """Returns the nodes that pass every check, or the cause that ruled out the last ones.

        If only some nodes are worth the move, `better` has them.
        """
        cluster, nodes = self._cluster, self._cluster.nodes
        spreads = self._placed_rules.hard_spreads.counting(pod)
        max_excess = [Skew(rule, cluster).excess - (rule is mends) for rule in spreads]
        is_guaranteed = Arbiter(cluster).is_within_guarantee(pod)
        with cluster.trial() as trial:
            trial.restore([terminating(pod)])
            of_devices: dict[Cause, Check] = {
                Cause.NAMED_CLAIM: lambda: devices.in_reach_of_named_claims(pod, cluster),
                Cause.NO_DEVICES: lambda: devices.with_free_devices(pod, cluster),
            }
            checks: dict[Cause, Check] = {
                **(of_devices if pod.has_device_claims else {}),
                Cause.NO_FIT: lambda: self._fitting(pod),
                Cause.NO_BETTER_NODE: lambda: nodes.present if better is None else better,
                Cause.NO_MEASURED_NODE: self._measured,
                Cause.PAST_TARGET: lambda: self._roomy(pod),
                Cause.AFFINITY_OF_OTHERS: lambda: self._near_dependants(pod),
                Cause.GANG_TOPOLOGY: lambda: self._in_gang_domain(pod),
                Cause.GUARANTEE_ELSEWHERE: lambda: self._still_guaranteed(pod, is_guaranteed),
                Cause.SKEW: lambda: self._even(spreads, max_excess),
            }
            open_nodes = nodes.ready & ~node_matching.named(nodes, [pod.node_name, *shut])
            if not open_nodes.any():
                return Stays(Cause.NO_FIT)
            for cause, check in checks.items():
                open_nodes &= check()
                if not open_nodes.any():
                    return Stays(cause)
        return open_nodes

    def _fitting(self, pod: Pod) -> Mask:
        """Returns the nodes that fit both while the victim terminates and once it is gone.

        Until it is gone, the victim may itself satisfy its replacement's affinity.
        """
        overlaps = not pod.is_stateful  # a StatefulSet replaces a pod only once it is gone
        fitting = self._feasible(pod) if overlaps else self._cluster.nodes.present
        if pod.neighbour_rules.affinity or not overlaps:
            with self._cluster.trial() as trial:
                trial.remove([pod])
                fitting = fitting & self._feasible(pod)
        return fitting

    def _feasible(self, pod: Pod) -> Mask:
        feasible = feasible_nodes(pod, self._cluster)
        is_none = isinstance(feasible, Diagnosis)
        return np.zeros(len(self._cluster.rows), np.bool_) if is_none else np.asarray(feasible)

    def _targets(self) -> Iterable[tuple[Thresholds, Mask]]:
        """Yields each policy's thresholds and nodes.

        A node whose own policy sets no target keeps to that of the policy that moves the pod.
        """
        for rules, nodes in self._utilization.nodes_by_policy():
            if thresholds := rules.overloaded or self._rules.overloaded:
                yield thresholds, nodes

    def _measured(self) -> Mask:
        nodes = self._cluster.nodes
        usable = nodes.present
        for thresholds, governed in self._targets():
            if thresholds.by_usage:
                settling = node_matching.named(nodes, self._overloads.settling)
                usable = usable & ~(governed & (settling | ~self._utilization.measured(thresholds)))
        return usable

    def _roomy(self, pod: Pod) -> Mask:
        cluster = self._cluster
        requests = dict(pod.demand.charged)
        usage = usage_to_expect(pod, cluster)
        roomy = cluster.nodes.present
        for thresholds, governed in self._targets():
            for resource, percent in thresholds.target:
                load = self._utilization.load(thresholds, resource) + self._held(resource)
                load += (usage if thresholds.by_usage else requests).get(resource, 0)
                for uid, used in self._usage_of_stand_ins.items() if thresholds.by_usage else ():
                    if planned := cluster.pods.get(uid):
                        load[cluster.rows.by_name[planned.node_name]] += used.get(resource, 0)
                roomy = roomy & ~(
                    governed & (100 * load > percent * self._utilization.size(resource))
                )
        if roomy.any():
            self._usage_of_stand_ins[stand_in_uid(pod.uid)] = usage
        return roomy

    def _held(self, resource: str) -> Vector:
        """The cluster counts the requests of held pods, but not their devices."""
        held = self._cluster.held[resource]
        if devices.is_device_class(resource):
            held = held.copy()
            for pod in self._holds.counted():
                held[self._cluster.rows.by_name[pod.node_name]] += pod.demand.of(resource)
        return held

    def _near_dependants(self, pod: Pod) -> Mask:
        """Returns the nodes that keep others' affinity met: a domain's last match stays in it."""
        cluster = self._cluster
        allowed, row = cluster.nodes.present, cluster.rows.by_name[pod.node_name]
        for term, holders in self._placed_rules.affinity_on(pod):
            domains = cluster.nodes.label(term.topology_key)
            here: Mask = domains.present & (domains.ids == domains.ids[row])
            staying = cluster.selector_counts[structs.replace(term.query, counts_terminating=False)]
            if not staying[here].any() and any(self._is_in(here, each, pod) for each in holders):
                allowed = allowed & here
        return allowed

    def _is_in(self, node_set: Mask, holder: Pod, moved: Pod) -> bool:
        placed = self._cluster.pods.get(holder.uid)
        return (
            placed is not None
            and placed.uid != moved.uid
            and node_set[self._cluster.rows.by_name[placed.node_name]]
        )

    def _in_gang_domain(self, pod: Pod) -> Mask:
        cluster, gang = self._cluster, self._cluster.gangs.by_member.get(pod.uid)
        rules = [gang.group, *(s.rule for s in gang.sub_groups.of(pod))] if gang else []
        same = cluster.nodes.present
        for keys in {(*each.required, *each.preferred) for each in rules if each}:
            ids = cluster.nodes.domains(keys).ids
            same = same & (ids == ids[cluster.rows.by_name[pod.node_name]])
        return same

    def _still_guaranteed(self, pod: Pod, is_guaranteed: bool) -> Mask:
        """Returns the nodes on which a pod that is guaranteed now would not be borrowing."""
        cluster = self._cluster
        return Arbiter(cluster).still_guaranteed(pod) if is_guaranteed else cluster.nodes.present

    def _even(self, spreads: list[SpreadRule], max_excess: list[float]) -> Mask:
        allowed = self._cluster.nodes.present
        for rule, limit in zip(spreads, max_excess, strict=True):
            allowed = allowed & (Skew(rule, self._cluster).excess_with_one_more() <= limit)
        return allowed
