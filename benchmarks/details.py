"""Times the dashboard's details on a large snapshot: at rest, and while it loads a new state."""

import itertools
import json
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import click

from benchmarks.simulation import write_snapshot
from berth.kube.client import Json
from berth.model.gangs.membership import GROUP_LABEL
from berth.sandbox.objects import pod, pod_group, queue

# The dashboard keeps its last few answers, so each click is on another of this many subjects.
_SUBJECTS = 20
_GANG_SIZE = 16
_PAUSE_SECONDS = 0.2

_open = build_opener(ProxyHandler({})).open


def _waiters() -> Iterator[Json]:
    """Pods and gangs that fit nowhere, in a Queue that has all the pods."""
    yield queue("default", {"guaranteed": {"cpu": "1000"}})
    for index in range(_SUBJECTS):
        requests = {"cpu": str(1000 + index)}
        yield pod(f"giant-{index}", requests)
        yield pod_group(f"gang-{index}", _GANG_SIZE)
        for member in range(_GANG_SIZE):
            # All but the last member fit, so that the whole gang has to be laid out.
            asked = {"cpu": "1"} if member + 1 < _GANG_SIZE else requests
            yield pod(f"gang-{index}-{member}", asked, {GROUP_LABEL: f"gang-{index}"})


def _clicks() -> Iterator[tuple[str, str]]:
    for index in itertools.cycle(range(_SUBJECTS)):
        for what, kind, name in (
            ("a waiting pod", "Pod", f"default/giant-{index}"),
            ("a waiting gang", "PodGroup", f"default/gang-{index}"),
            ("a placed pod", "Pod", f"default/app-0-5d4f8-{index}"),
            ("a Queue", "Queue", "default"),
        ):
            yield what, f"explain?{urlencode({'kind': kind, 'name': name})}"


def _get(url: str) -> str:
    with _open(url) as response:
        return str(response.read().decode())


def _state_number(address: str) -> int:
    page = _get(f"{address}/")
    return int(re.findall(r'data-state="([0-9]+)"', page)[0])


def _time(address: str, clicks: Iterator[tuple[str, str]], found: dict[str, list[float]]) -> None:
    what, path = next(clicks)
    began = time.monotonic()
    _get(f"{address}/{path}")
    found[what].append(time.monotonic() - began)


def _report(when: str, found: dict[str, list[float]]) -> None:
    for what, times in found.items():
        figures = f"median {statistics.median(times):.2f} s, longest {max(times):.2f} s"
        click.echo(f"{when}, {what}: {figures} ({len(times)} clicks)")


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--nodes", "node_count", default=5000, type=click.IntRange(100))
@click.option("--pods", default=150_000, type=click.IntRange(_SUBJECTS))
def main(node_count: int, pods: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_snapshot(Path(folder, "cluster.json"), node_count, pods)
        waiters = Path(folder, "waiters.json")
        waiters.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": [*_waiters()]}))
        command = [sys.executable, "-m", "berth", "dashboard", "-f", folder, "--listen=127.0.0.1:0"]
        began = time.monotonic()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                address = server.stdout.readline().split()[-1]
                click.echo(f"the address after {time.monotonic() - began:.1f} s")
                while not _state_number(address):
                    time.sleep(_PAUSE_SECONDS)
                click.echo(f"the first state after {time.monotonic() - began:.1f} s")

                clicks, times = _clicks(), defaultdict[str, list[float]](list)
                for _ in range(_SUBJECTS):
                    _time(address, clicks, times)
                _report("at rest", times)

                times.clear()
                waiters.touch()
                while _state_number(address) == 1:
                    _time(address, clicks, times)
                    time.sleep(_PAUSE_SECONDS)
                _report("until the next state", times)
            finally:
                server.terminate()
    click.echo(
        f"{resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024:.0f} MiB at the peak"
    )


if __name__ == "__main__":
    main()
