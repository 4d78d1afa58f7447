"""Lists a cluster's objects, page by page."""

import asyncio
from collections.abc import AsyncIterator, Callable
from http import HTTPStatus

import msgspec

from berth.errors import UserError
from berth.kube import nesting
from berth.kube.client import Api, ApiError, open_api
from berth.kube.leaders import read_leaders
from berth.kube.webhook_state import read_withdrawn
from berth.model import kinds
from berth.model.kinds import Kind
from berth.offline.input.cluster_read import ClusterRead
from berth.offline.input.document import Document, Json, cause_of

_PAGE_SIZE = "1000"
_TIMEOUT_SECONDS = 120.0

Take = Callable[[Document], None]
Note = Callable[[str], None]


class NotAllowed(UserError):
    """The user may not list all nodes or all pods, as is usual for a tenant."""


class _Page(msgspec.Struct):
    metadata: Json
    items: list[msgspec.Raw] | None = None
    """Each is decoded alone, so that one that cannot be does not take the page with it."""


_decode_page = msgspec.json.Decoder(_Page).decode
_decode_object = msgspec.json.Decoder(dict).decode


def read_cluster(kubeconfig: str | None, context: str | None, take: Take, note: Note) -> str:
    """Returns the context's namespace. Each object that cannot be read gets a note.

    The last document is a `ClusterRead`.
    """
    return asyncio.run(_read(kubeconfig, context, take, note))


async def _read(kubeconfig: str | None, context: str | None, take: Take, note: Note) -> str:
    unread = {}
    async with open_api(kubeconfig, context) as api:
        for kind in kinds.READ:
            try:
                await _list_any_version(api, kind, take, note)
            except ApiError as error:
                if error.status == HTTPStatus.NOT_FOUND and kind.optional:
                    continue
                is_vital = kind in (kinds.NODES, kinds.PODS)
                is_denied = error.status == HTTPStatus.FORBIDDEN
                is_down = error.status == HTTPStatus.SERVICE_UNAVAILABLE and kind.optional
                if is_vital or not (is_denied or is_down):
                    where = f"{kind} at {api.connection.server}"
                    advice = (
                        "it takes the right to list them" if is_denied else "check the kubeconfig"
                    )
                    failure = NotAllowed if is_denied else UserError
                    raise failure(f"cannot list {where} ({error}); {advice}") from error
                if await is_served(api, kind):
                    unread[str(kind)] = str(error)
        take(ClusterRead(await read_leaders(api), unread, await read_withdrawn(api)).document())
        return api.connection.namespace


async def is_served(api: Api, kind: Kind) -> bool:
    """Whether the cluster may have the kind. RBAC also refuses to list one that it has not."""
    for each in kind.in_each_version if kind.optional else ():
        try:
            resources = (await api.get(each.group_path)).get("resources") or ()
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                return True
        else:
            if any(resource.get("name") == kind.plural for resource in resources):
                return True
    return not kind.optional


async def _list_any_version(api: Api, kind: Kind, take: Take, note: Note) -> None:
    *others, last = kind.in_each_version
    for each in others:
        try:
            return await _list(api, each, take, note)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
    return await _list(api, last, take, note)


async def _list(api: Api, kind: Kind, take: Take, note: Note) -> None:
    async for document in listed(api, kind, note):
        take(document)


async def listed(api: Api, kind: Kind, note: Note, namespace: str = "") -> AsyncIterator[Document]:
    header, query = {"apiVersion": kind.api_version, "kind": kind.name}, {"limit": _PAGE_SIZE}
    while True:
        reply = await api.send("GET", kind.path(namespace), query=query, timeout=_TIMEOUT_SECONDS)
        page = nesting.decoded(_decode_page, reply)
        for raw in page.items or ():
            try:
                body: Json = header | nesting.decoded(_decode_object, raw)
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                note(f"The result leaves out one of the {kind}: {cause_of(error)}")
            else:
                body.get("metadata", {}).pop("managedFields", None)  # Anyone can make it deep.
                yield Document(body, "the cluster")
        if not (token := page.metadata.get("continue")):
            return
        query["continue"] = token
