"""Between the API's timestamps and the planner's seconds since the epoch."""

from datetime import UTC, datetime


def seconds_of(timestamp: str | None) -> float:
    """0 if there is none."""
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else 0.0


def timestamp_of(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
