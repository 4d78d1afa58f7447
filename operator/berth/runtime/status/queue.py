"""Keeps each Queue's status current."""

from berth.kube.client import Json
from berth.kube.status import Statuses, condition
from berth.model.kinds import Key
from berth.model.schemas.queue import QueueStatus
from berth.planner.quota.figures import as_quantities, shortfall, summary
from berth.planner.quota.status import QueueReport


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
        if name in self._known and self._last.get(name) != report:
            self._last[name] = report
            uid, generation = self._known[name]
            self._statuses.want(uid, _Once(report, generation))


class _Once:
    """Stops once its status has been stored, since two deployments see different pods wait."""

    def __init__(self, report: QueueReport, generation: int) -> None:
        self._report = report
        self._generation = generation
        self._was_stored = False

    def __call__(self, shown: Json) -> QueueStatus | None:
        wanted = queue_status(self._report, self._generation, shown)
        self._was_stored |= wanted.model_dump(by_alias=True, exclude_none=True) == shown
        return None if self._was_stored and shown else wanted


def queue_status(report: QueueReport, generation: int, shown: Json) -> QueueStatus:
    problem, words, unkept = report.queue.problem, summary(report), shortfall(report)
    reason, message = unkept or ("WithinCapacity", "the nodes can keep its guarantees")
    conditions = [
        condition(
            shown,
            "Ready",
            is_true=not problem,
            reason="InvalidSpec" if problem else "Accepted",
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
            "summary": words,
            "conditions": conditions,
        }
    )
