"""One port that answers both HTTP and HTTPS, so that probes need no TLS while tokens get it."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from ssl import SSLContext

from aiohttp import web

# The first byte of a TLS connection is that of a handshake record. No HTTP method starts with it.
_HANDSHAKE = b"\x16"
_GREETING_SECONDS = 10.0
_ACCEPT_RETRY_SECONDS = 0.1


class DualSite:
    """Like aiohttp's TCPSite, but it looks at each connection's first byte before it is read."""

    def __init__(self, server: web.Server, tls: Callable[[], SSLContext]) -> None:
        self._server = server
        self._tls = tls
        self._tasks: set[asyncio.Task[None]] = set()
        self._listeners: list[socket.socket] = []

    async def start(self, host: str | None, port: int) -> tuple[str, int]:
        """Returns the first address that it listens on."""
        # The loop resolves the host and binds, but would read from what it accepts.
        loop = asyncio.get_running_loop()
        async with await loop.create_server(self._server, host, port, start_serving=False) as bound:
            self._listeners = [socket.socket(fileno=socket.dup(s.fileno())) for s in bound.sockets]
        for listener in self._listeners:
            listener.setblocking(False)
            listener.listen()
            self._tasks.add(asyncio.create_task(self._accept(listener)))
        address: tuple[str, int] = self._listeners[0].getsockname()[:2]
        return address

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for listener in self._listeners:
            listener.close()

    async def _accept(self, listener: socket.socket) -> None:
        while True:
            try:
                connection, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError:  # the process may be out of file descriptors for now
                await asyncio.sleep(_ACCEPT_RETRY_SECONDS)
                continue
            self._tasks.add(task := asyncio.create_task(self._serve(connection)))
            task.add_done_callback(self._tasks.discard)

    async def _serve(self, connection: socket.socket) -> None:
        with connection, suppress(OSError):
            async with asyncio.timeout(_GREETING_SECONDS):
                await _readable(connection)
                is_tls = connection.recv(1, socket.MSG_PEEK) == _HANDSHAKE
                await asyncio.get_running_loop().connect_accepted_socket(
                    self._server, connection.dup(), ssl=self._tls() if is_tls else None
                )


async def _readable(connection: socket.socket) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(connection, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(connection)
