"""`berth explain queue/NAME`: its place in the tree, what it uses and has used, and who waits."""

from collections.abc import Mapping

from berth.errors import UserError, did_you_mean
from berth.model.gangs.membership import GroupRef
from berth.model.pod import Pod
from berth.offline.input.document import Json
from berth.offline.outcomes import Outcomes
from berth.planner.quota.figures import as_quantities, monthly_usage, shortfall, summary
from berth.planner.quota.status import QueueReport


def explain_queue(outcomes: Outcomes, name: str) -> Json:
    """The figures are those of the cluster as it is. Then each waiter is tried, in its turn."""
    cluster = outcomes.loaded.cluster
    quotas = cluster.quotas
    if name not in quotas.by_name:
        raise UserError(f"there is no Queue {name!r}{did_you_mean(name, list(quotas.by_name))}")
    reports = {each.queue.name: each for each in outcomes.queue_reports()}
    own, subtree = reports[name], {name, *quotas.tree.top_down(name)}
    borrowers = sorted((r for r in reports.values() if r.share), key=lambda each: -each.share)
    return {
        "subject": f"Queue {name}",
        "state": "Queue",
        "summary": _summary(own),
        "parent": own.queue.parent or None,
        "tree": _tree(reports, own, subtree),
        "namespaces": sorted(n for n in cluster.namespaces if quotas.name_of(n) in subtree),
        "share": own.share,
        "recentShare": own.recent_share,
        "usage": monthly_usage(own),
        "quotas": [
            {"nodeLabels": dict(each.quota.nodes)} | as_quantities(each) for each in own.quotas
        ],
        "borrowers": [
            {"queue": each.queue.name, "share": each.share, "borrowed": summary(each)["borrowed"]}
            for each in borrowers
        ],
        "waiting": _waiters(outcomes, subtree),
    }


def _summary(report: QueueReport) -> str:
    if report.queue.problem:
        return f"It is unusable, so its pods wait: {report.queue.problem}."
    words, (_, unkept) = summary(report), shortfall(report) or ("", "")
    return (
        f"It is guaranteed {words['guaranteed']}. It uses {words['used']},"
        f" borrows {words['borrowed']} and waits for {words['waiting']}."
    ) + (unkept and f" But {unkept}.")


def _tree(reports: Mapping[str, QueueReport], own: QueueReport, subtree: set[str]) -> list[Json]:
    """Lists the Queue with all below it, and its ancestors with their children."""
    shown = [
        each
        for name, each in reports.items()
        if name in subtree or name in own.ancestors or set(each.ancestors[:1]) & set(own.ancestors)
    ]
    return [
        {"queue": each.queue.name, "depth": len(each.ancestors)}
        | summary(each)
        | {"share": each.share, "recentShare": each.recent_share}
        for each in (shown if len(shown) > 1 else ())
    ]


def _waiters(outcomes: Outcomes, queues: set[str]) -> list[Json]:
    quotas, found = outcomes.loaded.cluster.quotas, dict[GroupRef | str, list[Pod]]()
    for pod, _ in outcomes.by_uid.values():
        if quotas.name_of(pod.namespace) in queues:
            found.setdefault(pod.group or pod.uid, []).append(pod)
    waiters = []
    for pods in found.values():
        pod, why = pods[0], outcomes.of_waiter(pods)
        name = f"{pod.namespace}/{pod.group.name if pod.group else pod.name}"
        kind = "PodGroup" if pod.group else "Pod"
        waiters.append(
            {"name": name, "kind": kind, "reason": why.reason, "message": why.full_message}
        )
    return waiters
