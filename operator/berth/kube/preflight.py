"""Finds what would stop the operator before it starts, and says what to do about it."""

import asyncio
import logging
from collections.abc import Sequence
from http import HTTPStatus
from typing import NamedTuple

import msgspec

from berth.errors import UserError
from berth.kube.client import Api, ApiError
from berth.model.kinds import Kind

log = logging.getLogger(__name__)

_REACH_SECONDS = 10.0
_POLL_SECONDS = 1.0
# Each takes a connection, and a TLS handshake costs more than a review.
_REVIEWS_AT_ONCE = 8
_REVIEWS = Kind("authorization.k8s.io", "v1", "selfsubjectaccessreviews", "SelfSubjectAccessReview")


class Permission(NamedTuple):
    """One RBAC verb on one resource."""

    verb: str
    kind: Kind
    subresource: str = ""
    namespace: str = ""
    name: str = ""

    @property
    def target(self) -> str:
        what = "/".join(filter(None, [str(self.kind), self.subresource]))
        return f"{what} in namespace {self.namespace}" if self.namespace else what


async def check(api: Api, crds: Sequence[Kind], permissions: Sequence[Permission]) -> None:
    """Raises UserError unless the server answers, serves the CRDs and grants the permissions."""
    server = api.connection.server
    try:
        await api.send("GET", "/api", timeout=_REACH_SECONDS)
        absent = [crd for crd in crds if not await is_served(api, crd)]
        allowed = await _are_allowed(api, permissions)
    except ApiError as error:
        if error.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            remedy = "log in again, or check the kubeconfig's user"
            if server.startswith("http:"):
                remedy = "none are sent over http://, so give the kubeconfig an https:// server"
            raise UserError(
                f"the API server at {server} does not accept the credentials ({error}); {remedy}"
            ) from error
        raise UserError(
            f"cannot reach the API server at {server} ({error}); "
            "check that the cluster is up and that the kubeconfig points to it"
        ) from error
    if absent:
        raise UserError(
            f"the CRDs are not installed ({', '.join(map(str, absent))}); "
            "run `berth crds | kubectl apply --server-side -f -`"
        )
    missing: dict[str, list[str]] = {}
    for permission, is_allowed in zip(permissions, allowed, strict=True):
        if not is_allowed:
            missing.setdefault(permission.target, []).append(permission.verb)
    if missing:
        listed = ", ".join(f"{'/'.join(verbs)} {target}" for target, verbs in missing.items())
        raise UserError(f"missing rights: {listed}; grant the RBAC roles in manifests/rbac.yaml")


async def is_served(api: Api, kind: Kind) -> bool:
    try:
        discovery = await api.get(kind.group_path)
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            return False
        raise
    return any(each["name"] == kind.plural for each in discovery.get("resources", []))


async def until_served(api: Api, crds: Sequence[Kind]) -> None:
    for crd in crds:
        logged = ""
        while problem := await why_unserved(api, crd):
            if problem != logged:
                log.warning("waiting for the CRD %s: %s", crd, logged := problem)
            await asyncio.sleep(_POLL_SECONDS)


async def why_unserved(api: Api, crd: Kind) -> str:
    try:
        return "" if await is_served(api, crd) else "it is not installed"
    except ApiError as error:
        return str(error)


async def _are_allowed(api: Api, permissions: Sequence[Permission]) -> list[bool]:
    slots = asyncio.Semaphore(_REVIEWS_AT_ONCE)

    async def review(permission: Permission) -> bool:
        async with slots:
            return await _is_allowed(api, permission)

    return await asyncio.gather(*map(review, permissions))


async def _is_allowed(api: Api, permission: Permission) -> bool:
    verb, kind, subresource, namespace, name = permission
    attributes = {
        "verb": verb,
        "group": kind.group,
        "resource": kind.plural,
        "subresource": subresource,
        "namespace": namespace,
        "name": name,
    }
    reply = await api.send("POST", _REVIEWS.path(), {"spec": {"resourceAttributes": attributes}})
    return bool(msgspec.json.decode(reply)["status"]["allowed"])
