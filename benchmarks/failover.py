"""Times the gap in Bindings when the leader of two replicas ends, beside kube-scheduler."""

import asyncio
import signal
import time
from collections.abc import Callable
from functools import partial
from itertools import count

import click

from benchmarks.peer import KUBE_SCHEDULER, start_kube_scheduler
from benchmarks.track import Track, start_track
from benchmarks.workloads import running
from berth.sandbox.control_plane import Sandbox
from berth.sandbox.objects import pod
from berth.sandbox.processes import Process

_STANDING_BY = {"berth": "standing by", KUBE_SCHEDULER: "attempting to acquire leader lease"}
_serials = count()


async def _seconds_to_bind(track: Track, scheduler: Process, since: float) -> float:
    probe = pod(f"probe-{next(_serials)}", {})
    await track.create([probe])
    await track.until_bound([probe], scheduler)
    return track.changed_at[probe["metadata"]["name"]] - since


async def _fail_over(track: Track, name: str, start: Callable[[Sandbox], Process]) -> None:
    leader = start(track.sandbox)
    await _seconds_to_bind(track, leader, 0)
    for ending in (signal.SIGTERM, signal.SIGKILL):
        standby = start(track.sandbox)
        while _STANDING_BY[name] not in standby.output:
            standby.fail_if_exited()
            await asyncio.sleep(0.1)
        await asyncio.sleep(3)
        ended = time.monotonic()
        leader.child.send_signal(ending)
        await asyncio.sleep(0.1)  # or the old leader might still take the pod
        gap = await _seconds_to_bind(track, standby, ended)
        click.echo(f"{name:16}{ending.name}: the standby binds after {gap:4.1f} s")
        leader = standby
    leader.kill()


async def _compare(nodes: int, pods: int) -> None:
    async with start_track(running(nodes, pods)) as track:
        await _fail_over(track, KUBE_SCHEDULER, partial(start_kube_scheduler, leader_elect=True))
        await _fail_over(track, "berth", Sandbox.start_berth)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--nodes", default=5000, type=click.IntRange(1))
@click.option("--running", "pods", default=30_000, type=click.IntRange(0), help="Placed pods.")
def main(nodes: int, pods: int) -> None:
    asyncio.run(_compare(nodes, pods))


if __name__ == "__main__":
    main()
