"""`berth replay`."""

import json
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, TextIO

import click

from berth import gc_tuning
from berth.cli import options
from berth.cli.progress import Progress
from berth.errors import UserError

if TYPE_CHECKING:
    from berth.model.pod import Pod


@click.command(
    cls=options.OfflineCommand,
    epilog="Example: berth replay -f last-week.jsonl.gz -f queues.yaml -o html > replay.html",
)
@options.file_options
@click.option(
    "--without",
    metavar="KIND[/NAME]",
    multiple=True,
    help="Leave out one or all of the history's nodes, queues or schedulingpolicies.",
)
@click.option(
    "--since", metavar="TIME", help="Start at this time in RFC 3339, with what was running then."
)
@click.option(
    "--log",
    metavar="FILE",
    type=click.File("w", encoding="ascii", lazy=True),
    help="Write each pod's starts, evictions and end there, as lines of JSON.",
)
@options.ignore_kind_option
@click.option(
    "--scheduler-name",
    "scheduler_names",
    metavar="NAME",
    multiple=True,
    default=["berth"],
    help="As the operator has it. Other schedulers' pods are planned as if they had the first.",
)
@options.seed_option
@options.output_option("text", "markdown", "json", "yaml", "html")
def replay(
    *,
    paths: tuple[str, ...],
    more_paths: tuple[str, ...],
    without: tuple[str, ...],
    since: str | None,
    log: TextIO | None,
    ignored_kinds: list[str],
    scheduler_names: tuple[str, ...],
    seed: int,
    output: str,
) -> None:
    """Play a history of pods through the planner, and show each team's waits and hours.

    The history is the output of `berth snapshot --follow`, or of `kubectl get nodes,pods -A -o
    json`. Queues, policies and nodes in other files are a change, which is shown beside the
    history without it. It needs no cluster. Exits with 0 when it ran, and with 2 on bad input.
    """
    if not (paths or more_paths):
        raise click.UsageError("give a history with -f")
    from berth.cli.answers.replay import as_markdown, as_text
    from berth.offline.history.index import History
    from berth.offline.history.reading import Reader
    from berth.offline.replay import report
    from berth.offline.replay.player import Settings

    gc_tuning.resume()  # Memory must not grow with the history's length.
    with Progress() as progress, closing(History()) as history:

        def begin(doing: str) -> Callable[[], None]:
            progress.begin(doing, history.pod_count())
            return progress.tick

        progress.begin("Manifests read")
        reader = Reader(history, ignored_kinds)
        reader.read(paths + more_paths, progress.tick)
        start = min(history.recordings, default=None) or history.first_arrival()
        settings = Settings(max(start, _time(since, history.end)), scheduler_names, seed)
        write = partial(_log, log) if log else None
        played = report.replay(reader, without, settings, begin, write)
    if output == "html":
        from berth.dashboard.replay import page

        click.echo(page(played, paths + more_paths, without).encode())
    elif output in ("json", "yaml"):
        options.print_data(played.result, output)
    else:
        options.print_text((as_text if output == "text" else as_markdown)(played.result))


def _time(since: str | None, end: float) -> float:
    from berth.model.quantity import seconds_of, timestamp_of

    try:
        time = seconds_of(since)
    except (ValueError, OverflowError) as error:
        raise UserError(f"--since: {error}, such as 2026-01-01T00:00:00Z") from error
    if time > end:
        raise UserError(f"--since: the history ends before that, at {timestamp_of(end)}")
    return time


def _log(file: TextIO, time: float, what: str, pod: "Pod") -> None:
    from berth.kube.timestamps import in_microseconds

    line = {"time": in_microseconds(time), "event": what, "pod": str(pod), "node": pod.node_name}
    try:
        file.write(json.dumps(line) + "\n")
    except click.FileError as error:
        raise UserError(f"--log: {error.format_message()}") from error
