"""What several commands share."""

import logging

import click

kubeconfig_option = click.option(
    "--kubeconfig",
    metavar="FILE",
    help="If absent: $KUBECONFIG, then the pod's ServiceAccount, then ~/.kube/config.",
)


def set_up_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logging.getLogger("berth").setLevel(logging.INFO)
    # What it logs it also raises, and that is reported once, in our words.
    logging.getLogger("kubernetes_asyncio").setLevel(logging.CRITICAL)
