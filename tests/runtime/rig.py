"""The runtime's parts around a real planner, with an API server that answers from a script."""

import asyncio
from contextlib import asynccontextmanager

import msgspec

from berth.kube.client import ApiError
from berth.kube.faults import Faults
from berth.runtime import clock
from berth.runtime.execute.executor import ApiExecutor
from berth.runtime.health import Health
from berth.runtime.inbox import Inbox
from berth.runtime.loop import Loop
from berth.runtime.metrics import Metrics


class ScriptedApi:
    def __init__(self):
        self.faults = Faults()
        self.log = []
        """The method and the path from its namespace on, "default" left out, of all but events."""
        self.answers = {}
        """By a line of the log: an object, a status to fail with, or an event to wait for."""

    async def send(self, method, path, body=None, query=None, **_):
        is_dry = any(each and each.get("dryRun") for each in (body, query))
        end = path.partition("/namespaces/")[2].removeprefix("default/")
        line = f"{method} {end}{' (dry run)' * is_dry}"
        if not line.endswith("events"):
            self.log.append(line)
        answer = self.answers.get(line, {})
        await asyncio.sleep(0)
        if isinstance(answer, asyncio.Event):
            await answer.wait()
            return b"{}"
        if isinstance(answer, int):
            raise ApiError(answer, f"HTTP {answer}")
        return msgspec.json.encode(answer)

    async def get(self, path):
        return msgspec.json.decode(await self.send("GET", path))


class Rig:
    def __init__(self, world):
        self.api = ScriptedApi()
        self.results = []
        self.lease_seconds, self.lag = 10.0, None
        self.changed = asyncio.Event()
        self._world = world
        self.inbox = Inbox(world.scheduler, self.api.faults, self.changed.set)
        metrics = Metrics(world.view, self.api, None, Health())
        self.executor = ApiExecutor(
            self.api, world.scheduler, self._report, metrics, self.changed.set
        )
        self._loop = Loop(
            world.scheduler,
            self.executor,
            metrics,
            self.changed,
            inbox=self.inbox,
            faults=self.api.faults,
            call_extenders=print,
            fence=lambda: self.lease_seconds,
            pod_lag=lambda: self.lag,
        )

    @asynccontextmanager
    async def running(self):
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(part.run()) for part in (self.executor, self._loop)]
            yield self
            for task in tasks:
                task.cancel()

    @property
    def outcomes(self):
        return [type(result).__name__ for result in self.results]

    def _report(self, result):
        self.results.append(result)
        self.inbox.call(result, lambda: self._world.scheduler.report(result, clock.now()))


def stored(manifest, **metadata):
    """As the API server would return it. Its name serves as its UID."""
    name = manifest["metadata"]["name"]
    return manifest | {"metadata": {"uid": name, **manifest["metadata"], **metadata}}
