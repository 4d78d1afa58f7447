"""Trims the lists and watches that kopf reads, since its decoder is slow and has no depth limit.

It replaces `json` and `content` of a response, which kopf's API does not cover. So pyproject.toml
allows only the version that tests/cli/test_kopf_assumptions.py has passed with.
"""

from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any, cast

import aiohttp
import msgspec

from berth.kube import nesting
from berth.kube.client import Json, split_lines
from berth.model import wire
from berth.model.kinds import PODS, Kind


class _Scheduler(wire.Wire, frozen=True):
    scheduler_name: str = ""


class _LeftPod(wire.Wire, frozen=True):
    metadata: wire.Identity
    spec: _Scheduler


class _Added(msgspec.Struct, tag="ADDED"):
    object: wire.Pod


class _Modified(_Added, tag="MODIFIED"):
    pass


class _Deleted(msgspec.Struct, tag="DELETED"):
    object: _LeftPod


class _Page(msgspec.Struct):
    kind: str = ""
    api_version: str = msgspec.field(default="", name="apiVersion")
    metadata: Json = {}
    items: list[msgspec.Raw] | None = None


_decode_page = msgspec.json.Decoder(_Page).decode
_decode_pod = msgspec.json.Decoder(wire.Pod).decode
_decode_pod_event = msgspec.json.Decoder(_Added | _Modified | _Deleted).decode


def trim(response: aiohttp.ClientResponse, kind: Kind) -> None:
    """Of a pod, kopf gets the fields in use, and only its name once it has left the watch."""
    event, item = (_pod_event, _listed_pod) if kind is PODS else (nesting.shallow, _listed)
    response.content = cast(aiohttp.StreamReader, _TrimmedWatch(response.content, event))
    cast(Any, response).json = partial(_trimmed_page, response, item)


class _TrimmedWatch:
    def __init__(self, content: aiohttp.StreamReader, trimmed: Callable[[bytes], bytes]) -> None:
        self._content = content
        self._trimmed = trimmed

    def __getattr__(self, name: str) -> Any:
        return getattr(self._content, name)

    async def iter_chunked(self, size: int) -> AsyncIterator[bytes]:
        async for lines in split_lines(self._content.iter_chunked(size)):
            yield b"\n".join([*map(self._trimmed, lines), b""])


async def _trimmed_page(
    response: aiohttp.ClientResponse, trimmed: Callable[[msgspec.Raw], Json]
) -> Json:
    page = nesting.decoded(_decode_page, await response.read())
    head = {"kind": page.kind, "apiVersion": page.api_version, "metadata": page.metadata}
    return head | {"items": list(map(trimmed, page.items or ()))}


def _pod_event(line: bytes) -> bytes:
    try:
        return msgspec.json.encode(nesting.decoded(_decode_pod_event, line))
    except ValueError:  # It is a bookmark or an error, or a pod whose handler will report it.
        return nesting.shallow(line)


def _listed_pod(item: msgspec.Raw) -> Json:
    try:
        return cast(Json, msgspec.to_builtins(nesting.decoded(_decode_pod, item)))
    except ValueError:
        return _listed(item)


def _listed(item: msgspec.Raw) -> Json:
    found: Json = nesting.decoded(msgspec.json.decode, item)
    found["metadata"].pop("managedFields", None)
    return found
