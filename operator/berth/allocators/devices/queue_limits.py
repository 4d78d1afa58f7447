"""Keeps a Queue's limits on names that only some of a class's devices have.

A pod is charged under such a name once its devices are chosen. Until then, each node is judged by
the most that it could give.
"""

from collections.abc import Iterator

import numpy as np
from msgspec import structs

from berth.allocators.devices.claims import chosen_devices
from berth.allocators.devices.filters import DeviceFilters
from berth.allocators.devices.fit import Fit
from berth.allocators.devices.names import DeviceNames
from berth.allocators.devices.search import Option
from berth.allocators.devices.table import DeviceTable
from berth.allocators.protocol import Refusal
from berth.cluster.indexes.rows import Mask, Vector
from berth.cluster.state import Cluster
from berth.filters import eligible
from berth.filters.quota import past_queue_limits
from berth.filters.rejection import Rejection, RequeueOn
from berth.model.devices.claims import MAX_RESULTS
from berth.model.pod import Pod


class QueueLimits:
    def __init__(self, table: DeviceTable, names: DeviceNames, rules: DeviceFilters) -> None:
        self._table = table
        self._names = names
        self._rules = rules

    def past_limits(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        """Nodes whose devices could take the pod's Queue past a limit."""
        return (rejection for _, _, rejection in self._rejections(pod, cluster))

    def refusal(self, pod: Pod, cluster: Cluster) -> Refusal | None:
        """Names the limit if it rules out every node with the devices, so that none is bought."""
        if not (found := list(self._rejections(pod, cluster))):
            return None
        suitable = np.logical_or.reduce([each for _, each, _ in found]) & eligible(pod, cluster)
        rejected = np.logical_or.reduce([each.nodes for _, _, each in found])
        if not suitable.any() or (suitable & ~rejected).any():
            return None
        queue, resource = cluster.quotas.name_of(pod.namespace), found[0][0]
        message = f"The devices that suit it would take Queue {queue} past its limit of {resource}."
        return Refusal(message, "QuotaExceeded", RequeueOn.QUOTA | RequeueOn.DEVICES)

    def _rejections(self, pod: Pod, cluster: Cluster) -> Iterator[tuple[str, Mask, Rejection]]:
        """Yields a name, the nodes that have enough devices, and those that its limit rejects."""
        if not pod.has_device_claims or pod.arrived or not cluster.quotas.of(pod.namespace):
            return
        if dict(chosen_devices(pod)):
            return  # It is charged for what it really gets.
        for nodes, _, specs in self._rules.unallocated(pod):
            asks = (ask for spec in specs for ask in spec.asks)
            for resource in sorted(frozenset().union(*map(self._names.possible, asks))):
                if (fit := self._rules.known_fit(specs)) is None:
                    break
                most, suitable = nodes * self._most(fit, resource), fit.lasting_shortage == 0
                for amount in np.unique(most[most > 0]).tolist():
                    for each in _past_limits_with(resource, int(amount), pod, cluster):
                        rejection = each._replace(nodes=each.nodes & (most == amount))
                        yield resource, nodes & suitable, rejection

    def _most(self, fit: Fit, resource: str) -> Vector:
        having = self._names.devices_with(resource)

        def most(option: Option) -> Vector:
            ask = option.ask
            is_open = not ask.is_admin and resource in self._names.possible(ask)
            there = self._table.per_node(option.candidates.usable & having & is_open)
            return np.minimum(there, ask.count or MAX_RESULTS) * self._names.most_shares(ask)

        total: Vector = np.sum(
            [np.max([*map(most, each)], axis=0) for each in fit.requests], axis=0
        )
        return total


def _past_limits_with(resource: str, more: int, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
    """Judges only this resource, since the pod's other amounts are judged as any pod's are."""
    shared = tuple(
        (claim, tuple(each for each in amounts if each[0] == resource))
        for claim, amounts in pod.demand.shared
    )
    total = ((resource, pod.demand.of(resource) + more),)
    demand = structs.replace(pod.demand, requests=(), devices=(), aliases=total, shared=shared)
    return past_queue_limits(structs.replace(pod, demand=demand), cluster)
