"""`berth validate`."""

import click

from berth.cli import options
from berth.text import abridged


@click.command(cls=options.OfflineCommand, epilog="Example: berth validate -f policies/")
@options.file_options
@options.output_option("text", "json", "yaml")
@click.option(
    "--scheduler-name",
    "scheduler_names",
    metavar="NAME",
    multiple=True,
    default=["berth"],
    help="As the operator has it: only such pods are compared with the policies.",
)
def validate(
    *,
    paths: tuple[str, ...],
    more_paths: tuple[str, ...],
    output: str,
    scheduler_names: tuple[str, ...],
) -> None:
    """Check SchedulingPolicies, PodGroups and Queues, with no cluster.

    Exits with 1 if the API server would refuse one, and with 2 if a file cannot be read.
    Warnings are about what it would accept, such as a policy that another one shadows, or a
    node pool that the nodeSelector of a workload in the input does not carry.
    """
    if not paths + more_paths:
        raise click.UsageError("give manifests with -f")
    from berth.offline.validate import report

    result = report.validate(paths + more_paths, scheduler_names)
    if output == "text":
        lines = [
            click.style(word, fg=colour, bold=True)
            + abridged(f": {each['document']}: {each['message']}")
            for word, colour in (("error", "red"), ("warning", "yellow"))
            for each in result[f"{word}s"]
        ]
        counts = len(result["errors"]), len(result["warnings"]), sum(result["passedOver"].values())
        lines.append(
            "{} checked: {} error(s), {} warning(s); {} of other kinds passed over".format(
                result["checked"], *counts
            )
        )
        options.print_text("\n".join(lines))
    else:
        options.print_data(result, output)
    if result["errors"]:
        raise SystemExit(1)
