"""The Queues in the order in which they are shown, each with the bars of its quotas."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from berth.model.queue import Quota
from berth.overview.pools import percent
from berth.planner.quota.figures import monthly_usage, shortfall, summary
from berth.planner.quota.status import QueueReport

# A long backlog or a far limit must not squeeze the use and the guarantee out of a bar.
_MAX_STRETCH = 1.5


class QuotaBar(NamedTuple):
    """The planner's figures for one resource of one entry of a Queue's quotas."""

    quota: Quota
    resource: str
    used: float
    borrowed: float
    guaranteed: float
    limit: float | None
    waiting: float

    @property
    def length(self) -> float:
        fixed = max(self.used, self.guaranteed)
        if self.limit:
            fixed = max(
                fixed, min(self.limit, _MAX_STRETCH * fixed) if self.guaranteed else self.limit
            )
        return max(fixed, min(self.used + self.waiting, _MAX_STRETCH * fixed or self.waiting))

    @property
    def segments(self) -> dict[str, float]:
        """The width of each part, in percent."""
        amounts = {
            "used": self.used - self.borrowed,
            "borrowed": self.borrowed,
            "waiting": min(self.waiting, self.length - self.used),
        }
        return {name: percent(amount, self.length) for name, amount in amounts.items() if amount}

    @property
    def guarantee_at(self) -> float:
        return percent(self.guaranteed, self.length)


class QueueRow(NamedTuple):
    report: QueueReport
    bars: list[QuotaBar]
    trouble: str
    """Why the Queue does not get what its spec promises, if that is so."""

    @property
    def name(self) -> str:
        return self.report.queue.name

    @property
    def lineage(self) -> list[str]:
        """The names from the top of its tree down to its own."""
        return [*reversed(self.report.ancestors), self.name]

    @property
    def depth(self) -> int:
        return len(self.report.ancestors)

    @property
    def figures(self) -> dict[str, str]:
        """As its status words them."""
        return summary(self.report)

    @property
    def months(self) -> list[dict[str, object]]:
        """Its hours by resource, the latest month first."""
        return sorted(monthly_usage(self.report), key=lambda each: str(each["month"]), reverse=True)

    @property
    def shortfall(self) -> str:
        """The trouble in full."""
        _, message = shortfall(self.report) or ("", "")
        return self.trouble if self.report.queue.problem else message or self.trouble


def queue_rows(reports: Iterable[QueueReport]) -> list[QueueRow]:
    """Returns each Queue just before those below it, and siblings by need.

    That is: those in trouble, then those with waiters, then the borrowers, then the rest.
    """
    rows = {each.queue.name: QueueRow(each, list(_bars(each)), _trouble(each)) for each in reports}
    troubled = {name for row in rows.values() if row.trouble for name in row.lineage}

    def need(name: str) -> tuple[bool, bool, float, str]:
        has_waiters = any(bar.waiting for bar in rows[name].bars)
        return name not in troubled, not has_waiters, -rows[name].report.share, name

    return sorted(rows.values(), key=lambda row: list(map(need, row.lineage)))


def _bars(report: QueueReport) -> Iterator[QuotaBar]:
    in_use = (each for each in report.implied if any((*each.used.values(), *each.waiting.values())))
    for each in (*report.quotas, *in_use):
        limits = dict(each.quota.limit)
        for resource, used in each.used.items():
            yield QuotaBar(
                each.quota,
                resource,
                used=used,
                borrowed=each.borrowed[resource],
                guaranteed=each.guaranteed.get(resource, 0),
                limit=limits.get(resource),
                waiting=each.waiting[resource],
            )


def _trouble(report: QueueReport) -> str:
    if report.queue.problem:
        return f"unusable: {report.queue.problem}"
    if report.overcommitted or report.past_limit:
        return "children are guaranteed more than their parent"
    if report.is_overpromised:
        return "the nodes cannot keep its guarantee"
    if any(each.without_queue for each in report.quotas):
        return "namespaces without a Queue keep its guarantee unmet"
    return "waits within its guarantee" if report.unmet else ""
