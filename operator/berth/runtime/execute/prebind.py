"""Sends the allocators' writes for assumed pods, and waits until they have had their effect."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence

from berth.allocators.protocol import ClaimWrite, Patch, Sent, worst
from berth.kube.pacing import paced
from berth.model.pod import Pod
from berth.planner.view import View
from berth.runtime import clock
from berth.runtime.execute.claim_writer import ClaimWriter

# kube-scheduler's limit for binding volumes.
_TIMEOUT_SECONDS = 600
# A tenant can make a pod that no scheduler ever tries, or a stream of them.
_IDLE_RIVAL_SECONDS = 1.5
_MAX_YIELD_SECONDS = 10.0
_FIRST_POLL_SECONDS = 0.02
_MAX_POLL_SECONDS = 0.5
# A namespace with more waiting pods than that allows for has each of them looked at less often.
_POLLS_PER_SECOND = 1000


class Prebinder:
    """Takes one namespace's pods with their allocations. Returns "" or why they cannot be bound."""

    def __init__(self, view: View, claims: ClaimWriter) -> None:
        self._view = view
        self._claims = claims
        self._waiting: Counter[str] = Counter()
        """How many pods wait for the effect of their writes, by namespace."""

    async def prebind(self, pods: Sequence[Pod], *, on_written: Callable[[], None]) -> str:
        namespace = pods[0].namespace
        claims, patches = await self._writes(pods)
        if claims and (pool := await self._pool_lost(pods)):
            return f"another scheduler has begun to use pool {pool}, and the room check is off"
        problem = await self._claims.reserve(claims)
        if problem := problem or await self._claims.patch(namespace, patches.values()):
            return problem
        on_written()
        self._waiting[namespace] += len(pods)
        try:
            return await self._wait(pods, patches)
        finally:
            self._waiting[namespace] -= len(pods)
            if not self._waiting[namespace]:
                del self._waiting[namespace]

    async def rehearse(self, nominees: Sequence[Pod], *, has_failed: bool) -> str:
        """Sends the nominees' writes as dry runs."""
        if not nominees:
            return ""
        claims, patches = await self._writes(nominees)
        problem = await self._claims.rehearse(claims, has_failed=has_failed)
        namespace = nominees[0].namespace
        return problem or await self._claims.patch(namespace, patches.values(), dry_run=True)

    async def _pool_lost(self, pods: Sequence[Pod]) -> str:
        """Lets another scheduler go first, since backing out of a collision does not mend it.

        kube-scheduler takes a device for free once either of its two claims has given it up.
        """
        began = changed = clock.stopwatch()
        before = self._view.rivals_for_devices
        while rivals := self._view.rivals_for_devices:
            now = clock.stopwatch()
            changed, before = changed if rivals == before else now, rivals
            if now > min(changed + _IDLE_RIVAL_SECONDS, began + _MAX_YIELD_SECONDS):
                break
            await asyncio.sleep(_FIRST_POLL_SECONDS)
        return next(filter(None, [self._view.closed_pool_of(p) async for p in paced(pods)]), "")

    async def _writes(self, pods: Sequence[Pod]) -> tuple[list[ClaimWrite], Sent]:
        writes = [write async for pod in paced(pods) for write in self._view.prebind(pod)]
        # Members of a gang may share a claim, which is patched once.
        patches = {(each.kind, each.key): each for each in writes if isinstance(each, Patch)}
        return [each for each in writes if isinstance(each, ClaimWrite)], patches

    async def _wait(self, pods: Sequence[Pod], sent: Sent) -> str:
        view, deadline = self._view, clock.stopwatch() + _TIMEOUT_SECONDS
        delay = _FIRST_POLL_SECONDS
        while not_ready := worst([view.why_not_ready(pod, sent) async for pod in paced(pods)]):
            if not_ready.is_final:
                return not_ready.message
            if clock.stopwatch() > deadline:
                return f"{not_ready.message} after {_TIMEOUT_SECONDS} s"
            await asyncio.sleep(delay)
            longest = max(_MAX_POLL_SECONDS, self._waiting[pods[0].namespace] / _POLLS_PER_SECOND)
            delay = min(1.5 * delay, longest)
        return ""
