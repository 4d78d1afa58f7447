"""The connections to one server, made directly or through its proxy."""

from ssl import SSLContext
from typing import Any

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

from berth.errors import one_line
from berth.text import printable
from berth.transport.proxies import SOCKS_SCHEMES

_SOCKS_PORT = 1080


class ConnectionPool(aiohttp.BaseConnector):
    """A connector whose TLS context can be replaced under the sessions that share it."""

    def __init__(self, server: URL, tls: SSLContext, proxy: URL | None) -> None:
        super().__init__()
        self._origin = _origin(server)
        self._proxy = proxy
        self._is_socks = proxy is not None and proxy.scheme in SOCKS_SCHEMES
        self._current = self._new_connector(tls)

    def new_session(self, **options: Any) -> aiohttp.ClientSession:
        proxy = None if self._is_socks else self._proxy
        return aiohttp.ClientSession(connector=self, connector_owner=False, proxy=proxy, **options)

    async def reconnect_with(self, tls: SSLContext) -> None:
        """Closes all connections, since each keeps the client certificate that it began with."""
        old, self._current = self._current, self._new_connector(tls)
        await old.close()

    async def connect(self, req: aiohttp.ClientRequest, *more: Any, **options: Any) -> Connection:
        # A redirect would take the token, the client certificate and the body along.
        if _origin(req.url) != self._origin:
            elsewhere = printable(str(req.url.origin()))
            raise aiohttp.ClientConnectionError(f"refused a redirect to {elsewhere}")
        try:
            return await self._current.connect(req, *more, **options)
        except Exception as error:
            if self._proxy is None:
                raise
            # aiohttp's refusal quotes the proxy's password, and nothing retries the errors of
            # aiohttp-socks, which are plain exceptions.
            cause = one_line(error)
            if isinstance(error, aiohttp.ClientResponseError):
                cause = printable(f"it answered {error.status} {error.message}")
            where = self._proxy.origin()
            raise aiohttp.ClientConnectionError(f"through the proxy {where}: {cause}") from None

    async def close(self, *, abort_ssl: bool = False) -> None:
        await self._current.close()
        await super().close()

    def _new_connector(self, tls: SSLContext) -> aiohttp.TCPConnector:
        """It has no limit: callers bound their own requests, and the Lease must never wait."""
        if not (self._proxy and self._is_socks):
            return aiohttp.TCPConnector(limit=0, ssl=tls)
        from aiohttp_socks import ProxyConnector

        return ProxyConnector(
            self._proxy.raw_host or "",
            self._proxy.port or _SOCKS_PORT,
            username=self._proxy.user,
            password=self._proxy.password,
            rdns=True,  # the server's name may be known only behind the proxy
            limit=0,
            ssl=tls,
        )


def _origin(url: URL) -> tuple[str, str | None, int | None]:
    return url.scheme, url.raw_host, url.port
