"""What is wrong with a pod's claims on every node alike."""

from berth.cluster.storage import Storage
from berth.model.pod import Pod
from berth.model.storage import Claim


def unusable_claim(pod: Pod, storage: Storage) -> str:
    """In kube-scheduler's words, and in its order. Empty if all are usable."""
    for name, is_ephemeral in pod.claims:
        if not is_ephemeral and (pod.namespace, name) not in storage.claims:
            return f'persistentvolumeclaim "{name}" not found'
    for name, is_ephemeral in pod.claims:
        if fault := _fault(pod, name, storage.claims.get((pod.namespace, name)), is_ephemeral):
            return fault
    claims = storage.claims_of(pod)
    if not all(claim.is_bound or _waits_for_pod(claim, storage) for claim in claims):
        return "pod has unbound immediate PersistentVolumeClaims"
    lost = (c.volume_name for c in claims if c.is_bound and c.volume_name not in storage.volumes)
    return next((f'persistentvolume "{name}" not found' for name in lost), "")


def _fault(pod: Pod, name: str, claim: Claim | None, is_ephemeral: bool) -> str:
    called = f'persistentvolumeclaim "{name}"'
    if claim is None:
        return f"waiting for ephemeral volume controller to create the {called}"
    if claim.is_lost:
        return f'{called} bound to non-existent persistentvolume "{claim.volume_name}"'
    if claim.is_leaving:
        return f"{called} is being deleted"
    if is_ephemeral and claim.owner_uid != pod.uid:
        return f"PVC {pod.namespace}/{name} was not created for pod {pod} (pod is not owner)"
    return ""


def _waits_for_pod(claim: Claim, storage: Storage) -> bool:
    found = storage.classes.get(claim.class_name)
    return found is not None and found.waits_for_pod and not claim.volume_name
