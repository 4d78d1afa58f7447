"""Which resources are GPUs, and how many of a node's free ones are stranded."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from berth.model.devices.slices import class_resource
from berth.model.pod import Pod
from berth.model.quantity import CPU, MEMORY, PODS, is_extended
from berth.model.requests import Amounts, Requests

_ACCELERATOR = re.compile(r"gpu|/mig-|/(tpu|neuron|gaudi)$", re.IGNORECASE)
# Sharing plugins also offer a GPU's memory or compute time, in units that are not devices.
_PART_OF_ONE = re.compile(r"/.*(mem|core|percent|ratio|tiles|monitoring)", re.IGNORECASE)
_DRIVER_OR_CLASS = re.compile(r"gpu|(^|[.-])(mig|tpu|neuron|gaudi)([.-]|$)", re.IGNORECASE)
_CLASS_SUFFIX = class_resource("")
# What a GPU is taken to need beside it while no pod asks for one.
_ASSUMED_NEEDS = {CPU: 1000.0, MEMORY: 2.0**30}


class Gpus(NamedTuple):
    """A number of GPUs by state."""

    used: int = 0
    held: int = 0
    """Kept for a pod that is not there yet."""
    stranded: int = 0
    free: int = 0
    excess: int = 0
    """The part of `used` that overcommitted nodes do not have."""

    @property
    def total(self) -> int:
        return self.used + self.held + self.stranded + self.free - self.excess


def added_up(counts: Iterable[Gpus]) -> Gpus:
    return Gpus(*map(sum, zip(*counts, strict=True)))


def is_gpu(resource: str) -> bool:
    """Whether it is a resource that containers request, and counts GPUs."""
    if resource.endswith(_CLASS_SUFFIX):
        return False
    is_accelerator = is_extended(resource) and _ACCELERATOR.search(resource)
    return bool(is_accelerator) and not _PART_OF_ONE.search(resource)


def names_a_gpu(driver_or_class: str) -> bool:
    return bool(_DRIVER_OR_CLASS.search(driver_or_class))


def claimed(devices: Amounts, classes: Collection[str]) -> int:
    return sum(count for resource, count in devices if resource in classes)


def gpus_of(demand: Requests, classes: Collection[str]) -> int:
    """A request that a DeviceClass serves is among the devices too, and counts once."""
    plain = sum(count for name, count in demand.requests if is_gpu(name))
    return max(plain, claimed(demand.devices, classes))


def as_asked(charged: Amounts, pods: Iterable[Pod]) -> Amounts:
    """Leaves out the pod slot, and devices that only stand for a plain request."""
    has_claims = any(pod.claims_in_spec for pod in pods)
    own = (each for each in charged if has_claims or not each[0].endswith(_CLASS_SUFFIX))
    return tuple(each for each in own if each[0] != PODS and each[1])


def typical_needs(gpus_by_shape: Mapping[Amounts, int], gpu: str) -> dict[str, float]:
    """Returns the median CPU and memory that pods ask for beside each of these GPUs."""
    if not gpus_by_shape:
        return _ASSUMED_NEEDS
    needs = {}
    for resource in (CPU, MEMORY):
        ratios: Counter[float] = Counter()
        for shape, gpus in gpus_by_shape.items():
            asked = dict(shape)
            ratios[asked.get(resource, 0) / asked[gpu]] += gpus
        needs[resource] = _median(ratios)
    return needs


def usable(
    gpu: str, allocatable: Mapping[str, int], free: Mapping[str, int], needs: Mapping[str, float]
) -> int:
    """Returns how many of a node's free GPUs have enough CPU and memory left beside them."""
    count = free[gpu] if free.get(PODS, 0) > 0 else 0
    for resource, typical in needs.items():
        # No more than the node's own ratio is asked of it, so that an empty node strands nothing.
        left, size = free.get(resource, 0), allocatable.get(resource, 0)
        by_own_ratio = left * allocatable[gpu] // size if size else count
        count = min(count, max(by_own_ratio, int(left // max(typical, 1))))
    return count


def _median(weights: Mapping[float, int]) -> float:
    left = sum(weights.values()) / 2
    for value in sorted(weights):
        left -= weights[value]
        if left <= 0:
            break
    return value
