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
from berth.model.kinds import Key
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


class _Question(NamedTuple):
    """Both calls take the pending pod that it is about, if that exists, and the time."""

    check: Callable[[Pod | None, float], Denial | None]
    admit: Callable[[Pod | None, float], None]
    pod: Key | None = None


class _Target(wire.Wire, frozen=True):
    name: str = ""


class _Binding(wire.Object, frozen=True):
    target: _Target = _Target()


_decode_binding = msgspec.json.Decoder(_Binding).decode
_decode_claim = msgspec.json.Decoder(device_wire.Claim).decode
_decode_pod = msgspec.json.Decoder(wire.Pod).decode


class Reviews:
    def __init__(
        self,
        api: Api,
        scheduler: Scheduler,
        inbox: Inbox,
        own_name: str,
        on_unseen: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_unseen` is called while a pod waits for its workload, whose CRD may be new."""
        self._on_unseen = on_unseen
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
            self._on_unseen()
            if clock.stopwatch() >= until:
                return UNCHECKED
            await asyncio.sleep(_POLL_SECONDS)
        return self._routed if must_see else Answer()

    async def _binding(self, request: Request, deadline: float) -> Answer:
        binding, room = nesting.decoded(_decode_binding, bytes(request.object)), self._room_check
        node = binding.target.name
        question = _Question(
            lambda pod, now: room.check_binding(pod, node, now) if pod else None,
            lambda pod, now: room.count_binding(pod, node, now) if pod else None,
            Key(request.namespace, binding.metadata.name, binding.metadata.uid),
        )
        return await self._judge(request, question, deadline) if node else UNCHECKED

    async def _allocation(self, request: Request, deadline: float) -> Answer:
        found, room = nesting.decoded(_decode_claim, bytes(request.object)), self._room_check
        key, claim = (request.namespace, found.metadata.name), read_claim(found)
        if claim.allocated is None:
            return Answer()
        pods = [Key(key[0], each.name, each.uid) for each in found.status.reserved_for]
        question = _Question(
            partial(room.check_allocation, key, claim),
            partial(room.count_allocation, key, claim),
            pods[-1] if pods and claim.is_for_pods else None,
        )
        return await self._judge(request, question, deadline)

    async def _growth(self, request: Request, deadline: float) -> Answer:
        pod, room = _pod_in(request.object, request.namespace, as_asked=True), self._room_check
        is_new = bytes(request.old_object) == b"null"
        old = None if is_new else _pod_in(request.old_object, request.namespace)
        if is_new and not pod.node_name:
            return Answer()
        question = _Question(
            lambda *_: room.check_growth(pod, old), lambda _, now: room.count_growth(pod, old, now)
        )
        return await self._judge(request, question, deadline)

    async def _judge(self, request: Request, question: _Question, deadline: float) -> Answer:
        """If a decision outlasts the deadline, the request goes through and is counted after it."""
        room, (check, admit, unread) = self._room_check, question
        pod, is_overdue = None, False

        def judge() -> Answer | None:
            nonlocal pod, unread
            if unread and (seen := room.pending_pod(unread.uid)):
                pod, unread = seen, None
            if unread or not room.is_ready:
                return None
            now = clock.now()
            if not is_overdue and (denial := check(pod, now)):
                return Answer(denial.ground, f"Berth's room check: {denial.message}")
            if not request.dry_run:
                admit(pod, now)
            return Answer()

        try:
            async with asyncio.timeout_at(deadline):
                while True:
                    room.hurry()
                    if answer := await self._inbox.ask(judge):
                        return answer
                    if unread:  # The other scheduler's watch is ahead of ours.
                        pod, unread = await self._read(unread), None
                    else:
                        await asyncio.sleep(_POLL_SECONDS)
        except TimeoutError:
            return UNCHECKED
        finally:
            is_overdue = True

    async def _read(self, key: Key) -> Pod | None:
        with suppress(ApiError):
            reply = await self._api.send("GET", kinds.PODS.path(key.namespace, key.name))
            pod = _pod_in(reply, key.namespace)
            return pod if key.uid in ("", pod.uid) else None
        return None


def _pod_in(content: msgspec.Raw | bytes, namespace: str, *, as_asked: bool = False) -> Pod:
    """With `as_asked`, an earlier resize that the kubelet has refused does not hide this one."""
    found = nesting.decoded(_decode_pod, bytes(content))
    status = structs.replace(found.status, conditions=()) if as_asked else found.status
    metadata = structs.replace(found.metadata, namespace=namespace)
    return read_pod(structs.replace(found, metadata=metadata, status=status))
