"""The order in which Bindings are sent."""

from collections import deque
from collections.abc import Sequence

from berth.kube.workqueue.fair_queue import FairQueue
from berth.planner.decisions import Bind
from berth.runtime.execute.window import Window

_HeldBack = deque[Bind]
"""The members of a large gang that are queued only as others are answered."""


class BindingQueue:
    """Namespaces take turns, and so do a large gang and the pods that are decided after it.

    Within a namespace, a higher priority goes first.
    """

    def __init__(self, share: int, window: Window) -> None:
        """`share` is how many Bindings of one namespace may be in flight."""
        self._share = share
        self._window = window
        self._queue: FairQueue[tuple[Bind, _HeldBack]] = FairQueue(share)
        self._followers: dict[str, _HeldBack] = {}
        """By the UID of each pod whose Binding is in flight."""
        self.unsent: dict[str, Bind] = {}
        """By UID. A Binding that is taken out of this is never sent."""
        self.workers = self._queue.workers

    def put(self, binds: Sequence[Bind]) -> None:
        self.unsent.update((bind.pod.uid, bind) for bind in binds)
        rest = deque(binds[self._share :])
        self._window.discard(bind.pod for bind in rest)
        for bind in binds[: self._share]:
            self._enqueue(bind, rest)

    async def get(self) -> Bind:
        """`done` must follow."""
        while True:
            namespace, (bind, rest) = await self._queue.get()
            if self.unsent.get(bind.pod.uid) is bind:
                self._followers[bind.pod.uid] = rest
                return self.unsent.pop(bind.pod.uid)
            self._end_turn(namespace, rest)

    def done(self, bind: Bind) -> None:
        self._end_turn(bind.pod.namespace, self._followers.pop(bind.pod.uid))

    def _end_turn(self, namespace: str, rest: _HeldBack) -> None:
        self._queue.done(namespace)
        while rest and self.unsent.get(rest[0].pod.uid) is not rest[0]:
            rest.popleft()
        if rest:
            self._enqueue(rest.popleft(), rest)

    def _enqueue(self, bind: Bind, rest: _HeldBack) -> None:
        self._window.add([bind.pod])
        self._queue.put(bind.pod.namespace, (bind, rest), priority=bind.pod.priority)
