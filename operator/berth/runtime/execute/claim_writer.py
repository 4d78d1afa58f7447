"""Writes the claims and volumes of assumed pods, and clears the devices of pods that stay."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from http import HTTPStatus
from typing import TypeVar
from weakref import WeakValueDictionary

from berth.allocators.protocol import ClaimRelease, ClaimWrite, Patch
from berth.kube import claims, pods
from berth.kube.client import Api, ApiError
from berth.kube.faults import Step
from berth.kube.pacing import paced
from berth.model.pod import Pod
from berth.planner.view import View

log = logging.getLogger(__name__)

T = TypeVar("T")

_WRITES_PER_NAMESPACE = 64
_RETRY_SECONDS = 1.0


class ClaimWriter:
    """Only one write to a claim is under way at a time, so Berth's own never conflict."""

    def __init__(self, api: Api, view: View) -> None:
        self._api = api
        self._view = view
        self._locks: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()
        self._slots: WeakValueDictionary[tuple[str, bool], asyncio.Semaphore] = (
            WeakValueDictionary()
        )
        self._written: dict[str, list[ClaimWrite]] = {}
        """By UID, what may have been written for each pod whose Binding has not been made."""

    async def reserve(self, writes: Sequence[ClaimWrite]) -> str:
        """Returns "" or why it failed, as do `rehearse` and `patch`."""

        async def send(write: ClaimWrite) -> None:
            for pod in write.pods:
                self._written.setdefault(pod.uid, []).append(write)
            await claims.reserve(self._api, write)

        return await _until_refused(await _merged(writes), lambda w: self._turn(*w.key[:2]), send)

    async def rehearse(self, writes: Sequence[ClaimWrite], *, has_failed: bool) -> str:
        async def send(write: ClaimWrite) -> None:
            # It may make and delete a pod's own claim, which must not hit one that is in use.
            uid = write.pods[0].uid
            if uid in self._view.pending and uid not in self._view.assumed:
                await claims.rehearse(self._api, write, has_failed=has_failed)

        merged = await _merged(writes)
        return await _until_refused(merged, lambda w: self._turn(*w.key[:2], dry_run=True), send)

    async def patch(
        self, namespace: str, patches: Iterable[Patch], *, dry_run: bool = False
    ) -> str:
        """Patches volumes, or their claims, for pods of this namespace."""
        send = partial(claims.send_patch, self._api, dry_run=dry_run)
        return await _until_refused(patches, lambda _: self._slot(namespace, dry_run=dry_run), send)

    def keep(self, uid: str) -> None:
        """Takes a pod that is bound, or that the next leader will look after."""
        self._written.pop(uid, None)

    async def undo(self, unbound: Sequence[Pod]) -> None:
        """Clears what was written for these pods. It returns only once that is certain."""
        writes: dict[str, ClaimWrite] = {}
        for pod in unbound:
            for write in self._written.pop(pod.uid, ()):
                writes.setdefault(write.key.name, write._replace(pods=[])).pods.append(pod)
        await _for_each(writes.values(), self._undo)

    async def release(self, leftover: ClaimRelease) -> None:
        """Clears what the planner found on a claim, for those of its pods that still wait."""
        key, waiting, is_extended = leftover
        # The watch may be behind a Binding that an earlier leader made.
        found = [await pods.read_again(self._api, each) for each in waiting]
        unbound = {each.uid for each in found if each and not each.node_name}

        def uids() -> set[str]:
            return unbound - self._view.assumed

        async with self._turn(key.namespace, key.name):
            if waiting and not uids():
                return
            if is_extended:
                await claims.delete_extended(self._api, key, waiting[0])
            else:
                await claims.release(self._api, key, uids)

    async def _undo(self, write: ClaimWrite) -> None:
        key, uids = write.key, [pod.uid for pod in write.pods]
        request = (
            partial(
                claims.release,
                self._api,
                key,
                lambda: uids,
                keeps_allocation=write.allocated.is_stored,
            )
            if write.mappings is None
            else partial(claims.delete_extended, self._api, key, write.pods[0])
        )
        while True:
            try:
                async with self._turn(key.namespace, key.name):
                    return await request()
            except ApiError as error:
                if not error.transient:
                    if error.status != HTTPStatus.NOT_FOUND:
                        log.warning("cannot clear claim %s/%s: %s", *key[:2], error)
                    return None
            except Exception as error:
                return self._api.faults.record(
                    Step.BIND, f"claim {key.namespace}/{key.name}", error
                )
            await asyncio.sleep(_RETRY_SECONDS)

    @asynccontextmanager
    async def _turn(
        self, namespace: str, name: str, *, dry_run: bool = False
    ) -> AsyncIterator[None]:
        lock = self._locks.setdefault((namespace, name), asyncio.Lock())
        async with lock, self._slot(namespace, dry_run=dry_run):
            yield

    def _slot(self, namespace: str, *, dry_run: bool = False) -> asyncio.Semaphore:
        """Dry runs have their own, since a plan's victims are marked for as long as they take."""
        return self._slots.setdefault(
            (namespace, dry_run), asyncio.Semaphore(_WRITES_PER_NAMESPACE)
        )


async def _merged(writes: Sequence[ClaimWrite]) -> Iterable[ClaimWrite]:
    """Pods that share a claim are reserved in one write."""
    merged: dict[str, ClaimWrite] = {}
    async for write in paced(writes):
        first = merged.setdefault(write.key.name, write._replace(pods=[]))
        first.pods.extend(write.pods)
    return merged.values()


async def _until_refused(
    writes: Iterable[T],
    turn: Callable[[T], AbstractAsyncContextManager[object]],
    send: Callable[[T], Awaitable[None]],
) -> str:
    """Sends each write in its turn, and none after a failure. Returns "" or why it failed."""
    problems: list[str] = []

    async def attempt(write: T) -> None:
        if problems:
            return
        async with turn(write):
            try:
                if not problems:
                    await send(write)
            except (ApiError, claims.ClaimChanged) as error:
                problems.append(str(error))

    await _for_each(writes, attempt)
    return problems[0] if problems else ""


async def _for_each(items: Iterable[T], act: Callable[[T], Awaitable[None]]) -> None:
    """Acts on a few at a time. If one raises, it still waits for the others."""
    waiting = list(items)[::-1]

    async def work() -> None:
        while waiting:
            await act(waiting.pop())

    if len(waiting) <= 1:
        return await work()
    workers = (work() for _ in range(min(len(waiting), _WRITES_PER_NAMESPACE)))
    for error in filter(None, await asyncio.gather(*workers, return_exceptions=True)):
        raise error
    return None
