"""`berth explain` for a user who may not list nodes: what the objects' own status says."""

import asyncio
from collections.abc import Sequence
from http import HTTPStatus
from urllib.parse import quote

import msgspec

from berth.errors import UserError
from berth.kube.client import Api, ApiError, open_api
from berth.kube.leaders import read_leaders
from berth.model import kinds, wire
from berth.model.gangs.membership import GroupRef
from berth.model.gangs.workload import group_of_controller, group_of_job_in_set, place_of
from berth.model.kinds import Kind
from berth.model.pod import Pod, read_pod
from berth.offline.controllers.ownership import selector_of
from berth.offline.explain.waiter import state_of
from berth.offline.input.cluster import listed
from berth.offline.input.cluster_read import ClusterRead
from berth.offline.input.document import Json
from berth.offline.input.inventory import Inventory
from berth.offline.situation import Situation
from berth.planner.gangs.messages import stopped

_ONLY_THE_STATUS = (
    "This is only what the status says. The nearest nodes and what would help take the right to"
    " list all nodes and pods."
)
_STATE_OF_A_PHASE = {
    "Scheduled": "Placed",
    "Running": "Placed",
    "Succeeded": "Finished",
    "Completed": "Finished",
    "Finished": "Finished",
    "Failed": "Finished",
}


class _GroupStatus(wire.Wire, frozen=True):
    phase: str = ""
    conditions: Sequence[wire.Condition] = ()


def explain_from_status(
    access: tuple[str | None, str | None], kind: Kind, namespace: str | None, name: str
) -> Json:
    """`access` is a kubeconfig and a context. Only the one namespace is read."""
    return asyncio.run(_explain(access, kind, namespace, name))


async def _explain(
    access: tuple[str | None, str | None], kind: Kind, namespace: str | None, name: str
) -> Json:
    async with open_api(*access) as api:
        inventory = Inventory(namespace or api.connection.namespace)
        inventory.cluster_read = ClusterRead(await read_leaders(api), {})
        reader = _Reader(api, inventory.namespace, Situation(inventory))
        try:
            answer = await reader.explain(kind, name)
        except ApiError as error:
            what = f"{kind.name} {name!r} in namespace {reader.namespace}"
            if error.status == HTTPStatus.NOT_FOUND:
                raise UserError(f"there is no {what}") from error
            raise UserError(f"cannot list nodes, nor read {what} ({error})") from error
        subject = f"{'pod' if kind is kinds.PODS else kind.name} {reader.namespace}/{name}"
        return (
            {"warnings": [], "subject": subject, "fromStatus": True, "policies": []}
            | reader.situation.as_json()
            | answer
            | {"notes": reader.notes}
        )


