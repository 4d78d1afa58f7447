"""What each Queue is guaranteed, uses, borrows and waits for."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from berth.cluster.quota.guarantees import Use
from berth.cluster.quota.node_sets import QuotaKey
from berth.cluster.quota.tree import NO_QUEUE
from berth.cluster.state import Cluster
from berth.model.pod import Pod
from berth.model.queue import NodeLabels, Queue, Quota, UsageRecord
from berth.planner.feasibility import eligible_nodes
from berth.planner.queue.entry import QueueEntry
from berth.planner.quota.empty_pools import may_have


class QuotaReport(NamedTuple):
    """The figures of one entry of a Queue's quotas, by the resources that it names."""

    quota: Quota
    guaranteed: dict[str, float]
    used: dict[str, float]
    borrowed: dict[str, float]
    waiting: dict[str, float]
    keepable: dict[str, float]
    """The part of the guarantee that the usable nodes can keep."""
    without_queue: dict[str, float]
    """What namespaces without a Queue use of the resources that guaranteed work waits for."""


class QueueReport(NamedTuple):
    """A parent's figures include all below it."""

    queue: Queue
    quotas: list[QuotaReport]
    share: float
    unmet: int
    """How many of its own pods and gangs are within the guarantee, and have found no room yet."""
    implied: Sequence[QuotaReport] = ()
    """The figures of what its entries leave to its relatives', or with none, to any Queue's."""
    ancestors: tuple[str, ...] = ()
    """From its parent upward. Empty also if its parent is missing or in a cycle."""
    misplaced: str = ""
    """The reason, if its problem is its place in the tree."""
    overcommitted: str = ""
    """Says so if it or an ancestor is guaranteed less than its children."""
    usage: UsageRecord = UsageRecord()
    own_seconds: Mapping[str, float] = {}
    """What its own pods have used while this process has led, as amounts times seconds."""
    past_limit: str = ""
    """Says so if its limit, or an ancestor's, is below what that one's children are guaranteed."""

    @property
    def recent_share(self) -> float:
        return self.usage.recent_share

    @property
    def path(self) -> str:
        return "/".join([*reversed(self.ancestors), self.queue.name])

    @property
    def is_overpromised(self) -> bool:
        return any(each.keepable != each.guaranteed for each in self.quotas)


def queue_reports(cluster: Cluster, entries: Iterable[QueueEntry]) -> list[QueueReport]:
    """Each Queue comes just before those below it, and siblings by name."""
    quotas, tree, accounting = cluster.quotas, cluster.quotas.tree, cluster.quotas.accounting
    waiting: dict[str, Counter[QuotaKey]] = {name: Counter() for name in quotas.by_name}
    unmet: Counter[str] = Counter()
    lacking: dict[str, set[str]] = {name: set() for name in quotas.by_name}
    implied = {name: _implied(name, cluster) for name in cluster.pacer.paced(quotas.by_name)}
    for entry in cluster.pacer.paced(entries):
        if own := quotas.name_of(entry.namespace):
            unmet[own] += entry.is_owed_room
            shapes = entry.shapes(cluster)
            for name in (own, *tree.ancestors[own]):
                if entry.is_owed_room and entry.diagnosis and not entry.diagnosis.nominated:
                    lacking[name].update(entry.diagnosis.scarcest)
                for pod, count in shapes:
                    shown = *quotas.by_name[name].quotas, *implied[name]
                    _add_waiter(waiting[name], pod, count, shown, cluster)
    accounting.read()
    reports = []
    for name in cluster.pacer.paced(tree.top_down()):
        queue, account = quotas.by_name[name], tree.whole(name)
        use = quotas.kept(account, with_reservation=False)
        report = QueueReport(
            queue,
            [
                _figures(account, q, use, waiting[name], lacking[name], cluster)
                for q in queue.quotas
            ],
            quotas.guarantees.share(account, use),
            unmet[name],
            [
                _figures(account, q, use, waiting[name], lacking[name], cluster)
                for q in implied[name]
            ],
            tree.ancestors[name],
            tree.misplaced[name].reason if name in tree.misplaced else "",
            tree.overcommitted.get(tree.overcommitted_above(name), ""),
            accounting.record(name),
            accounting.own_seconds(name),
            next(filter(None, map(tree.past_limit.get, (name, *tree.ancestors[name]))), ""),
        )
        reports.append(report)
    return reports


def _implied(name: str, cluster: Cluster) -> list[Quota]:
    """Returns entries for the resources that bear on the Queue, though it does not name them."""
    quotas, tree = cluster.quotas, cluster.quotas.tree
    own, guaranteed = tree.queues[name].quotas, tree.guaranteed[tree.whole(name)]
    keys = {key for account in tree.accounts[name] for key in tree.guaranteed[account]}
    keys |= {limit.key for limit in tree.limits[name]}
    if not own and not keys:
        keys = set(quotas.bound(tree.whole(name)))
    named = {resource for quota in own for resource, _ in (*quota.guaranteed, *quota.limit)}
    return [
        Quota(labels, ((resource, int(guaranteed.get((labels, resource), 0))),), ())
        for labels, resource in sorted(keys)
        if resource not in named and not (labels and ((), resource) in keys)
    ]


def _add_waiter(
    waiting: Counter[QuotaKey], pod: Pod, count: int, entries: Iterable[Quota], cluster: Cluster
) -> None:
    for labels in {quota.nodes for quota in entries}:
        if not labels or _may_use(pod, labels, cluster):
            waiting.update({(labels, k): amount * count for k, amount in pod.demand.charged})


def _may_use(pod: Pod, labels: NodeLabels, cluster: Cluster) -> bool:
    if (nodes := cluster.quotas.sets.layout.nodes_in(labels)).any():
        return bool((eligible_nodes(pod, cluster) & nodes).any())
    return may_have(pod, labels, cluster)


def _figures(
    account: str,
    quota: Quota,
    use: Use,
    waiting: Counter[QuotaKey],
    lacking: set[str],
    cluster: Cluster,
) -> QuotaReport:
    quotas = cluster.quotas
    written, shrunk = quotas.guarantees.of[account], quotas.shrunk.of[account]
    keys = {k: (quota.nodes, k) for k, _ in sorted((*quota.guaranteed, *quota.limit))}
    unqueued = {k: quotas.bound(NO_QUEUE).get(keys[k], 0) for k, _ in quota.guaranteed}
    return QuotaReport(
        quota,
        guaranteed=dict(quota.guaranteed),
        used={k: use.get(key, 0) for k, key in keys.items()},
        borrowed={k: quotas.guarantees.borrowed(account, key, use) for k, key in keys.items()},
        waiting={k: waiting[key] for k, key in keys.items()},
        keepable={k: v and v * (shrunk[keys[k]] / written[keys[k]]) for k, v in quota.guaranteed},
        without_queue={
            k: v for k, v in unqueued.items() if v and k in lacking and waiting[keys[k]]
        },
    )
