"""What becomes of a history's pods, with and without a change."""

import json

import pytest

from berth.model.gangs.membership import GANG, GROUP_LABEL
from berth.offline.input.recording import Mark
from berth.sandbox.objects import GPU, priority_class, queue
from tests import jobs
from tests.builders import budget, node, nodes, owned_by
from tests.offline.manifests import web
from tests.offline.replay.histories import (
    HOUR,
    at,
    gist,
    gone,
    gpu_hours,
    mark,
    ran,
    replayed,
    seen,
    teams,
    waited,
)
from tests.offline.test_growth import template
from tests.queues import of, quota

QUEUES = [queue("a", quota(0)), queue("b", quota(2))]
NO_GRACE = {"terminationGracePeriodSeconds": 0}
EVICTED = [{"type": "DisruptionTarget", "status": "True"}]


def member(name, created, length=None, **fields):
    meta = owned_by("train", "Job") | {"annotations": {GANG: "true"}}
    return ran(name, created, length, meta=meta, **fields)


def replica(name, created, deleted=None, **fields):
    meta = owned_by("web") | ({"deletionTimestamp": at(deleted)} if deleted else {})
    return ran(name, created, meta=meta, restartPolicy="Always", **NO_GRACE, **fields)


def test_a_gang_that_is_deleted_one_by_one_keeps_the_cause_of_its_wait(tmp_path):
    members = [member(f"a{i}", 0, nodeName="", status={"phase": "Pending"}) for i in range(3)]
    history = [mark(0), *(seen(0, each) for each in (node("n", gpu=1), *members))]
    history += [gone(HOUR + 5 * i, each) for i, each in enumerate(members)]
    notes = replayed(tmp_path, history)["notes"]
    assert notes[0].startswith("3 pod(s) never started for the reason Unschedulable")


def test_pods_take_turns_even_past_the_end_of_the_history(tmp_path):
    result = replayed(tmp_path, [node("n", gpu=1), *(ran(f"a{i}", 0, HOUR) for i in range(3))])
    (team,) = result["teams"]
    assert team["waitSeconds"] == {"p50": HOUR, "p95": 2 * HOUR, "max": 2 * HOUR}
    assert (team["started"], team["hours"], team["lostHours"]) == (3, {GPU: 3}, {GPU: 0})
    assert (result["utilization"][GPU], result["to"]) == (1, at(3 * HOUR))
    assert (result["warnings"], result["before"], result["addedNodes"]) == ([], None, [])


def test_a_pod_needs_its_length_and_not_the_wait_that_it_had(tmp_path):
    result = replayed(tmp_path, [node("n", gpu=2), ran("a", 0, HOUR, started=HOUR, cpu="500m")])
    assert gist(result) == {"a": (1, 0, 0, 0)}
    assert teams(result)["a"]["hours"] == {"cpu": 0.5, GPU: 1}
    assert result["utilization"][GPU] == 0.25


def test_queues_are_shown_beside_the_history_without_them(tmp_path):
    history = [node("n", gpu=2), ran("a", 0, 2 * HOUR, gpu=2), ran("b", HOUR / 2, HOUR, gpu=2)]
    result = replayed(tmp_path, history, QUEUES)
    assert gist(result["before"]) == {"a": (1, 0, 0, 0), "b": (1, 0, 0, 1.5 * HOUR)}
    assert gist(result) == {"a": (1, 0, 1, HOUR + 30), "b": (1, 0, 0, 30)}
    assert gpu_hours(result) == {"a": (5.02, 1.02), "b": (2, 0)}


def test_both_sides_have_the_teams_that_the_change_makes(tmp_path):
    everyone = queue("all", quota(limit=1), namespaceSelector={})
    result = replayed(tmp_path, [node("n", gpu=2), ran("a", 0, 60), ran("b", 0, 60)], [everyone])
    assert (gist(result["before"]), gist(result)) == ({"all": (2, 0, 0, 0)}, {"all": (2, 0, 0, 60)})


@pytest.mark.parametrize("has_job", [True, False])
def test_a_gang_starts_whole_and_is_evicted_whole(tmp_path, has_job):
    (train,) = of("a", jobs.job("train", 3, gpu=1))
    history = [node("n", gpu=3), ran("a", 0, 100), *[train] * has_job]
    history += [member(f"a{i}", 10, HOUR, **NO_GRACE) for i in range(3)]
    result = replayed(tmp_path, [*history, ran("b", 1900, 200)], QUEUES)
    assert gist(result) == {"a": (4, 0, 3, 200), "b": (1, 0, 0, 0)}
    assert gpu_hours(result)["a"] == (4.53, 1.5)
    assert len(result["warnings"]) == (not has_job)


