"""What several commands share."""

import click

kubeconfig_option = click.option(
    "--kubeconfig",
    metavar="FILE",
    help="If absent: $KUBECONFIG, then the pod's ServiceAccount, then ~/.kube/config.",
)
