"""Extended resources that a DeviceClass serves, on nodes where no device plugin offers them."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

from berth.model.devices.claims import Ask, ClaimSpec
from berth.model.pod import Pod
from berth.model.requests import ExtendedRequest

_MAX_POD_NAME = 200


class Mapped(NamedTuple):
    """The request from which one container gets one extended resource."""

    container: str
    resource: str
    request: str


class ExtendedClaim(NamedTuple):
    spec: ClaimSpec
    mappings: tuple[Mapped, ...]


def extended_claim_name(pod: Pod) -> str:
    """It follows from the pod, so that a claim that was made before a crash is found again."""
    digest = blake2b(pod.uid.encode(), digest_size=4).hexdigest()
    return f"{pod.name[:_MAX_POD_NAME].rstrip('.-')}-extended-resources-{digest}"


def extended_claim(pod: Pod, classes: Mapping[str, str]) -> ExtendedClaim:
    """Returns the claim for those of the pod's resources that have a class here."""
    return _claim(pod.demand.extended, tuple(sorted(classes.items())))


@lru_cache(maxsize=64)
def _claim(
    requests: tuple[ExtendedRequest, ...], classes: Collection[tuple[str, str]]
) -> ExtendedClaim:
    asks: list[Ask] = []
    mappings = []
    for resource, class_name in classes:
        own = [(at, each) for at, each in enumerate(requests) if each.resource == resource]
        lasting = {
            at: Ask(f"request-{at}", class_name, each.amount)
            for at, each in own
            if each.keeps_running
        }
        asks += lasting.values()
        mappings += [
            Mapped(each.container, resource, lasting[at].name) for at, each in own if at in lasting
        ]
        # Kubernetes 1.34 lets a container have one request for a resource. An init container
        # borrows that of a container that starts after it, or else shares one with its kind.
        extra = 0
        for at, each in ((at, each) for at, each in own if at not in lasting):
            later = (
                ask for index, ask in lasting.items() if index > at and ask.count >= each.amount
            )
            lent = min(later, key=lambda ask: ask.count, default=None)
            name = lent.name if lent else f"init-{own[0][0]}"
            mappings.append(Mapped(each.container, resource, name))
            extra = extra if lent else max(extra, each.amount)
        if extra:
            asks.append(Ask(f"init-{own[0][0]}", class_name, extra))
    return ExtendedClaim(ClaimSpec(tuple((each,) for each in asks)), tuple(mappings))
