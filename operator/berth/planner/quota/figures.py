"""A Queue's figures as text, for its status and for `berth explain`."""

from collections.abc import Sequence

from berth.model.quantity import format_quantity, is_extended
from berth.planner.quota.status import QueueReport, QuotaReport
from berth.text import printable

FIGURES = "guaranteed", "used", "borrowed", "waiting"

_MAX_SUMMARY_CHARACTERS = 256


def as_quantities(
    report: QuotaReport, figures: Sequence[str] = FIGURES
) -> dict[str, dict[str, str]]:
    return {
        figure: {k: _quantity(k, amount) for k, amount in getattr(report, figure).items()}
        for figure in figures
    }


def summary(report: QueueReport, figures: Sequence[str] = FIGURES) -> dict[str, str]:
    """Returns each figure of all entries in one line, such as "16 gpu (h100), 800 cpu"."""
    parts: dict[str, list[str]] = {figure: [] for figure in figures}
    for each in (*report.quotas, *report.implied):
        where = f" ({','.join(value for _, value in each.quota.nodes)})" if each.quota.nodes else ""
        for figure, amounts in as_quantities(each, figures).items():
            listed = ((k.rpartition("/")[2], v) for k, v in amounts.items() if v != "0")
            parts[figure] += (f"{amount} {name}{where}" for name, amount in listed)
    return {k: printable(", ".join(v) or "0", _MAX_SUMMARY_CHARACTERS) for k, v in parts.items()}


def shortfall(report: QueueReport) -> tuple[str, str] | None:
    """Returns the reason and the message if something keeps the guarantee from being met."""
    if report.overcommitted:
        return "ChildrenOverpromised", (
            f"{report.overcommitted}; until that is mended, nothing below it reclaims"
        )
    if report.past_limit:
        return "ChildrenOverpromised", report.past_limit
    words = summary(report, ("keepable", "without_queue"))
    if any(each.without_queue for each in report.quotas):
        return "UsedWithoutQueue", (
            f"work waits within the guarantee, while namespaces without a Queue use"
            f" {words['without_queue']}, which is never reclaimed"
        )
    if report.is_overpromised:
        return "Overpromised", (
            "the usable nodes cannot keep all Queues' guarantees;"
            f" this one's part of them is {words['keepable']}"
        )
    return None


def monthly_usage(report: QueueReport) -> list[dict[str, object]]:
    """Returns the hours as the status has them. A millionth of an hour is 4 milliseconds."""
    return [
        {"month": month, "hours": {k: as_decimal(v, 6) for k, v in hours}}
        for month, hours in report.usage.months
    ]


def as_decimal(number: float, places: int) -> str:
    return f"{number:.{places}f}".rstrip("0").rstrip(".")


def _quantity(resource: str, amount: float) -> str:
    """A guarantee that has been shrunk may be a fraction of a device."""
    if is_extended(resource) and amount != int(amount):
        return as_decimal(amount, 3)
    return format_quantity(resource, round(amount)) if amount else "0"
