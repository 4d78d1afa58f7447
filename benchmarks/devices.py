"""Times Berth and kube-scheduler on a backlog of pods that each claim a GPU by a selector."""

import asyncio

import click

from benchmarks.throughput import backlog, beside_the_peer, compare
from benchmarks.workloads import Workload
from berth.kube.client import Json
from berth.sandbox.device_objects import (
    DRIVER,
    claiming,
    device,
    device_class,
    request,
    resource_claim,
    resource_slice,
)
from berth.sandbox.objects import node, pod

_GPUS_PER_NODE = 8
_SELECTOR = (
    f"device.attributes['{DRIVER}'].productName.lowerAscii().matches('^.*a100.*$')"
    f" && device.capacity['{DRIVER}'].memory.isGreaterThan(quantity('40Gi'))"
)


def _gpu(node_name: str, index: int) -> Json:
    attributes = {
        "type": "gpu",
        "uuid": f"GPU-{node_name}-{index}",
        "productName": "NVIDIA A100-SXM4-80GB",
        "architecture": "Ampere",
        "cudaComputeCapability": {"version": "8.0.0"},
        "driverVersion": {"version": "570.124.6"},
        "resource.kubernetes.io/pcieRoot": f"pci0000:{index // 2}",
    }
    return device(f"gpu-{index}", attributes, capacity={"memory": {"value": "80Gi"}})


def claimed_gpus(nodes: int, pods: int) -> Workload:
    """The claims exist beforehand, so that the claim controller takes no part."""
    surroundings = [device_class()]
    for name in (f"node-{at}" for at in range(nodes)):
        surroundings.append(node(name, {"cpu": "64", "memory": "512Gi"}))
        devices = (_gpu(name, index) for index in range(_GPUS_PER_NODE))
        surroundings.append(resource_slice(name, devices, nodeName=name))
    names = [f"pod-{at}" for at in range(pods)]
    surroundings += (resource_claim(name, request(1, _SELECTOR)) for name in names)
    pending = [pod(name, {"cpu": "1", "memory": "4Gi"}, **claiming(name)) for name in names]
    return Workload(surroundings, pending)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--nodes", default=500, type=click.IntRange(1))
@click.option("--pods", default=3000, type=click.IntRange(2))
@click.option("--rounds", default=3, type=click.IntRange(1), help="Gives the median of these.")
def main(nodes: int, pods: int, rounds: int) -> None:
    if pods > nodes * _GPUS_PER_NODE:
        raise click.BadParameter(f"{nodes} nodes have GPUs for fewer pods", param_hint="--pods")
    asyncio.run(compare("devices", beside_the_peer(backlog, claimed_gpus(nodes, pods)), rounds))


if __name__ == "__main__":
    main()
