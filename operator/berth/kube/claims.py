"""Requests that allocate and reserve a ResourceClaim, take both back, or bind a volume.

Each write names the version that it has just read, and starts over on a conflict.
"""

import uuid
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from http import HTTPStatus
from typing import Any

import msgspec
from msgspec import structs

from berth.allocators.protocol import ClaimWrite, Patch
from berth.kube import finalizers, nesting
from berth.kube.client import FIELD_MANAGER, MERGE_PATCH, Api, ApiError, Json
from berth.model import wire
from berth.model.devices import wire as device_wire
from berth.model.devices.claims import EXTENDED_ANNOTATION, FINALIZER, Ask, Result, read_allocation
from berth.model.devices.slices import Reach
from berth.model.kinds import PODS, RESOURCE_CLAIMS, Key
from berth.model.pod import Pod
from berth.model.quantity import MEMORY, format_quantity

_ATTEMPTS = 8
_DRY_RUN = {"dryRun": "All"}
_NULL = msgspec.Raw(b"null")

_Query = Mapping[str, str] | None


class ClaimChanged(Exception):
    """The claim is no longer as the decision assumed."""


class _Config(wire.Wire, frozen=True):
    requests: Sequence[str] = ()
    opaque: msgspec.Raw = _NULL


class _Devices(wire.Wire, frozen=True):
    config: Sequence[_Config] = ()


class _Spec(wire.Wire, frozen=True):
    devices: _Devices = _Devices()


class _Status(wire.Wire, frozen=True):
    """What a driver or a tenant has written stays undecoded, and is sent back as it is."""

    allocation: msgspec.Raw = _NULL
    reserved_for: Sequence[device_wire.Consumer] = ()
    devices: msgspec.Raw = _NULL


