"""Recordings and replays carry the frameworks' gangs, trees of Queues, devices and provisioning."""

import pytest

from berth.model import kinds
from berth.model.snapshot import reduced
from berth.offline.input.recording import GONE_AT, SEEN_AT, stamped
from berth.sandbox.objects import GPU, policy, queue
from tests.builders import node
from tests.frameworks.manifests import (
    ANNOTATED,
    EXCLUSIVE_GROUPS,
    IN_A_RACK,
    job_set,
    jobs,
    lws,
    mpi_job,
    racks,
    template,
    train_job,
)
from tests.frameworks.played import Played
from tests.offline import test_growth
from tests.offline.replay.histories import (
    HOUR,
    START,
    gist,
    gpu_hours,
    mark,
    ran,
    replayed,
    seen,
    teams,
    waited,
)
from tests.offline.replay.test_playing import NO_GRACE, member
from tests.queues import quota


class Recorded(Played):
    """Keeps each version of each object as `berth snapshot --follow` does."""

    def __init__(self, *manifests):
        self.history, self._latest = [], {}
        super().__init__(*manifests)

    def _step(self):
        now = {key: reduced(e, kinds.kind_of(e).kept) for key, e in self.objects.items()}
        time = self.world.now + len(self.history) / 1e4
        self.history += (stamped(v, GONE_AT, time) for k, v in self._latest.items() if k not in now)
        self.history += (
            stamped(v, SEEN_AT, time) for k, v in now.items() if self._latest.get(k) != v
        )
        self._latest = now
        return super()._step()

    def at(self, seconds):
        """Returns a time of `histories` that is so long after this recording's start."""
        return 1_800_000_000 - START + seconds


def waits(result, team="default"):
    return {k: round(v) for k, v in teams(result)[team]["waitSeconds"].items()}


@pytest.mark.parametrize("make", [job_set, train_job])
def test_a_job_set_starts_whole_and_is_suspended_whole(tmp_path, make):
    roles = jobs("driver", 1, 1, template(**NO_GRACE)), jobs("workers", 2, 1, template(**NO_GRACE))
    cluster = Recorded(*racks(a=3), make("j", *roles)).after(HOUR).finish("j")
    assert gist(replayed(tmp_path, cluster.history)) == {"default": (3, 0, 0, 0)}
    short = replayed(tmp_path, cluster.history, options=["--without=node/a0"])
    assert gist(short) == {"default": (0, 3, 0, 0)}
    owed = [*cluster.history, ran("b", cluster.at(HOUR / 2), 600, gpu=8)]
    result = replayed(tmp_path, owed, [queue("default", quota(0)), queue("b", quota(8))])
    assert gist(result) == {"b": (1, 0, 0, 0), "default": (3, 0, 3, pytest.approx(600, abs=1))}
    assert (gpu_hours(result)["default"], result["warnings"]) == ((36, 12), [])


def test_a_later_stage_follows_the_start_of_the_first(tmp_path):
    stages = job_set("j", jobs("load", 1, 1), jobs("train", 1, 2, after="load"))
    cluster = Recorded(stages).after(2 * HOUR).apply(*racks(a=2)).after(600).finish("j-load")
    history = cluster.after(HOUR).finish("j-train").history
    assert waits(replayed(tmp_path, history)) == {"p50": 0, "p95": 2 * HOUR, "max": 2 * HOUR}
    log = tmp_path / "log"
    assert waits(replayed(tmp_path, history, racks(b=2), [f"--log={log}"]))["max"] == 0
    assert log.read_text().splitlines()[-1].startswith('{"time": "2027-01-15T09:10:00')


def test_a_late_launcher_and_its_workers_get_a_pool_together(tmp_path):
    late = mpi_job("m", 2, launcherCreationPolicy="WaitForWorkersReady")
    history = Recorded(*racks(a=3), late).after(HOUR).finish("m").history
    pool = test_growth.template("t", gpu=8)
    result = replayed(tmp_path, history, [pool], ["--without=nodes"])
    assert ([each["count"] for each in result["addedNodes"]], waits(result)["max"]) == ([3], 0)