def test_a_missing_pod_group_needs_all_that_it_had_at_once(tmp_path):
    gang = [ran(f"a{i}", 10, 50, labels={GROUP_LABEL: "g"}) for i in range(2)]
    result = replayed(tmp_path, [node("n", gpu=2), ran("b", 0, 100), *gang])
    assert teams(result)["a"]["waitSeconds"]["p50"] == 90
    assert result["warnings"][0].startswith("2 pod(s) such as a/a0 lack their PodGroup")


def test_a_delayed_job_keeps_to_its_parallelism(tmp_path):
    one_by_one = [ran(f"a{i}", 10 + 20 * i, 20, meta=owned_by("j", "Job")) for i in range(3)]
    history = [node("n", gpu=4), ran("b", 0, 100, gpu=4), *one_by_one]
    assert replayed(tmp_path, history)["to"] == at(160)


def test_a_service_keeps_its_lifetime_and_loses_no_work(tmp_path):
    history = [node("n", gpu=1), ran("b", 0, HOUR), replica("a", HOUR / 2, 3 * HOUR)]
    result = replayed(tmp_path, [*history, ran("b2", 2 * HOUR, HOUR / 2)], QUEUES)
    assert gpu_hours(result)["a"] == (1.5, 0)
    assert gist(result)["a"] == (1, 0, 1, HOUR / 2)


def test_a_service_that_never_ends_keeps_its_room(tmp_path):
    result = replayed(tmp_path, [node("n", gpu=1), replica("a", 0), ran("b", 10, HOUR - 10)])
    assert gist(result) == {"a": (1, 0, 0, 0), "b": (0, 1, 0, 0)}
    assert gpu_hours(result)["a"] == (1, 0)
    assert "Insufficient nvidia.com/gpu" in result["notes"][0]


def test_a_budget_puts_a_reclaim_off(tmp_path):
    serving = [replica(f"a{i}", 0, labels={"app": "w"}) for i in range(2)]
    history = [node("n", gpu=2), *serving, ran("b", 100, HOUR)]
    kept = of("a", budget("w", minAvailable=2))
    assert gist(replayed(tmp_path, history, QUEUES))["b"] == (1, 0, 0, 0)
    assert gist(replayed(tmp_path, history, QUEUES + kept))["b"][3] == pytest.approx(600, abs=1)


def test_what_is_assumed_is_counted_and_said(tmp_path):
    history = [node("n", gpu=2), ran("a0", 0, 600), ran("a1", 0), ran("a2", 600), waited("b", HOUR)]
    result = replayed(tmp_path, history)
    assert gist(result) == {"a": (3, 0, 0, 0), "b": (0, 1, 0, 0)}
    assert [each.partition(":")[0] for each in result["warnings"]] == [
        "2 pod(s) such as a/a1 had not ended",
        "1 pod(s) such as b/b never started",
    ]
    assert gpu_hours(replayed(tmp_path, history, [node("m", gpu=1)]))["b"] == (0.17, 0)


def test_nodes_are_added_changed_and_left_out(tmp_path):
    history = [*nodes(2, gpu=1), *(ran(f"a{i}", 0, 100) for i in range(4))]
    cordoned = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n0"}}

    def longest(*change, options=()):
        return gist(replayed(tmp_path, history, change, options))["a"][3]

    assert longest() == 100
    assert longest(node("more", gpu=2)) == longest(node("n0", gpu=3)) == 0
    assert longest(cordoned | {"spec": {"unschedulable": True}}) == 300
    assert longest(options=["--without=node/n1"]) == 300


def test_a_changed_priority_class_applies_to_its_pods(tmp_path):
    urgent = ran("b", 10, 50, priorityClassName="urgent", priority=0)
    history = [node("n", gpu=1), ran("a", 0, 100, **NO_GRACE), urgent]
    result = replayed(tmp_path, history, [priority_class("urgent", 9)])
    assert (gist(result["before"])["b"][3], gist(result)["b"][3]) == (90, 0)


def test_a_change_that_cannot_work_gets_a_warning(tmp_path):
    change = [queue("z", quota(1, resource="nvidia.com/gpus")), web(2)]
    said = replayed(tmp_path, [node("n", gpu=1), ran("a", 0, 60)], change)["warnings"]
    assert [each.rpartition(": ")[2][:24] for each in said] == [
        "its pods are not played,",
        "its namespaceSelector ma",
        "no node has the resource",
    ]


