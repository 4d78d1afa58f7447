"""A TLS server that tells each caller who it is, and proxies that lead only to one port."""

import asyncio
import json
import ssl
import tempfile
from base64 import b64encode
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from berth.kube.client import open_api
from berth.sandbox.processes import LOOPBACK
from tests.connecting.certificates import CA, Pair, as_data

NAME = "cluster.invalid"
"""No resolver knows it, so only a proxy can reach a server by it."""


def serving_context(issuer=CA):
    pair, context = Pair(NAME, issuer), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile("w") as file:
        print(pair.certificate, pair.key, sep="", file=file, flush=True)
        context.load_cert_chain(file.name)
    context.load_verify_locations(cadata=CA.certificate)
    context.verify_mode = ssl.CERT_OPTIONAL
    return context


class Server:
    def __init__(self):
        self.port = 0
        self.revoked = set()
        self.callers = []
        self.last_headers = {}
        self.redirects = {}

    async def handle(self, request):
        if request.path in self.redirects:
            raise web.HTTPTemporaryRedirect(self.redirects[request.path])
        self.last_headers = request.headers
        certificate = request.transport.get_extra_info("peercert")
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        self.callers.append(caller := certificate["subject"][0][0][1] if certificate else token)
        answer = {"caller": caller, "metadata": {}, "items": []}
        return web.json_response(answer, status=401 if caller in self.revoked else 200)

    def cluster(self, **fields):
        """Its entry in a kubeconfig. An underscore in a field's name stands for a hyphen."""
        return {
            "server": f"https://{LOOPBACK}:{self.port}",
            "tls-server-name": NAME,
            "certificate-authority-data": as_data(CA.certificate),
        } | {name.replace("_", "-"): value for name, value in fields.items()}


@asynccontextmanager
async def start_server(issuer=CA):
    """With no issuer, it speaks plain HTTP."""
    server = Server()
    running = RawTestServer(server.handle, host=LOOPBACK)
    await running.start_server(ssl=issuer and serving_context(issuer))
    server.port = running.port
    async with running:
        yield server


def write_kubeconfig(path, cluster, user=None):
    content = {
        "current-context": "c",
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": user or {"token": "static"}}],
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
    }
    path.write_text(json.dumps(content))
    return str(path)


async def caller(api):
    return (await api.get("/"))["caller"]


async def caller_by(kubeconfig):
    async with open_api(kubeconfig) as api:
        return await caller(api)


class Tunnel:
    """An HTTP or SOCKS5 proxy that asks for a password. With no scheme, it only passes bytes on."""

    def __init__(self, scheme, target_port):
        self._scheme = scheme
        self._target_port = target_port
        self.port = 0
        self.asked_for = set()
        self.password = "p@ss"
        self.writers = []

    @property
    def url(self):
        return f"{self._scheme}://me:p%40ss@{LOOPBACK}:{self.port}"

    async def serve(self, reader, writer):
        self.writers.append(writer)
        greet = self._greet_socks if self._scheme.startswith("socks") else self._greet_http
        with suppress(OSError, asyncio.IncompleteReadError):
            if not self._scheme or await greet(reader, writer):
                answers, requests = await asyncio.open_connection(LOOPBACK, self._target_port)
                self.writers.append(requests)
                await asyncio.gather(_copy(reader, requests), _copy(answers, writer))
        writer.close()

    def cut(self):
        for writer in self.writers:
            writer.transport.abort()

    async def _greet_http(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        self.asked_for.add(head.split()[1].decode().rpartition(":")[0])
        is_known = b64encode(f"me:{self.password}".encode()) in head
        writer.write(b"HTTP/1.1 %b\r\n\r\n" % (b"200 OK" if is_known else b"407 Who are you"))
        return is_known

    async def _greet_socks(self, reader, writer):
        """RFC 1928, with the password of RFC 1929."""

        async def field(after=0):
            return await reader.readexactly((await reader.readexactly(after + 1))[-1])

        await field(after=1)
        writer.write(b"\x05\x02")
        is_known = (await field(after=1), await field()) == (b"me", self.password.encode())
        writer.write(b"\x01\x00" if is_known else b"\x01\x01")
        if is_known:
            is_name = (await reader.readexactly(4))[-1] == 3
            self.asked_for.add((await field()).decode() if is_name else await reader.readexactly(4))
            await reader.readexactly(2)
            writer.write(b"\x05\x00\x00\x01" + bytes(6))
        return is_known


async def _copy(reader, writer):
    with suppress(OSError):
        while chunk := await reader.read(2**16):
            writer.write(chunk)
    writer.close()


@asynccontextmanager
async def start_tunnel(scheme, target_port, tls=None):
    tunnel, tls = Tunnel(scheme, target_port), serving_context() if scheme == "https" else tls
    async with await asyncio.start_server(tunnel.serve, LOOPBACK, 0, ssl=tls) as listener:
        tunnel.port = listener.sockets[0].getsockname()[1]
        try:
            yield tunnel
        finally:
            tunnel.cut()
