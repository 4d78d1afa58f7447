"""Drives the planner with manifests, as the operator's watches would."""

from random import Random

import msgspec

from berth.model import selectors, wire
from berth.model.node import read_node
from berth.model.pod import Controller, read_pod
from berth.model.policy import read_policy
from berth.planner.decisions import Bind, Wait
from berth.planner.feasibility import NoFit, feasible_nodes
from berth.planner.scheduler import Scheduler
from berth.scores import SCORES
from berth.scores.contest import Contest
from tests.builders import namespace


def parsed(manifest):
    """The pod's record. Its name serves as its UID, unless it has one."""
    metadata = {"uid": manifest["metadata"]["name"], **manifest["metadata"]}
    return read_pod(msgspec.convert(manifest | {"metadata": metadata}, wire.Pod))


class World:
    def __init__(self, *manifests, seed=0, names=("berth",)):
        self.scheduler = Scheduler(names, Random(seed))
        self.cluster = self.scheduler.cluster
        self.now = 0.0
        self.attempts = 0
        self.messages = {}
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
        bound = {}
        while decision := self.scheduler.decide(self.now):
            self.attempts += 1
            match decision:
                case Bind(pod, node):
                    bound[pod.name] = node
                    self.messages.pop(pod.name, None)
                case Wait(_, verdict, news_to):
                    self.messages |= {pod.name: verdict.message for pod in news_to}
                case _:
                    raise decision.error
        return bound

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
                pod = parsed(manifest)
                observe = scheduler.observe_placed if pod.node_name else scheduler.observe_pending
                observe(pod.uid, unless_gone(pod))
            case "Node":
                node = read_node(msgspec.convert(manifest, wire.Node))
                scheduler.observe_node(name, unless_gone(node))
            case "Namespace":
                scheduler.observe_namespace(name, unless_gone(meta["labels"]))
            case "SchedulingPolicy":
                scheduler.observe_policy(name, unless_gone(read_policy(name, spec)))
            case "Service":
                labels = unless_gone(spec.get("selector"))
                self.cluster.workloads.set_service(meta["namespace"], name, labels)
            case "ReplicaSet":
                source = msgspec.convert(spec["selector"], wire.LabelSelector)
                selector = unless_gone(selectors.from_label_selector(source))
                owner = Controller("apps/v1", "ReplicaSet", name)
                self.cluster.workloads.set_controller(meta["namespace"], owner, selector)
            case kind:
                raise ValueError(kind)


def placed(manifest, node):
    return manifest | {"spec": manifest["spec"] | {"nodeName": node}}
