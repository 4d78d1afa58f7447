"""What a gang asks the autoscaler for, and in which topology domains."""

from collections.abc import Sequence
from functools import cached_property
from hashlib import blake2b

import msgspec
import numpy as np

from berth.cluster.gangs import STAYING, Gang
from berth.cluster.indexes.rows import Mask, Vector
from berth.cluster.node_matching import matching, named
from berth.cluster.sub_groups import SubGroup
from berth.model.affinity import PodTerm
from berth.model.node import HOSTNAME
from berth.model.pod import Pod
from berth.model.policy import ProvisioningClass
from berth.model.provisioning import (
    MAX_DOMAINS_TRIED,
    Attempt,
    Domain,
    Owner,
    Request,
    request_name,
)
from berth.model.schemas.base import GROUP
from berth.model.selectors import PodQuery, Requirement, Scope, Selector, from_labels
from berth.planner.diagnosis.causes import PastLimit
from berth.planner.feasibility import eligible_nodes
from berth.planner.gangs.capacity import Capacity
from berth.planner.gangs.placement import GangPlacer
from berth.planner.gangs.stand_ins import with_stand_ins
from berth.planner.gangs.topology.partition import Partition
from berth.planner.holds import Holds
from berth.planner.provisioning.templates import Shape, shapes_of, template_of
from berth.planner.unit import SchedulingUnit

_MAX_NODES_AVOIDED = 1000
_TOGETHER_LABEL = f"{GROUP}/provisioning-request"


