"""`berth status`."""

import shutil
import time

import click

from berth.cli import options
from berth.cli.progress import Progress

# The screen that is assumed when the output goes to a file or a pipe.
_COLUMNS, _LINES = 160, 40

pool_label_option = click.option(
    "--pool-label", metavar="KEY", help="Group the nodes by this label, not by the usual ones."
)


def check_one_source(paths: tuple[str, ...], kubeconfig: str | None, context: str | None) -> None:
    if paths and (kubeconfig or context):
        raise click.UsageError("with -f no cluster is read; drop --kubeconfig and --context")


@click.command(cls=options.OfflineCommand, epilog="Example: berth status --context prod")
@options.file_options
@options.cluster_options
@pool_label_option
@click.option("--all", "shows_all", is_flag=True, help="Print every row whole, not one screen.")
@options.output_option("text", "json", "yaml")
def status(
    *,
    paths: tuple[str, ...],
    more_paths: tuple[str, ...],
    kubeconfig: str | None,
    context: str | None,
    pool_label: str | None,
    shows_all: bool,
    output: str,
) -> None:
    """Show pools, Queues, who waits and why, reservations and recent moves.

    It reads the cluster unless -f is given, and never writes to it.
    """
    paths += more_paths
    check_one_source(paths, kubeconfig, context)
    from berth.cli.answers.status import as_text
    from berth.overview.as_json import as_json
    from berth.overview.forecast import forecast_starts, needs_forecast
    from berth.overview.survey import load, survey

    with Progress() as progress:
        cluster = None if paths else (kubeconfig, context)
        inventory = options.read_input(paths, None, cluster, progress)
        loaded = load(inventory, None if paths else time.time(), progress)
        overview, _ = survey(loaded, pool_label, progress)
        if needs_forecast(loaded, overview.waiting):
            forecast_starts(loaded, overview.waiting, progress)
    if output == "text":
        screen = None if shows_all else shutil.get_terminal_size((_COLUMNS, _LINES))
        options.print_text(as_text(overview, screen))
    else:
        options.print_data(as_json(overview), output)
