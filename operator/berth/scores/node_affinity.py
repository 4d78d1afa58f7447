import numpy as np

from berth.cluster.indexes.rows import Vector
from berth.cluster.node_matching import matching_term
from berth.cluster.nodes import Nodes
from berth.model.affinity import NodePreference
from berth.scores.contest import Contest, Points, relative_to_highest


def preferred_nodes(contest: Contest) -> Points:
    """Prefers nodes that match the pod's preferred terms and its policy's preferredNodes."""
    preferences = contest.pod.node_rules.preferred + contest.scoring.preferred_nodes
    if not preferences:
        return 0.0
    return relative_to_highest(matched_weights(contest.cluster.nodes, preferences)[contest.rows])


def matched_weights(nodes: Nodes, preferences: tuple[NodePreference, ...]) -> Vector:
    """Returns, for each node, the sum of the weights of the terms that it matches."""

    def compute() -> Vector:
        weights = np.zeros(len(nodes.rows))
        for preference in preferences:
            weights += preference.weight * matching_term(nodes, preference.term)
        return weights

    return nodes.remembered(preferences, compute)
