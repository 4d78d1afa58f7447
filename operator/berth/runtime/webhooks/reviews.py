"""Reads each AdmissionReview, and puts it to the planner."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import msgspec
from msgspec import structs

from berth.kube import nesting
from berth.kube.client import Api, ApiError
from berth.model import kinds, wire
from berth.model.devices import wire as device_wire
from berth.model.devices.claims import read_claim
from berth.model.pod import Lifetime, Pod, read_pod
from berth.planner.other_schedulers.room_check import Denial
from berth.planner.scheduler import Scheduler
from berth.runtime import clock
from berth.runtime.inbox import Inbox
from berth.runtime.webhooks.configurations import DEFAULT_SCHEDULER, Hook

PROBE_ANSWER = "the webhooks of Berth are reachable"

# This leaves a standby the time to pass the answer on before the API server gives up.
_DEADLINE_SECONDS = 1.5
# A controller may make a pod before our watch shows its workload or its namespace.
_WATCH_LAG_SECONDS = 1.0
_POLL_SECONDS = 0.01


class Request(wire.Wire, frozen=True):
    uid: str
    namespace: str = ""
    dry_run: bool = False
    object: msgspec.Raw = msgspec.Raw(b"null")
    old_object: msgspec.Raw = msgspec.Raw(b"null")


class Answer(NamedTuple):
    result: str = "Allowed"
    """For the metric."""
    refusal: str = ""
    scheduler_name: str = ""
    """The one to give to the pod."""


UNCHECKED = Answer("Unchecked")


class _Target(wire.Wire, frozen=True):
    name: str = ""


class _Binding(wire.Object, frozen=True):
    target: _Target = _Target()


_decode_binding = msgspec.json.Decoder(_Binding).decode
_decode_claim = msgspec.json.Decoder(device_wire.Claim).decode
_decode_pod = msgspec.json.Decoder(wire.Pod).decode


class Reviews:
    def __init__(self, api: Api, scheduler: Scheduler, inbox: Inbox, own_name: str) -> None:
        self._api = api
        self._inbox = inbox
        self._room_check = scheduler.room_check
        self._routing = scheduler.routing
        self._routed = Answer("Routed", scheduler_name=own_name)

    async def as_standby(self, hook: Hook, request: Request) -> Answer | None:
        """Answers what takes no Queue and no books, which so goes on while nobody leads."""
        if hook in (Hook.OPT_IN, Hook.ROUTING):
            answer = await self._route(hook, request, patience=0)
            return answer if answer is self._routed else None
        return None

    async def as_leader(self, hook: Hook, request: Request) -> Answer:
        deadline = asyncio.get_running_loop().time() + _DEADLINE_SECONDS
        match hook:
            case Hook.PROBE:
                return Answer("Reached", PROBE_ANSWER)
            case Hook.OPT_IN | Hook.ROUTING:
                return await self._route(hook, request, patience=_WATCH_LAG_SECONDS)
            case Hook.BINDINGS:
                return await self._binding(request, deadline)
            case Hook.DEVICES:
                return await self._allocation(request, deadline)
            case Hook.LIMITS:
                return await self._growth(request, deadline)

    async def _route(self, hook: Hook, request: Request, *, patience: float) -> Answer:
        pod = _pod_in(request.object, request.namespace)
        is_left_alone = pod.namespace in self._room_check.system_namespaces or pod.node_name
        if is_left_alone or pod.scheduler_name != DEFAULT_SCHEDULER:
            return Answer()
        if pod.lifetime is Lifetime.DAEMON:
            return Answer()
        until = clock.stopwatch() + patience
        while (must_see := hook is Hook.OPT_IN or self._routing.must_see(pod)) is None:
            if clock.stopwatch() >= until:
                return UNCHECKED
            await asyncio.sleep(_POLL_SECONDS)
        return self._routed if must_see else Answer()

    async def _binding(self, request: Request, deadline: float) -> Answer:
        binding, room = nesting.decoded(_decode_binding, bytes(request.object)), self._room_check
        meta, node = binding.metadata, binding.target.name
        pod = await self._pending_pod(request.namespace, meta.name, meta.uid, deadline)
        if pod is None or not node:
            return UNCHECKED
        check = partial(room.check_binding, pod, node)
        return await self._judge(request, check, partial(room.count_binding, pod, node), deadline)

    async def _allocation(self, request: Request, deadline: float) -> Answer:
        found, room = nesting.decoded(_decode_claim, bytes(request.object)), self._room_check
        key, claim, pod = (request.namespace, found.metadata.name), read_claim(found), None
        if claim.allocated is None:
            return Answer()
        if claim.reserved_for and claim.is_for_pods:
            consumer = found.status.reserved_for[-1]
            pod = await self._pending_pod(request.namespace, consumer.name, consumer.uid, deadline)
        check = partial(room.check_allocation, key, claim, pod)
        count = partial(room.count_allocation, key, claim, pod)
        return await self._judge(request, check, count, deadline)

    async def _growth(self, request: Request, deadline: float) -> Answer:
        pod, room = _pod_in(request.object, request.namespace, as_asked=True), self._room_check
        is_new = bytes(request.old_object) == b"null"
        old = None if is_new else _pod_in(request.old_object, request.namespace)
        if is_new and not pod.node_name:
            return Answer()
        count = partial(room.count_growth, pod, old)
        return await self._judge(request, lambda _: room.check_growth(pod, old), count, deadline)

    async def _pending_pod(self, space: str, name: str, uid: str, deadline: float) -> Pod | None:
        """The other scheduler's watch may be ahead of ours."""
        if (pod := self._room_check.pending_pod(uid)) and pod.namespace == space:
            return pod
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout_at(deadline):
                pod = _pod_in(await self._api.send("GET", kinds.PODS.path(space, name)), space)
                return pod if uid in ("", pod.uid) else None
        return None

    async def _judge(
        self,
        request: Request,
        check: Callable[[float], Denial | None],
        count: Callable[[float], None],
        deadline: float,
    ) -> Answer:
        """If a decision outlasts the deadline, the request goes through and is counted after it."""
        is_overdue = False

        def judge() -> Answer | None:
            if not self._room_check.is_ready:
                return None
            now = clock.now()
            if not is_overdue and (denial := check(now)):
                return Answer(denial.ground, f"Berth's room check: {denial.message}")
            if not request.dry_run:
                count(now)
            return Answer()

        try:
            async with asyncio.timeout_at(deadline):
                while (answer := await self._inbox.ask(judge)) is None:
                    await asyncio.sleep(_POLL_SECONDS)
                return answer
        except TimeoutError:
            return UNCHECKED
        finally:
            is_overdue = True


def _pod_in(content: msgspec.Raw | bytes, namespace: str, *, as_asked: bool = False) -> Pod:
    """With `as_asked`, an earlier resize that the kubelet has refused does not hide this one."""
    found = nesting.decoded(_decode_pod, bytes(content))
    status = structs.replace(found.status, conditions=()) if as_asked else found.status
    metadata = structs.replace(found.metadata, namespace=namespace)
    return read_pod(structs.replace(found, metadata=metadata, status=status))
