"""What has been given out twice, as happens where two schedulers share nodes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from berth.model.devices.slices import DeviceId
from berth.model.quantity import format_quantity
from berth.offline.load import LoadedCluster
from berth.overview.pools import PoolSummary
from berth.overview.problem import Problem

_MAX_CLAIMS_NAMED = 4


def overcommitted_nodes(pools: Sequence[PoolSummary]) -> Iterator[Problem]:
    for use in (each for pool in pools for each in pool.nodes if each.overcommitted):
        name, sizes = use.node.name, use.node.allocatable
        figures = ", ".join(
            f"{format_quantity(k, use.requested[k])} of {format_quantity(k, sizes[k])} {k}"
            for k in use.overcommitted
        )
        message = f"Node {name} is overcommitted: its pods request {figures}."
        yield Problem("NodeOvercommitted", message, name)


def devices_in_two_claims(loaded: LoadedCluster) -> Iterator[Problem]:
    """Admin access takes nothing, and the shares of a device conflict only with a whole claim."""
    claims: defaultdict[DeviceId, set[str]] = defaultdict(set)
    taken_whole: set[DeviceId] = set()
    for (namespace, name), claim in loaded.claims.claims.items():
        for result in claim.allocated.results if claim.allocated else ():
            if not result.is_admin:
                claims[result.device].add(f"{namespace}/{name}")
                if result.share is None:
                    taken_whole.add(result.device)
    twice = sorted(each for each in taken_whole if len(claims[each]) > 1)
    slices = loaded.slices.values() if twice else ()
    node_of = {device.id: device.reach.node for each in slices for device in each.devices}
    for device in twice:
        names = sorted(claims[device])
        listed = ", ".join(names[:_MAX_CLAIMS_NAMED]) + ", ..." * (len(names) > _MAX_CLAIMS_NAMED)
        message = f"Device {'/'.join(device)} is allocated to {len(names)} claims: {listed}."
        yield Problem("DeviceInTwoClaims", message, node_of.get(device, ""))
