"""The load to expect from pods that their node's last figure cannot show yet."""

from collections.abc import Iterable

import numpy as np

from berth.cluster.arrays import Vector
from berth.cluster.ledger import Ledger
from berth.cluster.readings import Readings
from berth.cluster.rows import Rows
from berth.model.demand import Amounts
from berth.model.instants import timestamp_of
from berth.model.pod import Pod
from berth.model.quantity import DIRECTIONS

# What a pod that announces no bandwidth is taken to use: a share of its link or, where that is
# unknown, of the busiest node's traffic.
_SHARE_OF_LINK = 0.02
_SHARE_OF_BUSIEST = 0.05
_UNANNOUNCED = "pods without "


class Newcomers:
    def __init__(self, rows: Rows, readings: Readings) -> None:
        self._rows = rows
        self._readings = readings
        self._load: Ledger[str] = Ledger(rows)
        self._counted: dict[str, tuple[int, Amounts]] = {}
        self.measured_at: dict[str, str] = {}
        """For each node that has a figure."""

    def set_pod(self, uid: str, pod: Pod | None) -> None:
        if uid in self._counted:
            self._add(*self._counted.pop(uid), -1)
        # A pod that is only assumed has no time yet, and is the newest of all.
        if (
            pod
            and (cutoff := self.measured_at.get(pod.node_name))
            and (pod.arrived or "~") >= cutoff
        ):
            self._counted[uid] = self._rows.by_name[pod.node_name], _amounts(pod)
            self._add(*self._counted[uid], +1)

    def node_measured(self, name: str, pods: Iterable[Pod]) -> None:
        sources = self._readings.reports, self._readings.metrics
        found = [figure for source in sources if (figure := source.figures.get(name))]
        fresh = [figure for figure in found if figure.is_fresh(self._readings.now)]
        self.measured_at.pop(name, None)
        if found:
            self.measured_at[name] = timestamp_of(max((fresh or found)[0].end, 0))
        for pod in pods:
            self.set_pod(pod.uid, pod)

    def expected(self, resource: str, joined_by: Pod | None = None) -> Vector:
        """What was measured, and what has come since. NaN where nothing was measured."""
        own = dict(_amounts(joined_by)) if joined_by else {}
        used = self._readings.used(resource)
        load = used + self._load[resource] + float(own.get(resource, 0))
        if resource not in DIRECTIONS:
            return load
        unannounced = self._load[_UNANNOUNCED + resource] + own.get(_UNANNOUNCED + resource, 0)
        return load + unannounced * self._estimate()

    def _estimate(self) -> Vector:
        readings = self._readings
        busiest = max(np.nan_to_num(readings.used(each)).max(initial=1.0) for each in DIRECTIONS)
        links = readings.links
        return np.where(np.isnan(links), _SHARE_OF_BUSIEST * busiest, _SHARE_OF_LINK * links)

    def _add(self, row: int, amounts: Amounts, sign: int) -> None:
        for key, amount in amounts:
            self._load.add(key, row, sign * amount)


def _amounts(pod: Pod) -> Amounts:
    announced = dict(pod.bandwidth)
    unannounced = ((_UNANNOUNCED + each, 1) for each in DIRECTIONS if each not in announced)
    return (*pod.demand.padded, *(each for each in pod.bandwidth if each[1]), *unannounced)
