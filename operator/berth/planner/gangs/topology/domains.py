"""The sets of nodes in which to try a gang or a sub-group, the best for its topology first."""

from collections.abc import Iterable, Iterator

import numpy as np

from berth.cluster import node_matching
from berth.cluster.gangs import STAYING, Need, Stage
from berth.cluster.indexes.column import ABSENT, Column
from berth.cluster.indexes.rows import Indices, Mask, Vector
from berth.cluster.state import Cluster
from berth.planner.gangs.capacity import Capacity
from berth.planner.unit import SchedulingUnit

# A domain that seems to complete a set may still fail. After this many, the set is widened.
_LAST_DOMAINS_TRIED = 4


class TopologyDomains:
    """The domains of the required and preferred topology keys of some members."""

    def __init__(
        self,
        cluster: Cluster,
        required: tuple[str, ...],
        preferred: tuple[str, ...],
        *,
        need: Need,
        members: int,
        settled: Iterable[str],
        within: Mask | bool = True,
        has_followers: bool = False,
    ) -> None:
        """`settled` names the nodes of those that are placed, and `members` counts the others.

        With followers, a member that opens a new domain takes the roomiest for those behind it.
        """
        self._nodes, self._pacer = cluster.nodes, cluster.pacer
        self.required = required
        self._preferred = tuple(key for key in preferred if key in cluster.rows.label_keys)
        self._need, self._everyone = need, need._replace(members=members)
        self._occupied = node_matching.named(self._nodes, settled)
        self._domains = self._nodes.domains(required)
        self._within = within
        self._has_followers = has_followers

    @classmethod
    def of_unit(cls, cluster: Cluster, unit: SchedulingUnit) -> "TopologyDomains":
        gang, pods = unit.gang, unit.pods
        settled = gang.at(*STAYING) if gang and (pods.required or pods.preferred) else []
        return cls(
            cluster,
            pods.required,
            pods.preferred,
            need=unit.need,
            members=len(unit.members),
            settled={pod.node_name for pod in settled},
            has_followers=bool(gang and not unit.is_minimum and gang.count(Stage.PENDING) > 1),
        )

    def candidates(self, capacity: Capacity, cost: Vector | None = None) -> Iterator[Mask]:
        """Yields the sets of nodes to try: in each required domain, the narrowest first."""
        for domain in self.sufficing_domains(capacity, cost):
            yield from self._narrowed(capacity, domain, self._preferred)

    def sufficing_domains(self, capacity: Capacity, cost: Vector | None = None) -> Iterator[Mask]:
        """Yields the required domains that might do, first those with room for the spares too.

        If there is a cost for each domain, the cheapest come first.
        """
        domains, allowed = self._domains, self.allowed()
        nowhere = np.zeros_like(allowed)
        for_minimum = capacity.completing(self._need, nowhere, domains, allowed)
        for_all = for_minimum & capacity.completing(self._everyone, nowhere, domains, allowed)
        tight = self._tightest_first(capacity, domains, for_all, allowed)
        roomy = self._tightest_first(capacity, domains, for_minimum & ~for_all, allowed)[::-1]
        order = np.concatenate([tight, roomy])
        if cost is not None:
            order = order[np.argsort(cost[order], kind="stable")]
        for each in self._pacer.paced(order):
            yield allowed & (domains.ids == each)

    def totals(self, per_node: Vector) -> Vector:
        """Returns the sum over the usable nodes of each required domain."""
        return self._domains.totals(per_node * self.allowed())

    def roomiest(self, capacity: Capacity) -> Mask:
        allowed = self.allowed()
        # Where none has room, a full domain says more about the wait than a tainted one.
        tie = 0.5 / (len(allowed) + 1)
        room = self.totals(capacity.room + tie * (capacity.eligible() + tie))
        # A tie goes by name, so that the message does not depend on which node was seen first.
        values = list(self._domains.id_of)
        tied = (values[each] for each in np.flatnonzero(room == room.max()))
        return allowed & self._domains.among([min((v for v in tied if v is not None), default=())])

    def domain_of(self, node_name: str) -> Mask:
        """Returns the required domain of this node, or no nodes if the members may not use it."""
        ids = self._domains.ids
        domain: Mask = self.allowed() & (ids == ids[self._nodes.rows.by_name[node_name]])
        return domain

    def allowed(self) -> Mask:
        """Returns the usable nodes. Once members are bound, that is the domain of most."""
        domains = self._domains
        members = domains.totals(self._occupied)
        allowed: Mask = domains.ids == members.argmax() if members.any() else domains.present
        return allowed & self._within

    def _narrowed(self, capacity: Capacity, within: Mask, keys: tuple[str, ...]) -> Iterator[Mask]:
        if not keys:
            yield within
            return
        for node_set in self._fewest_domains(capacity, within, self._nodes.domains(keys[:1])):
            yield from self._narrowed(capacity, node_set, keys[1:])
        yield from self._narrowed(capacity, within, keys[1:])

    def _fewest_domains(
        self, capacity: Capacity, within: Mask, domains: Column[tuple[str, ...]]
    ) -> Iterator[Mask]:
        """Yields growing sets: the domains in use, then the roomiest, completed by the tightest."""
        need = self._everyone if capacity.suffices(self._everyone, within) else self._need
        node_set = within & (domains.totals(self._occupied) > 0)[domains.ids]
        if capacity.suffices(need, node_set):
            yield node_set
        while (spare := within & ~node_set & capacity.usable & domains.present).any():
            is_open = domains.totals(spare) > 0
            completing = is_open & capacity.completing(need, node_set, domains, spare)
            order = self._tightest_first(capacity, domains, completing, spare)
            for each in order[:_LAST_DOMAINS_TRIED]:
                yield node_set | (spare & (domains.ids == each))
            roomiest = (domains.totals(capacity.room * spare) + is_open).argmax()
            node_set = node_set | (spare & (domains.ids == roomiest))

    def _tightest_first(
        self,
        capacity: Capacity,
        domains: Column[tuple[str, ...]],
        chosen: Mask,
        among: Mask,
    ) -> Indices:
        chosen[ABSENT] = False
        ids = np.flatnonzero(chosen)
        room = domains.totals(capacity.room * among)[ids]
        return ids[np.argsort(-room if self._has_followers else room, kind="stable")]
