"""`berth run`."""

import re
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from urllib.parse import urlsplit

import click

from berth import gc_tuning
from berth.cli.lazy_imports import defer_generated_client
from berth.cli.logs import log_format_option, logging_as
from berth.cli.options import kubeconfig_option

_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,61}[a-z0-9])?")
_MAX_PORT = 65535
_HTTPS_PORT = 443
# A managed cluster's firewall lets the API server reach this port, which is also the kubelet's.
_WEBHOOK_LISTEN = "", 10250


def _names(_: click.Context, __: click.Parameter, names: tuple[str, ...]) -> tuple[str, ...]:
    for name in names:
        if not _NAME.fullmatch(name):
            raise click.BadParameter(
                f"{name!r} must be at most 63 lower-case letters, digits, '-' and '.'; "
                "repeat the option for several names"
            )
    return tuple(dict.fromkeys(names))


def listen_address(_: click.Context, __: click.Parameter, text: str) -> tuple[str, int]:
    host, colon, port = text.rpartition(":")
    if not colon or not port.isdecimal() or int(port) > _MAX_PORT:
        raise click.BadParameter(f"{text!r} must be HOST:PORT, such as 127.0.0.1:8080")
    return host.strip("[]"), int(port)


def _webhook_url(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    if text is None:
        return None
    with suppress(ValueError):
        url = urlsplit(text)
        if re.fullmatch(r"https://[-.:\[\]A-Za-z0-9]+/?", text) and url.hostname and url.port != 0:
            return text.rstrip("/")
    raise click.BadParameter(f"{text!r} must be https://HOST:PORT, with no path")


def _service_name(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    if text is not None and not _NAME.fullmatch(text):
        raise click.BadParameter(f"{text!r} must be the name of a Service in Berth's namespace")
    return text


@click.command(epilog="Example: berth run --dry-run --scheduler-name default-scheduler")
@kubeconfig_option
@log_format_option
@click.option(
    "--scheduler-name",
    "scheduler_names",
    metavar="NAME",
    multiple=True,
    default=["berth"],
    callback=_names,
    help="Place the pods that have this schedulerName. Repeat it for several.",
)
@click.option("--no-leader-elect", is_flag=True, help="Start without holding the Lease.")
@click.option(
    "--lease-namespace",
    metavar="NAMESPACE",
    help="Where the replicas' own Lease is. If absent: the pod's own namespace, else default.",
)
@click.option(
    "--listen",
    metavar="HOST:PORT",
    default="127.0.0.1:8080",
    callback=listen_address,
    help="Serve /healthz, /readyz and /metrics here, over HTTP and HTTPS. Port 0 picks a free one. "
    "Off loopback, /metrics takes HTTPS and a token.",
)
@click.option(
    "--webhook-url",
    metavar="https://HOST:PORT",
    callback=_webhook_url,
    help="Serve routing and the room check there, and register them until Berth stops.",
)
@click.option(
    "--webhook-service",
    metavar="NAME",
    callback=_service_name,
    help="The same in a pod, behind this Service, whose port must be that of --webhook-listen. "
    "It fills in the two webhook configurations of that name.",
)
@click.option(
    "--webhook-listen",
    metavar="HOST:PORT",
    callback=lambda *given: given[-1] and listen_address(*given),
    help="Listen for the webhooks' requests here. If absent: as in the URL, else :10250.",
)
@click.option("--dry-run", is_flag=True, help="Log each decision, and write nothing.")
@click.option("--seed", type=int, help="Break ties the same way each time.")
@click.option(
    "--config",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="A YAML file with HTTP extenders.",
)
def run(
    *,
    kubeconfig: str | None,
    log_format: str,
    scheduler_names: tuple[str, ...],
    no_leader_elect: bool,
    lease_namespace: str | None,
    listen: tuple[str, int],
    webhook_url: str | None,
    webhook_service: str | None,
    webhook_listen: tuple[str, int] | None,
    dry_run: bool,
    seed: int | None,
    config: Path | None,
) -> None:
    """Run the scheduler, until SIGTERM or Ctrl-C."""
    if webhook_url and webhook_service:
        raise click.UsageError("pass either --webhook-url or --webhook-service")
    if dry_run and (webhook_url or webhook_service):
        raise click.UsageError("--dry-run writes nothing, so it cannot register webhooks")
    if webhook_listen and not (webhook_url or webhook_service):
        raise click.UsageError("--webhook-listen needs --webhook-url or --webhook-service")
    with gc_tuning.paused():
        # This comes first: pydantic looks through all loaded modules for each docstring it reads.
        import_module("berth.model.kinds")
        defer_generated_client()
        import uvloop

        from berth.cli.configuration import read_configuration
        from berth.kube.auth.access import own_namespace
        from berth.runtime import main
        from berth.runtime.settings import Settings, WebhookAddress, lease_name

        gc_tuning.tune_for_operator()

    namespace, webhooks = own_namespace() or lease_namespace or "", None
    if webhook_url:
        url = urlsplit(webhook_url)
        at = webhook_listen or (url.hostname or "", url.port or _HTTPS_PORT)
        name = f"{lease_name(scheduler_names)}-webhooks"
        # Tenants may work in `default`, and only Berth's Lease is there.
        is_own = own_namespace() or namespace != "default"
        webhooks = WebhookAddress(name, at, webhook_url, namespace if is_own else "")
    elif webhook_service and not namespace:
        raise click.UsageError("outside a pod, --webhook-service needs --lease-namespace")
    elif webhook_service:
        webhooks = WebhookAddress(webhook_service, webhook_listen or _WEBHOOK_LISTEN, "", namespace)

    with logging_as(log_format):
        settings = Settings(
            kubeconfig=kubeconfig,
            scheduler_names=scheduler_names,
            leader_elect=not no_leader_elect,
            lease_namespace=lease_namespace,
            host=listen[0],
            port=listen[1],
            dry_run=dry_run,
            seed=seed,
            extenders=read_configuration(config).extenders if config else (),
            webhooks=webhooks,
        )
        uvloop.run(main.run(settings))
