"""What one pod adds to its node's measured load."""

from berth.cluster.state import Cluster
from berth.model.pod import Pod
from berth.model.quantity import CPU, DIRECTIONS, MEMORY


def usage_of(pod: Pod, cluster: Cluster) -> dict[str, int]:
    """Has only the resources for which there is a fresh figure."""
    readings, usage = cluster.readings, dict[str, int]()
    report = readings.reports.figures.get(pod.node_name)
    if report and report.is_fresh(readings.now):
        usage |= report.traffic.get(str(pod), {})
        # A NodeLoad has no CPU or memory for each pod, so the node's is shared out by requests.
        uids = cluster.uids_by_node.get(pod.node_name)
        for resource, amount in pod.demand.padded if uids else ():
            asked = cluster.padded[resource][cluster.rows.by_name[pod.node_name]]
            if resource in report.used:
                usage[resource] = round(report.used[resource] * amount / max(asked, amount))
    if (figure := readings.of_pods.get(pod.uid)) and figure.is_fresh(readings.now):
        usage |= figure.used
    return usage


def usage_to_expect(pod: Pod, cluster: Cluster) -> dict[str, int]:
    """Where nothing was measured: its requests and the bandwidth that it announces."""
    asked = {name: pod.demand.of(name) for name in (CPU, MEMORY)} | dict.fromkeys(DIRECTIONS, 0)
    return asked | dict(pod.bandwidth) | usage_of(pod, cluster)