class _Stored(wire.Object, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()

    @property
    def is_allocated(self) -> bool:
        return self.status.allocation != _NULL


_decode = msgspec.json.Decoder(_Stored).decode
_decode_allocation = msgspec.json.Decoder(device_wire.Allocation).decode


async def reserve(api: Api, write: ClaimWrite) -> None:
    """Allocates the claim unless it is, and reserves it for the pods."""
    if write.mappings is None:
        await _until_unopposed(lambda: _reserve(api, write))
        return
    await _put_status(api, write, await _create(api, write))
    await _tell_pod(api, write.pods[0], _extended_status(write))


async def rehearse(api: Api, write: ClaimWrite, *, has_failed: bool) -> None:
    """Sends the writes of `reserve` as dry runs.

    A status can be tried only on a claim that exists. So for a pod that has failed before, the
    claim for its extended resources is really made, without devices, and deleted again.
    """
    if write.mappings is None:
        await _until_unopposed(lambda: _rehearse(api, write))
        return
    (pod,) = write.pods
    if has_failed:
        try:
            await _put_status(api, write, await _create(api, write), _DRY_RUN)
        finally:
            await delete_extended(api, write.key, pod)
    else:
        await _create(api, write, _DRY_RUN)
    await _tell_pod(api, pod, _extended_status(write), _DRY_RUN)


async def send_patch(api: Api, change: Patch, *, dry_run: bool) -> None:
    kind, key, version, body = change
    versioned = {**body, "metadata": {**body.get("metadata", {}), "resourceVersion": version}}
    path, query = kind.path(key.namespace, key.name), _DRY_RUN if dry_run else None
    await api.send("PATCH", path, versioned, query=query, content_type=MERGE_PATCH)


async def release(
    api: Api, key: Key, uids: Callable[[], Collection[str]], *, keeps_allocation: bool = False
) -> None:
    """Takes these pods' reservations off the claim, and with the last one its allocation.

    `uids` is asked after each read, so that it can leave out a pod that has been placed since.
    """

    async def attempt() -> None:
        stored = await _read(api, key)
        if stored is None or (key.uid and stored.metadata.uid != key.uid):
            return
        gone, version = uids(), stored.metadata.resource_version
        staying = [each for each in stored.status.reserved_for if each.uid not in gone]
        if staying or keeps_allocation:
            if len(staying) < len(stored.status.reserved_for):
                await _patch_status(api, key, version, {"reservedFor": staying})
            return
        if stored.is_allocated:
            cleared = dict.fromkeys(["allocation", "reservedFor", "devices"])
            stored = await _patch_status(api, key, version, cleared)
        # This also outdates a write of the allocation that may still be on its way.
        if FINALIZER in stored.metadata.finalizers:
            others = [each for each in stored.metadata.finalizers if each != FINALIZER]
            await finalizers.replace(api, _path(key), stored.metadata.resource_version, others)

    await _until_unopposed(attempt)


async def delete_extended(api: Api, key: Key, pod: Pod) -> None:
    """Deletes the claim that was made for a pod's extended resources, and its trace in the pod."""
    stored = await _read(api, key)
    if stored and any(each.uid == pod.uid for each in stored.metadata.owner_references):
        await release(api, key._replace(uid=stored.metadata.uid), lambda: [pod.uid])
        options = {"preconditions": {"uid": stored.metadata.uid}}
        await _unless_gone(api.send("DELETE", _path(key), options))
    await _unless_gone(_tell_pod(api, pod, None))


async def _rehearse(api: Api, write: ClaimWrite) -> None:
    stored = await _protect(api, write, _DRY_RUN)
    # The victims may have the claim's devices or all of its reservations, until they are gone.
    status = structs.replace(stored.status, reserved_for=())
    await _put_status(api, write, structs.replace(stored, status=status), _DRY_RUN)


async def _protect(api: Api, write: ClaimWrite, query: _Query = None) -> _Stored:
    """Returns the claim, which gets the finalizer unless it has been allocated before."""
    path = _path(write.key)
    if write.allocated.is_stored:
        reply = await api.send("GET", path)
    else:
        # The status subresource would drop the finalizer. The reply serves as the read.
        reply = await finalizers.add(api, path, write.key.uid, FINALIZER, query)
    stored = nesting.decoded(_decode, reply)
    if stored.metadata.deletion_timestamp or write.key.uid not in ("", stored.metadata.uid):
        raise ClaimChanged(f"claim {write.key.name} has been deleted")
    return stored


async def _reserve(api: Api, write: ClaimWrite) -> None:
    stored = await _protect(api, write)
    if stored.is_allocated:
        found = read_allocation(nesting.decoded(_decode_allocation, stored.status.allocation))
        if found.results != write.allocated.results:
            raise ClaimChanged(f"claim {write.key.name} has been given other devices meanwhile")
    elif write.allocated.is_stored:
        raise ClaimChanged(f"claim {write.key.name} has lost its devices meanwhile")
    await _put_status(api, write, stored)


async def _put_status(api: Api, write: ClaimWrite, stored: _Stored, query: _Query = None) -> None:
    meta, status = stored.metadata, stored.status
    consumers = {each.uid: each for each in status.reserved_for}
    consumers |= {pod.uid: device_wire.Consumer("pods", pod.name, pod.uid) for pod in write.pods}
    allocation = status.allocation if stored.is_allocated else _allocation(write, stored)
    body = {
        "apiVersion": RESOURCE_CLAIMS.api_version,
        "kind": RESOURCE_CLAIMS.name,
        "metadata": {"name": meta.name, "uid": meta.uid, "resourceVersion": meta.resource_version},
        "status": {
            "allocation": allocation,
            "reservedFor": list(consumers.values()),
            "devices": status.devices,
        },
    }
    query = {"fieldManager": FIELD_MANAGER, **(query or {})}
    await api.send("PUT", _path(write.key, "status"), body, query=query)


def _allocation(write: ClaimWrite, stored: _Stored) -> Json:
    asks = {ask.name: ask for ask in write.spec.asks}
    results = write.allocated.results
    chosen = [asks[name] for name in dict.fromkeys(each.request for each in results)]
    devices = {
        "results": [_result(each, asks[each.request]) for each in results],
        "config": list(_config(write, chosen, stored.spec.devices.config)),
    }
    return {"devices": devices, "nodeSelector": _node_selector(write.allocated.reach)}


def _result(result: Result, ask: Ask) -> Json:
    body: Json = dict(zip(("driver", "pool", "device"), result.device, strict=True))
    body |= {"request": result.request, "tolerations": ask.tolerations}
    if result.is_admin:
        body["adminAccess"] = True
    if result.share is not None:
        consumed = {name: _quantity(amount) for name, amount in result.share}
        body |= {"shareID": str(uuid.uuid4()), "consumedCapacity": consumed}
    return body


def _quantity(thousandths: int) -> str:
    whole, rest = divmod(thousandths, 1000)
    return f"{thousandths}m" if rest else format_quantity(MEMORY, whole)


def _config(write: ClaimWrite, chosen: list[Ask], own: Sequence[_Config]) -> Iterator[Json]:
    """Yields each class's entries, and then those of the claim that apply to what was chosen."""
    for class_name in dict.fromkeys(ask.class_name for ask in chosen):
        requests = [ask.name for ask in chosen if ask.class_name == class_name]
        for entry in write.class_config.get(class_name, ()):
            yield {**entry, "source": "FromClass", "requests": requests}
    names = {name for ask in chosen for name in (ask.name, ask.request)}
    for each in own:
        if not each.requests or not names.isdisjoint(each.requests):
            yield {"source": "FromClaim", "requests": each.requests, "opaque": each.opaque}


def _node_selector(reach: Reach) -> object:
    by_name = device_wire.Requirement("metadata.name", "In", (reach.node,))
    terms = (device_wire.Term(match_fields=(by_name,)),) if reach.node else reach.terms
    return device_wire.NodeSelector(terms) if terms else None


def _extended(write: ClaimWrite) -> Json:
    (pod,) = write.pods
    owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid}
    requests = [
        {"name": ask.name, "exactly": {"deviceClassName": ask.class_name, "count": ask.count}}
        for ask in write.spec.asks
    ]
    return {
        "apiVersion": RESOURCE_CLAIMS.api_version,
        "kind": RESOURCE_CLAIMS.name,
        "metadata": {
            "name": write.key.name,
            "annotations": {EXTENDED_ANNOTATION: "true"},
            "ownerReferences": [owner | {"controller": True}],
            "finalizers": [FINALIZER],
        },
        "spec": {"devices": {"requests": requests}},
    }


