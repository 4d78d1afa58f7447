"""The annotation by which a pod asks never to be reclaimed."""

from collections.abc import Mapping

from berth.text import printable

RECLAIMABLE = "scheduling.berth.dev/reclaimable"

_MAX_QUOTED = 32


def asks_for_protection(annotations: Mapping[str, str]) -> bool:
    return annotations.get(RECLAIMABLE) == "false"


def unreadable_protection(annotations: Mapping[str, str]) -> str:
    """Returns what is wrong with the annotation. Such a pod waits, rather than run unprotected."""
    if (value := annotations.get(RECLAIMABLE, "true")) in ("true", "false"):
        return ""
    return f'the annotation {RECLAIMABLE} is "{printable(value, _MAX_QUOTED)}", not true or false'
