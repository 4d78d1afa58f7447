"""Changes the finalizers of a ResourceClaim, also where JSON cannot.

A claim's spec is immutable, and the server compares its opaque parameters byte for byte. Any
request in JSON sorts their keys or drops their spaces, and is refused. Protobuf leaves them alone.
"""

from collections.abc import Callable, Mapping
from functools import cache
from http import HTTPStatus
from typing import Any

from berth.kube.client import MERGE_PATCH, STRATEGIC_PATCH, Api, ApiError

_PROTOBUF = "application/vnd.kubernetes.protobuf"
_MAGIC = b"k8s\0"
# The fields of runtime.Unknown and ObjectMeta that are changed. The others pass through unread.
_SCHEMA = """
name: "finalizers.proto"
message_type {
  name: "Envelope"
  field {name: "object" number: 2 type: TYPE_MESSAGE type_name: "Object"}
}
message_type {
  name: "Object"
  field {name: "metadata" number: 1 type: TYPE_MESSAGE type_name: "Metadata"}
}
message_type {
  name: "Metadata"
  field {name: "uid" number: 5 type: TYPE_STRING}
  field {name: "version" number: 6 type: TYPE_STRING}
  field {name: "finalizers" number: 14 type: TYPE_STRING label: LABEL_REPEATED}
}
"""


async def add(
    api: Api, path: str, uid: str, finalizer: str, query: Mapping[str, str] | None
) -> bytes:
    """Returns the object as JSON, with the finalizer."""

    def change(metadata: Any) -> None:
        metadata.uid = uid or metadata.uid
        metadata.finalizers[:] = dict.fromkeys([*metadata.finalizers, finalizer])

    patch = {"uid": uid or None, "finalizers": [finalizer]}
    return await _write(api, path, patch, STRATEGIC_PATCH, change, query)


async def replace(api: Api, path: str, version: str, finalizers: list[str]) -> None:
    """Fails with a conflict unless the object still has this resourceVersion."""

    def change(metadata: Any) -> None:
        metadata.version = version
        metadata.finalizers[:] = finalizers

    patch = {"resourceVersion": version, "finalizers": finalizers}
    await _write(api, path, patch, MERGE_PATCH, change)


async def _write(
    api: Api,
    path: str,
    patch: object,
    patch_type: str,
    change: Callable[[Any], None],
    query: Mapping[str, str] | None = None,
) -> bytes:
    """A patch comes first, since it takes one request and suits most claims."""
    try:
        return await api.send(
            "PATCH", path, {"metadata": patch}, query=query, content_type=patch_type
        )
    except ApiError as error:
        if error.status != HTTPStatus.UNPROCESSABLE_ENTITY:
            raise
    stored = await api.send("GET", path, accept=_PROTOBUF)
    envelope = _envelope_type().FromString(stored.removeprefix(_MAGIC))
    change(envelope.object.metadata)
    body = _MAGIC + envelope.SerializeToString()
    return await api.send("PUT", path, body, query=query, content_type=_PROTOBUF)


@cache
def _envelope_type() -> Any:
    from google.protobuf import descriptor_pb2, message_factory, text_format

    schema = text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto())
    return message_factory.GetMessages([schema])["Envelope"]
