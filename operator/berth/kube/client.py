"""The client that sends requests, with a timeout, a status check and respect for Retry-After.

Writes are fenced, which keeps a replica from writing once another may lead.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncIterable, AsyncIterator, Callable, Collection, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from http import HTTPStatus
from typing import Any

import aiohttp
import msgspec
from aiohttp.abc import AbstractStreamWriter

from berth.errors import one_line
from berth.kube.connection import Connection, connect
from berth.kube.faults import Faults
from berth.text import printable

Fence = Callable[[], float]
"""Returns the seconds within which a write that starts now must be over, or 0 if none may start."""

NOT_LEADING = "not sent, since the Lease is not held"

Json = dict[str, Any]

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
NO_REPLY = 0
FIELD_MANAGER = "berth"
"""Named in our Bindings and allocations, so that the API server skips the room check for them."""

_TIMEOUT_SECONDS = 30.0
# The server gives up before we do, so that a write cannot land after we have taken it for lost.
_MAX_WRITE_SECONDS = 25.0
_CONNECT_SECONDS = 10.0
_THROTTLED_ATTEMPTS = 5
_MAX_RETRY_AFTER_SECONDS = 30


class FencedBody(aiohttp.BytesPayload):
    """A request body that checks the fence again as it is sent.

    The process may have been paused while it connected.
    """

    def __init__(self, content: bytes, fence: Fence) -> None:
        super().__init__(content)
        self._fence = fence

    async def write_with_length(self, writer: AbstractStreamWriter, length: int | None) -> None:
        # No await between the check and the write.
        if not self._fence():
            raise ConnectionAbortedError(NOT_LEADING)
        await super().write_with_length(writer, length)


class ApiError(Exception):
    """A request that the API server refused, or that got no usable reply."""

    def __init__(
        self, status: int, message: str, retry_after: float = 0, causes: Collection[str] = ()
    ) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.causes = causes
        """The machine-readable types of its causes, such as DisruptionBudget."""
        self.status = status
        """The HTTP status, or NO_REPLY, in which case a write may still have happened."""

    @property
    def transient(self) -> bool:
        passing = (NO_REPLY, HTTPStatus.UNAUTHORIZED, HTTPStatus.TOO_MANY_REQUESTS)
        return self.status in passing or self.status >= HTTPStatus.INTERNAL_SERVER_ERROR


class Api:
    """A client of the API server. A request that fails raises `ApiError`."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._session = connection.new_session()
        self.requests: Counter[tuple[str, int]] = Counter()
        """By method and status."""
        self.faults = Faults()
        self.fence: Fence = lambda: _MAX_WRITE_SECONDS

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
        accept: str = "application/json",
        timeout: float = _TIMEOUT_SECONDS,
        attempts: int = _THROTTLED_ATTEMPTS,
        fenced: bool = True,
    ) -> bytes:
        """Sends a request and returns the reply's body. A `body` that is not bytes goes as JSON.

        It is repeated only after a 429, which means that the server turned it away unread.
        """
        content = body if body is None or isinstance(body, bytes) else msgspec.json.encode(body)
        while True:
            data: bytes | FencedBody | None = content
            if fenced and method != "GET":
                if not (seconds := min(self.fence(), _MAX_WRITE_SECONDS)):
                    raise ApiError(NO_REPLY, NOT_LEADING)
                query = {**(query or {}), "timeout": f"{int(seconds)}s"}
                data = content and FencedBody(content, self.fence)
            with self._translated_errors(method):
                async with self._session.request(
                    method,
                    self.connection.server + path,
                    params=query,
                    data=data,
                    headers={"Content-Type": content_type, "Accept": accept},
                    timeout=aiohttp.ClientTimeout(total=timeout),
                ) as response:
                    reply = await response.read()
            self.requests[method, response.status] += 1
            if response.ok:
                return reply
            refusal, attempts = _refusal(response, reply), attempts - 1
            if response.status != HTTPStatus.TOO_MANY_REQUESTS or not attempts:
                raise refusal
            await asyncio.sleep(refusal.retry_after)

    async def get(self, path: str, **query: str) -> Json:
        found: Json = msgspec.json.decode(await self.send("GET", path, query=query))
        return found

    async def stream(
        self, path: str, query: Mapping[str, str], *, silence: float
    ) -> AsyncIterator[list[bytes]]:
        """Yields the lines of a watch, as many at a time as have arrived."""
        async for lines in split_lines(self.chunks(path, query, silence=silence)):
            yield lines

    async def chunks(
        self, path: str, query: Mapping[str, str], *, silence: float
    ) -> AsyncIterator[bytes]:
        timeout = aiohttp.ClientTimeout(connect=_CONNECT_SECONDS, sock_read=silence)
        url = self.connection.server + path
        with self._translated_errors("GET"):
            async with self._session.get(url, params=query, timeout=timeout) as response:
                self.requests["GET", response.status] += 1
                if not response.ok:
                    raise _refusal(response, await response.read())
                async for chunk in response.content.iter_any():
                    yield chunk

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


class _Cause(msgspec.Struct):
    reason: str = ""


class _Details(msgspec.Struct):
    causes: list[_Cause] = []


class _Status(msgspec.Struct):
    message: str
    details: _Details | None = None


def _refusal(response: aiohttp.ClientResponse, reply: bytes) -> ApiError:
    try:
        status = msgspec.json.decode(reply, type=_Status)
    except (msgspec.DecodeError, UnicodeError):
        text = " ".join(reply[:200].decode(errors="replace").split())
        status = _Status(f"HTTP {response.status} {text}")
    asked = response.headers.get("Retry-After", "")
    is_throttled = response.status == HTTPStatus.TOO_MANY_REQUESTS
    delay = int(asked) if asked.isdecimal() else int(is_throttled)
    causes = [each.reason for each in status.details.causes] if status.details else []
    message = printable(status.message)  # it may quote a user's object, or come from a webhook
    return ApiError(response.status, message, min(delay, _MAX_RETRY_AFTER_SECONDS), causes)


async def split_lines(chunks: AsyncIterable[bytes]) -> AsyncIterator[list[bytes]]:
    """Yields the lines that each chunk completes, in time linear in their length."""
    unfinished: list[bytes] = []
    async for chunk in chunks:
        *lines, rest = chunk.split(b"\n")
        if lines:
            lines[0], unfinished = b"".join([*unfinished, lines[0]]), []
        unfinished.append(rest)
        yield lines
