"""The overview as `berth status -o json` prints it."""

from collections import Counter

import msgspec

from berth.model.quantity import format_quantity, timestamp_of
from berth.model.requests import Amounts
from berth.offline.input.document import Json
from berth.overview.pools import PoolSummary
from berth.overview.reservations import Reservation
from berth.overview.survey import Overview
from berth.overview.waiting import Waiter
from berth.planner.quota.figures import as_quantities
from berth.planner.quota.status import QueueReport
from berth.text import printable


def as_json(overview: Overview) -> Json:
    above = {each.queue.name: each.ancestors for each in overview.queues}
    own = (each.queue for each in overview.waiting)
    waiting = Counter(name for each in own for name in (each, *above.get(each, ())))
    return {
        "time": timestamp_of(overview.time),
        **overview.situation.as_json(),
        "problems": [
            {"reason": each.reason, "message": printable(each.message), "node": each.node or None}
            for each in overview.problems
        ],
        "pools": list(map(_pool, overview.pools)),
        "queues": [_queue(each, waiting[each.queue.name]) for each in overview.queues],
        "waiting": list(map(_waiter, overview.waiting)),
        "reservations": list(map(_reservation, overview.reservations)),
        "moves": msgspec.to_builtins(overview.moves),
        "notes": overview.notes,
    }


def _pool(pool: PoolSummary) -> Json:
    resources = sorted(pool.allocatable)
    return {
        "name": pool.name,
        "nodes": len(pool.nodes),
        "unavailableNodes": pool.unavailable,
        "overcommittedNodes": pool.overcommitted,
        "allocatable": {k: format_quantity(k, pool.allocatable[k]) for k in resources},
        "requested": {k: _quantity(k, pool.requested[k]) for k in resources},
        "percent": {k: round(pool.percent(k), 1) for k in resources},
        "gpus": {k: getattr(pool.gpus, k) for k in ("total", "used", "held", "stranded", "free")},
    }


def _queue(report: QueueReport, waiting: int) -> Json:
    return {
        "name": report.queue.name,
        "parent": report.queue.parent or None,
        "share": report.share,
        "recentShare": report.recent_share,
        "quotas": [
            {"nodeLabels": dict(each.quota.nodes), "limit": _quantities(each.quota.limit)}
            | as_quantities(each)
            for each in report.quotas
        ],
        "waiting": waiting,
        "problem": printable(report.queue.problem) or None,
    }


def _waiter(waiter: Waiter) -> Json:
    return {
        "name": waiter.name,
        "kind": waiter.kind,
        "queue": waiter.queue or None,
        "reason": waiter.reason,
        "message": printable(waiter.message),
        "inTheWay": [each._asdict() for each in waiter.why.in_the_way],
        "resizeOn": waiter.resize_on or None,
        "pods": len(waiter.pods),
        "priority": waiter.pods[0].priority,
        "requests": _quantities(waiter.requests),
        "since": _time(waiter.since),
        "earliestStart": _time(waiter.earliest_start),
    }


def _reservation(reservation: Reservation) -> Json:
    return {
        "name": reservation.waiter.name,
        "queue": reservation.waiter.queue or None,
        "nodeCount": reservation.node_count,
        "nodes": reservation.nodes,
        "lentUntil": _time(reservation.lent_until),
        "earliestStart": _time(reservation.waiter.earliest_start),
    }


def _quantities(amounts: Amounts) -> dict[str, str]:
    return {resource: _quantity(resource, amount) for resource, amount in amounts}


def _quantity(resource: str, amount: int) -> str:
    return format_quantity(resource, amount) if amount else "0"


def _time(seconds: float | None) -> str | None:
    return timestamp_of(seconds) if seconds else None
