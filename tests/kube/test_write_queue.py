import asyncio

import pytest

from berth.kube.client import NO_REPLY, ApiError
from berth.kube.faults import Faults, Step
from berth.kube.workqueue import write_queue as module
from berth.kube.workqueue.write_queue import WriteQueue, WriteThrottle
from berth.model.kinds import Key


class Recorder:
    def __init__(self, limit=10):
        self.throttle = asyncio.Event()
        self.faults = Faults()
        self.writes = WriteQueue(self.throttle, workers=1, limit=limit, faults=self.faults)
        self.sent = []

    def put(self, key, value, failures=(), namespace=""):
        failures = list(failures)

        async def write():
            if failures:
                raise ApiError(failures.pop(), "no")
            self.sent.append(value)

        self.writes.put(key, write, Key(namespace, key))

    async def run_until(self, last):
        running = asyncio.create_task(self.writes.run())
        async with asyncio.timeout(20):
            while last not in self.sent:
                await asyncio.sleep(0.005)
        running.cancel()
        return self.sent


async def test_the_newest_write_for_a_key_wins_and_the_oldest_key_goes_when_full():
    recorder = Recorder(limit=2)
    for key, value in [("a", 1), ("b", 2), ("c", 3), ("b", 4)]:
        recorder.put(key, value)
    recorder.throttle.set()
    assert await recorder.run_until(3) == [4, 3]
    assert recorder.writes.dropped == 1


async def test_writes_stand_back_in_a_burst_but_do_not_starve(monkeypatch):
    monkeypatch.setattr(module, "_TRICKLE_SECONDS", 0.2)
    recorder = Recorder()
    recorder.put("a", 1)
    recorder.put("b", 2)
    assert await recorder.run_until(1) == [1]


@pytest.mark.parametrize("status", [NO_REPLY, 429, 500])
async def test_a_passing_failure_is_retried_behind_the_others(status):
    recorder = Recorder()
    recorder.throttle.set()
    recorder.put("a", 1, failures=[status])
    recorder.put("b", 2)
    assert await recorder.run_until(1) == [2, 1]


@pytest.mark.parametrize(("status", "dropped"), [(404, 0), (409, 0), (422, 1)])
async def test_a_refusal_is_final(status, dropped):
    recorder = Recorder()
    recorder.throttle.set()
    recorder.put("a", 1, failures=[status])
    recorder.put("b", 2)
    assert await recorder.run_until(2) == [2]
    assert (len(recorder.writes), recorder.writes.dropped) == (0, dropped)


async def test_a_dip_in_a_burst_does_not_end_it():
    throttle = WriteThrottle()
    throttle.note(10)
    assert throttle.is_set()
    throttle.note(20)
    throttle.note(0)
    assert not throttle.is_set()
    await asyncio.wait_for(throttle.wait(), 20)


async def test_a_namespace_does_not_wait_for_the_backlog_of_another():
    recorder = Recorder(limit=20_000)
    recorder.throttle.set()
    for index in range(10_000):
        recorder.put(str(index), index, namespace="noisy")
    recorder.put("a", "quiet", namespace="quiet")
    assert (await recorder.run_until("quiet")).index("quiet") == 1


async def test_a_full_queue_drops_from_the_namespace_that_has_the_most():
    recorder = Recorder(limit=4)
    recorder.throttle.set()
    for name in ["a1", "b1", "b2", "b3", "b4", "c1", "c2"]:
        recorder.put(name, name, namespace=name[0])
    recorder.put("d1", "d1", namespace="d")
    await recorder.run_until("d1")
    assert sorted(recorder.sent) == ["a1", "b4", "c2", "d1"]
    assert recorder.writes.dropped == 4


async def test_writes_that_hang_in_one_namespace_leave_a_worker_for_the_others():
    recorder = Recorder()
    recorder.throttle.set()
    for name in "abc":
        recorder.writes.put(name, asyncio.Event().wait, Key("hanging", name))
    asyncio.get_running_loop().call_later(0.02, recorder.put, "d", 1)
    assert await recorder.run_until(1) == [1]


async def test_a_fault_in_one_write_is_counted_and_the_next_is_sent():
    recorder = Recorder()
    recorder.throttle.set()
    recorder.writes.put("a", lambda: 1 / 0)
    recorder.put("b", 2)
    assert await recorder.run_until(2) == [2]
    assert (recorder.faults.counts[Step.WRITE], len(recorder.writes)) == (1, 0)
