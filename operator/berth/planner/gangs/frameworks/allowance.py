"""Limits the late members that one namespace has planned, since one pod can call for thousands."""

from berth.model.gangs.membership import GroupRef

MAX_LATE_MEMBERS = 8192


class LateAllowance:
    """The late members of one namespace's waiting gangs. First come, first served."""

    def __init__(self) -> None:
        self._granted: dict[GroupRef, int] = {}
        self._refused: dict[GroupRef, int] = {}
        self._total = 0

    def __bool__(self) -> bool:
        return bool(self._granted or self._refused)

    def __contains__(self, gang: GroupRef) -> bool:
        return gang in self._granted

    def ask(self, gang: GroupRef, count: int) -> list[GroupRef]:
        """Takes what a gang needs now. Returns the others that are granted theirs as a result."""
        self._total -= self._granted.pop(gang, 0)
        if self._total + count > MAX_LATE_MEMBERS:
            self._refused[gang] = count
        else:
            self._grant(gang, count)
        woken = []
        while first := next(iter(self._refused.items()), None):
            if self._total + first[1] > MAX_LATE_MEMBERS:
                break
            self._grant(*first)
            woken.append(first[0])
        return woken

    def _grant(self, gang: GroupRef, count: int) -> None:
        self._refused.pop(gang, None)
        if count:
            self._granted[gang] = count
            self._total += count
