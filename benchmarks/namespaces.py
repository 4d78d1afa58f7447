"""Nodes as network namespaces, with real traffic between them. Needs root and iproute2."""

import asyncio
import ctypes
import itertools
import os
import socket
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from berth.sandbox.control_plane import Sandbox
from berth.sandbox.processes import LOOPBACK, Process

_CLONE_NEWNET = 0x40000000
_DATAGRAM = bytes(30_000)
_DISCARD_PORT = 9
_serials = itertools.count()


class Host:
    def __init__(self, sandbox: Sandbox) -> None:
        self.name = f"berth-{os.getpid()}-{next(_serials)}"
        self._sandbox = sandbox
        self.processes: list[Process] = []
        self.tasks: list[asyncio.Task[None]] = []

    def run(self, command: str) -> str:
        return subprocess.check_output([*self._inside, *command.split()], text=True)

    def start(self, name: str, *command: str) -> Process:
        self.processes.append(self._sandbox.processes.start(name, [*self._inside, *command]))
        return self.processes[-1]

    def connect(self, interface: str, other: "Host", other_interface: str) -> None:
        self.run(
            f"ip link add {interface} up type veth peer name {other_interface} netns {other.name}"
        )
        other.run(f"ip link set {other_interface} up")

    def transmitted(self, interface: str) -> int:
        return int(self.run(f"cat /sys/class/net/{interface}/statistics/tx_bytes"))

    def send(self, address: str, bytes_per_second: float) -> None:
        """Until the host goes."""
        self.tasks.append(asyncio.create_task(self._send(address, bytes_per_second)))

    async def start_agent(self, node_name: str, kubeconfig: Path, *options: str) -> Process:
        return await self.start_berth("agent", kubeconfig, f"--node-name={node_name}", *options)

    async def start_berth(self, command: str, kubeconfig: Path, *options: str) -> Process:
        """The API server's port on the host's own loopback is relayed to the real one."""
        listener = self.new_socket(socket.SOCK_STREAM)
        listener.bind((LOOPBACK, self._api_port))
        server = await asyncio.start_server(self._relay, sock=listener)
        self.tasks.append(asyncio.create_task(server.serve_forever()))
        flags = f"--kubeconfig={kubeconfig}", *options
        return self.start(command, sys.executable, "-P", "-m", "berth", command, *flags)

    @property
    def _inside(self) -> list[str]:
        return ["ip", "netns", "exec", self.name]

    @property
    def _api_port(self) -> int:
        return int(self._sandbox.server.rpartition(":")[2])

    def new_socket(self, kind: int) -> socket.socket:
        def make() -> socket.socket:
            with Path("/run/netns", self.name).open() as namespace:
                if ctypes.CDLL(None).setns(namespace.fileno(), _CLONE_NEWNET):
                    raise OSError(f"cannot enter the network namespace {self.name}")
            return socket.socket(socket.AF_INET, kind)

        with ThreadPoolExecutor(1) as thread:  # which ends, and so leaves the namespace
            return thread.submit(make).result()

    async def _send(self, address: str, bytes_per_second: float) -> None:
        with self.new_socket(socket.SOCK_DGRAM) as sender:
            sender.setblocking(False)
            started, sent = time.monotonic(), 0
            while True:
                with suppress(BlockingIOError):
                    while sent < bytes_per_second * (time.monotonic() - started):
                        sent += sender.sendto(_DATAGRAM, (address, _DISCARD_PORT))
                await asyncio.sleep(0.01)

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
            with suppress(ConnectionError):
                while chunk := await source.read(2**16):
                    sink.write(chunk)
            sink.close()

        answers, requests = await asyncio.open_connection(LOOPBACK, self._api_port)
        await asyncio.gather(copy(reader, requests), copy(answers, writer))


@asynccontextmanager
async def hosts(sandbox: Sandbox, count: int) -> AsyncIterator[list[Host]]:
    made: list[Host] = []
    try:
        for host in (Host(sandbox) for _ in range(count)):
            subprocess.check_call(["ip", "netns", "add", host.name])
            made.append(host)
            host.run("ip link set lo up")
        yield made
    finally:
        for host in made:
            for process in host.processes:
                process.kill()
            for task in host.tasks:
                task.cancel()
            await asyncio.gather(*host.tasks, return_exceptions=True)
            subprocess.check_call(["ip", "netns", "delete", host.name])
