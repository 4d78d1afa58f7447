"""`berth demo` and `berth sandbox`: the commands that start a cluster of their own."""

import asyncio
import signal
from collections.abc import Callable, Coroutine
from importlib.util import find_spec
from typing import Any

import click

from berth.errors import UserError

_INTERRUPTED = 130


@click.command(epilog="Example: berth demo")
def demo() -> None:
    """Take a narrated tour on a throwaway local cluster.

    Exits with 1 if a step does not come out as told.
    """

    async def work() -> None:
        from berth.sandbox.tour import take_tour

        await take_tour(click.echo)

    if not _run_until_interrupted(work):
        raise SystemExit(_INTERRUPTED)


@click.command(epilog="Example: berth sandbox")
@click.option("--no-scheduler", is_flag=True, help="Leave `berth run` for you to start.")
def sandbox(no_scheduler: bool) -> None:
    """Run a throwaway local cluster for kubectl, until Ctrl-C."""

    async def work() -> None:
        from berth.dashboard.board import Board
        from berth.dashboard.live import LiveSource
        from berth.dashboard.server import serving
        from berth.sandbox.control_plane import with_webhooks
        from berth.sandbox.example import example_cluster
        from berth.sandbox.processes import LOOPBACK
        from berth.sandbox.welcome import welcome

        async with example_cluster(click.echo, with_scheduler=False) as cluster:
            scheduler = None if no_scheduler else cluster.start_berth(with_webhooks())
            async with serving(Board(LiveSource(cluster.api), None), LOOPBACK, 0) as page:
                click.echo(await welcome(cluster, scheduler, page))
                await cluster.processes.fail_when_one_exits()

    _run_until_interrupted(work)


def _run_until_interrupted(work: Callable[[], Coroutine[Any, Any, None]]) -> bool:
    """Returns whether the work finished. A signal cancels it, so that it cleans up."""
    if not find_spec("rattler"):
        raise UserError(
            "this command needs the `sandbox` extra; "
            'in a clone of Berth, run `pip install ".[sandbox]"`'
        )

    async def interruptible() -> bool:
        task = asyncio.create_task(work())

        def interrupt() -> None:
            if not task.cancelling():  # a second Ctrl-C must not cut the clean-up short
                task.cancel()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, interrupt)
        try:
            await task
        except asyncio.CancelledError:
            return False
        return True

    return asyncio.run(interruptible())
