"""What a source of traffic figures gives."""

from collections.abc import Mapping
from typing import NamedTuple


class Octets(NamedTuple):
    received: int
    transmitted: int


class Counters(NamedTuple):
    uplinks: Mapping[str, Octets]
    """By interface."""
    capacity: int
    """Of all of them, in bytes a second. 0 if that is unknown."""
    pods: Mapping[str, Octets] = {}
    """By namespace and name."""
