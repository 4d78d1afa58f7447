"""Reads metrics.k8s.io for as long as a policy rebalances by usage. It cannot be watched."""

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
_WORKERS = 4
_FIGURES_PER_STRETCH = 200


class _List(msgspec.Struct):
    items: list[msgspec.Raw]


class UsagePoller:
    def __init__(self, api: Api, scheduler: Scheduler, changed: Callable[[], None]) -> None:
        self._api = api
        self._meter = scheduler.rebalancer.meter
        self._readings = scheduler.rebalancer.readings
        self._changed = changed

    async def run(self) -> None:
        last = 0.0
        while True:
            seconds = self._meter.poll_seconds()
            if seconds and clock.now() >= last + min(seconds, _LONGEST_POLL_SECONDS):
                last = clock.now()
                await self._poll_nodes()
                self._readings.now = clock.now()
                await self._poll_pods()
                self._changed()
            await asyncio.sleep(_TICK_SECONDS)

    async def _poll_nodes(self) -> None:
        figures = {}
        try:
            listed = msgspec.json.decode(
                await self._api.send("GET", NODE_METRICS.path()), type=_List
            )
        except (ApiError, msgspec.DecodeError) as error:
            is_absent = isinstance(error, ApiError) and error.status == HTTPStatus.NOT_FOUND
            cause = "it is not served; install metrics-server" if is_absent else error
            self._readings.set_nodes({}, f"cannot read metrics.k8s.io: {cause}")
            return
        for index, item in enumerate(listed.items):
            if (metrics := _decoded(item)) and (figure := read_figure(metrics)):
                figures[metrics.metadata.name] = figure
            if not index % _FIGURES_PER_STRETCH:
                await asyncio.sleep(0)
        self._readings.set_nodes(figures, "")

    async def _poll_pods(self) -> None:
        """One by one: a list would hold every pod of the cluster, and cannot be paged."""
        figures: dict[str, Figure] = {}
        remaining = iter(self._meter.pods_to_measure())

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