def test_a_pool_grows_for_a_gang_beside_its_daemons_and_shrinks_when_idle(tmp_path):
    agent = web(1, "DaemonSet", name="agent", spec={"replicas": None})
    history = [template("t", cpu=4, gpu=8), agent, ran("b", 5 * HOUR, HOUR, cpu=1)]
    history += [member(f"a{i}", 0, HOUR, cpu=2) for i in range(3)]
    result = replayed(tmp_path, history)
    assert result["addedNodes"] == [{"like": "t", "count": 3, "hours": 3 * 7 / 6 + 1}]
    assert gist(result)["a"] == (3, 0, 0, 0)
    assert teams(result)["default"]["hours"] == {"cpu": 4.5}


def test_a_recorded_victim_and_its_replacement_are_one_pod(tmp_path):
    owned = owned_by("j", "Job")
    victim = ran("a0", 1, meta=owned)
    leaving = ran("a0", 1, meta=owned | {"deletionTimestamp": at(130)})
    leaving["status"]["conditions"] = EVICTED
    history = [mark(0), *(seen(0, each) for each in [node("n", gpu=1), *QUEUES]), seen(1, victim)]
    history += [seen(100, waited("b", 100)), seen(100.1, leaving), gone(105.1, leaving)]
    history += [
        seen(110, waited("a1", 110, meta=owned)),
        seen(205, ran("b", 100, 100, started=105)),
    ]
    history += [seen(705, ran("a1", 110, 500, started=205, meta=owned))]
    log = tmp_path / "log"
    result = replayed(tmp_path, history, options=[f"--log={log}"])
    assert gist(result) == {"a": (1, 0, 1, 95), "b": (1, 0, 0, 5)}
    assert (result["warnings"], result["to"]) == ([], at(705))
    events = [(e["event"], e["pod"]) for e in map(json.loads, log.read_text().splitlines())]
    assert events[:3] == [("Started", "a/a0"), ("Evicted", "a/a0"), ("Started", "b/b")]
    assert gist(replayed(tmp_path, history, options=["--without=queues"]))["b"][3] == 401


def test_a_recording_starts_with_what_was_running_and_follows_its_queues(tmp_path):
    old, limited = ran("a", -9 * HOUR), queue("b", quota(limit=0))
    history = [mark(0), *(seen(0, e) for e in [node("n", gpu=2), limited, old, ran("c", -99, 9)])]
    history += [seen(0, waited("b", -100)), gone(200, limited)]
    history += [seen(300, ran("b", -100, 100, started=200)), seen(HOUR, ran("a", -9 * HOUR, 36000))]
    result = replayed(tmp_path, history)
    assert (result["from"], gist(result)) == (at(0), {"a": (1, 0, 0, 0), "b": (1, 0, 0, 300)})
    assert gpu_hours(result)["a"] == (1, 0)
    assert gpu_hours(replayed(tmp_path, history, options=["--since", at(1800)])) == {"a": (0.5, 0)}


def test_the_first_version_that_shows_a_time_counts_whatever_the_order_of_the_files(tmp_path):
    versions = [seen(0.8, ran("a", 0)), seen(HOUR + 0.8, ran("a", 0, HOUR))]
    for each in (versions, versions[::-1]):
        result = replayed(tmp_path, [mark(0.5), seen(0.5, node("n", gpu=1)), *each])
        assert (teams(result)["a"]["hours"], result["warnings"]) == ({GPU: 1}, [])
        assert not any("running at the start" in note for note in result["notes"])


def test_a_node_that_was_scaled_down_stays_until_its_jobs_are_done(tmp_path):
    history = [mark(0), seen(0, node("n", gpu=1)), seen(101, ran("a0", 1, 100))]
    history += [seen(102, ran("a1", 2, 100)), gone(150, node("n", gpu=1)), mark(402, Mark.STOPPED)]
    result = replayed(tmp_path, history)
    assert gist(result) == {"a": (2, 0, 0, 99)}
    assert result["utilization"][GPU] == pytest.approx(200 / 201, abs=1e-3)


def test_a_gated_pod_arrives_when_its_gates_have_gone(tmp_path):
    gated = waited("a", 1, schedulingGates=[{"name": "x"}])
    history = [mark(0), seen(0, node("n", gpu=1)), seen(1, gated), seen(500, waited("a", 1))]
    history += [seen(600, ran("a", 1, 100, started=500)), seen(650, ran("b", 450, 200))]
    assert gist(replayed(tmp_path, history)) == {"a": (1, 0, 0, 150), "b": (1, 0, 0, 0)}
