"""Hands what the handlers and informers see to the planner, and tells the executor of it."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import msgspec

from berth.extensions.plugins import find_plugin
from berth.kube.client import Json
from berth.model import kinds, wire
from berth.model.kinds import Key, Kind
from berth.model.pod import Pod, read_pod
from berth.model.policy import with_plugins
from berth.planner.scheduler import Scheduler
from berth.runtime import clock
from berth.runtime.execute.executor import Executor
from berth.runtime.inbox import Inbox
from berth.runtime.status.policy import recorded_moves
from berth.runtime.watch.deliveries import Delivery


class _Subject(NamedTuple):
    kind: Kind
    key: Key

    def __str__(self) -> str:
        return f"{self.kind} {self.key.namespace}/{self.key.name}"


class Feed:
    """Until `lead` is called, it keeps back the latest of all that the handlers deliver.

    Their statuses hold what the last leader left, such as nominations, moves and gang clocks. So a
    takeover reads them as a restart does: once, and as they are at that moment.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        executor: Executor,
        inbox: Inbox,
        before_bound: Callable[[Pod], None] | None = None,
    ) -> None:
        """`before_bound` gets each of our pods that has had a Binding, ahead of the planner."""
        self._before_bound = before_bound
        self._scheduler = scheduler
        self.names = scheduler.view.names
        self._executor = executor
        self._inbox = inbox
        self._leads = False
        self._kept_back: dict[Kind, dict[Key, Callable[[], None]]] = {
            kind: {} for kind in (kinds.QUEUES, kinds.POLICIES, kinds.POD_GROUPS, kinds.PODS)
        }
        self._resumed_policies: set[str] = set()

    async def lead(self) -> None:
        self._leads = True
        for kind, kept_back in self._kept_back.items():
            for key, hand_over in kept_back.items():
                self._inbox.put(_Subject(kind, key), hand_over)
            kept_back.clear()
        await self._inbox.deliver()

    def is_ours(self, pod: Mapping[str, Any]) -> bool:
        return pod["spec"].get("schedulerName") in self.names

    def pending_pod(self, change: Delivery) -> None:
        self._inbox.call(_Subject(kinds.PODS, change.key), partial(self._pending_pod, *change))

    def policy(self, change: Delivery) -> None:
        self._own_resource(kinds.POLICIES, change, self._policy)

    def pod_group(self, change: Delivery) -> None:
        self._own_resource(kinds.POD_GROUPS, change, self._pod_group)

    def queue(self, change: Delivery) -> None:
        self._own_resource(kinds.QUEUES, change, self._queue)

    def other_pod(self, key: Key, found: wire.Pod | None) -> None:
        """Takes from the informer a pod that is placed, gone, or pending for another scheduler."""
        pod = read_pod(found) if found else None
        if self._leads:
            if self._before_bound and found and pod and self._has_had_binding(found):
                self._inbox.call(_Subject(kinds.PODS, key), partial(self._before_bound, pod))
            self._inbox.call(_Subject(kinds.PODS, key), partial(self._pod, key, pod))
            return
        self._kept_back[kinds.PODS].pop(key, None)
        if pod is None or pod.node_name:
            self._observe(kinds.PODS, key, pod)
        if pod and (pod.nominated_node or not pod.node_name):
            self._kept_back[kinds.PODS][key] = partial(self._pod, key, pod)

    def other_object(self, kind: Kind, key: Key, found: wire.Object | None) -> None:
        """Takes from its informer an object of a kind that has no handler."""
        value = kind.read(found) if found else None
        self._inbox.call(_Subject(kind, key), partial(self._observe, kind, key, value))
        if kind is kinds.VOLCANO_GROUPS:
            self._executor.group_changed(kind, key, msgspec.to_builtins(found))

    def _has_had_binding(self, pod: wire.Pod) -> bool:
        """One that is created with a node lacks the condition until its kubelet starts it."""
        is_ours = pod.spec.node_name and pod.spec.scheduler_name in self.names
        return bool(is_ours and pod.status.condition("PodScheduled"))

    def _pending_pod(self, key: Key, body: Json | None) -> None:
        if body is None:
            self._kept_back[kinds.PODS].pop(key, None)
            self._scheduler.observe_not_pending(key.uid)
            self._executor.pending_changed(key.uid)
        else:
            self._once_leading(kinds.PODS, key, partial(self._pod, key, kinds.PODS.parse(body)))

    def _own_resource(self, kind: Kind, change: Delivery, take: Callable[[Delivery], None]) -> None:
        if self._leads:
            self._inbox.call(_Subject(kind, change.key), partial(take, change))
        elif change.body is None:
            self._kept_back[kind].pop(change.key, None)
        else:
            self._kept_back[kind][change.key] = partial(take, change)

    def _once_leading(self, kind: Kind, key: Key, hand_over: Callable[[], None]) -> None:
        if self._leads:
            hand_over()
        else:
            self._kept_back[kind][key] = hand_over

    def _pod(self, key: Key, pod: Pod | None) -> None:
        self._observe(kinds.PODS, key, pod)
        if pod and pod.node_name and pod.nominated_node:
            self._executor.placed_changed(pod)
        self._executor.pending_changed(key.uid)

    def _policy(self, change: Delivery) -> None:
        key, body = change
        policy = with_plugins(kinds.POLICIES.parse(body), find_plugin) if body else None
        self._observe(kinds.POLICIES, key, policy)
        if body is None:
            self._resumed_policies.discard(key.uid)
        elif key.uid not in self._resumed_policies:
            self._resumed_policies.add(key.uid)
            self._scheduler.observe_recorded_moves(key.name, recorded_moves(body, self.names))
        self._executor.policy_changed(key, body, policy)

    def _pod_group(self, change: Delivery) -> None:
        key, body = change
        self._observe(kinds.POD_GROUPS, key, kinds.POD_GROUPS.parse(body) if body else None)
        self._executor.group_changed(kinds.POD_GROUPS, key, body)

    def _queue(self, change: Delivery) -> None:
        key, body = change
        self._observe(kinds.QUEUES, key, kinds.QUEUES.parse(body) if body else None)
        self._executor.queue_changed(key, body)

    def _observe(self, kind: Kind, key: Key, value: Any) -> None:
        self._scheduler.observe(kind, key, value, clock.now())
