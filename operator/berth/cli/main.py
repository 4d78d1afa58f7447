"""The `berth` command. Commands import what they need when they run, which keeps --help fast."""

from typing import Any

import click

from berth.cli.agent import agent
from berth.cli.crds import crds
from berth.cli.dashboard import dashboard
from berth.cli.explain import explain
from berth.cli.local import demo, sandbox
from berth.cli.replay import replay
from berth.cli.run import run
from berth.cli.simulate import simulate
from berth.cli.snapshot import snapshot
from berth.cli.status import status
from berth.cli.validate import validate
from berth.errors import UserError
from berth.text import abridged


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UserError as error:
            failure = click.ClickException(abridged(str(error)))
            failure.exit_code = error.exit_code  # type: ignore[misc]
            raise failure from error
        except click.UsageError as error:
            error.message = abridged(error.message)  # type: ignore[misc]
            raise


@click.group(
    cls=_Commands,
    commands=[
        agent,
        crds,
        dashboard,
        demo,
        explain,
        replay,
        run,
        sandbox,
        simulate,
        snapshot,
        status,
        validate,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="berth-scheduler")
def main() -> None:
    """Berth, a Kubernetes scheduler. Pods opt in with `schedulerName: berth`.

    Start with `berth demo`, which needs no cluster.
    """
