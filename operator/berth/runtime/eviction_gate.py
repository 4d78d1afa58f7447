"""The one way by which Berth removes pods."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import NamedTuple

from berth.kube import evictions
from berth.kube.api import Api, ApiError
from berth.kube.events import EVICTION_REFUSED, Events, Kind
from berth.model.pod import Pod
from berth.planner.decisions import Eviction
from berth.planner.scheduler import Scheduler
from berth.runtime.binder import Binder
from berth.runtime.metrics import Metrics

log = logging.getLogger(__name__)

_RETRY_SECONDS = (0.2, 1.0, 3.0)
# A small plan goes pod by pod, so that nobody is evicted after a refusal.
_VICTIMS_PER_WORKER = 16
_MOST_WORKERS = 16


class Cause(NamedTuple):
    event: Kind
    condition_reason: str
    """For DisruptionTarget. The Eviction API sets its own."""
    note: Callable[[Pod], str]
    scheduler_name: str


class Refusal(NamedTuple):
    victim: Pod
    error: ApiError


class Result(NamedTuple):
    spared: set[str]
    refusal: Refusal | None


class EvictionGate:
    def __init__(
        self, api: Api, scheduler: Scheduler, binder: Binder, events: Events, metrics: Metrics
    ) -> None:
        self._api = api
        self._scheduler = scheduler
        self._binder = binder
        self._events = events
        self._metrics = metrics

    async def evict(
        self, units: list[list[Eviction]], cause: Cause, is_wanted: Callable[[Pod], bool]
    ) -> Result:
        """Stops at a refusal, or between units if no longer wanted. The others are spared."""
        everyone = [eviction for unit in units for eviction in unit]
        staying = {eviction.pod.uid for eviction in everyone}

        def while_wanted() -> Iterator[Eviction]:
            for unit in units:
                if not is_wanted(unit[0].pod):
                    return
                yield from unit

        async def rehearse(eviction: Eviction) -> None:
            await self._send(eviction, cause, dry_run=True)

        async def remove(eviction: Eviction) -> None:
            if await self._send(eviction, cause, dry_run=False):
                self._report(eviction.pod, cause)
            staying.remove(eviction.pod.uid)

        workers = min(1 + len(everyone) // _VICTIMS_PER_WORKER, _MOST_WORKERS)
        try:
            # A later victim's refusal must not come after the first has gone.
            refusal = await _until_refused(rehearse, everyone[workers == 1 :], workers)
            refusal = refusal or await _until_refused(remove, while_wanted(), workers)
            if refusal:
                self._report_refusal(refusal, cause)
            return Result(staying, refusal)
        finally:
            self._scheduler.pods.spared(staying)

    async def _send(self, eviction: Eviction, cause: Cause, *, dry_run: bool) -> bool:
        """False if the pod is off its node anyway."""
        await self._binder.settled(eviction.pod.uid)
        delays = iter(_RETRY_SECONDS)
        while eviction.pod.uid in self._scheduler.cluster.doomed:
            try:
                await self._request(eviction, cause, dry_run)
            except ApiError as error:
                if evictions.says_gone(error):
                    break
                if not evictions.is_worth_repeating(error) or not (delay := next(delays, 0)):
                    raise
                await asyncio.sleep(max(delay, error.retry_after))
            else:
                return True
        return False

    async def _request(self, eviction: Eviction, cause: Cause, dry_run: bool) -> None:
        api, pod = self._api, eviction.pod
        if eviction.keeps_budgets:
            await evictions.evict(api, pod, dry_run=dry_run)
            return
        if not dry_run:
            await evictions.mark_as_target(api, pod, cause.condition_reason, cause.note(pod))
        await evictions.delete(api, pod, dry_run=dry_run)

    def _report(self, victim: Pod, cause: Cause) -> None:
        log.info("%s: %s", victim, cause.note(victim))
        self._metrics.evictions.labels(cause.event.reason, "evicted").inc()
        self._events.record(victim, cause.event, cause.note(victim), by=cause.scheduler_name)

    def _report_refusal(self, refusal: Refusal, cause: Cause) -> None:
        victim, error = refusal
        log.warning("the eviction of %s was refused: %s", victim, error)
        self._metrics.evictions.labels(cause.event.reason, "refused").inc()
        note = f"The eviction was refused: {error}"
        self._events.record(victim, EVICTION_REFUSED, note, by=cause.scheduler_name)


async def _until_refused(
    act: Callable[[Eviction], Awaitable[None]], queue: Iterable[Eviction], workers: int
) -> Refusal | None:
    refusals: list[Refusal] = []
    remaining = iter(queue)

    async def work() -> None:
        while not refusals and (eviction := next(remaining, None)):
            try:
                await act(eviction)
            except ApiError as error:
                refusals.append(Refusal(eviction.pod, error))

    await asyncio.gather(*(work() for _ in range(workers)))
    return refusals[0] if refusals else None
