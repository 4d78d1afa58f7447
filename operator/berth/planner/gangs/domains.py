"""The sets of nodes in which to try a gang, the best for its topology first."""

from collections.abc import Iterator

import numpy as np

from berth.cluster import node_matching
from berth.cluster.gangs import STAYING, Need, Stage
from berth.cluster.indexes.column import ABSENT, Column
from berth.cluster.indexes.rows import Indices, Mask
from berth.cluster.state import Cluster
from berth.planner.gangs.capacity import Capacity
from berth.planner.unit import SchedulingUnit

# A domain that seems to complete a set may still fail. After this many, the set is widened.
_LAST_DOMAINS_TRIED = 4


class TopologyDomains:
    """The domains of a gang's required and preferred topology keys."""

    def __init__(self, cluster: Cluster, unit: SchedulingUnit) -> None:
        gang, self._nodes = unit.gang, cluster.nodes
        self._unit = unit
        self._pacer = cluster.pacer
        self.required, self._preferred = unit.pods.required, unit.pods.preferred
        settled = gang.at(*STAYING) if gang and (self.required or self._preferred) else []
        self._occupied = node_matching.named(self._nodes, {pod.node_name for pod in settled})
        self._domains = self._nodes.domains(self.required)
        # A spare member that opens a new domain should leave room for those behind it.
        self._has_followers = bool(gang and not unit.is_minimum and gang.count(Stage.PENDING) > 1)

    def candidates(self, capacity: Capacity) -> Iterator[Mask]:
        """Yields the sets of nodes to try: in each required domain, the narrowest first."""
        for domain in self.sufficing_domains(capacity):
            yield from self._narrowed(capacity, domain, self._preferred)

    def sufficing_domains(self, capacity: Capacity) -> Iterator[Mask]:
        """Yields the required domains that might do, first those with room for the spares too."""
        domains, allowed = self._domains, self._allowed()
        nowhere = np.zeros_like(allowed)
        for_minimum = capacity.completing(self._unit.need, nowhere, domains, allowed)
        for_all = for_minimum & capacity.completing(self._everyone, nowhere, domains, allowed)
        tight = self._tightest_first(capacity, domains, for_all)
        roomy = self._tightest_first(capacity, domains, for_minimum & ~for_all)[::-1]
        for each in self._pacer.paced([*tight, *roomy]):
            yield domains.ids == each

    def roomiest(self, capacity: Capacity) -> Mask:
        allowed = self._allowed()
        room = self._domains.totals((capacity.room + 0.5 / (len(allowed) + 1)) * allowed)
        roomiest: Mask = allowed & (self._domains.ids == room.argmax())
        return roomiest

    def domain_of(self, node_name: str) -> Mask:
        """Returns the required domain of this node, or no nodes if the gang may not use it."""
        ids = self._domains.ids
        domain: Mask = self._allowed() & (ids == ids[self._nodes.rows.by_name[node_name]])
        return domain

    @property
    def _everyone(self) -> Need:
        return self._unit.need._replace(members=len(self._unit.members))

    def _allowed(self) -> Mask:
        """Returns the usable nodes. A gang with bound members stays in the domain of most."""
        members = self._domains.totals(self._occupied)
        return self._domains.ids == members.argmax() if members.any() else self._domains.present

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
        need = self._everyone if capacity.suffices(self._everyone, within) else self._unit.need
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
        among: Mask | bool = True,
    ) -> Indices:
        chosen[ABSENT] = False
        ids = np.flatnonzero(chosen)
        room = domains.totals(capacity.room * among)[ids]
        return ids[np.argsort(-room if self._has_followers else room, kind="stable")]
