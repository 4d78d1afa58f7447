"""Breaks a placement down: how many nodes each filter leaves, and how each rule scores them."""

from typing import NamedTuple

import numpy as np

from berth.cluster.indexes.rows import Mask
from berth.cluster.state import Cluster
from berth.filters.rejection import Rejection
from berth.model.pod import Pod
from berth.offline.input.document import Json
from berth.planner.diagnosis.diagnosis import Diagnosis
from berth.planner.feasibility import Misses, feasible_nodes, filters_for
from berth.planner.scoring import weighted_scores
from berth.scores.contest import Contest

_NODES_SHOWN = 5


class Stage(NamedTuple):
    """What one filter does to the nodes that passed those before it."""

    reasons: dict[str, int]
    """How many nodes each reason turns away. A node can have several."""
    remaining: int
    turned_away: Mask
    details: list[str]
    """What the filter has to add, such as the claim that falls short."""


def funnel(pod: Pod, cluster: Cluster, outside: Rejection | None = None) -> list[Stage]:
    """Returns a stage for each filter that turns a node away, in the filters' order."""
    remaining, stages = cluster.nodes.present, []
    for rejections in [
        [outside] if outside else [],
        *(list(rule(pod, cluster)) for rule in filters_for(pod, cluster)),
    ]:
        reasons, details = {}, list[str]()
        for reason in dict.fromkeys(each.reason for each in rejections):
            nodes = np.any([each.nodes for each in rejections if each.reason == reason], axis=0)
            if count := int(np.count_nonzero(nodes & remaining)):
                reasons[reason] = count
                hits = (e for e in rejections if e.reason == reason and (e.nodes & remaining).any())
                if detail := next((each.detail for each in hits if each.detail), None):
                    details += filter(None, [detail(nodes & remaining)])
        if reasons:
            lost = remaining & np.any([each.nodes for each in rejections], axis=0)
            remaining = remaining & ~lost
            stages.append(Stage(reasons, int(np.count_nonzero(remaining)), lost, details))
    return stages


def score_breakdown(pod: Pod, cluster: Cluster) -> Json:
    """Returns the scores of the best nodes and the pod's own, as if it were being placed again."""
    with cluster.trial() as trial:
        trial.remove([pod])
        feasible = feasible_nodes(pod, cluster)
        rows = cluster.nodes.in_name_order
        rows = rows[:0] if isinstance(feasible, Diagnosis) else rows[feasible[rows]]
        names = [cluster.rows.names[row] for row in rows.tolist()]
        answer: Json = {"scores": _scores(pod, cluster, names) if names else []}
        if pod.node_name in names:
            (own,) = (each for each in answer["scores"] if each["node"] == pod.node_name)
            summary = (
                f"{pod.node_name} ranks {own['rank']} of the {len(names)} node(s) that fit it now."
            )
        elif pod.node_name not in cluster.nodes.by_name:
            summary = f"Its node, {pod.node_name}, is not known."
        else:
            lack = Misses(pod, cluster).of(pod.node_name).lack or getattr(feasible, "message", "")
            summary = f"It would not be placed there now: {pod.node_name} {lack.rstrip('.')}."
    return answer | {"summary": summary}


def _scores(pod: Pod, cluster: Cluster, names: list[str]) -> list[Json]:
    gang = cluster.gangs.by_member.get(pod.uid)
    scoring = cluster.policies.effective((gang.eldest if gang else pod).identity).scoring
    contest = Contest(pod, cluster, cluster.nodes.rows_of(names), scoring)
    by_rule = {rule: scores + np.zeros(len(names)) for rule, scores in weighted_scores(contest)}
    totals = sum(by_rule.values(), np.zeros(len(names)))
    order = sorted(range(len(names)), key=lambda at: (-totals[at], names[at] != pod.node_name))
    shown = order[:_NODES_SHOWN] + [at for at in order[_NODES_SHOWN:] if names[at] == pod.node_name]
    return [
        {
            "node": names[at],
            "rank": 1 + int(np.count_nonzero(totals > totals[at])),
            "total": round(totals[at]),
            "points": {rule: round(scores[at]) for rule, scores in by_rule.items()},
        }
        for at in shown
    ]
