"""`berth dashboard`."""

import asyncio
import logging
import signal
import sys
from contextlib import AsyncExitStack
from functools import partial

import click

from berth.cli import options
from berth.cli.logs import set_up_logging
from berth.cli.progress import Progress
from berth.cli.run import listen_address
from berth.cli.status import check_one_source, pool_label_option
from berth.errors import InputError, UserError
from berth.progress import Meter

# A state that comes this soon is awaited, so that a mistake in small files prints no address.
_FIRST_STATE_SECONDS = 3.0
_PROGRESS_SECONDS = 0.2


@click.command(epilog="Example: berth dashboard --context prod")
@options.file_options
@options.cluster_options
@pool_label_option
@click.option(
    "--listen",
    metavar="HOST:PORT",
    default="127.0.0.1:8090",
    callback=listen_address,
    help="Serve the page here. Port 0 picks a free one. Whoever can reach it can read it.",
)
def dashboard(
    *,
    paths: tuple[str, ...],
    more_paths: tuple[str, ...],
    kubeconfig: str | None,
    context: str | None,
    pool_label: str | None,
    listen: tuple[str, int],
) -> None:
    """Serve what `berth status` shows as a read-only page, until Ctrl-C.

    It watches the cluster or, with -f, the files. Its first line of output has the address.
    """
    paths += more_paths
    check_one_source(paths, kubeconfig, context)
    from berth.dashboard.board import Board
    from berth.dashboard.files import FileSource
    from berth.dashboard.live import LiveSource
    from berth.dashboard.server import serving
    from berth.kube.client import open_api

    async def serve(board: Board | None) -> None:
        async with AsyncExitStack() as stack:
            stopped = asyncio.Event()
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, stopped.set)
            if board is None:
                api = await stack.enter_async_context(open_api(kubeconfig, context))
                board = Board(LiveSource(api), pool_label)
            address = await stack.enter_async_context(serving(board, *listen))
            if paths:
                await board.has_started(_FIRST_STATE_SECONDS)
            click.echo(f"The dashboard is at {address}")
            with Progress() as progress:
                while not (stopped.is_set() or await board.has_started(_PROGRESS_SECONDS)):
                    progress.show(board.meter)
            await stopped.wait()

    set_up_logging()
    # An outage is told once, and not by each informer at each retry.
    logging.getLogger("berth.kube.informer").setLevel(logging.ERROR)
    try:
        board = None
        if paths:
            source = FileSource(paths, partial(options.read_input, paths, None, None))
            board = Board(source, pool_label)
            # A thread that waits for a pipe could not be ended by Ctrl-C.
            if not source.may_change:
                # Lines in a log would come before the address, which scripts read first.
                with Progress() as progress:
                    board.load_now(progress if sys.stderr.isatty() else Meter())
        asyncio.run(serve(board))
    except UserError as error:
        raise InputError(str(error)) from error
