"""Tells events and status writes when to stand back for Bindings and evictions."""

import asyncio

_MOST_UNDER_WAY = 16


class Calm(asyncio.Event):
    def __init__(self) -> None:
        super().__init__()
        self._under_way: dict[object, int] = {}
        self.set()

    def note(self, sender: object, under_way: int) -> None:
        self._under_way[sender] = under_way
        if sum(self._under_way.values()) > _MOST_UNDER_WAY:
            self.clear()
        else:
            self.set()