class Order:
    """The whole of a gang's minimum. The autoscaler itself subtracts the room that is free.

    One node group must take all that is missing, so the sub-groups that lack room are all asked
    for in one domain. Those that fit elsewhere are left out.
    """

    def __init__(
        self,
        holds: Holds,
        gang: Gang,
        unit: SchedulingUnit,
        kind: ProvisioningClass,
        limits: Sequence[PastLimit],
        closed: Sequence[str],
    ) -> None:
        """`closed` are the nodes reserved for others, which the autoscaler would take as free."""
        self._holds, self._cluster = holds, holds.cluster
        self._gang, self._unit, self._kind = gang, with_stand_ins(gang, unit).as_borrower(), kind
        self._limits, self._closed = limits, closed
        self._members = _needed(self._unit)
        self._sub_groups: dict[SubGroup, list[Pod]] = {}
        """Those with a required topology. No autoscaler can grow a domain that is one node."""
        for each, members in Partition(
            self._cluster, self._unit.with_members(self._members, unit.need)
        ).members.items():
            if each.rule.required and HOSTNAME not in each.rule.required:
                self._sub_groups[each] = members
        of_sub_groups = (key for each in self._sub_groups for key in each.rule.required)
        self.keys = tuple(dict.fromkeys([*unit.pods.required, *sorted(of_sub_groups)]))
        self.shapes = [each for each, _ in self._shapes(self._members)]

    @cached_property
    def digest(self) -> str:
        """Changes with what is asked for, and not when members are replaced by their like."""
        pod_sets = sorted(
            msgspec.json.encode([each.size, template_of(each)["spec"]]) for each in self.shapes
        )
        asked = msgspec.json.encode([self._kind, self.keys, pod_sets])
        return blake2b(asked, digest_size=8).hexdigest()

    @cached_property
    def domains(self) -> list[Domain]:
        """The domains to try: first those that need the fewest nodes, and last a new one."""
        cluster, column = self._cluster, self._cluster.nodes.domains(self.keys)
        if not self.keys:
            return [()]
        settled = self._settled_domain()
        usable = np.zeros(len(cluster.rows), np.bool_)
        for shape in cluster.pacer.paced(self.shapes):
            usable |= eligible_nodes(shape.example, cluster)
        room, size = column.totals(self._free_room()), column.totals(usable)
        is_open = column.totals(cluster.nodes.present if settled is None else settled)
        known = {at: tuple(zip(self.keys, v, strict=True)) for v, at in column.id_of.items() if v}
        # Other pools' nodes show which zones there are, even while the gang's own pool has none.
        possible = [k for k in cluster.pacer.paced(known) if is_open[k] and self._allows(known[k])]
        possible.sort(key=lambda at: (-room[at], not size[at], known[at]))
        may_grow = HOSTNAME not in self.keys or settled is not None
        found = [known[at] for at in possible[: MAX_DOMAINS_TRIED * may_grow]]
        requirements = (each for shape in self.shapes for each in shape.nodes.requirements)
        pinned = {e.key for e in requirements if len(e.values) == 1 and e.operator == "In"}
        is_fixed = settled is not None or pinned.issuperset(self.keys)
        return found if found and is_fixed else [*found, ()]

    def request(self, owner: Owner, attempt: Attempt) -> Request:
        name, own_keys = request_name(owner, attempt), self._unit.pods.required
        elsewhere = {pod.uid for pod in self._fitting_outside(attempt.domain)}
        members = [pod for pod in self._members if pod.uid not in elsewhere] or self._members
        always = Selector((*self._outside_reserved_nodes(), *self._outside_full_quotas()))
        pod_sets = []
        for shape, is_in_a_sub_group in self._shapes(members):
            keys = self.keys if is_in_a_sub_group else own_keys
            nodes = from_labels({key: value for key, value in attempt.domain if key in keys})
            together = []
            if keys and not attempt.domain:
                # Only the autoscaler knows the domain, and pod affinity keeps the members in one.
                shape = shape._replace(labels=shape.labels | {_TOGETHER_LABEL: name})
                scope = Scope(frozenset([owner.ref.namespace]))
                query = PodQuery(from_labels({_TOGETHER_LABEL: name}), (scope,))
                nodes, together = self._in_a_new_domain(keys), [PodTerm(query, k) for k in keys]
            pod_sets.append((shape.size, template_of(shape, nodes & always, together)))
        return Request(owner, attempt, self._kind.name, dict(self._kind.parameters), pod_sets)

    @cached_property
    def _placer(self) -> GangPlacer:
        return GangPlacer(self._cluster, self._unit.with_members(self._members, self._unit.need))

    def _shapes(self, members: Sequence[Pod]) -> list[tuple[Shape, bool]]:
        """Returns each shape, and whether its members are in sub-groups."""
        confined = {pod.uid for each in self._sub_groups.values() for pod in each}
        return [
            (shape, is_confined)
            for is_confined in (False, True)
            for shape in shapes_of(
                [p for p in members if (p.uid in confined) == is_confined], self._cluster
            )
        ]

    def _settled_domain(self) -> Mask | None:
        """Returns the nodes that members which run already confine the others to, if any do."""
        placer = self._placer
        for each in self._sub_groups:
            if placer.partition.settled(each):
                return placer.partition.domains(each).allowed() & placer.topology.allowed()
        is_settled = self._unit.pods.required and self._gang.count(*STAYING)
        return placer.topology.allowed() if is_settled else None

    def _fitting_outside(self, domain: Domain) -> list[Pod]:
        """Returns the members of the sub-groups that fit whole in other domains, on their nodes."""
        cluster, own_keys = self._cluster, self._unit.pods.required
        if not self._sub_groups or (own_keys and not domain):
            return []
        nodes = matching(cluster.nodes, from_labels({k: v for k, v in domain if k in own_keys}))
        nodes = nodes & ~named(cluster.nodes, self._closed)
        if domain:
            nodes &= ~matching(cluster.nodes, from_labels(dict(domain)))
        with self._holds.seen_by(self._unit.requester(may_backfill=False)):
            layout = self._placer.as_many_as_fit(self._placer.largest_first(), nodes)
        placed = {pod.uid: pod for pod in layout.placed}
        for members in self._sub_groups.values():
            if not all(pod.uid in placed for pod in members):
                for pod in members:
                    placed.pop(pod.uid, None)
        confined = {pod.uid for each in self._sub_groups.values() for pod in each}
        return [pod for uid, pod in placed.items() if uid in confined]

    def _free_room(self) -> Vector:
        cluster, shapes = self._cluster, [[each.example] * each.size for each in self.shapes]
        fitting = self._fitting_outside(())
        with (
            self._holds.seen_by(self._unit.requester(may_backfill=False)),
            cluster.trial() as trial,
        ):
            trial.restore(fitting)
            return Capacity(cluster, shapes).room * ~named(cluster.nodes, self._closed)

    def _allows(self, domain: Domain) -> bool:
        values = dict(domain)
        requirements = (each for shape in self.shapes for each in shape.nodes.requirements)
        return all(each.accepts(values[each.key]) for each in requirements if each.key in values)

    def _in_a_new_domain(self, keys: Sequence[str]) -> Selector:
        """Free room in the known domains would count toward the request, and be of no use."""
        known = frozenset(dict(domain)[keys[-1]] for domain in self.domains if domain)
        unknown = [Requirement(keys[-1], "NotIn", known)] if known and keys == self.keys else []
        return Selector((*(Requirement(each, "Exists") for each in keys), *unknown))

    def _outside_reserved_nodes(self) -> list[Requirement]:
        nodes = map(self._cluster.nodes.by_name.get, self._closed[:_MAX_NODES_AVOIDED])
        names = frozenset(n.labels[HOSTNAME] for n in nodes if n and HOSTNAME in n.labels)
        return [Requirement(HOSTNAME, "NotIn", names)] if names else []

    def _outside_full_quotas(self) -> list[Requirement]:
        """Keeps the request out of the pools in which the gang would pass its Queue's limit."""
        pinned = {each for shape in self.shapes for each in shape.nodes.requirements}
        found = []
        for limit in (each for each in self._limits if each.used + each.asked > each.most):
            labels = from_labels(dict(limit.key[0])).requirements
            if way_out := next((each for each in labels if each not in pinned), None):
                found.append(Requirement(way_out.key, "NotIn", way_out.values))
        return found


def _needed(unit: SchedulingUnit) -> list[Pod]:
    """Returns enough members for the minimum, without the spares."""
    need, chosen = unit.need, dict[str, Pod]()
    for for_a_role in (True, False):
        for pod in unit.members:
            if pod.uid not in chosen and (
                need.lacks_role_of(pod) if for_a_role else need.wants(pod)
            ):
                chosen[pod.uid], need = pod, need.given([pod])
    return list(chosen.values())
