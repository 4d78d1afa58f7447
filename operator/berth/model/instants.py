"""Between the API's timestamps and the planner's seconds since the epoch."""

import re
from datetime import UTC, datetime

_SECONDS_IN = {"h": 3600, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
_PART = r"([0-9]+(?:\.[0-9]+)?)([munµ]s|[hms])"


def seconds_of(timestamp: str | None) -> float:
    """0 if there is none."""
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else 0.0


def timestamp_of(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def duration_of(text: str) -> float:
    """In seconds."""
    if not re.fullmatch(f"(?:{_PART})+", text):
        raise ValueError(f"{text!r} is not a duration, such as 500ms, 5s or 1m30s")
    return sum(float(number) * _SECONDS_IN[unit] for number, unit in re.findall(_PART, text))
