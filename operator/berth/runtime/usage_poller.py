"""Reads metrics.k8s.io for as long as a policy scores or rebalances by it. It has no watch."""

import asyncio
from collections.abc import Callable
from http import HTTPStatus

import msgspec

from berth.kube.api import Api, ApiError
from berth.kube.resources import NODE_METRICS, POD_METRICS
from berth.model import wire
from berth.model.instants import seconds_of
from berth.model.pod import Pod
from berth.model.usage import Figure, read_figure
from berth.planner.scheduler import Scheduler
from berth.runtime import clock

# metrics-server's own period.
_LONGEST_POLL_SECONDS = 15
_TICK_SECONDS = 0.25
_TIMEOUT_SECONDS = 10.0
_WORKERS = 4
_FIGURES_PER_STRETCH = 200


class _List(msgspec.Struct):
    items: list[msgspec.Raw]


class UsagePoller:
    def __init__(self, api: Api, scheduler: Scheduler, changed: Callable[[], None]) -> None:
        self._api = api
        self._meter = scheduler.rebalancer.meter
        self._cluster = scheduler.cluster
        self._readings = scheduler.cluster.readings
        self._last = 0.0
        self._changed = changed

    async def run(self) -> None:
        while True:
            await self.poll_if_due()
            await asyncio.sleep(_TICK_SECONDS)

    async def poll_if_due(self) -> None:
        seconds = self._meter.poll_seconds()
        if seconds and clock.now() >= self._last + min(seconds, _LONGEST_POLL_SECONDS):
            self._last = self._readings.now = clock.now()
            await self._poll_nodes()
            await self._poll_pods()
            self._changed()

    async def _poll_nodes(self) -> None:
        source, items, problem = self._readings.metrics, [], ""
        try:
            reply = await self._api.send("GET", NODE_METRICS.path(), timeout=_TIMEOUT_SECONDS)
            items = msgspec.json.decode(reply, type=_List).items
        except (ApiError, msgspec.DecodeError) as error:
            is_absent = isinstance(error, ApiError) and error.status == HTTPStatus.NOT_FOUND
            cause = "it is not served; install metrics-server" if is_absent else error
            problem = f"cannot read metrics.k8s.io: {cause}"
        unseen = set(source.figures)
        for index, item in enumerate(items):
            if metrics := _decoded(item):
                self._cluster.set_figure(source, metrics.metadata.name, read_figure(metrics))
                unseen.discard(metrics.metadata.name)
            if not index % _FIGURES_PER_STRETCH:
                await asyncio.sleep(0)
        for name in unseen:
            self._cluster.set_figure(source, name, None)
        self._readings.problem = problem

    async def _poll_pods(self) -> None:
        """One by one: a list would hold every pod of the cluster, and cannot be paged."""
        figures: dict[str, Figure] = {}
        remaining = iter([] if self._readings.problem else self._meter.pods_to_measure())

        async def work() -> None:
            for pod in remaining:
                if figure := await self._figure_of(pod):
                    figures[pod.uid] = figure

        await asyncio.gather(*(work() for _ in range(_WORKERS)))
        self._readings.set_pods(figures)

    async def _figure_of(self, pod: Pod) -> Figure | None:
        try:
            metrics = _decoded(
                await self._api.send("GET", POD_METRICS.path(pod.namespace, pod.name))
            )
        except ApiError:
            return None  # the status says which pods lack a figure
        figure = read_figure(metrics) if metrics else None
        is_a_namesake_s = figure is not None and figure.end < seconds_of(pod.created)
        return None if is_a_namesake_s else figure


def _decoded(raw: bytes | msgspec.Raw) -> wire.Metrics | None:
    try:
        return msgspec.json.decode(raw, type=wire.Metrics)
    except msgspec.DecodeError:
        return None
