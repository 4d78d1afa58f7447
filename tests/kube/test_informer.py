"""An object that cannot be read stops neither the list nor the watch."""

import asyncio
import json
from itertools import count

import pytest

from berth.kube import pacing
from berth.kube.client import Api, ApiError
from berth.kube.faults import Faults, Step
from berth.kube.informer import Informer
from berth.model import wire
from berth.model.kinds import POD_GROUPS, PODS
from tests.e2e.stage import eventually


def item(name, **metadata):
    return json.dumps({"metadata": {"name": name, "uid": name, "resourceVersion": "1", **metadata}})


def event(kind, found):
    return f'{{"type":"{kind}","object":{found}}}\n'


class Server:
    """It serves one list and one watch, each of which ends in a plain object."""

    stream = Api.stream

    def __init__(self, items=(), events=()):
        self.faults = Faults()
        self._list = ",".join([*items, item("listed")])
        self._watch = "".join([*events, event("ADDED", item("watched"))])

    async def chunks(self, _, query, **__):
        if "watch" in query:
            yield self._watch.encode()
            await asyncio.Event().wait()
        yield f'{{"metadata":{{"resourceVersion":"1"}},"items":[{self._list}]}}'.encode()

    async def observed(self, on_each=lambda key, found: None):
        seen = []

        def observe(key, found):
            on_each(key, found)
            seen.append(key.name if found else f"-{key.name}")

        async with asyncio.TaskGroup() as tasks:
            running = tasks.create_task(Informer(self, PODS, wire.Object, observe).run())
            await eventually(lambda: "watched" in seen)
            running.cancel()
        return seen


@pytest.mark.parametrize("odd", [item("odd", labels={"a": 1}), item(7), "{}"])
async def test_undecodable_metadata_is_logged_once_and_counted(odd, caplog):
    server = Server([odd], [event("MODIFIED", odd), event("DELETED", odd)])
    assert await server.observed() == ["listed", "watched"]
    assert server.faults.counts[Step.READ] >= 2
    assert len(caplog.records) == 1


async def test_an_object_that_has_become_undecodable_is_still_removed():
    server = Server([item("odd")], [event("DELETED", item("odd", labels=[]))])
    assert await server.observed() == ["odd", "listed", "-odd", "watched"]


async def test_a_fault_in_a_removal_stays_with_its_object(caplog):
    def refuse(key, found):
        if found is None:
            raise ValueError("\x1b" + "x" * 10**6)

    server = Server([item("odd")], [event("DELETED", item("odd"))])
    assert await server.observed(refuse) == ["odd", "listed", "watched"]
    assert caplog.messages == ["cannot read pods /odd"]
    assert "\x1b" not in caplog.text
    assert len(caplog.text) < 10_000


async def test_an_object_that_is_nested_too_deeply_for_the_decoder_is_read():
    deep = item("deep", managedFields="X").replace('"X"', '[{"a":' * 9000 + "1" + "}]" * 9000)
    server = Server([deep], [event("MODIFIED", deep), event("DELETED", deep)])
    assert await server.observed() == ["deep", "listed", "deep", "-deep", "watched"]


async def test_other_tasks_run_between_the_objects_of_one_chunk(monkeypatch):
    monkeypatch.setattr(pacing, "_SLICE_SECONDS", 0)
    log, serials = [], count()

    def note(key, found):
        log.append("object")
        asyncio.get_running_loop().call_soon(log.append, next(serials))

    await Server([item("a"), item("b")], [event("ADDED", item("c"))]).observed(note)
    assert log[::2] == ["object"] * 5


async def test_a_new_crd_is_listed_at_once_when_asked_for(monkeypatch):
    server, seen, asked = Server(), [], []
    served = server.chunks

    def chunks(path, query, **options):
        asked.append(path)
        if len(asked) == 1:
            raise ApiError(404, "not found")
        return served(path, query, **options)

    server.chunks = chunks
    watch = Informer(server, POD_GROUPS, wire.Object, lambda key, _: seen.append(key.name))
    wait = watch._wait_to_retry
    monkeypatch.setattr(watch, "_wait_to_retry", lambda _, after: wait(3600, after))
    async with asyncio.TaskGroup() as tasks:
        running = tasks.create_task(watch.run())
        await watch.synced()
        assert seen == []
        watch.look_again()
        await eventually(lambda: "watched" in seen)
        running.cancel()
