"""Shows on standard error that long work goes on."""

import sys
import time

import click

from berth.progress import Meter

_QUIET_SECONDS = 2.0
_SECONDS_BETWEEN_LINES = 5.0
_SECONDS_BETWEEN_UPDATES = 0.2
_BAR_CELLS = 20
_WIDTH = 72


class Progress(Meter):
    """A counter that appears only once the work has taken a few seconds."""

    def __init__(self) -> None:
        super().__init__()
        self._is_terminal = sys.stderr.isatty()
        self._next = time.monotonic() + _QUIET_SECONDS
        self._is_shown = False

    def tick(self) -> None:
        self.count += 1
        if time.monotonic() >= self._next:
            self.show(self)

    def show(self, meter: Meter) -> None:
        """Prints where some work stands, unless it is too soon for that."""
        if time.monotonic() < self._next:
            return
        text, done = meter.words, meter.fraction
        if self._is_terminal:
            bar = "" if done is None else f"[{'#' * int(_BAR_CELLS * done):.<{_BAR_CELLS}}] "
            text = f"\r{bar + text:<{_WIDTH}}"
        click.echo(text, err=True, nl=not self._is_terminal)
        pause = _SECONDS_BETWEEN_UPDATES if self._is_terminal else _SECONDS_BETWEEN_LINES
        self._next, self._is_shown = time.monotonic() + pause, True

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_shown and self._is_terminal:
            click.echo(f"\r{'':<{_WIDTH}}\r", err=True, nl=False)
