"""Drives the planner with manifests, as the operator's watches would."""

from itertools import count
from random import Random

import msgspec

from berth.extensions.plugins import find_plugin
from berth.model import selectors, wire
from berth.model.budget import read_budget
from berth.model.group import read_group, read_history
from berth.model.node import read_node
from berth.model.pod import Controller, read_pod
from berth.model.policy import read_policy
from berth.model.usage import read_report
from berth.planner.decisions import Bind, BindMembers, Pause, Preempt, Rebalance, Release, Wait
from berth.planner.feasibility import NoFit, feasible_nodes
from berth.planner.scheduler import Scheduler
from berth.scores import SCORES
from berth.scores.contest import Contest
from tests.builders import namespace, status


def parsed(manifest):
    """The pod's record. Its name serves as its UID, unless it has one."""
    metadata = {"uid": manifest["metadata"]["name"], **manifest["metadata"]}
    return read_pod(msgspec.convert(manifest | {"metadata": metadata}, wire.Pod))


class World:
    def __init__(self, *manifests, seed=0, names=("berth",), extenders=()):
        self.scheduler = Scheduler(names, Random(seed), extenders)
        self.cluster = self.scheduler.cluster
        self.now = 0.0
        self.attempts = 0
        self.verdicts = {}
        self.plans = []
        self.moves = []
        self.reports = {}
        self.statuses = {}
        self.pods = {}
        """The last manifest of each pod, by name."""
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
                    for pod, node in getattr(decision, "binds", [decision]):
                        bound[pod.name] = node
                        self.pods[pod.name] = placed(self.pods[pod.name], node)
                        self.verdicts.pop(pod.name, None)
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
        self.statuses |= self.scheduler.rebalancer.take_reports()
        self.reports |= {each.group.ref.name: each for each in self.scheduler.gangs.take_reports()}
        return bound

    def run(self):
        """Settles in a cluster that obeys: bound pods run, and victims go. Returns the bindings."""
        bound = {}
        while True:
            bound |= self.settle()
            doomed = [self.cluster.pods[uid].name for uid in sorted(self.cluster.doomed)]
            if not self.scheduler.pods.assumed and not doomed:
                return bound
            self.finish(*sorted(self.scheduler.pods.assumed), phase="Running")
            for name in doomed:
                self.evict(name)

    def evict(self, name):
        self.remove(name)

    def after(self, seconds):
        self.now = self.cluster.readings.now = self.now + seconds
        return self

    def remove(self, *names):
        return self.delete(*(self.pods[name] for name in names))

    def finish(self, *names, phase="Succeeded"):
        return self.apply(*(self.pods[name] | {"status": status(phase)} for name in names))

    @property
    def messages(self):
        return {name: verdict.message for name, verdict in self.verdicts.items()}

    @property
    def evicted(self):
        return sorted(pod.name for plan in self.plans for pod, _ in plan.evictions)

    def _tell(self, wait):
        self.verdicts |= {pod.name: wait.verdict for pod in wait.news_to}

    def fits(self, manifest):
        feasible = feasible_nodes(parsed(manifest), self.cluster)
        if isinstance(feasible, NoFit):
            return set()
        return {name for name, row in self.cluster.rows.by_name.items() if feasible[row]}

    def why_not(self, manifest):
        verdict = feasible_nodes(parsed(manifest), self.cluster)
        return verdict.message if isinstance(verdict, NoFit) else None

    def points(self, manifest, score):
        """What one score gives each node that fits, before its weight."""
        pod, names = parsed(manifest), sorted(self.fits(manifest))
        if not names:
            return {}
        rows = self.cluster.nodes.rows_of(names)
        scoring = self.cluster.policies.treatment(pod.identity).scoring
        points = SCORES[score](Contest(pod, self.cluster, rows, scoring)) + 0 * rows
        return dict(zip(names, points.tolist(), strict=True))

    def _observe(self, manifest, exists):
        scheduler, meta, spec = self.scheduler, manifest["metadata"], manifest.get("spec", {})
        name = meta["name"]

        def unless_gone(value):
            return value if exists else None

        match manifest["kind"]:
            case "Pod":
                pod, roster, self.pods[name] = parsed(manifest), scheduler.pods, manifest
                is_pending = exists and not pod.node_name
                observe = roster.observe_pending if is_pending else roster.observe_placed
                observe(pod.uid, unless_gone(pod))
            case "NodeLoad":
                self.cluster.readings.now = self.now
                scheduler.observe_load(name, unless_gone(read_report(manifest["report"])))
            case "PodGroup":
                self._observe_group(manifest, exists)
            case "PodDisruptionBudget":
                budget = read_budget(msgspec.convert(manifest, wire.Budget))
                scheduler.observe_budget(meta["namespace"], name, unless_gone(budget))
            case "Node":
                node = read_node(msgspec.convert(manifest, wire.Node))
                scheduler.observe_node(name, unless_gone(node))
            case "Namespace":
                scheduler.observe_namespace(name, unless_gone(meta["labels"]))
            case "SchedulingPolicy":
                scheduler.observe_policy(name, unless_gone(read_policy(name, spec, find_plugin)))
            case "Service" | "ReplicaSet":
                self._observe_workload(manifest, exists)
            case kind:
                shape, observe = scheduler.storage.by_kind()[kind]
                observe(
                    meta.get("namespace", ""), name, unless_gone(msgspec.convert(manifest, shape))
                )

    def _observe_workload(self, manifest, exists):
        workloads, selector = self.cluster.workloads, manifest["spec"].get("selector")
        space, name = manifest["metadata"]["namespace"], manifest["metadata"]["name"]
        if manifest["kind"] == "Service":
            workloads.set_service(space, name, selector if exists else None)
            return
        parsed = selectors.from_label_selector(msgspec.convert(selector, wire.LabelSelector))
        owner = Controller("apps/v1", "ReplicaSet", name)
        workloads.set_controller(space, owner, parsed if exists else None)

    def _observe_group(self, manifest, exists):
        meta = manifest["metadata"]
        stored = {"uid": meta["name"], "generation": next(self._generations)} | meta
        group = read_group(manifest | {"metadata": stored})
        if exists:
            self.scheduler.gangs.observe_group(group, read_history(manifest))
        else:
            self.scheduler.gangs.group_gone(group.ref, group.uid)


def placed(manifest, node):
    return manifest | {"spec": manifest["spec"] | {"nodeName": node}}
