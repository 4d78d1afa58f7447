"""The reasons in a pod's own manifest for which rebalancing must leave it where it is."""

from collections.abc import Iterator
from enum import StrEnum

from berth.model import wire
from berth.model.unsupported import unsupported_feature

MIRROR_ANNOTATION = "kubernetes.io/config.mirror"

SYSTEM_CRITICAL = 2_000_000_000


class EvictionBlocker(StrEnum):
    """Why a pod cannot be evicted. Each value completes a message such as "3 pod(s) ..."."""

    BOUND_TO_NODE = "of a DaemonSet or static"
    NO_CONTROLLER = "without a controller"
    CRITICAL = "system-critical"
    ANNOTATED = "annotated against eviction"
    RESPONDERS = "with evictionResponders"
    UNSUPPORTED = "with a volume or claim that Berth cannot place"
    OVER_LIMIT = "past one of Berth's limits"
    EPHEMERAL_VOLUME = "with an ephemeral volume"
    JOB = "of a Job, or that run to an end (see alsoMove)"
    LOCAL_STORAGE = "with local storage (see alsoMove)"


def is_job(owner: wire.OwnerReference) -> bool:
    """Whether the owner runs to an end, as an MPIJob does although its workers may never exit."""
    return owner.is_a("batch", "Job") or (owner.kind.endswith("Job") and owner.kind != "Job")


def read_eviction_blockers(
    pod: wire.Pod, owner: wire.OwnerReference | None, *, is_over_limit: bool
) -> tuple[EvictionBlocker, ...]:
    blockers = tuple(_eviction_blockers(pod, owner))
    return (EvictionBlocker.OVER_LIMIT, *blockers) if is_over_limit else blockers


def _eviction_blockers(
    pod: wire.Pod, owner: wire.OwnerReference | None
) -> Iterator[EvictionBlocker]:
    spec, annotations = pod.spec, pod.metadata.annotations
    is_bound = owner and (owner.is_a("apps", "DaemonSet") or owner.is_a("", "Node"))
    if is_bound or MIRROR_ANNOTATION in annotations:
        yield EvictionBlocker.BOUND_TO_NODE
    if owner is None:
        yield EvictionBlocker.NO_CONTROLLER
    elif spec.restart_policy != "Always" or spec.active_deadline_seconds or is_job(owner):
        yield EvictionBlocker.JOB
    if spec.priority >= SYSTEM_CRITICAL:
        yield EvictionBlocker.CRITICAL
    if annotations and _forbid_eviction(annotations):
        yield EvictionBlocker.ANNOTATED
    if spec.eviction_responders:
        yield EvictionBlocker.RESPONDERS
    if (spec.volumes or spec.resource_claims) and unsupported_feature(pod):
        yield EvictionBlocker.UNSUPPORTED
    if spec.volumes and any(volume.ephemeral for volume in spec.volumes):
        yield EvictionBlocker.EPHEMERAL_VOLUME
    if spec.volumes and any(volume.empty_dir or volume.host_path for volume in spec.volumes):
        yield EvictionBlocker.LOCAL_STORAGE


def _forbid_eviction(annotations: dict[str, str]) -> bool:
    return (
        "descheduler.alpha.kubernetes.io/prefer-no-eviction" in annotations
        or annotations.get("cluster-autoscaler.kubernetes.io/safe-to-evict", "true") != "true"
        or "karpenter.sh/do-not-disrupt" in annotations
        or "karpenter.sh/do-not-evict" in annotations
    )
