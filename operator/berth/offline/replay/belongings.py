"""Keeps a pod's Job, PodGroup and claims in the engine for as long as the replay has that pod.

The history has them at other times, if the pod waits longer here.
"""

from collections import Counter
from functools import partial
from typing import Any

from berth.model.kinds import Kind
from berth.offline.engine.engine import Engine
from berth.offline.history.index import History
from berth.offline.input.document import Document
from berth.offline.input.inventory import Name
from berth.offline.replay.scenario import Scenario

Ref = tuple[Kind, Name]

# A recording may see a pod a moment before what was made with it.
_LAG_SECONDS = 1.0


class Belongings:
    """Counts the users of each object, and removes it after the last."""

    def __init__(self, engine: Engine, history: History, scenario: Scenario) -> None:
        self._store, self._clock = engine.store, engine.clock
        self._history, self._scenario = history, scenario
        self._users: Counter[Ref] = Counter()
        self._kept_by: dict[Ref, list[Ref]] = {}

    def __contains__(self, ref: Ref) -> bool:
        return ref in self._users

    def find(self, kind: Kind, name: Name, time: float) -> Document | None:
        changed = self._scenario.changed.get(kind, {}).get(name)
        return changed or self._history.as_of(kind, name, time + _LAG_SECONDS)

    def use(self, ref: Ref, refs: list[Ref], value: Any = None) -> None:
        """Adds the object to a user's `refs`, and stores the value if there is one."""
        self._users[ref] += 1
        refs.append(ref)
        if value is not None:
            self._store.put(*ref, value)

    def keep_until(self, ref: Ref, time: float) -> None:
        if time > self._clock.now:
            self.use(ref, refs := list[Ref]())
            self._clock.at(time + _LAG_SECONDS, partial(self.release, refs))

    def keep_with(self, ref: Ref, owner: Ref) -> None:
        self.use(ref, self._kept_by.setdefault(owner, []))

    def release(self, refs: list[Ref]) -> None:
        for ref in refs:
            self._users[ref] -= 1
            if not self._users[ref]:
                del self._users[ref]
                self._store.put(*ref, None)
                self.release(self._kept_by.pop(ref, []))
