"""Waits until a mirror has seen every object that was written before now."""

import asyncio
import logging
from contextlib import aclosing
from typing import Any

from berth.kube import lists
from berth.kube.api import Api, ApiError
from berth.kube.mirror import Mirror, decode_object

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.01
_RETRY_SECONDS = 0.5


async def catch_up(api: Api, mirror: Mirror[Any]) -> None:
    while True:
        try:
            return await _catch_up(api, mirror)
        except ApiError as error:
            log.warning("cannot tell how far behind the cache is, will retry: %s", error)
            await asyncio.sleep(max(_RETRY_SECONDS, error.retry_after))


async def _catch_up(api: Api, mirror: Mirror[Any]) -> None:
    """The store's version counts writes of all kinds, so the watch gets there only by a change.

    A busy resource soon has one. For a quiet one, a list tells which change was its last.
    """
    path = mirror.resource.path()
    latest, newest = _order(await lists.current_version(api, path)), _order("0")
    async with aclosing(lists.read(api, path, {}, may_lag=False)) as batches:
        async for batch in batches:
            if _order(mirror.version) >= latest:
                return
            versions = (decode_object(item).metadata.resource_version for item in batch.items)
            newest = max([newest, *map(_order, versions)])
    while _order(mirror.version) < min(latest, newest):
        await asyncio.sleep(_POLL_SECONDS)


def _order(version: str) -> tuple[int, str]:
    """Versions are decimal numbers of any length."""
    return len(version), version
