"""Keeps each Queue's status current."""

from datetime import UTC, datetime

from berth.kube.client import Json
from berth.kube.status import Statuses, condition
from berth.model.kinds import Key
from berth.model.schemas.queue import QueueStatus
from berth.planner.quota.figures import as_decimal, as_quantities, monthly_usage, shortfall, summary
from berth.planner.quota.status import QueueReport

# With the time that a write takes, a crash loses less than a minute of a Queue's hours.
_SAVE_EVERY_SECONDS = 45
# With a half-life of a week, the last place is a tenth of a second of the whole pool.
_PLACES = 7
_MOVING_WITH_TIME = "accountedUntil", "recentShare", "ownRecentShare"


class QueueStatuses:
    def __init__(self, statuses: Statuses) -> None:
        self._statuses = statuses
        self._known: dict[str, tuple[str, int]] = {}
        """Each Queue's UID and generation, by name."""
        self._last: dict[str, QueueReport] = {}

    def changed(self, key: Key, body: Json | None) -> None:
        self._statuses.seen(key.uid, body)
        known = self._known.get(key.name)
        if body and known != (key.uid, body["metadata"]["generation"]):
            self._known[key.name] = key.uid, body["metadata"]["generation"]
            self._last.pop(key.name, None)
        elif body is None and known and known[0] == key.uid:
            del self._known[key.name]
            self._last.pop(key.name, None)

    def report(self, report: QueueReport) -> None:
        name = report.queue.name
        if name in self._known and _is_news(report, self._last.get(name)):
            self._last[name] = report
            uid, generation = self._known[name]
            self._statuses.want(uid, _Once(report, generation))


def _is_news(report: QueueReport, last: QueueReport | None) -> bool:
    if last is None or report._replace(usage=last.usage, own_seconds=last.own_seconds) != last:
        return True
    passed = abs((report.usage.until or 0) - (last.usage.until or 0))
    return report.usage.months != last.usage.months and passed >= _SAVE_EVERY_SECONDS


def _lasting(status: Json) -> Json:
    """A recent share fades by itself, which the next leader works out. That is worth no write."""
    return {k: v for k, v in status.items() if k not in _MOVING_WITH_TIME}


class _Once:
    """Stops once its status has been stored, since two deployments see different pods wait."""

    def __init__(self, report: QueueReport, generation: int) -> None:
        self._report = report
        self._generation = generation
        self._was_stored = False

    def __call__(self, shown: Json) -> QueueStatus | None:
        wanted = queue_status(self._report, self._generation, shown)
        dumped = wanted.model_dump(by_alias=True, exclude_none=True)
        self._was_stored |= _lasting(dumped) == _lasting(shown)
        return None if self._was_stored and shown else wanted


def queue_status(report: QueueReport, generation: int, shown: Json) -> QueueStatus:
    problem, words, unkept = report.queue.problem, summary(report), shortfall(report)
    reason, message = unkept or ("WithinCapacity", "the nodes can keep its guarantees")
    until, own_share = report.usage.until, report.usage.own_recent_share
    conditions = [
        condition(
            shown,
            "Ready",
            is_true=not problem,
            reason=report.misplaced or ("InvalidSpec" if problem else "Accepted"),
            message=problem or "the Queue is in effect",
            generation=generation,
        ),
        condition(
            shown,
            "Guaranteed",
            is_true=unkept is None,
            reason=reason,
            message=message,
            generation=generation,
        ),
    ]
    return QueueStatus.model_validate(
        {
            "observedGeneration": generation,
            "quotas": list(map(as_quantities, report.quotas)),
            "share": f"{report.share:.4g}",
            "recentShare": as_decimal(report.recent_share, _PLACES),
            "ownRecentShare": as_decimal(own_share, _PLACES) if own_share else None,
            "usage": monthly_usage(report),
            "accountedUntil": until and _exact_timestamp(until),
            "path": report.path,
            "summary": words,
            "conditions": conditions,
        }
    )


def _exact_timestamp(seconds: float) -> str:
    """Whole seconds would have the next leader count a part of one twice."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
