"""On which nodes a set of claims can be allocated. It counts first, and searches if it must."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from berth.allocators.devices.matching import Matcher, Tick
from berth.allocators.devices.partitions import packed
from berth.allocators.devices.search import Choice, Option, Search, TooHard, share_of
from berth.allocators.devices.table import DeviceTable
from berth.cluster.indexes.rows import Indices, Mask, Vector
from berth.model.devices import wire
from berth.model.devices.claims import Allocated, ClaimSpec, Result
from berth.model.devices.slices import Device, Reach

NO_DEVICES = -1
GAVE_UP = -2


class _Demand(NamedTuple):
    """So many of these devices must be free, whatever else the search chooses."""

    devices: Mask
    number: int


class Fit:
    """The answers for one set of claims, kept for each node until its devices change."""

    def __init__(self, specs: Sequence[ClaimSpec], table: DeviceTable, matcher: Matcher) -> None:
        self._specs = specs
        self._table = table
        self._matcher = matcher
        self.requests: list[list[Option]] = []
        self._demands: list[_Demand] = []
        self._is_only_counting = False
        self._shared: Mask = np.zeros(0, np.bool_)
        self._versions, self._forgotten = (-1, -1), 0
        self._missing, self._missing_at = np.zeros(0), -1
        self._lasting: tuple[Mask, Vector] | None = None
        self._ranks: Indices = np.zeros(0, np.intp)
        self._found_at: Indices = np.zeros(0, np.intp)

    def sync(self, tick: Tick) -> None:
        """Matches the requests with the devices and classes as they now are."""
        versions = self._table.version, self._matcher.version
        # Messages read the verdicts, so those that were forgotten are found again here.
        if versions == self._versions and self._matcher.forgotten == self._forgotten:
            return
        self.requests = [
            [
                Option(
                    claim,
                    rank,
                    ask,
                    [each for each in spec.constraints if each.covers(ask)],
                    self._matcher.candidates(ask, tick),
                )
                for rank, ask in enumerate(request)
            ]
            for claim, spec in enumerate(self._specs)
            for request in spec.requests
        ]
        self._forgotten = self._matcher.forgotten
        self._count_demands()
        if versions[1] != self._versions[1]:
            self._found_at[:] = -1
        self._versions, self._missing_at, self._lasting = versions, -1, None

    def ranks(self, tick: Tick) -> Indices:
        """Returns, for each node, the sum of the places of the alternatives that it gives.

        Where it gives none, that is NO_DEVICES or GAVE_UP. Callers neither change nor keep it.
        """
        table = self._table
        if self._is_only_counting:
            return np.where(self.missing() > 0, NO_DEVICES, 0)
        if added := len(table.touched) - len(self._ranks):
            self._ranks = np.pad(self._ranks, (0, added))
            self._found_at = np.pad(self._found_at, (0, added), constant_values=-1)
        if (stale := table.touched > self._found_at).any():
            hopeless = stale & ((self.missing() > 0) | ~table.nodes.present)
            self._ranks[hopeless], self._found_at[hopeless] = NO_DEVICES, table.clock
            for row in np.flatnonzero(stale & ~hopeless).tolist():
                self._ranks[row], self._found_at[row] = self._rank_on(row), table.clock
                tick()
        return self._ranks

    def prepare(self, tick: Tick) -> None:
        """Does the searches that `ranks` would need now."""
        if not self._is_only_counting:
            self.ranks(tick)

    def missing(self) -> Vector:
        """Returns how many more devices would have to be free on each node, at least."""
        if self._missing_at != self._table.clock:
            self._missing = self._short_of(~self._table.busy)
            self._missing_at = self._table.clock
        return self._missing

    @property
    def lasting_shortage(self) -> Vector:
        """How many devices each node would lack even if all were free."""
        present = self._table.nodes.present
        if self._lasting is None or self._lasting[0] is not present:
            self._lasting = present, self._short_of(np.ones_like(self._table.busy))
        return self._lasting[1]

    def copies(self, *, if_all_were_free: bool) -> Vector:
        """Returns how many pods with such claims each node has devices for, at most."""
        table = self._table
        copies = np.full(len(table.nodes.rows), np.inf)
        for devices, count in self._demands:
            if not (devices & self._shared).any():
                free = devices if if_all_were_free else devices & ~table.busy
                copies = np.minimum(copies, np.floor(table.per_node(free) / count))
        return copies

    def search(self, row: int) -> Search:
        return Search(self._table, self.requests, row, self._table.slots_on(row))

    def allocate(self, row: int) -> list[Allocated] | None:
        """Returns each claim's allocation on the node, if there is one."""
        table, choices = self._table, None
        listed = table.slots_on(row)
        # The filter found its solution in the listed order, where another may take too many steps.
        for slots in dict.fromkeys([tuple(packed(table, listed)), tuple(listed)]):
            with suppress(TooHard):
                choices = Search(table, self.requests, row, slots).run()
                break
        if choices is None:
            return None
        node_name = self._table.nodes.rows.names[row]
        return [
            self._allocated([each for each in choices if each.option.claim == claim], node_name)
            for claim in range(len(self._specs))
        ]

    def _short_of(self, free: Mask) -> Vector:
        missing = np.zeros(len(self._table.nodes.rows))
        for devices, count in self._demands:
            missing = np.maximum(missing, count - self._table.per_node(devices & free))
        return missing

    def _rank_on(self, row: int) -> int:
        try:
            choices = self.search(row).run()
        except TooHard:
            return GAVE_UP
        return NO_DEVICES if choices is None else sum(each.option.rank for each in choices)

    def _allocated(self, choices: list[Choice], node_name: str) -> Allocated:
        picks = [(option.ask, self._table.device(s)) for option, slots in choices for s in slots]
        results = (Result(ask.name, d.id, ask.is_admin, share_of(d, ask)) for ask, d in picks)
        return Allocated(tuple(results), _reach([d for _, d in picks], node_name), is_stored=False)

    def _count_demands(self) -> None:
        traits = self._table.traits
        self._shared = traits.map(lambda each: bool(each and each.is_shared)) > 0
        partitions = traits.map(lambda each: bool(each and each.has_counters)) > 0
        exclusive: dict[bytes, _Demand] = {}
        self._demands = []
        for demand in self._demand_of_each_request():
            if (demand.devices & self._shared).any():
                self._demands.append(demand)
            else:
                same = exclusive.get(key := demand.devices.tobytes(), demand._replace(number=0))
                exclusive[key] = demand._replace(number=demand.number + same.number)
        wanted_by = sum((each.devices for each in exclusive.values()), np.zeros(len(partitions)))
        overlap = bool((wanted_by > 1).any())
        self._is_only_counting = not (
            self._demands or overlap or partitions[wanted_by > 0].any()
        ) and all(len(each) == 1 and _is_plain(each[0]) for each in self.requests)
        self._demands += exclusive.values()
        if overlap:
            self._demands.append(_Demand(wanted_by > 0, sum(d.number for d in exclusive.values())))

    def _demand_of_each_request(self) -> Iterator[_Demand]:
        for options in self.requests:
            if not options[0].ask.is_admin:
                devices = np.logical_or.reduce([each.candidates.usable for each in options])
                yield _Demand(devices, min(each.ask.count or 1 for each in options))


def _is_plain(option: Option) -> bool:
    return option.ask.count > 0 and not option.ask.is_admin and not option.constraints


def _reach(devices: list[Device], node_name: str) -> Reach:
    """Returns the nodes that reach all the devices. A slice's selector has one term."""
    if any(each.reach.node or each.binds_to_node for each in devices):
        return Reach(node_name)
    terms = [term for each in devices for term in each.reach.terms]
    joined = wire.Term(
        tuple(dict.fromkeys(each for term in terms for each in term.match_expressions)),
        tuple(dict.fromkeys(each for term in terms for each in term.match_fields)),
    )
    return Reach(terms=(joined,) if terms else ())
