"""Makes and deletes the ProvisioningRequests of gangs, with their PodTemplates."""

import asyncio
from collections.abc import Collection
from functools import partial
from http import HTTPStatus

import msgspec

from berth.kube.client import NO_REPLY, Api, ApiError, Json
from berth.kube.workqueue.write_queue import WriteQueue
from berth.model import wire
from berth.model.kinds import (
    POD_GROUPS_BY_API_GROUP,
    POD_TEMPLATES,
    PROVISIONING_REQUESTS,
    Key,
    Kind,
)
from berth.model.policy import Policy
from berth.model.provisioning import (
    ATTEMPT_ANNOTATION,
    GROUP_ANNOTATION,
    GROUP_UID_LABEL,
    Owner,
    Request,
    read_record,
)
from berth.planner import results
from berth.planner.provisioning.provisioner import RequestWrite

_NO_CRD = (
    f"the cluster has no CRD {PROVISIONING_REQUESTS}. Install it, and run cluster-autoscaler with"
    " --enable-provisioning-requests"
)


class _List(msgspec.Struct):
    items: list[wire.Object]


class RequestWriter:
    """Each write starts from what the API server has, so it can follow a crash at any point."""

    def __init__(self, api: Api, report: results.Report, names: Collection[str]) -> None:
        self._api = api
        self._report = report
        self._names = names
        self._has_looked = False
        # Pods wait for these writes, so they do not yield to Bindings as statuses do.
        unthrottled = asyncio.Event()
        unthrottled.set()
        # With one worker for each namespace, no gang's writes overlap.
        self._writes = WriteQueue(unthrottled, workers=1, faults=api.faults)

    def submit(self, write: RequestWrite) -> None:
        ref = write.owner.ref
        self._writes.put(write.owner, partial(self._write, *write), Key(ref.namespace, ref.name))

    def policy_changed(self, policy: Policy | None) -> None:
        """Looks for leftovers once, and only in a cluster that uses provisioning."""
        if policy and policy.provisioning and not self._has_looked:
            self._has_looked = True
            self._writes.put("leftovers", self._find_leftovers)

    async def run(self) -> None:
        await self._writes.run()

    async def _find_leftovers(self) -> None:
        """The last leader may have stopped between the templates and their request."""
        for template in await self._list(POD_TEMPLATES, None):
            if record := read_record(template):
                owner = record[0]
                about = Key(owner.ref.namespace, owner.ref.name)
                self._writes.put((owner, "leftovers"), partial(self._tidy, owner), about)

    async def _tidy(self, owner: Owner) -> None:
        if not await self._list(PROVISIONING_REQUESTS, owner):
            await self._delete(POD_TEMPLATES, await self._list(POD_TEMPLATES, owner))

    async def _write(self, owner: Owner, request: Request | None) -> None:
        try:
            await self._replace(owner, request)
        except ApiError as error:
            if request is None or error.status == NO_REPLY:
                raise
            self._report(results.RequestRefused(request, str(error)))
            await self._tidy(owner)

    async def _replace(self, owner: Owner, request: Request | None) -> None:
        stored = await self._list(PROVISIONING_REQUESTS, owner)
        staying = filter(
            None, (read_record(each) for each in stored if not each.deletion_timestamp)
        )
        if request and any(each.number >= request.attempt.number for _, each in staying):
            return  # the watch is behind
        # The old request goes first, or the autoscaler could buy the nodes twice.
        await self._delete(PROVISIONING_REQUESTS, stored)
        await self._delete(POD_TEMPLATES, await self._list(POD_TEMPLATES, owner))
        if request:
            await self._create(request)

    async def _create(self, request: Request) -> None:
        namespace = request.owner.ref.namespace
        names = [f"{request.name}-{at}" for at in range(len(request.pod_sets))]
        spec = {
            "provisioningClassName": request.class_name,
            "parameters": request.parameters,
            "podSets": [
                {"count": count, "podTemplateRef": {"name": name}}
                for name, (count, _) in zip(names, request.pod_sets, strict=True)
            ],
        }
        body = manifest_of(PROVISIONING_REQUESTS, request.name, request) | {"spec": spec}
        path = PROVISIONING_REQUESTS.path(namespace)
        try:
            await self._api.send("POST", path, body, query={"dryRun": "All"})
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                raise ApiError(error.status, _NO_CRD) from error
            raise
        # The autoscaler fails a request whose templates are not there yet.
        for name, (_, template) in zip(names, request.pod_sets, strict=True):
            made = manifest_of(POD_TEMPLATES, name, request) | {"template": template}
            await self._api.send("POST", POD_TEMPLATES.path(namespace), made)
        await self._api.send("POST", path, body)

    async def _list(self, kind: Kind, owner: Owner | None) -> list[wire.Metadata]:
        """Returns what this Berth has made for one PodGroup, or for all."""
        query = {"labelSelector": f"{GROUP_UID_LABEL}={owner.uid}" if owner else GROUP_UID_LABEL}
        try:
            reply = await self._api.send(
                "GET", kind.path(owner.ref.namespace if owner else ""), query=query
            )
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return []
        found = [each.metadata for each in msgspec.json.decode(reply, type=_List).items]
        return [
            m
            for m in found
            if (record := read_record(m)) and record[1].scheduler_name in self._names
        ]

    async def _delete(self, kind: Kind, objects: list[wire.Metadata]) -> None:
        for each in objects:
            try:
                options = {"preconditions": {"uid": each.uid}}
                await self._api.send("DELETE", kind.path(each.namespace, each.name), options)
            except ApiError as error:
                if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                    raise


def manifest_of(kind: Kind, name: str, request: Request) -> Json:
    ref, uid = request.owner
    group = POD_GROUPS_BY_API_GROUP[ref.api_group]
    metadata = {
        "name": name,
        "labels": request.owner.labels,
        "annotations": {
            GROUP_ANNOTATION: f"{ref.api_group}/{ref.name}",
            ATTEMPT_ANNOTATION: msgspec.json.encode(request.attempt).decode(),
        },
        "ownerReferences": [
            {"apiVersion": group.api_version, "kind": group.name, "name": ref.name, "uid": uid}
        ],
    }
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}
