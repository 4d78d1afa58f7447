"""`berth simulate`."""

import time

import click

from berth.cli import options
from berth.cli.progress import Progress

# Each fails if the list of this name in the result is not empty.
_GATES = {
    "pending": "pending",
    "new-pending": "newPending",
    "evictions": "evictions",
    "warnings": "warnings",
}
_MAX_ADDED_NODES = 100_000


def _gates(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[str]:
    gates = [each.strip() for value in values for each in value.split(",")]
    for gate in set(gates) - set(_GATES):
        raise click.BadParameter(f"{gate!r} is none of {', '.join(_GATES)}")
    return gates


@click.command(
    cls=options.OfflineCommand,
    epilog="Example: berth simulate --live -f policies/ --fail-on warnings,new-pending,evictions",
)
@options.file_options
@options.kustomize_option
@options.ignore_kind_option
@click.option("--live", is_flag=True, help="Lay the files over the cluster as it is now.")
@options.cluster_options
@options.namespace_option(
    "For manifests that name none. If absent: default, or with --live the context's."
)
@click.option(
    "--drain", metavar="NODE", multiple=True, help="Cordon this node and place its pods anew."
)
@click.option(
    "--add-nodes",
    metavar="N",
    multiple=True,
    type=click.IntRange(1, _MAX_ADDED_NODES),
    help="Add N nodes. Repeat it with --like for several kinds.",
)
@click.option(
    "--like", metavar="NODE", multiple=True, help="The node that the added ones are copies of."
)
@click.option(
    "--pool-label", metavar="KEY", help="Group the nodes by this label, not by the usual ones."
)
@click.option(
    "--scheduler-name",
    "scheduler_names",
    metavar="NAME",
    multiple=True,
    default=["berth"],
    help="As the operator has it: only such pods are moved.",
)
@options.seed_option
@click.option(
    "--fail-on",
    metavar="LIST",
    multiple=True,
    callback=_gates,
    help=f"Exit with 1 on any of: {', '.join(_GATES)}.",
)
@options.output_option("text", "markdown", "json", "yaml")
def simulate(
    *,
    paths: tuple[str, ...],
    more_paths: tuple[str, ...],
    kustomizations: tuple[str, ...],
    ignored_kinds: list[str],
    live: bool,
    kubeconfig: str | None,
    context: str | None,
    namespace: str | None,
    drain: tuple[str, ...],
    add_nodes: tuple[int, ...],
    like: tuple[str, ...],
    pool_label: str | None,
    scheduler_names: tuple[str, ...],
    seed: int,
    fail_on: list[str],
    output: str,
) -> None:
    """Show what would be bound, wait, or be evicted.

    It needs no cluster if the files hold Nodes, and never writes to one. Whatever makes the
    answer doubtful is a warning.
    Exits with 0 when it ran, and with 2 on bad input.
    """
    if not (paths or more_paths or kustomizations or live):
        raise click.UsageError("give manifests with -f or -k, or --live, or both")
    if len(add_nodes) != len(like):
        raise click.UsageError("--add-nodes and --like go together, in pairs")
    if sum(add_nodes) > _MAX_ADDED_NODES:
        raise click.UsageError(f"--add-nodes: at most {_MAX_ADDED_NODES:,} in all")
    if (kubeconfig or context) and not live:
        raise click.UsageError("--kubeconfig and --context need --live")
    from berth.cli.answers.simulation import as_markdown, as_text
    from berth.offline.load import LoadedCluster, Options
    from berth.offline.simulate import outcome
    from berth.offline.simulation import Simulation

    with Progress() as progress:
        cluster = (kubeconfig, context) if live else None
        inventory = options.read_input(
            paths + more_paths, namespace, cluster, progress, kustomizations, ignored_kinds
        )
        copies = list(zip(add_nodes, like, strict=True))
        asked = Options(scheduler_names, seed, time.time() if live else None, copies)
        progress.begin("Pods loaded", len(inventory.stored_pods))
        simulation = Simulation(LoadedCluster(inventory, asked, progress.tick), progress.tick)
        progress.begin("Decisions made")
        simulation.drain(drain)
        simulation.run()
        result = outcome(simulation, pool_label, progress.tick)
    if output in ("json", "yaml"):
        options.print_data(result, output)
    else:
        options.print_text(as_text(result) if output == "text" else as_markdown(result))
    if any(result[_GATES[gate]] for gate in fail_on):
        raise SystemExit(1)
