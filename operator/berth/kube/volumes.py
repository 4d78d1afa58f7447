"""The two writes by which a scheduler starts the binding of a claim."""

from berth.kube.api import MERGE_PATCH, Api
from berth.kube.resources import CLAIMS, VOLUMES
from berth.model.storage import SELECTED_NODE, Claim, Volume


async def promise(api: Api, volume: Volume, claim: Claim) -> None:
    """Fails with 409 if the volume has changed, so it can never take one from another claim."""
    namespace, name = claim.key
    reference = {"apiVersion": "v1", "kind": CLAIMS.kind, "namespace": namespace, "name": name}
    annotations = {"pv.kubernetes.io/bound-by-controller": "yes"}
    patch = {
        "metadata": {"resourceVersion": volume.version, "annotations": annotations},
        "spec": {"claimRef": reference | {"uid": claim.uid}},
    }
    await api.send("PATCH", VOLUMES.path(name=volume.name), patch, content_type=MERGE_PATCH)


async def select_node(api: Api, claim: Claim, node: str) -> None:
    patch = {"metadata": {"resourceVersion": claim.version, "annotations": {SELECTED_NODE: node}}}
    await api.send("PATCH", CLAIMS.path(*claim.key), patch, content_type=MERGE_PATCH)
