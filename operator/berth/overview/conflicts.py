"""What has been given out twice, as happens where two schedulers share nodes."""

from collections.abc import Iterator

from berth.allocators.devices.allocator import devices_of
from berth.cluster.overcommitment import overcommitted_nodes
from berth.cluster.state import Cluster
from berth.model.devices.slices import DeviceId
from berth.model.quantity import format_quantity
from berth.offline.load import LoadedCluster
from berth.overview.problem import Problem

_MAX_CLAIMS_NAMED = 4


def conflicts(loaded: LoadedCluster) -> list[Problem]:
    """Words what the operator's metrics count. No waiter may have been placed yet."""
    return [*_overcommitted_nodes(loaded.cluster), *_overused_devices(loaded)]


def _overcommitted_nodes(cluster: Cluster) -> Iterator[Problem]:
    for name, excess in overcommitted_nodes(cluster).items():
        sizes = cluster.nodes.by_name[name].allocatable
        figures = ", ".join(
            f"{format_quantity(k, sizes[k] + more)} of {format_quantity(k, sizes[k])} {k}"
            for k, more in sorted(excess.items())
        )
        message = f"Node {name} is overcommitted: its pods request {figures}."
        yield Problem("NodeOvercommitted", message, name)


def _overused_devices(loaded: LoadedCluster) -> Iterator[Problem]:
    claims: dict[DeviceId, set[str]] = {
        device: set() for device in devices_of(loaded.cluster).stored.overused()
    }
    if not claims:
        return
    for (namespace, name), claim in loaded.claims.claims.items():
        for result in claim.allocated.results if claim.allocated else ():
            if result.device in claims and not result.is_admin:
                claims[result.device].add(f"{namespace}/{name}")
    node_of = {d.id: d.reach.node for each in loaded.slices.values() for d in each.devices}
    for device, names in claims.items():
        listed = ", ".join(sorted(names)[:_MAX_CLAIMS_NAMED])
        listed += " and others" * (len(names) > _MAX_CLAIMS_NAMED)
        words = f"is allocated to {len(names)} claims: {listed}"
        if len(names) == 1:
            words = f"of claim {listed} overlaps another allocated device"
        yield Problem(
            "DeviceOverused", f"Device {'/'.join(device)} {words}.", node_of.get(device, "")
        )
