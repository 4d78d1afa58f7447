"""Whether a scheduler name is served, as the Lease of the names shows it."""

from collections.abc import Mapping

from msgspec import Struct


class Leader(Struct, frozen=True, rename="camel", omit_defaults=True):
    is_live: bool
    last_renewed: str = ""
    """Set only if it has stopped renewing without giving the Lease up."""


Leaders = Mapping[str, Leader]
"""The last leader of each scheduler name that has ever had one."""
