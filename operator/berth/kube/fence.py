"""Keeps a replica from writing once another may lead."""

from collections.abc import Callable

import aiohttp
from aiohttp.abc import AbstractStreamWriter

Fence = Callable[[], float]
"""The seconds within which a write that starts now must be over. Zero if none may start."""

NOT_LEADING = "not sent, since the Lease is not held"


class FencedBody(aiohttp.BytesPayload):
    """Asks again as it goes out, since the process may have been paused while it connected."""

    def __init__(self, content: bytes, fence: Fence) -> None:
        super().__init__(content)
        self._fence = fence

    async def write_with_length(self, writer: AbstractStreamWriter, length: int | None) -> None:
        # No await between the check and the write.
        if not self._fence():
            raise ConnectionAbortedError(NOT_LEADING)
        await super().write_with_length(writer, length)
