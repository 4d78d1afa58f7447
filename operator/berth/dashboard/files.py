"""Files as the page's source. They are read again when they change."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from berth.dashboard.source import copy_of
from berth.errors import UserError
from berth.offline.input.inventory import Inventory
from berth.progress import Meter


class FileSource:
    """Keeps the last state that could be read."""

    now = None

    def __init__(self, paths: Sequence[str], read: Callable[[Meter], Inventory]) -> None:
        self.name = ", ".join("standard input" if each == "-" else each for each in paths)
        self.problem = ""
        self._paths = [Path(each) for each in paths]
        self._read = read
        # A pipe can be read only once.
        self.may_change = "-" not in paths and all(p.is_file() or p.is_dir() for p in self._paths)
        self._stamps: dict[Path, tuple[int, int]] | None = None
        self._inventory: Inventory | None = None

    async def run(self) -> None:
        """Files need no network."""

    def catch_up(self, meter: Meter) -> bool:
        if (stamps := self._current_stamps()) == self._stamps:
            return False
        self._stamps = stamps
        try:
            self._inventory, self.problem = self._read(meter), ""
        except UserError as error:
            if self._inventory is None:
                raise
            self.problem = f"The files cannot be read: {error}"
        return not self.problem

    def inventory(self) -> Inventory:
        assert self._inventory is not None
        return copy_of(self._inventory)

    def _current_stamps(self) -> dict[Path, tuple[int, int]]:
        stamps = {}
        for given in self._paths if self.may_change else ():
            for path in _visible_below(given):
                with suppress(OSError):  # Reading the file will say what is wrong with it.
                    found = path.stat()
                    stamps[path] = found.st_ctime_ns, found.st_size
        return stamps


def _visible_below(path: Path) -> Iterator[Path]:
    """Yields the file, or a folder's files, without walking through the likes of .git."""
    yield path
    for folder, folders, files in os.walk(path):
        folders[:] = [each for each in folders if not each.startswith(".")]
        yield from (Path(folder, each) for each in files if not each.startswith("."))
