"""`berth crds`."""

import click


@click.command(epilog="Example: berth crds | kubectl apply --server-side -f -")
def crds() -> None:
    """Print the CustomResourceDefinitions."""
    from berth.model import crd

    click.echo(crd.as_yaml(crd.definitions()), nl=False)