def test_the_groups_of_a_leader_worker_set_may_take_other_racks(tmp_path):
    history = Recorded(*racks(a=2, b=2), lws("m", 2, 2, EXCLUSIVE_GROUPS)).after(HOUR).history
    options = ["--without=nodes"]
    assert gist(replayed(tmp_path, history, racks(c=2, d=2), options))["default"][:2] == (4, 0)
    assert gist(replayed(tmp_path, history, racks(c=3, d=1), options))["default"][0] == 2


def test_without_its_workload_each_group_is_still_a_gang(tmp_path):
    groups = lws("m", 2, 2, None, worker=template(ANNOTATED | IN_A_RACK))
    history = Recorded(*racks(a=2, b=2), groups).history
    history = [each for each in history if each["kind"] in ("Node", "Pod")]
    result = replayed(tmp_path, history, racks(c=3, d=1), ["--without=nodes"])
    assert gist(result)["default"][:2] == (2, 2)
    assert "lack their PodGroup or its workload" in result["warnings"][0]


def test_a_parent_limits_its_queues_together_and_is_no_team(tmp_path):
    parent = queue("all", quota(limit=1))
    del parent["spec"]["namespaceSelector"]
    tree = [parent, queue("a", parent="all"), queue("b", parent="all")]
    result = replayed(tmp_path, [node("n", gpu=2), ran("a", 0, 60), ran("b", 1, 60)], tree)
    assert (gist(result), result["warnings"]) == ({"a": (1, 0, 0, 0), "b": (1, 0, 0, 59)}, [])


@pytest.mark.parametrize("is_changed", [False, True])
def test_a_recording_starts_with_the_use_that_its_queues_remember(tmp_path, is_changed):
    queues = [queue(name, quota(0)) for name in "ab"]
    busy = queues[0] | {"status": {"recentShare": "0.9", "accountedUntil": "2026-01-01T00:00:00Z"}}
    pods = [ran("c", 1, 9), ran("a", 2, 60), ran("b", 3, 60)]
    objects = [node("n", gpu=1), busy, queues[1]]
    change = [queue("a", quota(0, 9))] * is_changed
    result = replayed(tmp_path, [mark(0), *(seen(0, e) for e in objects), *pods], change)
    assert (gist(result)["a"][3], gist(result)["b"][3]) == (68, 7)
    # In a list, the status is that at the end.
    assert gist(replayed(tmp_path, objects + pods, change))["a"][3] == 8


def test_a_gang_that_asks_by_a_provisioning_request_grows_its_pool(tmp_path):
    asks = policy("p", gangs={"provisioning": {"className": "atomic.example.com"}})
    gang = [member(f"a{i}", 0, 60) for i in range(2)]
    result = replayed(tmp_path, [test_growth.template("t", gpu=1), asks, *gang])
    assert (result["addedNodes"][0]["count"], gist(result)) == (2, {"a": (2, 0, 0, 0)})


def test_claims_get_the_devices_of_a_pool_in_turn(tmp_path):
    def device_object(kind, spec, **meta):
        header = {"apiVersion": "resource.k8s.io/v1", "kind": kind}
        return header | {"metadata": {"name": "gpu", **meta}, "spec": spec}

    pool = {"name": "t", "generation": 1, "resourceSliceCount": 1}
    devices = {"driver": "example.com", "nodeName": "t", "pool": pool, "devices": [{"name": "d"}]}
    requests = [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]
    claims = {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}], "gpu": None}
    history = [
        test_growth.template("t", 2),
        device_object("DeviceClass", {}),
        device_object("ResourceSlice", devices),
        device_object(
            "ResourceClaimTemplate", {"spec": {"devices": {"requests": requests}}}, namespace="a"
        ),
        *(ran(f"a{i}", 0, HOUR, **claims) for i in range(3)),
        waited("b", 0, **claims),
    ]
    result = replayed(tmp_path, history)
    assert (result["addedNodes"][0]["count"], gist(result)["a"]) == (2, (3, 0, 0, HOUR))
    assert teams(result)["a"]["hours"] == {"gpu.deviceclass.resource.k8s.io/devices": 3}
    assert "1 pod(s) such as b/b lack a ResourceClaim" in result["warnings"][1]
    assert GPU not in result["utilization"]
