"""`berth explain queue/NAME`: what a Queue uses, who borrows, and who waits."""

from collections import deque

from berth.errors import UserError, did_you_mean
from berth.offline.input.document import Json
from berth.offline.load import LoadedCluster
from berth.offline.outcomes import Outcomes
from berth.planner.quota.figures import as_quantities, shortfall, summary
from berth.planner.quota.status import QueueReport


def explain_queue(loaded: LoadedCluster, name: str) -> Json:
    """The figures are those of the cluster as it is. Then each waiter is tried, in its turn."""
    quotas = loaded.cluster.quotas
    if name not in quotas.by_name:
        raise UserError(f"there is no Queue {name!r}{did_you_mean(name, list(quotas.by_name))}")
    loaded.scheduler.tidy(loaded.now)
    reports = {each.queue.name: each for each in loaded.scheduler.queue_reports() or ()}
    own, words = reports[name], summary(reports[name])
    borrowers = sorted((r for r in reports.values() if r.share), key=lambda each: -each.share)
    return {
        "subject": f"Queue {name}",
        "state": "Queue",
        "summary": own.queue.problem or _summary(own, words),
        "namespaces": sorted(n for n in loaded.cluster.namespaces if quotas.name_of(n) == name),
        "share": own.share,
        "quotas": [
            {"nodeLabels": dict(each.quota.nodes)} | as_quantities(each) for each in own.quotas
        ],
        "borrowers": [
            {"queue": each.queue.name, "share": each.share, "borrowed": summary(each)["borrowed"]}
            for each in borrowers
        ],
        "waiting": _waiters(loaded, name),
    }


def _summary(report: QueueReport, words: dict[str, str]) -> str:
    _, unkept = shortfall(report) or ("", "")
    return (
        f"It is guaranteed {words['guaranteed']}. It uses {words['used']},"
        f" borrows {words['borrowed']} and waits for {words['waiting']}."
    ) + (unkept and f" But {unkept}.")


def _waiters(loaded: LoadedCluster, queue: str) -> list[Json]:
    loaded.scheduler.stop_rebalancing()
    outcomes, found = Outcomes(loaded), dict[tuple[str, str], Json]()
    deque(outcomes.run_queue(loaded.now), maxlen=0)
    for pod, why in outcomes.by_uid.values():
        if loaded.cluster.quotas.name_of(pod.namespace) == queue:
            name = f"{pod.namespace}/{pod.group.name if pod.group else pod.name}"
            kind = "PodGroup" if pod.group else "Pod"
            waiter = {"name": name, "kind": kind, "reason": why.reason, "message": why.full_message}
            found[kind, name] = waiter
    return list(found.values())
