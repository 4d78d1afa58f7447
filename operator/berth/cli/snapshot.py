"""`berth snapshot`."""

import json
from typing import Any

import click

from berth.cli import options
from berth.cli.progress import Progress
from berth.text import abridged

_as_json = json.JSONEncoder(separators=(",", ":")).encode


@click.command(cls=options.OfflineCommand, epilog="Example: berth snapshot -o json > cluster.json")
@options.cluster_options
@options.namespace_option(
    "Keep only this namespace's workloads and pending pods. Placed pods all stay."
)
@options.output_option("yaml", "json")
def snapshot(
    *, kubeconfig: str | None, context: str | None, namespace: str | None, output: str
) -> None:
    """Print what scheduling needs of a cluster, as ordinary manifests.

    It has no environment values, commands or Secrets. For a large cluster, JSON is much faster.
    """
    from berth.model import kinds
    from berth.model.snapshot import reduced
    from berth.offline.input.cluster import read_cluster
    from berth.offline.input.cluster_read import ClusterRead
    from berth.offline.input.document import Document, cause_of
    from berth.offline.input.limits import check_depth

    printed: list[str] = []  # held back, so that a failure leaves no half of a snapshot
    notes: list[str] = []

    def keep(body: dict[str, Any]) -> None:
        kind = kinds.kind_of(body)
        is_unplaced = kind in (*kinds.WORKLOADS, kinds.CRON_JOBS) or (
            kind is kinds.PODS and not body["spec"].get("nodeName")
        )
        if not (namespace and is_unplaced and body["metadata"]["namespace"] != namespace):
            kept = reduced(body, kind.kept)
            check_depth(kept)  # A deeper object would make the whole file unreadable.
            printed.append(_as_json(kept) if output == "json" else options.as_yaml(kept))

    def take(document: Document) -> None:
        if read := ClusterRead.of(document):
            notes.extend(read.notes)
            printed.append((_as_json if output == "json" else options.as_yaml)(document.body))
            return
        try:
            keep(document.body)
        except Exception as error:
            notes.append(document.left_out(cause_of(error)))
        progress.tick()

    with Progress() as progress:
        progress.begin("Objects read")
        read_cluster(kubeconfig, context, take, notes.append)
    for note in notes:
        click.echo(abridged(note), err=True)
    if output == "json":
        items = ",\n".join(printed)
        click.echo(f'{{"apiVersion":"v1","kind":"List","items":[\n{items}\n]}}')
    else:
        click.echo("---\n".join(printed), nl=False)
