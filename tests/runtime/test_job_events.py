from types import SimpleNamespace

from berth.runtime import clock
from berth.runtime.status.pod import PodConditions
from tests.builders import node, owned_by, pod
from tests.jobs import job, with_pods
from tests.runtime.rig import ScriptedApi
from tests.world import World


async def test_a_waiting_gang_s_job_is_told_once_and_again_before_the_event_expires(monkeypatch):
    world = World(node("n"), *with_pods(job("w", 3, cpu=4)), pod("p", cpu=9, meta=owned_by("web")))
    world.settle()
    told = []
    events = SimpleNamespace(record_on_owner=lambda _, owner, *note: told.append(owner.name))
    monkeypatch.setattr(clock, "stopwatch", lambda: world.now)
    writes = SimpleNamespace(put=lambda *_: None)
    conditions = PodConditions(ScriptedApi(), writes, events, world.view)
    for each in world.view.pending.values():
        conditions.want([each], *world.diagnoses[each.name].shown)
    for seconds, so_far in ((1, ["w"]), (1000, ["w"]), (1000, ["w", "w"])):
        world.after(seconds)
        await conditions.sweep()
        assert told == so_far
