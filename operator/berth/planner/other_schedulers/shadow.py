"""In a dry run, compares each Binding of the real scheduler with what Berth would have chosen."""

from collections import Counter
from enum import StrEnum

import numpy as np

from berth.model.pod import Pod
from berth.planner.event_handlers import EventHandlers
from berth.planner.feasibility import Misses, passing_nodes, prefilter
from berth.planner.holds import ABOVE_ALL, Holds
from berth.planner.pod_states import PodStates
from berth.planner.scoring import weighted_scores
from berth.scores.contest import Contest

# Each comparison takes back the pods that the dry run has only imagined on nodes.
_MAX_IMAGINED = 256


class Verdict(StrEnum):
    SAME = "same"
    """The node is among Berth's first choices, of which it would take one at random."""
    OTHER_NODE = "other_node"
    WOULD_WAIT = "would_wait"
    NOT_COMPARED = "not_compared"


class Shadow:
    """Judges the pod in the cluster as it was just before, so one difference causes no others."""

    def __init__(self, holds: Holds, pods: PodStates, events: EventHandlers) -> None:
        self._holds = holds
        self._cluster = holds.cluster
        self._pods = pods
        self._events = events
        self.verdicts = Counter(dict.fromkeys(Verdict, 0))

    def compare(self, bound: Pod) -> str:
        """Takes one of our pods before it is observed on its node. Returns any difference."""
        cluster, assumed = self._cluster, self._pods.assumed
        is_known = bound.uid in cluster.pods and bound.uid not in assumed
        if is_known or bound.finished or bound.started:
            return ""
        pod, verdict, words = self._events.completed(bound), Verdict.NOT_COMPARED, ""
        is_current = bound.node_name in cluster.nodes.by_name and not cluster.quotas.is_stale
        # The real scheduler has already given it devices, which would count against it.
        if is_current and len(assumed) <= _MAX_IMAGINED and not pod.has_device_claims:
            with self._holds.seen_by(ABOVE_ALL), cluster.trial() as trial:
                trial.remove([cluster.pods[uid] for uid in assumed])
                verdict, words = self._judge(pod)
        self.verdicts[verdict] += 1
        return words

    def _judge(self, pod: Pod) -> tuple[Verdict, str]:
        cluster = self._cluster
        if (feasible := passing_nodes(pod, cluster)) is None:
            refusal = prefilter(pod, cluster)
            miss = Misses(pod, cluster).of(pod.node_name)
            cause = refusal.message if refusal else f"{miss.node} {miss.lack}"
            return Verdict.WOULD_WAIT, f"would have let it wait: {cause}"
        rows = cluster.nodes.in_name_order[feasible[cluster.nodes.in_name_order]]
        contest = Contest(pod, cluster, rows, cluster.policies.effective(pod.identity).scoring)
        scores = sum((part for _, part in weighted_scores(contest)), np.zeros(len(rows)))
        best = rows[scores == np.max(scores)]
        if cluster.rows.by_name[pod.node_name] in best:
            return Verdict.SAME, ""
        return Verdict.OTHER_NODE, f"would have chosen {cluster.rows.names[best[0]]}"
