"""Drives the planner with manifests, as the operator's watches would."""

from itertools import count
from random import Random

from berth.cluster.pacing import Pause
from berth.extensions.plugins import find_plugin
from berth.model import kinds
from berth.model.kinds import Key
from berth.model.policy import with_plugins
from berth.planner.decisions import Bind, BindMembers, Preempt, Rebalance, Release, Wait, binds_of
from berth.planner.diagnosis.diagnosis import Diagnosis
from berth.planner.feasibility import feasible_nodes
from berth.planner.queue.entry import PodState
from berth.planner.scheduler import Scheduler
from berth.planner.unit import unit_of_pod
from berth.scores import SCORES
from berth.scores.contest import Contest
from tests.builders import namespace, status
from tests.pod_states import check_pod_states


def parsed(manifest):
    """The pod's record. Its name serves as its UID, unless it has one."""
    metadata = {"uid": manifest["metadata"]["name"], **manifest["metadata"]}
    return kinds.PODS.parse(manifest | {"metadata": metadata})


class World:
    def __init__(self, *manifests, seed=0, names=("berth",), extenders=(), tick=0.0, **options):
        """Each look at the planner's stopwatch takes `tick` seconds, which stands in for work."""
        self.tick, self.elapsed = tick, 0.0
        self.scheduler = Scheduler(
            names,
            Random(seed),
            extenders,
            stopwatch=self._stopwatch,
            **{"imagines_groups": True} | options,
        )
        self.cluster, self.view = self.scheduler.cluster, self.scheduler.view
        self.holds = self.scheduler._queue.holds
        self.now = 0.0
        self.attempts = 0
        self.diagnoses = {}
        self.plans = []
        self.moves = []
        self.reports = {}
        self.statuses = {}
        self.pods = {}
        """The last manifest of each pod, by name."""
        self.objects = {}
        """The manifests that exist, by kind and name."""
        self._generations = count(1)
        self.apply(namespace("default"), *manifests)

    def apply(self, *manifests):
        for manifest in manifests:
            self._observe(manifest, exists=True)
        return self

    def delete(self, *manifests):
        for manifest in manifests:
            self._observe(manifest, exists=False)
        return self

    def settle(self):
        """Decides until nothing is worth trying. Returns the new bindings in order."""
        bound, most_attempts = {}, self.attempts + 100 + 10 * len(self.pods)
        while decision := self.scheduler.decide(self.now):
            self.attempts += 1
            assert self.attempts < most_attempts, f"the planner does not settle: {decision}"
            match decision:
                case Bind() | BindMembers():
                    for pod, node in binds_of(decision):
                        bound[pod.name] = node
                        self.pods[pod.name] = placed(self.pods[pod.name], node)
                        self.diagnoses.pop(pod.name, None)
                case Wait():
                    self._tell(decision)
                case Preempt(wait, plan):
                    self._tell(wait)
                    self.plans.append(plan)
                case Release(plan):
                    self.plans.append(plan)
                case Rebalance(_, moves, plan):
                    self.plans.append(plan)
                    self.moves += moves
                    self.last_rebalance = decision
                case Pause():
                    self.attempts -= 1
                case _:
                    raise decision.error
        check_pod_states(self.scheduler)
        self.statuses |= self.scheduler.take_policy_reports()
        self.reports |= {each.group.ref.name: each for each in self.scheduler.take_gang_reports()}
        return bound

    def until_a_plan_gives_way(self, tick=0.01):
        self.tick = tick
        while PodState.PLANNING not in self.view.count_by_state() or self.scheduler.is_mid_decision:
            assert isinstance(self.scheduler.decide(self.now), Pause)
        return self

    def run(self):
        """Settles in a cluster that obeys: bound pods run, and victims go. Returns the bindings."""
        bound = {}
        while True:
            bound |= self.settle()
            evicting = [self.cluster.pods[uid].name for uid in sorted(self.cluster.evicting)]
            if not self.view.assumed and not evicting:
                return bound
            self.finish(*sorted(self.view.assumed), phase="Running")
            for name in evicting:
                self.evict(name)

    def report(self, *results):
        for result in results:
            self.scheduler.report(result, self.now)
        return self

    def evict(self, name):
        self.remove(name)

    def after(self, seconds):
        self.now += seconds
        self.elapsed += seconds
        self.cluster.usage.advance(self.now)
        return self

    def remove(self, *names):
        return self.delete(*(self.pods[name] for name in names))

    def finish(self, *names, phase="Succeeded"):
        return self.apply(*(self.pods[name] | {"status": status(phase)} for name in names))

    @property
    def messages(self):
        return {name: diagnosis.message for name, diagnosis in self.diagnoses.items()}

    @property
    def evicted(self):
        return sorted(pod.name for plan in self.plans for pod, *_ in plan.evictions)

    def _tell(self, wait):
        self.diagnoses |= {pod.name: wait.diagnosis for pod in wait.pods_to_update}

    def fits(self, manifest):
        feasible = self._feasible(parsed(manifest))
        if isinstance(feasible, Diagnosis):
            return set()
        return {name for name, row in self.cluster.rows.by_name.items() if feasible[row]}

    def why_not(self, manifest):
        diagnosis = self._feasible(parsed(manifest))
        return diagnosis.message if isinstance(diagnosis, Diagnosis) else None

    def points(self, manifest, score):
        """What one score gives each node that fits, before its weight."""
        pod, names = parsed(manifest), sorted(self.fits(manifest))
        if not names:
            return {}
        rows = self.cluster.nodes.rows_of(names)
        scoring = self.cluster.policies.effective(pod.identity).scoring
        with self._seen_by(pod):
            points = SCORES[score](Contest(pod, self.cluster, rows, scoring)) + 0 * rows
        return dict(zip(names, points.tolist(), strict=True))

    def _stopwatch(self):
        self.elapsed += self.tick
        return self.elapsed

    def _seen_by(self, pod):
        return self.scheduler.seen_by(unit_of_pod(pod, None).requester(may_backfill=False))

    def _feasible(self, pod):
        with self._seen_by(pod) as cluster:
            return feasible_nodes(pod, cluster)

    def _observe(self, manifest, exists):
        kind, name = kinds.kind_of(manifest), manifest["metadata"]["name"]
        metadata = {"uid": name, **manifest["metadata"]}
        self.objects[kind, name] = manifest
        if not exists:
            del self.objects[kind, name]
        if kind is kinds.PODS:
            self.pods[name] = manifest
        elif kind.name == "PodGroup":
            metadata = {"generation": next(self._generations)} | metadata
        value = kind.parse(manifest | {"metadata": metadata}) if exists else None
        if value and kind is kinds.POLICIES:
            value = with_plugins(value, find_plugin)
        self.scheduler.observe(kind, Key.of(metadata), value, self.now)


def placed(manifest, node):
    return manifest | {"spec": manifest["spec"] | {"nodeName": node}}
