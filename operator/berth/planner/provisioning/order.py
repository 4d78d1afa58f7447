"""What a gang asks the autoscaler for, and in which topology domains."""

from collections.abc import Sequence
from functools import cached_property
from hashlib import blake2b

import msgspec
import numpy as np

from berth.cluster.gangs import STAYING, Gang
from berth.cluster.indexes.rows import Mask, Vector
from berth.cluster.node_matching import named
from berth.model.affinity import PodTerm
from berth.model.node import HOSTNAME
from berth.model.pod import Pod
from berth.model.policy import ProvisioningClass
from berth.model.provisioning import MAX_DOMAINS_TRIED, Attempt, Domain, Owner, Request
from berth.model.selectors import PodQuery, Requirement, Scope, Selector, from_labels
from berth.planner.diagnosis.causes import PastLimit
from berth.planner.feasibility import eligible_nodes
from berth.planner.gangs.capacity import Capacity
from berth.planner.gangs.stand_ins import with_stand_ins
from berth.planner.holds import Holds
from berth.planner.provisioning.templates import shapes_of, template_of
from berth.planner.unit import SchedulingUnit

_MAX_NODES_AVOIDED = 1000


class Order:
    """The whole of a gang's minimum. The autoscaler itself subtracts the room that is free."""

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
        self._gang, self._unit, self._kind = gang, unit, kind
        self._limits, self._closed = limits, closed
        self.keys = unit.pods.required
        self.shapes = shapes_of(_needed(with_stand_ins(gang, unit)), self._cluster)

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
        known = {at: tuple(zip(self.keys, v, strict=True)) for v, at in column.id_of.items() if v}
        settled = column.totals(
            named(cluster.nodes, {p.node_name for p in self._gang.at(*STAYING)})
        )
        if settled.any():
            return [known[int(settled.argmax())]]
        usable = np.zeros(len(cluster.rows), np.bool_)
        for shape in cluster.pacer.paced(self.shapes):
            usable |= eligible_nodes(shape.example, cluster)
        room, size = column.totals(self._free_room()), column.totals(usable)
        # Other pools' nodes show which zones there are, even while the gang's own pool has none.
        possible = [at for at in cluster.pacer.paced(known) if self._allows(known[at])]
        possible.sort(key=lambda at: (-room[at], not size[at], known[at]))
        may_grow = HOSTNAME not in self.keys
        found = [known[at] for at in possible[: MAX_DOMAINS_TRIED * may_grow]]
        pinned = {
            e.key
            for s in self.shapes
            for e in s.nodes.requirements
            if len(e.values) == 1 and e.operator == "In"
        }
        return found if found and pinned.issuperset(self.keys) else [*found, ()]

    def request(self, owner: Owner, attempt: Attempt) -> Request:
        nodes, together = from_labels(dict(attempt.domain)), list[PodTerm]()
        if self.keys and not attempt.domain:
            nodes, together = self._in_a_new_domain(), self._together()
        nodes &= Selector((*self._outside_reserved_nodes(), *self._outside_full_quotas()))
        pod_sets = [(each.size, template_of(each, nodes, together)) for each in self.shapes]
        return Request(owner, attempt, self._kind.name, dict(self._kind.parameters), pod_sets)

    def _free_room(self) -> Vector:
        shapes = [[each.example] * each.size for each in self.shapes]
        with self._holds.seen_by(self._unit.as_borrower().requester(may_backfill=False)):
            is_open: Mask = ~named(self._cluster.nodes, self._closed)
            return Capacity(self._cluster, shapes).room * is_open

    def _allows(self, domain: Domain) -> bool:
        values = dict(domain)
        requirements = (each for shape in self.shapes for each in shape.nodes.requirements)
        return all(each.accepts(values[each.key]) for each in requirements if each.key in values)

    def _in_a_new_domain(self) -> Selector:
        """Free room in the known domains would count toward the request, and be of no use."""
        *_, key = self.keys
        known = frozenset(dict(domain)[key] for domain in self.domains if domain)
        exists = [Requirement(each, "Exists") for each in self.keys]
        return Selector((*exists, *([Requirement(key, "NotIn", known)] if known else [])))

    def _together(self) -> list[PodTerm]:
        shared = set.intersection(*(set(each.labels.items()) for each in self.shapes))
        query = PodQuery(from_labels(dict(shared)), (Scope(frozenset([self._gang.ref.namespace])),))
        return [PodTerm(query, key) for key in self.keys] if shared else []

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
