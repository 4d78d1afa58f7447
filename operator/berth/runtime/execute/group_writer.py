"""Makes the PodGroups of workloads, and keeps their specs in step."""

import asyncio
from functools import partial
from http import HTTPStatus

from berth.kube.client import MERGE_PATCH, Api, ApiError
from berth.kube.workqueue.write_queue import WriteQueue
from berth.model.kinds import POD_GROUPS, Key
from berth.planner import results
from berth.planner.gangs.made_groups import GroupWrite

_WORKERS = 8


class GroupWriter:
    """The planner asks again while the watch does not show a write, so none is retried here."""

    def __init__(self, api: Api, report: results.Report) -> None:
        self._api = api
        self._report = report
        # Pods wait for these writes, so they do not yield to Bindings as statuses do.
        unthrottled = asyncio.Event()
        unthrottled.set()
        self._writes = WriteQueue(unthrottled, workers=_WORKERS, faults=api.faults)

    def submit(self, write: GroupWrite) -> None:
        ref = write.workload.ref
        self._writes.put(ref, partial(self._write, write), Key(ref.namespace, ref.name))

    async def run(self) -> None:
        await self._writes.run()

    async def _write(self, write: GroupWrite) -> None:
        ref, body = write.workload.ref, write.workload.pod_group()
        try:
            if write.stored is None:
                await self._api.send("POST", POD_GROUPS.path(ref.namespace), body)
            elif write.is_deletion:
                path = POD_GROUPS.path(ref.namespace, ref.name)
                await self._api.send("DELETE", path, {"preconditions": {"uid": write.stored.uid}})
            else:
                # The UID keeps the patch off a user's PodGroup that has since taken the name.
                meta = {
                    "uid": write.stored.uid,
                    "ownerReferences": body["metadata"]["ownerReferences"],
                }
                topology = body["spec"].get("topology")
                cleared = topology and dict.fromkeys(("required", "preferred")) | topology
                parts = dict.fromkeys(("roles", "subGroups") if write.workload.framework else ())
                patch = {"metadata": meta, "spec": parts | body["spec"] | {"topology": cleared}}
                path = POD_GROUPS.path(ref.namespace, ref.name)
                await self._api.send("PATCH", path, patch, content_type=MERGE_PATCH)
        except ApiError as error:
            if error.status not in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
                self._report(results.GroupRefused(ref, str(error)))
