"""How the nodes score for a placed pod now, rule by rule."""

import numpy as np

from berth.cluster.state import Cluster
from berth.model.pod import Pod
from berth.offline.input.document import Json
from berth.planner.explain.misses import Misses
from berth.planner.feasibility import NoFit, feasible_nodes
from berth.planner.placement import weighted_points
from berth.scores.contest import Contest

_NODES_SHOWN = 5


def standings(pod: Pod, cluster: Cluster) -> Json:
    """As if the pod were being placed again."""
    with cluster.trial() as trial:
        trial.remove([pod])
        feasible = feasible_nodes(pod, cluster)
        rows = cluster.nodes.in_name_order
        rows = rows[:0] if isinstance(feasible, NoFit) else rows[feasible[rows]]
        names = [cluster.rows.names[row] for row in rows.tolist()]
        told: Json = {"scores": _scores(pod, cluster, names) if names else []}
        if pod.node_name in names:
            (own,) = (each for each in told["scores"] if each["node"] == pod.node_name)
            summary = (
                f"{pod.node_name} ranks {own['rank']} of the {len(names)} node(s) that fit it now."
            )
        elif pod.node_name not in cluster.nodes.by_name:
            summary = f"Its node, {pod.node_name}, is not known."
        else:
            lack = Misses(pod, cluster).of(pod.node_name).lack or getattr(feasible, "message", "")
            summary = f"It would not be placed there now: {pod.node_name} {lack.rstrip('.')}."
    return told | {"summary": summary}


def _scores(pod: Pod, cluster: Cluster, names: list[str]) -> list[Json]:
    gang = cluster.gangs.by_member.get(pod.uid)
    scoring = cluster.policies.treatment((gang.eldest if gang else pod).identity).scoring
    contest = Contest(pod, cluster, cluster.nodes.rows_of(names), scoring)
    by_rule = {rule: points + np.zeros(len(names)) for rule, points in weighted_points(contest)}
    totals = sum(by_rule.values(), np.zeros(len(names)))
    order = sorted(range(len(names)), key=lambda at: (-totals[at], names[at] != pod.node_name))
    shown = order[:_NODES_SHOWN] + [at for at in order[_NODES_SHOWN:] if names[at] == pod.node_name]
    return [
        {
            "node": names[at],
            "rank": 1 + int(np.count_nonzero(totals > totals[at])),
            "total": round(totals[at]),
            "points": {rule: round(points[at]) for rule, points in by_rule.items()},
        }
        for at in shown
    ]
