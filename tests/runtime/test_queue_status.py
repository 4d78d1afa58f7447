"""When a Queue's status is written."""

from berth.model.kinds import Key
from berth.runtime.status.queue import QueueStatuses
from berth.sandbox.objects import GPU
from tests.builders import node
from tests.queues import quota, report_of, team, work
from tests.world import World


class Stored:
    """Stands in for the API server, which keeps one status."""

    def __init__(self):
        self.status, self.writes = {}, 0

    def seen(self, uid, body):
        pass

    def want(self, uid, compose):
        if wanted := compose(self.status):
            self.status = wanted.model_dump(by_alias=True, exclude_none=True)
            self.writes += 1


def watch(world, stored, seconds, statuses=None):
    if statuses is None:
        statuses = QueueStatuses(stored)
        statuses.changed(Key("", "a", "uid"), {"metadata": {"generation": 1}})
    for _ in range(seconds):
        statuses.report(report_of(world.after(1), "a"))
    return statuses


def test_a_busy_queue_is_saved_within_each_minute_and_an_idle_one_never():
    world, stored = World(node("n", gpu=8), *team("a", quota(1)), *work("a", 1, gpu=4)), Stored()
    world.run()
    statuses = watch(world, stored, 181)
    assert (stored.writes, stored.status["accountedUntil"]) == (5, "1970-01-01T00:03:01.000000Z")
    watch(world.remove("a-0"), stored, 600, statuses)
    assert stored.status["usage"] == [{"month": "1970-01", "hours": {GPU: "0.201111"}}]
    watch(world, stored, 600)  # as a new leader
    assert stored.writes == 6
