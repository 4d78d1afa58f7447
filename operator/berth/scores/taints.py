from berth.cluster.node_matching import untolerated
from berth.scores.contest import MAX_SCORE, Contest, Points, relative_to_highest


def fewest_soft_taints(contest: Contest) -> Points:
    """Prefers nodes with fewer PreferNoSchedule taints that the pod does not tolerate."""
    taints = untolerated(contest.cluster.nodes, contest.pod.node_rules, ("PreferNoSchedule",))
    return MAX_SCORE if taints is None else MAX_SCORE - relative_to_highest(taints[contest.rows])
