"""The one place that sends requests: with a timeout, a status check and respect for Retry-After."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from http import HTTPStatus
from typing import Any

import aiohttp
import msgspec

from berth.errors import one_line
from berth.kube.connection import Connection, connect

Json = dict[str, Any]

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
NO_REPLY = 0

_TIMEOUT_SECONDS = 30.0
_THROTTLED_ATTEMPTS = 5
_LONGEST_RETRY_AFTER_SECONDS = 30


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status, or NO_REPLY, in which case a write may still have happened."""

    @property
    def transient(self) -> bool:
        passing = (NO_REPLY, HTTPStatus.UNAUTHORIZED, HTTPStatus.TOO_MANY_REQUESTS)
        return self.status in passing or self.status >= HTTPStatus.INTERNAL_SERVER_ERROR


class Api:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._session = connection.new_session()
        self.requests: Counter[tuple[str, int]] = Counter()
        """By method and status."""

    async def close(self) -> None:
        await self._session.close()

    async def send(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Mapping[str, str] | None = None,
        content_type: str = "application/json",
        timeout: float = _TIMEOUT_SECONDS,
        attempts: int = _THROTTLED_ATTEMPTS,
    ) -> bytes:
        """Repeats a request only if the server turned it away unread."""
        while True:
            with self._translated_errors(method):
                async with self._session.request(
                    method,
                    self.connection.server + path,
                    params=query,
                    data=None if body is None else msgspec.json.encode(body),
                    headers={"Content-Type": content_type},
                    timeout=aiohttp.ClientTimeout(total=timeout),
                ) as response:
                    reply = await response.read()
            self.requests[method, response.status] += 1
            if response.ok:
                return reply
            attempts -= 1
            if response.status != HTTPStatus.TOO_MANY_REQUESTS or not attempts:
                raise _refusal(response.status, reply)
            delay = response.headers.get("Retry-After", "")
            await asyncio.sleep(
                min(int(delay), _LONGEST_RETRY_AFTER_SECONDS) if delay.isdigit() else 1
            )

    async def get(self, path: str, **query: str) -> Json:
        found: Json = msgspec.json.decode(await self.send("GET", path, query=query))
        return found

    async def stream(
        self, path: str, query: Mapping[str, str], *, silence: float
    ) -> AsyncIterator[list[bytes]]:
        """Yields the lines of a watch, as many at a time as have arrived."""
        timeout = aiohttp.ClientTimeout(connect=_TIMEOUT_SECONDS, sock_read=silence)
        url = self.connection.server + path
        with self._translated_errors("GET"):
            async with self._session.get(url, params=query, timeout=timeout) as response:
                self.requests["GET", response.status] += 1
                if not response.ok:
                    raise _refusal(response.status, await response.read())
                unfinished = b""
                async for chunk in response.content.iter_any():
                    *lines, unfinished = (unfinished + chunk).split(b"\n")
                    yield lines

    @contextmanager
    def _translated_errors(self, method: str) -> Iterator[None]:
        try:
            yield
        except (aiohttp.ClientError, OSError) as error:
            self.requests[method, NO_REPLY] += 1
            timed_out = isinstance(error, TimeoutError)
            raise ApiError(
                NO_REPLY, "no reply in time" if timed_out else one_line(error)
            ) from error


@asynccontextmanager
async def open_api(kubeconfig: str | None, context: str | None = None) -> AsyncIterator[Api]:
    async with connect(kubeconfig, context) as connection:
        api = Api(connection)
        try:
            yield api
        finally:
            await api.close()


class _Status(msgspec.Struct):
    message: str


def _refusal(status: int, reply: bytes) -> ApiError:
    try:
        return ApiError(status, msgspec.json.decode(reply, type=_Status).message)
    except msgspec.DecodeError:
        text = " ".join(reply[:200].decode(errors="replace").split())
        return ApiError(status, f"HTTP {status} {text}")
