"""`berth snapshot`."""

import json
import logging
import signal
import sys
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

import click

from berth import gc_tuning
from berth.cli import options
from berth.cli.progress import Progress
from berth.errors import UserError, one_line
from berth.text import abridged

Json = dict[str, Any]

_as_json = json.JSONEncoder(separators=(",", ":")).encode


@click.command(cls=options.OfflineCommand, epilog="Example: berth snapshot -o json > cluster.json")
@options.cluster_options
@options.namespace_option(
    "Keep only this namespace's workloads and pending pods. Placed pods all stay."
)
@click.option(
    "--follow",
    is_flag=True,
    help="Go on to print what comes, changes and ends, a manifest a line, for `berth replay`.",
)
@click.option("--gzip", "compresses", is_flag=True, help="Compress what --follow prints.")
@options.output_option("yaml", "json")
def snapshot(
    *,
    kubeconfig: str | None,
    context: str | None,
    namespace: str | None,
    follow: bool,
    compresses: bool,
    output: str,
) -> None:
    """Print what scheduling needs of a cluster, as ordinary manifests.

    It has no environment values, commands or Secrets. For a large cluster, JSON is much faster.
    """
    if compresses and not follow:
        raise click.UsageError("--gzip needs --follow")
    if compresses and sys.stdout.isatty():
        raise click.UsageError("--gzip prints no text; send it to a file")
    if follow:
        _follow(kubeconfig, context, partial(_kept, namespace), output, compresses=compresses)
    else:
        _print_once(kubeconfig, context, partial(_kept, namespace), output)


def _kept(namespace: str | None, body: Json) -> Json | None:
    from berth.model import kinds
    from berth.model.snapshot import reduced
    from berth.offline.input.limits import check_depth

    kind = kinds.kind_of(body)
    is_unplaced = kind in (*kinds.WORKLOADS, kinds.CRON_JOBS) or (
        kind is kinds.PODS and not body["spec"].get("nodeName")
    )
    if namespace and is_unplaced and body["metadata"]["namespace"] != namespace:
        return None
    kept = reduced(body, kind.kept)
    check_depth(kept)  # A deeper object would make the whole file unreadable.
    return kept


def _note(text: str) -> None:
    click.echo(abridged(text), err=True)


def _print_once(
    kubeconfig: str | None, context: str | None, keep: Callable[[Json], Json | None], output: str
) -> None:
    from berth.offline.input.cluster import read_cluster
    from berth.offline.input.cluster_read import ClusterRead
    from berth.offline.input.document import Document, cause_of

    printed: list[str] = []  # held back, so that a failure leaves no half of a snapshot
    notes: list[str] = []
    as_text = _as_json if output == "json" else options.as_yaml

    def take(document: Document) -> None:
        if read := ClusterRead.of(document):
            notes.extend(read.notes)
            printed.append(as_text(document.body))
            return
        try:
            if kept := keep(document.body):
                printed.append(as_text(kept))
        except Exception as error:
            notes.append(document.left_out(cause_of(error)))
        progress.tick()

    with Progress() as progress:
        progress.begin("Objects read")
        read_cluster(kubeconfig, context, take, notes.append)
    for note in notes:
        _note(note)
    if output == "json":
        items = ",\n".join(printed)
        click.echo(f'{{"apiVersion":"v1","kind":"List","items":[\n{items}\n]}}')
    else:
        click.echo("---\n".join(printed), nl=False)


def _follow(
    kubeconfig: str | None,
    context: str | None,
    keep: Callable[[Json], Json | None],
    output: str,
    *,
    compresses: bool,
) -> None:
    """As YAML too a manifest is one line of JSON, since half of one must not pass for a whole."""
    import asyncio
    import gzip

    from berth.kube.client import open_api
    from berth.offline.history.recorder import Recorder

    def write(manifest: Json) -> None:
        stream.write(b"---\n" * (output == "yaml") + _as_json(manifest).encode() + b"\n")
        stream.flush()

    async def record() -> None:
        if task := asyncio.current_task():
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        async with open_api(kubeconfig, context) as api:
            await Recorder(api, keep, write, _note).run()

    gc_tuning.resume()  # This runs for weeks.
    logging.getLogger("berth.kube.informer").setLevel(logging.ERROR)  # A gap is told of once.
    out = sys.stdout.buffer
    try:
        with (
            gzip.GzipFile("", "wb", fileobj=out) if compresses else nullcontext(out) as stream,
            suppress(asyncio.CancelledError),
        ):
            asyncio.run(record())
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UserError(f"cannot write the recording: {one_line(error)}") from error
