"""The requests of pods that need an extended resource, for the LeastFragmented strategy."""

from collections import Counter

from berth.cluster.indexes.query_index import add_to
from berth.model.pod import Pod
from berth.model.quantity import is_extended
from berth.model.requests import Amounts


class RequestCounts:
    """What placed and pending pods ask for, by set of requests. Trials do not change it."""

    def __init__(self) -> None:
        self.totals: dict[str, Counter[Amounts]] = {}
        """By extended resource, how much of it the pods with each set of requests ask for."""
        self._of_pod: dict[str, Amounts] = {}

    def set_pod(self, uid: str, pod: Pod | None) -> None:
        requests = pod.demand.requests + pod.demand.devices if pod and not pod.over_limit else ()
        old = self._of_pod.get(uid)
        if old == requests or not (old or any(is_extended(name) for name, _ in requests)):
            return
        if old:
            self._count(self._of_pod.pop(uid), -1)
        if any(is_extended(name) for name, _ in requests):
            self._of_pod[uid] = requests
            self._count(requests, +1)

    def _count(self, requests: Amounts, sign: int) -> None:
        for name, amount in requests:
            if is_extended(name):
                add_to(self.totals, name, requests, sign * amount)
