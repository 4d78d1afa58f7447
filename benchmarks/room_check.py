"""Times kube-scheduler's Bindings without the room check, with it, and during a long plan.

The times are kube-scheduler's own, in whole milliseconds, from its log of each request.
"""

import asyncio
import re
import statistics

import click

from benchmarks.peer import start_kube_scheduler
from benchmarks.track import Track, start_track
from benchmarks.workloads import apart, gang, nodes
from berth.kube.client import Json
from berth.model.node import HOSTNAME
from berth.sandbox.control_plane import with_webhooks
from berth.sandbox.objects import pod
from berth.sandbox.processes import Process

_THEIRS = "default-scheduler"
_BINDING = re.compile(r'/binding" status="(\d+)[^"]*" milliseconds=(\d+)')
_SMALL = {"cpu": "100m", "memory": "256Mi"}


def _pods(prefix: str, count: int) -> list[Json]:
    return [pod(f"{prefix}-{index}", _SMALL, schedulerName=_THEIRS) for index in range(count)]


def _times(peer: Process) -> list[int]:
    return [int(milliseconds) for _, milliseconds in _BINDING.findall(peer.output)]


def _report(name: str, times: list[int]) -> float:
    if len(times) < 2:
        raise click.ClickException(f"{name}, there were too few Bindings to time")
    cuts = statistics.quantiles(times, n=100, method="inclusive")
    figures = f"p50 {cuts[49]:6.1f} ms, p99 {cuts[98]:6.1f} ms, worst {max(times):5} ms"
    click.echo(f"{name:24}{figures}, of {len(times)}")
    return cuts[98]


async def _steady(track: Track, peer: Process, name: str, rate: int, seconds: int) -> list[int]:
    for count in (rate, rate * seconds):  # The first second warms up.
        before, pods = len(_times(peer)), _pods(f"{name}-{count}", count)
        await track.trickle(pods, rate)
        await track.until_bound(pods, peer)
    return _times(peer)[before:]


async def _during_a_plan(track: Track, peer: Process, size: int, rate: int) -> list[int]:
    """Times the Bindings from the PodGroup's creation until its first member is bound."""
    rules = apart({"labelSelector": {"matchLabels": {"app": "large"}}}, HOSTNAME)
    group, *members = gang("large", size, _SMALL, **rules)
    await track.create(members)
    await asyncio.sleep(size / 500)  # for Berth to read them, and say that they wait
    trickling = asyncio.create_task(track.trickle(_pods("beside", rate * 600), rate))
    before = len(_times(peer))
    await track.create([group])
    while not any(name.startswith("large-") for name in track.changed_at):
        await asyncio.sleep(0.05)
    times = _times(peer)[before:]
    trickling.cancel()
    return times


async def _measure(node_count: int, rate: int, seconds: int, gang_size: int) -> None:
    async with start_track(nodes(node_count)) as track:
        profile = {"schedulerName": _THEIRS}
        peer = start_kube_scheduler(track.sandbox, "--vmodule=round_trippers=6", profile=profile)
        alone = _report("without the room check", await _steady(track, peer, "a", rate, seconds))
        berth = track.sandbox.start_berth("--no-leader-elect", with_webhooks())
        await berth.says("(?s)(?=.*webhooks are registered)(?=.*scheduling as)")
        checked = _report("with it", await _steady(track, peer, "b", rate, seconds))
        click.echo(f"It adds {checked - alone:.1f} ms at p99.")
        _report("during a long plan", await _during_a_plan(track, peer, gang_size, rate))
        asked = await track.sandbox.api.send("GET", "/metrics", accept="text/plain")
        open_ = re.findall(rb"apiserver_admission_webhook_fail_open_count\{.*\} (\d+)", asked)
        refused = sum(status != "201" for status, _ in _BINDING.findall(peer.output))
        click.echo(f"{refused} were refused, and {sum(map(int, open_))} failed open.")


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--nodes", "node_count", default=5000, type=click.IntRange(2))
@click.option("--rate", default=50, type=click.IntRange(1), help="Bindings a second.")
@click.option("--seconds", default=15, type=click.IntRange(2), help="For each of the first two.")
@click.option("--gang", "gang_size", default=1500, type=click.IntRange(2), help="Its members.")
def main(node_count: int, rate: int, seconds: int, gang_size: int) -> None:
    asyncio.run(_measure(node_count, rate, seconds, min(gang_size, node_count)))


if __name__ == "__main__":
    main()
