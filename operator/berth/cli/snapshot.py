"""`berth snapshot`."""

import click

from berth.cli import asking
from berth.cli.progress import Progress


@click.command(cls=asking.Asking, epilog="Example: berth snapshot -o json > cluster.json")
@asking.cluster_options
@asking.namespace_option(
    "Keep only this namespace's workloads and pending pods. Placed pods all stay."
)
@asking.output_option("yaml", "json")
def snapshot(
    *, kubeconfig: str | None, context: str | None, namespace: str | None, output: str
) -> None:
    """Print what scheduling needs of a cluster, as ordinary manifests.

    It has no environment values, commands or Secrets. For a large cluster, JSON is much faster.
    """
    import msgspec

    from berth.offline import kinds
    from berth.offline.input.cluster import read_cluster
    from berth.offline.input.document import Document
    from berth.offline.snapshot import reduced

    workloads = {each.kind for each in kinds.WORKLOADS}
    printed: list[str] = []  # held back, so that a failure leaves no half of a snapshot

    def take(document: Document) -> None:
        body = document.body
        is_unplaced = document.kind in workloads or (
            document.kind == "Pod" and not body["spec"].get("nodeName")
        )
        if not (namespace and is_unplaced and body["metadata"]["namespace"] != namespace):
            kept = reduced(body)
            printed.append(
                msgspec.json.encode(kept).decode() if output == "json" else asking.as_yaml(kept)
            )
        progress.tick()

    with Progress() as progress:
        progress.begin("Objects read")
        _, notes = read_cluster(kubeconfig, context, take)
    for note in notes:
        click.echo(note, err=True)
    if output == "json":
        items = ",\n".join(printed)
        click.echo(f'{{"apiVersion":"v1","kind":"List","items":[\n{items}\n]}}')
    else:
        click.echo("---\n".join(printed), nl=False)
