"""Prometheus metrics. Those named `scheduler_*` mean what they mean in kube-scheduler."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from berth.kube.client import Api
from berth.kube.lease import Lease
from berth.kube.workqueue.write_queue import WriteQueue
from berth.model.pod import Pod
from berth.model.quantity import CPU
from berth.planner.queue.entry import PodState
from berth.planner.quota.figures import FIGURES
from berth.planner.quota.status import QueueReport
from berth.planner.verify import Flaw
from berth.planner.view import View
from berth.runtime import clock
from berth.runtime.health import Health

_BUCKETS = [0.001 * 2**power for power in range(-3, 15)]
# The states that count toward each of kube-scheduler's queues.
_QUEUES = {
    "active": [PodState.ACTIVE, PodState.PLANNING],
    "backoff": [PodState.BACKING_OFF],
    "unschedulable": [PodState.UNSCHEDULABLE, PodState.AWAITING_EXTENDERS],
    "gated": [PodState.GATED],
}


class Metrics:
    def __init__(self, view: View, api: Api, lease: Lease | None, health: Health) -> None:
        self._health = health
        self._view = view
        self._api = api
        self._lease = lease
        self.write_queues: dict[str, WriteQueue] = {}
        self.queues: Sequence[QueueReport] = ()
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)
        self._series = cache(self._find_series)
        self._started: dict[str, float] = {}
        self._attempts = Counter(
            "scheduler_schedule_attempts",
            "Attempts to schedule a pod, by result.",
            ["profile", "result"],
            registry=self.registry,
        )
        self._attempt_seconds = Histogram(
            "scheduler_scheduling_attempt_duration_seconds",
            "Time to decide and bind.",
            ["profile", "result"],
            buckets=_BUCKETS,
            registry=self.registry,
        )
        self._algorithm_seconds = Histogram(
            "scheduler_scheduling_algorithm_duration_seconds",
            "Time to decide.",
            buckets=_BUCKETS,
            registry=self.registry,
        )
        self._victims = Histogram(
            "scheduler_preemption_victims",
            "Victims chosen for one preemption.",
            buckets=[2**power for power in range(7)],
            registry=self.registry,
        )
        self.evictions = Counter(
            "berth_evictions",
            "Evictions, by the reason of their event and by their outcome.",
            ["reason", "outcome"],
            registry=self.registry,
        )
        self._gang_wait = Histogram(
            "berth_gang_wait_seconds",
            "Time from a gang's having enough members until its minimum is bound.",
            ["queue"],
            buckets=[4**power for power in range(10)],
            registry=None,
        )
        self._gang_wait.labels("")

    def gang_started(self, namespace: str, waited: float) -> None:
        self._gang_wait.labels(self._view.queue_of(namespace)).observe(waited)

    def preempted(self, victims: int) -> None:
        self._victims.observe(victims)

    def forget_attempt(self, pod: Pod) -> None:
        self._started.pop(pod.uid, None)

    def start_attempt(self, pods: Sequence[Pod], deciding_since: float) -> None:
        """`deciding_since` is a reading of `clock.stopwatch`."""
        for pod in pods:
            self._started[pod.uid] = deciding_since
        self._algorithm_seconds.observe(clock.stopwatch() - deciding_since)

    def finish_attempt(self, pod: Pod, result: str) -> None:
        count, seconds = self._series(pod.scheduler_name, result)
        count.inc()
        if (started := self._started.pop(pod.uid, None)) is not None:
            seconds.observe(clock.stopwatch() - started)

    def _find_series(self, *labels: str) -> tuple[Counter, Histogram]:
        return self._attempts.labels(*labels), self._attempt_seconds.labels(*labels)

    def collect(self) -> Iterator[Metric]:
        view, write_queues = self._view, self.write_queues.items()
        cached = {
            "nodes": len(view.node_names),
            "pods": len(view.placed),
            "assumed_pods": len(view.assumed),
        }
        by_state = view.count_by_state()
        queues = {name: sum(by_state[each] for each in states) for name, states in _QUEUES.items()}
        waiting = {kind: len(writes) for kind, writes in write_queues}
        yield _gauge("scheduler_pending_pods", "Pending pods.", "queue", queues)
        yield _gauge("scheduler_cache_size", "Objects in the cache.", "type", cached)
        yield _gauge("berth_waiting_writes", "Writes not yet sent.", "kind", waiting)
        yield from self._gang_metrics()
        yield from self._queue_metrics()
        silences = self._health.silences()
        yield _gauge(
            "berth_watch_silence_seconds", "Since a watch last proved alive.", "resource", silences
        )
        if lease := self._lease:
            leads = {lease.name: int(lease.held)}
            yield _gauge("leader_election_master_status", "1 on the leader.", "name", leads)
        moves = CounterMetricFamily(
            "berth_moves", "Moves that are over.", labels=["reason", "outcome"]
        )
        for labels, count in view.move_outcomes.items():
            moves.add_metric(labels, count)
        yield moves
        yield CounterMetricFamily(
            "berth_breaker_trips",
            "Times that freed room went to a pod which Berth did not place.",
            view.breaker_trips(),
        )
        refused = CounterMetricFamily(
            "berth_refused_plans", "Plans that the last check refused.", labels=["flaw"]
        )
        for flaw in Flaw:
            refused.add_metric([flaw], view.refused_plans.get(flaw, 0))
        yield refused
        mended = CounterMetricFamily(
            "berth_mended_books", "Figures that a recount found wrong.", labels=["book"]
        )
        for book, count in view.mended_books.items():
            mended.add_metric([book], count)
        yield mended
        dropped = CounterMetricFamily("berth_dropped_writes", "Writes given up.", labels=["kind"])
        for kind, writes in write_queues:
            dropped.add_metric([kind], writes.dropped)
        yield dropped
        requests = CounterMetricFamily(
            "berth_api_requests", "Requests, apart from kopf's watches.", labels=["method", "code"]
        )
        for (method, status), count in self._api.requests.items():
            requests.add_metric([method, str(status)], count)
        yield requests
        faults = CounterMetricFamily(
            "berth_faults", "Unexpected errors, each kept to one object.", labels=["step"]
        )
        for step, count in self._api.faults.counts.items():
            faults.add_metric([step.value], count)
        yield faults

    def _gang_metrics(self) -> Iterator[Metric]:
        reasons: collections.Counter[tuple[str, str]] = collections.Counter()
        longest, now = {"": 0.0}, clock.now()
        for ref, reason, since in self._view.waiting_gangs():
            reasons[queue := self._view.queue_of(ref.namespace), reason] += 1
            longest[queue] = max(longest.get(queue, 0), 0 if since is None else now - since)
        waiting = GaugeMetricFamily(
            "berth_waiting_gangs", "Gangs below their minimum.", labels=["queue", "reason"]
        )
        for labels, count in reasons.items():
            waiting.add_metric(labels, count)
        description = "The longest that a gang with enough members has been waiting."
        waits = _gauge("berth_gang_longest_wait_seconds", description, "queue", longest)
        yield from map(_without_empty_labels, [waiting, waits, *self._gang_wait.collect()])
        held = GaugeMetricFamily(
            "berth_held_resources",
            "Room kept for pods that are not there yet, in cores, bytes or units.",
            labels=["purpose", "resource"],
        )
        for (purpose, resource), amount in self._view.held().items():
            held.add_metric([purpose, resource], _in_base_units(resource, amount))
        yield held

    def _queue_metrics(self) -> Iterator[Metric]:
        amounts = GaugeMetricFamily(
            "berth_queue_resources",
            "The figures of each entry of a Queue's quotas, in cores, bytes or units.",
            labels=["queue", "quota", "resource", "figure"],
        )
        for report in self.queues:
            for at, each in enumerate(report.quotas):
                figures = {k: getattr(each, k) for k in FIGURES} | {"limit": dict(each.quota.limit)}
                for figure, by_resource in figures.items():
                    for resource, amount in by_resource.items():
                        labels = [report.queue.name, str(at), resource, figure]
                        amounts.add_metric(labels, _in_base_units(resource, amount))
        yield amounts
        usage = CounterMetricFamily(
            "berth_queue_usage_seconds",
            "What a Queue's own bound pods have requested, in cores, bytes or units times seconds.",
            labels=["queue", "resource"],
        )
        for report in self.queues:
            for resource, amount in report.own_seconds.items():
                usage.add_metric([report.queue.name, resource], _in_base_units(resource, amount))
        yield usage
        recent = {each.queue.name: each.recent_share for each in self.queues}
        yield _gauge("berth_queue_recent_share", "Its share, averaged over time.", "queue", recent)
        shares = {each.queue.name: each.share for each in self.queues}
        yield _gauge("berth_queue_share", "What a Queue borrows, by its weight.", "queue", shares)
        unmet = {each.queue.name: each.unmet for each in self.queues}
        description = "Pods and gangs that are within their guarantee, and find no room."
        yield _gauge("berth_queue_unmet_guarantees", description, "queue", unmet)


def _without_empty_labels(family: Metric) -> Metric:
    """A gang without a Queue gets no queue label."""
    family.samples = [
        each._replace(labels={k: v for k, v in each.labels.items() if v}) for each in family.samples
    ]
    return family


def _in_base_units(resource: str, amount: float) -> float:
    return amount / 1000 if resource == CPU else amount


def _gauge(name: str, description: str, label: str, values: Mapping[str, float]) -> Metric:
    gauge = GaugeMetricFamily(name, description, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