async def _create(api: Api, write: ClaimWrite, query: _Query = None) -> _Stored:
    path = RESOURCE_CLAIMS.path(write.key.namespace)
    return _decode(await api.send("POST", path, _extended(write), query=query))


def _extended_status(write: ClaimWrite) -> Json:
    mappings = [
        {"containerName": container, "resourceName": resource, "requestName": request}
        for container, resource, request in write.mappings or ()
    ]
    return {"resourceClaimName": write.key.name, "requestMappings": mappings}


async def _tell_pod(api: Api, pod: Pod, status: Json | None, query: _Query = None) -> None:
    patch = {"metadata": {"uid": pod.uid}, "status": {"extendedResourceClaimStatus": status}}
    path = PODS.path(pod.namespace, pod.name, "status")
    reply = await api.send("PATCH", path, patch, query=query, content_type=MERGE_PATCH)
    if status and b'"extendedResourceClaimStatus"' not in reply:
        # The kubelet would start the pod without its devices.
        raise ClaimChanged("the API server does not have the feature DRAExtendedResource")


async def _read(api: Api, key: Key) -> _Stored | None:
    reply = await _unless_gone(api.send("GET", _path(key)))
    return nesting.decoded(_decode, reply) if reply else None


async def _patch_status(api: Api, key: Key, version: str, status: Json) -> _Stored:
    patch = {"metadata": {"resourceVersion": version}, "status": status}
    reply = await api.send("PATCH", _path(key, "status"), patch, content_type=MERGE_PATCH)
    return nesting.decoded(_decode, reply)


async def _until_unopposed(attempt: Callable[[], Awaitable[None]]) -> None:
    for left in reversed(range(_ATTEMPTS)):
        try:
            await attempt()
            return
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT or not left:
                raise


async def _unless_gone(request: Awaitable[Any]) -> Any:
    try:
        return await request
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
    return None


def _path(key: Key, subresource: str = "") -> str:
    return RESOURCE_CLAIMS.path(key.namespace, key.name, subresource)
