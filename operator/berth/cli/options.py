"""The options, input and output that several commands share."""

import json
import os
import re
from collections.abc import Callable, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

import click

from berth import gc_tuning
from berth.cli.logs import set_up_logging
from berth.errors import InputError, UserError, one_line
from berth.progress import Meter

kubeconfig_option = click.option(
    "--kubeconfig",
    metavar="FILE",
    help="If absent: $KUBECONFIG, then ~/.kube/config, then the pod's ServiceAccount.",
)


if TYPE_CHECKING:
    from berth.offline.input.inventory import Inventory

F = TypeVar("F", bound=Callable[..., Any])

# The quantifiers are possessive, so that a long run of digits is looked at only once.
_NUMERIC = re.compile(r"[-+]?([0-9_]*+\.?[0-9]*+([eE][-+]?[0-9]++)?|0o[0-7]++)$")


class OfflineCommand(click.Command):
    """A command that exits with 2 on any failure, leaving 1 for an answer that fails a CI job."""

    def invoke(self, ctx: click.Context) -> Any:
        set_up_logging()
        try:
            with gc_tuning.paused():
                return super().invoke(ctx)
        except (click.ClickException, BrokenPipeError):
            raise
        except UserError as error:
            problem = str(error)
        except MemoryError:
            problem = "the input does not fit in memory"
        except Exception as error:
            problem = f"internal error ({type(error).__name__}): {one_line(error)}"
        # Out here the traceback has been dropped, and with it the memory that it held.
        raise InputError(problem)


def file_options(command: F) -> F:
    """Adds -f, and takes further paths as arguments, since a shell expands `-f *.yaml` to those."""
    command = click.argument("more_paths", metavar="[PATH]...", nargs=-1)(command)
    help_text = (
        "A file, a folder with all below it, or - for standard input. Repeat it for several."
    )
    return click.option("-f", "--filename", "paths", metavar="PATH", multiple=True, help=help_text)(
        command
    )


kustomize_option = click.option(
    "-k",
    "--kustomize",
    "kustomizations",
    metavar="DIR",
    multiple=True,
    help="Build this kustomization, with kustomize or kubectl. Repeat it for several.",
)


seed_option = click.option("--seed", default=0, help="Break ties as `berth run --seed` does.")

ignore_kind_option = click.option(
    "--ignore-kind",
    "ignored_kinds",
    metavar="KIND[.GROUP]",
    multiple=True,
    callback=lambda _, __, values: [each.strip() for value in values for each in value.split(",")],
    help="Pass over this kind with no warning, since it makes no pods. Repeat it for several.",
)


def cluster_options(command: F) -> F:
    help_text = "Use this context of the kubeconfig, and not the current one."
    return kubeconfig_option(click.option("--context", metavar="NAME", help=help_text)(command))


def output_option(*formats: str) -> Callable[[F], F]:
    choice = click.Choice(formats)
    return click.option("-o", "--output", type=choice, default=formats[0], help="The format.")


def namespace_option(help_text: str) -> Callable[[F], F]:
    return click.option("-n", "--namespace", metavar="NAME", help=help_text)


def read_input(
    paths: Sequence[str],
    namespace: str | None,
    cluster: tuple[str | None, str | None] | None,
    progress: Meter,
    kustomizations: Sequence[str] = (),
    ignored_kinds: Sequence[str] = (),
) -> "Inventory":
    """Reads the files into an inventory, over `cluster` (a kubeconfig and a context) if given."""
    from berth.offline.input.document import Document
    from berth.offline.input.files import read_kustomizations, read_paths
    from berth.offline.input.inventory import Inventory
    from berth.offline.input.recording import take_latest

    inventory = Inventory(namespace or "default", ignored_kinds)

    def take(document: Document) -> None:
        take_latest(inventory, document)
        progress.tick()

    progress.begin("Objects read")
    if cluster:
        from berth.offline.input.cluster import read_cluster

        usual = read_cluster(*cluster, take, inventory.note)
        inventory.namespace = namespace or usual
    for document in chain(
        read_paths(paths, inventory), read_kustomizations(kustomizations, inventory)
    ):
        take(document)
    return inventory


def print_data(data: Any, output: str) -> None:
    """Prints ASCII only, so that no control character reaches a terminal as it is."""
    text = json.dumps(data, indent=2)
    if output != "json" or "\\ud" in text:
        data = _without_surrogates(data)
        text = json.dumps(data, indent=2) if output == "json" else as_yaml(data)
    click.echo(text, nl=output == "json")


def _without_surrogates(data: Any) -> Any:
    """Spells out lone surrogates, which arguments can hold and strict parsers refuse."""
    if isinstance(data, dict):
        return {_without_surrogates(k): _without_surrogates(v) for k, v in data.items()}
    if isinstance(data, list):
        return [_without_surrogates(each) for each in data]
    return data.encode(errors="backslashreplace").decode() if isinstance(data, str) else data


def as_yaml(data: Any) -> str:
    import yaml

    class Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
        def ignore_aliases(self, data: Any) -> bool:
            return True

    # Go's parser, and so Berth's, reads more plain words as numbers than PyYAML does.
    Dumper.add_implicit_resolver("tag:yaml.org,2002:float", _NUMERIC, list("+-.0123456789"))
    return str(yaml.dump(data, Dumper=Dumper, sort_keys=False))


def print_text(text: str) -> None:
    click.echo(text, color=False if os.environ.get("NO_COLOR") else None)
