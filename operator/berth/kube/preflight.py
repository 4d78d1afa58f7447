"""Finds what would stop the operator before it starts, and says what to do about it."""

import asyncio
import logging
from collections.abc import Sequence
from http import HTTPStatus
from typing import NamedTuple

import msgspec

from berth.errors import UserError
from berth.kube.api import Api, ApiError
from berth.kube.resources import Resource

log = logging.getLogger(__name__)

_REACH_SECONDS = 10.0
_POLL_SECONDS = 1.0
_REVIEWS = Resource(
    "authorization.k8s.io", "v1", "selfsubjectaccessreviews", "SelfSubjectAccessReview"
)


class Right(NamedTuple):
    verb: str
    resource: Resource
    subresource: str = ""
    namespace: str = ""
    name: str = ""

    @property
    def target(self) -> str:
        what = "/".join(filter(None, [str(self.resource), self.subresource]))
        return f"{what} in namespace {self.namespace}" if self.namespace else what


async def check(api: Api, crds: Sequence[Resource], rights: Sequence[Right]) -> None:
    server = api.connection.server
    try:
        await api.send("GET", "/api", timeout=_REACH_SECONDS)
        absent = [crd for crd in crds if not await is_served(api, crd)]
        allowed = await asyncio.gather(*(_is_allowed(api, right) for right in rights))
    except ApiError as error:
        if error.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise UserError(
                f"the API server at {server} does not accept the credentials ({error}); "
                "log in again, or check the kubeconfig's user"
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
    for right, is_allowed in zip(rights, allowed, strict=True):
        if not is_allowed:
            missing.setdefault(right.target, []).append(right.verb)
    if missing:
        listed = ", ".join(f"{'/'.join(verbs)} {target}" for target, verbs in missing.items())
        raise UserError(f"missing rights: {listed}; grant the RBAC roles in manifests/rbac.yaml")


async def is_served(api: Api, resource: Resource) -> bool:
    try:
        discovery = await api.get(resource.group_path)
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            return False
        raise
    return any(each["name"] == resource.plural for each in discovery.get("resources", []))


async def until_served(api: Api, crds: Sequence[Resource]) -> None:
    for crd in crds:
        told = ""
        while problem := await _why_unserved(api, crd):
            if problem != told:
                log.warning("waiting for the CRD %s: %s", crd, told := problem)
            await asyncio.sleep(_POLL_SECONDS)


async def _why_unserved(api: Api, crd: Resource) -> str:
    try:
        return "" if await is_served(api, crd) else "it is not installed"
    except ApiError as error:
        return str(error)


async def _is_allowed(api: Api, right: Right) -> bool:
    attributes = right._asdict() | {
        "group": right.resource.group,
        "resource": right.resource.plural,
    }
    reply = await api.send("POST", _REVIEWS.path(), {"spec": {"resourceAttributes": attributes}})
    return bool(msgspec.json.decode(reply)["status"]["allowed"])
