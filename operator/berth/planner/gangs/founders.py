"""The pods that make a gang of their workload, by their annotation, scheduler or policy.

Their siblings may differ in each of those, and join the gang only while it has such a pod.
"""

from collections import Counter
from collections.abc import Callable

from berth.model.gangs.membership import GroupRef


class Founders:
    def __init__(self, on_change: Callable[[GroupRef], None]) -> None:
        """`on_change` gets each gang that has gained its first such pod, or lost its last."""
        self._on_change = on_change
        self._gang_of: dict[str, GroupRef] = {}
        self._counts: Counter[GroupRef] = Counter()

    def __bool__(self) -> bool:
        return bool(self._counts)

    def __contains__(self, gang: GroupRef) -> bool:
        return gang in self._counts

    def set(self, uid: str, gang: GroupRef | None) -> None:
        if self._gang_of.get(uid) == gang:
            return
        if old := self._gang_of.pop(uid, None):
            self._counts[old] -= 1
            if not self._counts[old]:
                del self._counts[old]
                self._on_change(old)
        if gang:
            self._gang_of[uid] = gang
            self._counts[gang] += 1
            if self._counts[gang] == 1:
                self._on_change(gang)
