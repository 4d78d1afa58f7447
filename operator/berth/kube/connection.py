"""Finds the cluster, and opens HTTP sessions to it that keep their credentials fresh."""

import os
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from http import HTTPStatus
from importlib.metadata import version
from pathlib import Path

import aiohttp
from kubernetes_asyncio.config import ConfigException
from yarl import URL

from berth.errors import UserError, one_line
from berth.kube.auth.access import Access, from_service_account
from berth.kube.auth.credentials import Credential, Credentials
from berth.kube.auth.kubeconfig import from_kubeconfig
from berth.transport.pool import ConnectionPool
from berth.transport.proxies import proxy_for
from berth.transport.tls import Tls

_USUAL_FILE = "~/.kube/config"


class Connection:
    """The API server's address and credentials, and the connection pool that sessions share."""

    def __init__(self, access: Access, first: Credential) -> None:
        self._access = access
        self.server = access.server
        self.namespace = access.namespace
        self._tls = self._tls_with(first)
        server = URL(self.server)
        self._pool = ConnectionPool(
            server, self._tls.context(), proxy_for(server, access.proxy_url)
        )
        self._credentials = Credentials(first, self._fetch)

    def new_session(self, *middlewares: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
        return self._pool.new_session(
            middlewares=[self._authenticate, *middlewares],
            cookie_jar=aiohttp.DummyCookieJar(),
            # Compressing a list costs the server more time than sending it.
            headers={
                "User-Agent": f"berth/{version('berth-scheduler')}",
                "Accept-Encoding": "identity",
            },
            read_bufsize=2**20,
        )

    async def aclose(self) -> None:
        await self._credentials.close()
        await self._pool.close()

    async def _authenticate(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        credential = await self._credentials.current()
        if credential.authorization:
            request.headers["Authorization"] = credential.authorization
        for name, value in self._access.impersonation:
            request.headers.add(name, value)
        response = await send(request)
        if response.status == HTTPStatus.UNAUTHORIZED:
            self._credentials.reject(credential)
        return response

    async def _fetch(self) -> Credential:
        credential = await self._access.fetch()
        if (tls := self._tls_with(credential)) != self._tls:
            await self._pool.reconnect_with(tls.context())
            self._tls = tls
        return credential

    def _tls_with(self, credential: Credential) -> Tls:
        return replace(self._access.tls, certificate=credential.certificate, key=credential.key)


@asynccontextmanager
async def connect(kubeconfig: str | None, context: str | None = None) -> AsyncIterator[Connection]:
    """Connects by the given file, else $KUBECONFIG, ~/.kube/config or the pod's account."""
    paths = kubeconfig or os.environ.get("KUBECONFIG")
    has_file = paths or os.access(Path(_USUAL_FILE).expanduser(), os.F_OK)
    if not has_file and not context and "KUBERNETES_SERVICE_HOST" in os.environ:
        connection = await _as_a_pod()
    else:
        connection = await _by_kubeconfig(paths or _USUAL_FILE, context)
    async with aclosing(connection):
        yield connection


async def _as_a_pod() -> Connection:
    try:
        access = from_service_account()
        return Connection(access, await access.fetch())
    except ConfigException as error:
        raise UserError(
            f"no kubeconfig, and no usable ServiceAccount ({one_line(error)}); "
            "mount the pod's token, or pass --kubeconfig"
        ) from error
    except ValueError as error:
        raise UserError(f"cannot connect with the ServiceAccount: {one_line(error)}") from error


async def _by_kubeconfig(paths: str, context: str | None) -> Connection:
    named = [Path(path).expanduser() for path in paths.split(os.pathsep) if path]
    if not (existing := [path for path in named if path.exists()]):
        raise UserError(
            f"no kubeconfig at {paths}; pass --kubeconfig, set $KUBECONFIG, "
            "or start a local cluster with `berth sandbox`"
        )
    try:
        access = await from_kubeconfig(existing, context)
        return Connection(access, await access.fetch())
    except UserError:
        raise
    except Exception as error:  # the loader raises whatever a malformed file runs it into
        raise UserError(
            f"cannot use the kubeconfig {paths}: {one_line(error)}; "
            "check it with `kubectl config view --minify`"
        ) from error
