"""Has the claims of assumed pods bound, which must happen before the pods are."""

import asyncio
from collections.abc import Sequence

from berth.cluster.volume_matching import within
from berth.kube import volumes
from berth.kube.api import Api, ApiError
from berth.model.pod import Pod
from berth.model.storage import Claim
from berth.planner.scheduler import Scheduler
from berth.runtime import clock

# kube-scheduler's patience.
_PATIENCE_SECONDS = 600
_FIRST_POLL_SECONDS = 0.02
_LONGEST_POLL_SECONDS = 0.5


class VolumeError(Exception):
    """The pods must be decided anew."""


class VolumeBinder:
    def __init__(self, api: Api, scheduler: Scheduler) -> None:
        self._api = api
        self._cluster = scheduler.cluster
        self._storage = scheduler.cluster.storage
        self._pending = scheduler.pods.pending

    async def bind(self, pods: Sequence[Pod]) -> None:
        """Takes the pods as they are assumed. Returns once all have all their volumes."""
        try:
            waits = {}
            for pod in pods:
                for name, volume in pod.picks:
                    if (pod.namespace, name) not in waits:  # members may share a claim
                        waits[pod.namespace, name] = await self._start(pod, name, volume)
        except ApiError as error:
            raise VolumeError(str(error)) from error
        deadline, delay = clock.now() + _PATIENCE_SECONDS, _FIRST_POLL_SECONDS
        while unbound := [name for pod in pods for name in self._unbound(pod, waits)]:
            if clock.now() > deadline:
                raise VolumeError(f"claim {unbound[0]} is not bound after {_PATIENCE_SECONDS} s")
            await asyncio.sleep(delay)
            delay = min(1.5 * delay, _LONGEST_POLL_SECONDS)

    async def _start(self, pod: Pod, name: str, volume_name: str) -> str:
        """Returns the version that was written over, which the watch may still show."""
        claim = self._claim(pod, name)
        if not volume_name:
            if claim.selected_node or claim.is_bound:
                return ""
            await volumes.select_node(self._api, claim, pod.node_name)
            return claim.version
        volume = self._storage.volumes.get(volume_name)
        if volume is None or volume.claimant:
            return ""
        await volumes.promise(self._api, volume, claim)
        return volume.version

    def _unbound(self, pod: Pod, written_over: dict[tuple[str, str], str]) -> list[str]:
        """The claims to wait for. Raises if there is no point."""
        cluster, unbound = self._cluster, []
        if pod.uid not in self._pending or pod.uid in cluster.doomed:
            raise VolumeError(f"{pod} was deleted or preempted")
        if pod.node_name not in cluster.nodes.by_name:
            raise VolumeError(f"node {pod.node_name} is gone")
        for name, volume_name in pod.picks:
            claim = self._claim(pod, name)
            volume = self._storage.volumes.get(claim.volume_name) if claim.is_bound else None
            if volume is None:
                self._check_under_way(claim, volume_name, pod.node_name, written_over[claim.key])
                unbound.append(name)
            elif not within(cluster.nodes, volume.reach)[cluster.rows.by_name[pod.node_name]]:
                raise VolumeError(f"claim {name} got volume {volume.name}, which is out of reach")
        return unbound

    def _check_under_way(
        self, claim: Claim, volume_name: str, node: str, written_over: str
    ) -> None:
        name, volume = claim.key[1], self._storage.volumes.get(volume_name)
        if claim.is_bound:
            return  # its volume has not been seen yet
        if not volume_name:
            if claim.version != written_over and claim.selected_node != node:
                raise VolumeError(f"the provisioner of claim {name} gave up on this node")
        elif not volume or (volume.version != written_over and not volume.is_promised_to(claim)):
            raise VolumeError(f"volume {volume_name} is no longer there for claim {name}")

    def _claim(self, pod: Pod, name: str) -> Claim:
        if claim := self._storage.claims.get((pod.namespace, name)):
            return claim
        raise VolumeError(f"claim {name} is gone")
