"""Runs the autoscaler over time: pools grow when pods lack nodes, and give idle nodes back."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from berth.model.pod import Lifetime, Pod
from berth.offline.engine.engine import Engine
from berth.offline.growth.autoscaler import Autoscaler
from berth.offline.growth.pools import Pool

IDLE_SECONDS = 600
"""cluster-autoscaler's default for --scale-down-unneeded-time."""


class Growth:
    def __init__(self, engine: Engine, pools: Sequence[Pool]) -> None:
        self._clock = engine.clock
        self._autoscaler = Autoscaler(pools, engine.scheduler, engine.store)
        self._may_help = False
        self._last_left: dict[str, float] = {}
        self.peaks: Counter[str] = Counter()
        """The most nodes that each pool has had at once."""
        if pools:
            engine.store.pod_watchers.append(self._pod_changed)

    def grow(self) -> bool:
        """Returns whether it has added nodes, which the planner has yet to look at."""
        self._may_help = self._may_help and self._autoscaler.grow(self._clock.now)
        if self._may_help:
            self._clock.after(0, lambda: None)
        return self._may_help

    def measured(self) -> Counter[str]:
        self.peaks |= self._autoscaler.sizes
        return self._autoscaler.sizes

    def _pod_changed(self, uid: str, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        if pod is None or pod.lifetime >= Lifetime.DAEMON:
            return
        self._may_help |= old is None or new is None
        for node in (pod.node_name, old.nominated_node if old else ""):
            if self._autoscaler.pool_of(node) and (new is None or node != pod.node_name):
                self._last_left[node] = now = self._clock.now
                self._clock.after(IDLE_SECONDS, partial(self._shrink, node, now))

    def _shrink(self, node: str, idle_since: float) -> None:
        if self._last_left.get(node) == idle_since:
            del self._last_left[node]
            if self._autoscaler.pool_of(node) and self._autoscaler.is_idle(node):
                self._autoscaler.remove(node)
                self._may_help = True
