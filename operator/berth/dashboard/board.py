"""Keeps the page's state current."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial

from berth import gc_tuning
from berth.dashboard.source import Source
from berth.dashboard.state import State
from berth.dashboard.worker import Worker
from berth.errors import UserError, one_line
from berth.offline.input.document import Json
from berth.overview.forecast import forecast_starts, needs_forecast
from berth.overview.survey import load, survey
from berth.overview.waiting import run_queue
from berth.progress import Meter

log = logging.getLogger(__name__)

_UNUSABLE = "The input cannot be used: "
_TICK_SECONDS = 0.5
# Even a quiet cluster changes with time: gangs become overdue, and deadlines come closer.
_MAX_AGE_SECONDS = 15.0
# However busy a large cluster is, the worker rests this many times as long as it has worked.
_REST_PER_SECOND = 2
# With no request for this long, nobody is looking, and the state is left to age.
_UNWATCHED_SECONDS = 10.0
_MAX_WAIT_SECONDS = 2.0


class Board:
    """The latest state of a source, and the answers to questions about it."""

    def __init__(self, source: Source, pool_label: str | None) -> None:
        self.source = source
        self.state: State | None = None
        self._pool_label = pool_label
        self._worker = Worker()
        self._is_outdated = False
        self._failure = self._lost = ""
        self._asked_at = time.monotonic()
        self._refreshed_at = self._rests_until = 0.0
        self._is_current = asyncio.Event()
        self._has_started = asyncio.Event()

    @property
    def problem(self) -> str:
        return self._lost or self.source.problem or self._failure

    @property
    def meter(self) -> Meter:
        return self._worker

    @property
    def is_loading(self) -> bool:
        """Whether a state is being made, for long enough to be worth showing."""
        return self._worker.busy_seconds > _MAX_WAIT_SECONDS

    def load_now(self, meter: Meter) -> None:
        """Makes the first state in the caller's thread."""
        self.source.catch_up(meter)
        self.state = self._new_state(meter)

    async def run(self) -> None:
        try:
            await asyncio.gather(self._follow_source(), self._keep_current())
        finally:
            self._worker.stop()

    async def has_started(self, seconds: float) -> bool:
        """Waits so long for the first state or problem. Raises if the first files are unusable."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._has_started.wait(), seconds)
        if self._failure and self.state is None and self.source.now is None:
            raise UserError(self._failure.removeprefix(_UNUSABLE))
        return self._has_started.is_set()

    async def look(self) -> State | None:
        """Returns the state. After a time without visitors, waits a moment for a fresh one."""
        was_unwatched, self._asked_at = self._is_unwatched, time.monotonic()
        if (was_unwatched or self.state is None) and not self.is_loading:
            self._is_current.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_current.wait(), _MAX_WAIT_SECONDS)
        return self.state

    async def explain(self, state: State, kind: str, name: str) -> Json:
        """Returns what `berth explain` would. Raises `UserError` if there is no such object."""
        return await self._worker.ask(partial(state.explain, kind, name))

    @property
    def _is_unwatched(self) -> bool:
        return time.monotonic() - self._asked_at > _UNWATCHED_SECONDS

    async def _follow_source(self) -> None:
        try:
            await self.source.run()
        except Exception:
            log.exception("cannot follow %s", self.source.name)
            self._lost = "An internal error has ended the watches; restart berth dashboard."

    async def _keep_current(self) -> None:
        logged = ""
        while True:
            try:
                self._is_outdated |= await self._worker.run(self.source.catch_up)
                if self._is_due():
                    await self._refresh()
            except UserError as error:
                self._failure = f"{_UNUSABLE}{error}"
            except Exception as error:
                self._failure = f"Internal error ({type(error).__name__}): {one_line(error)}"
            if self.state or self.problem:
                self._is_current.set()
                self._has_started.set()
            # The command itself ends with a mistake in the first files.
            if self.problem != logged and (self.state or self.source.now):
                log.warning("%s", (logged := self.problem) or "The page is current again.")
            await asyncio.sleep(_TICK_SECONDS)

    def _is_due(self) -> bool:
        now = time.monotonic()
        if self.state is None:
            return self._is_outdated
        is_running = self.source.now is not None and not (self._lost or self.source.problem)
        has_aged = is_running and now - self._refreshed_at > _MAX_AGE_SECONDS
        is_wanted = not self._is_unwatched and now >= self._rests_until
        return is_wanted and (self._is_outdated or has_aged)

    async def _refresh(self) -> None:
        began, self._is_outdated = time.monotonic(), False
        try:
            self.state, self._failure = await self._worker.run(self._new_state), ""
            await self._worker.run(lambda _: gc_tuning.collect())
        finally:
            self._refreshed_at = now = time.monotonic()
            self._rests_until = now + _REST_PER_SECOND * (now - began)

    def _new_state(self, meter: Meter) -> State:
        now = self.source.now
        loaded = load(self.source.inventory(), now, meter)
        overview, outcomes = survey(loaded, self._pool_label, meter)
        if needs_forecast(loaded, overview.waiting):
            # The forecast uses its planner up, and the first one is kept for the details.
            spare = load(self.source.inventory(), now, meter)
            run_queue(spare, meter)
            forecast_starts(spare, overview.waiting, meter)
        number = self.state.number + 1 if self.state else 1
        return State(number, overview, outcomes, meter)