class _Reader:
    def __init__(self, api: Api, namespace: str, situation: Situation) -> None:
        self._api, self.namespace, self.situation = api, namespace, situation
        self.notes = [_ONLY_THE_STATUS]

    async def explain(self, kind: Kind, name: str) -> Json:
        if kind is kinds.POD_GROUPS:
            return await self._any_group(name)
        body = await self._get(kind, name)
        if kind is kinds.PODS:
            return await self._pod(read_pod(msgspec.convert(body, wire.Pod)))
        return await self._workload(kind, body)

    async def _get(self, kind: Kind, name: str) -> Json:
        *others, last = kind.in_each_version
        for each in others:
            try:
                return await self._api.get(each.path(self.namespace, quote(name, safe="")))
            except ApiError as error:
                if error.status != HTTPStatus.NOT_FOUND:
                    raise
        return await self._api.get(last.path(self.namespace, quote(name, safe="")))

    async def _pod(self, pod: Pod) -> Json:
        if pod.finished or (pod.terminating and not pod.node_name):
            return {"state": "Finished", "summary": "It has ended or is being deleted."}
        if pod.node_name:
            return {
                "state": "Placed",
                "node": pod.node_name,
                "summary": f"Its phase is {pod.phase}.",
            }
        mark = pod.scheduled_condition
        answer: Json = {"state": "Waiting", "summary": mark.message if mark else "It is gated."}
        if mark:
            answer |= {"reason": mark.reason, "message": mark.message}
        if unattended := self.situation.unattended([pod], would_be_placed=False):
            last = f" Its scheduler last said: {mark.message}" if mark else ""
            answer |= {"reason": unattended.reason, "summary": unattended.text + last}
        if pod.nominated_node:
            answer["preemption"] = (
                f"Room is held for it on {pod.nominated_node}, and pods are leaving."
            )
        made = place.gang if (place := place_of(pod)) else group_of_controller(pod)
        is_sure = bool(pod.group or pod.wants_gang)
        group = await self._group_of(pod.group or made, is_sure=is_sure)
        if not group and place and not is_sure:
            group = await self._group_of(group_of_job_in_set(pod, place), is_sure=False)
        return answer | group

    async def _group_of(self, ref: GroupRef | None, *, is_sure: bool) -> Json:
        """A workload may have no PodGroup, so only the lack of one that is named gets a note."""
        try:
            body = ref and await self._get(kinds.POD_GROUPS_BY_API_GROUP[ref.api_group], ref.name)
        except ApiError as error:
            self.notes += [f"{ref} cannot be read: {error}"] * is_sure
            return {}
        return {"group": {"subject": str(ref)} | _group_status(body)} if body else {}

    async def _any_group(self, name: str) -> Json:
        """Looks in Berth's own API group first, whose error is also the one to report."""
        errors = []
        for kind in kinds.POD_GROUPS_BY_API_GROUP.values():
            try:
                return _group_status(await self._get(kind, name))
            except ApiError as error:
                errors.append(error)
        raise errors[0]

    async def _workload(self, kind: Kind, body: Json) -> Json:
        pods = [
            pod
            for pod in await self._pods_of(kind, body)
            if pod.controller and not pod.finished and not pod.terminating
        ]
        placed = {str(pod): pod.node_name for pod in pods if pod.node_name}
        failures = [
            f"{each['message'].rstrip('.')}."
            for each in body.get("status", {}).get("conditions", ())
            if each["type"] == "ReplicaFailure" and each["status"] == "True" and each.get("message")
        ]
        sentences = [f"{len(placed):,} of its {len(pods):,} pod(s) have a node.", *failures]
        answer: Json = {"state": "Waiting" if failures else "Placed" if pods else "Finished"}
        if waiting := next((pod for pod in pods if not pod.node_name), None):
            answer = await self._pod(waiting) | {"explained": f"pod {waiting}"}
            sentences.append(f"For pod {waiting}: {answer['summary']}")
        elif not pods and _is_a_job(kind) and (why := stopped([kind.parse(body)])):
            answer |= {"state": state_of(why), "reason": why.reason}
            sentences.append(f"{why.message}.")
        elif not pods and _wants_pods(kind, body):
            answer["state"] = "Waiting"
            sentences.append("Its controller has made none; its events say why.")
        return answer | {"summary": " ".join(sentences), "members": placed}

    async def _pods_of(self, kind: Kind, body: Json) -> list[Pod]:
        documents = listed(self._api, kinds.PODS, self.notes.append, self.namespace)
        pods = [read_pod(msgspec.convert(each.body, wire.Pod)) async for each in documents]
        if kind not in kinds.FRAMEWORKS.values():
            selector = selector_of(kind, body)
            return [pod for pod in pods if selector.matches(pod.identity.labels)]
        top = kind.parse(body)
        parents = {top.ref}
        if wrapped := top.framework.wraps:
            below = listed(self._api, kinds.FRAMEWORKS[wrapped], self.notes.append, self.namespace)
            made = [kinds.FRAMEWORKS[wrapped].parse(each.body) async for each in below]
            parents |= {each.ref for each in made if each.owner and each.owner.uid == top.uid}
        return [pod for pod in pods if (place := place_of(pod)) and place.parent in parents]


def _is_a_job(kind: Kind) -> bool:
    return kind is kinds.JOBS or kind in kinds.FRAMEWORKS.values()


def _wants_pods(kind: Kind, body: Json) -> bool:
    if _is_a_job(kind):
        return bool(kind.parse(body).makes_pods)
    return bool(body["spec"].get("replicas"))


def _group_status(body: Json) -> Json:
    """Reads any project's PodGroup, whose schema may allow anything in its status."""
    try:
        status = msgspec.convert(body.get("status") or {}, _GroupStatus)
    except msgspec.ValidationError:
        status = _GroupStatus()
    told = [each for each in status.conditions if each.message]
    latest = next((each for each in told if each.type == "Scheduled"), told[-1] if told else None)
    sentences = [f"Its phase is {status.phase}."] * bool(status.phase) + (
        [latest.message] if latest else []
    )
    return {
        "state": _STATE_OF_A_PHASE.get(status.phase, "Waiting"),
        "summary": " ".join(sentences) or "It has no status yet.",
    } | ({"reason": latest.reason, "message": latest.message} if latest else {})
