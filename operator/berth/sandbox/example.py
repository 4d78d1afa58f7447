"""The small cluster that `berth demo` and `berth sandbox` start."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from berth.model.node import ZONE
from berth.sandbox.control_plane import KUBE_SCHEDULER, Sandbox, start_sandbox, with_webhooks
from berth.sandbox.device_objects import device, device_class, resource_slice
from berth.sandbox.objects import GPU, node

_ROOM = {"cpu": "8", "memory": "32Gi"}
GPU_TAINT = {"key": GPU, "effect": "NoSchedule"}
NODES = [
    node("a-1", _ROOM, {ZONE: "a", "disk": "ssd"}),
    node("a-2", _ROOM, {ZONE: "a"}),
    node("b-1", _ROOM, {ZONE: "b"}),
    node("b-2", _ROOM, {ZONE: "b", "tier": "spot"}),
    node("gpu-1", _ROOM | {GPU: "4"}, {ZONE: "b", "pool": "gpu"}, taints=[GPU_TAINT]),
]
_GPUS = [
    device(f"gpu-{at}", {"model": model}, capacity={"memory": {"value": memory}})
    for at, (model, memory) in enumerate([("a10", "24Gi"), ("a10", "24Gi"), ("a100", "80Gi")])
]
DEVICES = [
    node("dra-1", _ROOM, {ZONE: "b", "pool": "dra"}, taints=[GPU_TAINT]),
    device_class(),
    resource_slice("dra-1", _GPUS, nodeName="dra-1"),
]


@asynccontextmanager
async def example_cluster(
    say: Callable[[str], None], *, with_scheduler: bool = True
) -> AsyncIterator[Sandbox]:
    say("Starting etcd, kube-apiserver, kube-controller-manager and kube-scheduler on loopback ...")
    async with start_sandbox(say, also_find=[KUBE_SCHEDULER]) as sandbox:
        sandbox.start_kube_scheduler()
        await sandbox.install_crds()
        await sandbox.apply(*NODES, *(DEVICES if sandbox.has_devices else []))
        if with_scheduler:
            await sandbox.start_berth(with_webhooks()).says("scheduling as")
        yield sandbox
