"""Each group of a LeaderWorkerSet is a gang, which starts, restarts and rolls out as one."""

import pytest

from berth.model.gangs.membership import GANG, GROUP_LABEL
from berth.planner.arbiter.entitlement import Purpose
from berth.planner.gangs.frameworks import allowance
from berth.sandbox import device_objects
from berth.sandbox.objects import pod_group, policy, priority_class
from tests import devices
from tests.builders import node, pod, taint
from tests.frameworks.manifests import (
    ANNOTATED,
    EXCLUSIVE_GROUPS,
    IN_A_RACK,
    LWS,
    lws,
    racks,
    template,
)
from tests.frameworks.played import Played
from tests.queues import quota, team

LEADER_FIRST = {"startupPolicy": "LeaderReady"}
AUTOMATIC = policy("all", gangs={"automatic": True})
STARTS = {
    "at once": {},
    "once the leader is ready": LEADER_FIRST,
    "once the leader is bound": {"annotations": ANNOTATED | EXCLUSIVE_GROUPS},
}
each_start = pytest.mark.parametrize("start", STARTS.values(), ids=STARTS)


@pytest.mark.parametrize(
    "manifests",
    [
        [lws("m", 6, 4)],
        [lws("m", 6, 4, None, worker=template(ANNOTATED))],
        [lws("m", 6, 4, None, group={"leaderTemplate": template(ANNOTATED)})],
        [AUTOMATIC, lws("m", 6, 4, None)],
        [lws("m", 6, 4, **LEADER_FIRST)],
    ],
)
def test_only_whole_groups_are_bound(manifests):
    played = Played(*racks(a=11), *manifests)
    assert sorted(played.bound) == [f"m-{g}{w}" for g in "01" for w in ("", "-1", "-2", "-3")]
    sizes = {name: found["spec"]["minMember"] for name, found in played.groups.items()}
    assert (sizes, played.held) == ({f"lws-m-{g}": 4 for g in range(6)}, 0)
    assert "3 of 4 fit; short of 8 nvidia.com/gpu" in played.why("lws-m-2")


@pytest.mark.parametrize(
    "manifests", [[lws("m", 1, 4, None)], [AUTOMATIC, lws("m", 1, 4, {GANG: "false"})]]
)
def test_a_set_that_does_not_ask_is_no_gang(manifests):
    played = Played(*racks(a=3), *manifests)
    assert (len(played.bound), played.groups) == (3, {})


@pytest.mark.parametrize(
    "manifests",
    [
        [lws("m", 3, 3, IN_A_RACK)],
        [lws("m", 3, 3, None, worker=template(IN_A_RACK), **LEADER_FIRST)],
        [lws("m", 3, 3, EXCLUSIVE_GROUPS)],
        [AUTOMATIC, lws("m", 3, 3, EXCLUSIVE_GROUPS, group={"leaderTemplate": template(gpu=4)})],
    ],
)
def test_a_leader_goes_where_its_whole_group_fits(manifests):
    played = Played(*racks(a=2, b=3, c=1, d=4, e=2), *manifests)
    assert [played.racks_of(f"m-{group}") for group in range(3)] == ["bbb", "ddd", ""]


def test_an_exclusive_group_passes_racks_that_others_have():
    sizes = dict.fromkeys("abcdef", 6) | {"g": 2}
    played = Played(*racks(**sizes), lws("m", 8, 2, EXCLUSIVE_GROUPS))
    assert played.racks_of("m") == "aabbccddeeffgg"


@pytest.mark.parametrize("start", [{}, LEADER_FIRST])
def test_each_exclusive_sub_group_gets_a_rack_that_it_fits(start):
    asked = ANNOTATED | {f"{LWS}subgroup-exclusive-topology": "rack"}
    halves = {"subGroupPolicy": {"subGroupSize": 2}}
    played = Played(*racks(a=1, b=4, c=1), lws("m", 1, 4, asked, group=halves, **start))
    assert played.bound == {}
    assert played.apply(*racks(d=2)).racks_of("m") == "bbdd"


def with_a_slow_leader(*manifests, nodes=3):
    played = Played(*racks(a=nodes), *manifests)
    played.slow_to_start.add("m-0")
    return played.apply(lws("m", 1, 3, **LEADER_FIRST))


def test_the_workers_room_is_held_across_a_restart_and_past_the_usual_timeout():
    played = with_a_slow_leader().apply(pod("other", gpu=8))
    held = played.groups["lws-m-0"]["status"]["lateMembers"]
    assert {each["node"] for each in held} | {played.bound["m-0"]} == {"a0", "a1", "a2"}
    assert "room is held until 2027-01-15T08:30:00Z for 2" in played.why("lws-m-0")
    assert (list(played.restart().after(1000).bound), played.held) == (["m-0"], 16)
    played.slow_to_start.clear()
    assert (sorted(played.run().bound), played.held) == (["m-0", "m-0-1", "m-0-2"], 0)
    assert (played.ended, "lateMembers" in played.groups["lws-m-0"]["status"]) == ([], False)


def test_a_restart_finds_a_nominated_leader_s_workers_room_beside_other_nominees():
    played = Played(*racks(a=3), *(pod(f"old-{at}", gpu=8, nodeName=f"a{at}") for at in range(3)))
    played.slow_to_stop.update(played.bound)
    for name in list(played.bound):
        played.delete("Pod", name)
    played.apply(pod("other", gpu=8, priority=-1), lws("m", 1, 2, **LEADER_FIRST))
    stored = {"m-0": "a2", "other": "a0"}
    for name, nominated in stored.items():
        played.objects["Pod", name]["status"]["nominatedNodeName"] = nominated
    held = played.restart().world.view.held_pods(Purpose.NOMINATION)
    assert {pod.name: pod.node_name for pod in held} == stored | {"m-0-1": "a1"}


def test_the_hold_is_made_again_if_a_crash_kept_it_from_the_status():
    played = with_a_slow_leader().apply(pod("other", gpu=8))
    del played.groups["lws-m-0"]["status"]
    assert (list(played.restart().bound), played.held) == (["m-0"], 16)


def test_the_hold_ends_in_time_however_often_berth_restarts():
    played = with_a_slow_leader().apply(pod("other", gpu=8))
    played.after(1000).restart().after(801)
    assert (sorted(played.bound), played.held) == (["m-0", "other"], 0)
    assert (played.restart().after(1000).held, played.ended) == (0, [])


def test_a_timeout_of_ones_own_bounds_the_hold_and_releases_the_leader():
    played = with_a_slow_leader().apply(pod("other", gpu=8))
    played.edit("PodGroup", "lws-m-0", partialBindTimeoutSeconds=20).after(21)
    assert (played.ended, list(played.bound), played.held) == (["m-0"], ["other"], 0)


def test_held_room_counts_against_the_queue():
    played = with_a_slow_leader(*team("default", quota(limit=24)), nodes=5)
    played.apply(pod("other", gpu=8))
    assert played.world.diagnoses["other"].reason == "QuotaExceeded"
    played.slow_to_start.clear()
    assert len(played.run().bound) == 3


def test_a_leader_waits_if_the_queue_has_no_room_for_its_workers():
    played = with_a_slow_leader(*team("default", quota(limit=16)))
    assert (played.bound, played.world.diagnoses["m-0"].reason) == ({}, "QuotaExceeded")


def test_other_room_is_held_when_a_node_goes_or_urgent_work_takes_one():
    played = with_a_slow_leader(nodes=5)

    def held():
        return {each["node"] for each in played.groups["lws-m-0"]["status"]["lateMembers"]}

    gone, taken = held()
    played.delete("Node", gone).apply(pod("urgent", gpu=8, nodeName=taken)).after(15)
    assert len(held() - {gone, taken}) == 2


def test_deleting_the_set_ends_its_hold():
    played = with_a_slow_leader().delete("LeaderWorkerSet", "m")
    assert (played.held, played.groups, played.world.cluster.gangs.by_ref) == (0, {}, {})


@each_start
def test_a_group_preempts_for_all_its_members_or_for_none(start):
    low = [pod(f"low-{at}", gpu=8, nodeName=f"a{at}") for at in range(3)]
    urgent = template(priorityClassName="high")
    played = Played(
        *racks(a=3), *low, priority_class("high", 9), lws("big", 1, 4, worker=urgent, **start)
    )
    assert played.ended == []
    played.apply(lws("m", 1, 3, worker=urgent, **start))
    assert (played.racks_of("m"), len(played.ended), played.held) == ("aaa", 3, 0)


@each_start
@pytest.mark.parametrize("lost", ["m-0", "m-0-2"])
def test_a_group_keeps_its_room_while_it_restarts(start, lost):
    played = Played(*racks(a=3), lws("m", 1, 3, **start))
    played.apply(lws("waiting", 1, 2), pod("other", gpu=8))
    played.slow_to_stop.add("m-0-1")
    played.delete("Pod", lost).after(100).restart().after(100)
    assert set(played.bound) <= {"m-0"}
    played.slow_to_stop.clear()
    assert (sorted(played.run().bound), played.held) == (["m-0", "m-0-1", "m-0-2"], 0)


@each_start
def test_a_rollout_goes_group_by_group_on_a_full_cluster(start):
    played = Played(*racks(a=3, b=3), lws("m", 2, 3, **start))
    played.apply(lws("waiting", 1, 2), pod("other", gpu=8, priority=-1))
    played.apply(lws("m", 2, 3, worker=template(hostname="new"), **start))
    assert [name[:3] for name in played.ended] == ["m-1"] * 3 + ["m-0"] * 3
    assert (played.racks_of("m"), played.held) == ("aaabbb", 0)


def test_a_rollout_evicts_nobody_for_room_that_its_old_pods_are_freeing():
    played = Played(*racks(a=3), lws("m", 1, 2), pod("low", gpu=8, priority=-1))
    played.slow_to_stop.add("m-0-1")
    played.apply(lws("m", 1, 2, worker=template(hostname="new"), **LEADER_FIRST))
    played.slow_to_stop.clear()
    assert sorted(played.run().bound) == ["low", "m-0", "m-0-1"]


def test_each_group_keeps_its_size_until_the_rollout_reaches_it():
    played = Played(*racks(a=5), lws("m", 2, 2)).apply(lws("m", 2, 4))
    assert sorted(played.after(1000).bound) == ["m-0", "m-0-1"]
    assert [played.groups[f"lws-m-{g}"]["status"]["phase"] for g in "01"] == ["Running", "Pending"]


def test_a_group_that_is_scaled_away_leaves_no_hold_and_no_pod_group():
    played = Played(*racks(a=4), lws("m", 2, 2)).apply(pod("other", gpu=8))
    played.edit("LeaderWorkerSet", "m", replicas=1)
    assert (sorted(played.bound), list(played.groups)) == (["m-0", "m-0-1", "other"], ["lws-m-0"])


@pytest.mark.parametrize("annotations", [ANNOTATED, None])
def test_a_group_is_one_victim_and_gives_up_its_room(annotations):
    played = Played(*racks(a=4), lws("m", 1, 3, annotations))
    played.apply(pod("single", gpu=8)).apply(pod("first", gpu=8, priority=9))
    assert played.ended == ["single"]
    played.apply(pod("second", gpu=8, priority=9))
    assert played.world.evicted == ["m-0", "m-0-1", "m-0-2", "single"]
    assert ("second" in played.bound, played.held) == (True, 0)


def test_a_worker_goes_alone_if_its_group_does_not_restart():
    played = Played(*racks(a=3), lws("m", 1, 3, None, group={"restartPolicy": "None"}))
    (victim,) = played.apply(pod("urgent", gpu=8, priority=9)).world.evicted
    assert victim != "m-0"


@pytest.mark.parametrize(("restarts", "moved"), [("RecreateGroupOnPodRestart", 0), ("None", 1)])
def test_rebalancing_does_not_restart_a_group(restarts, moved):
    played = Played(*racks(a=3), lws("m", 1, 3, None, group={"restartPolicy": restarts}))
    tainted = [each | {"spec": {"taints": [taint("old")]}} for each in racks(a=3)]
    repair = policy("repair", rebalance={"mode": "Active", "repair": ["Taints"]})
    played.apply(*racks(b=3), *tainted, repair).after(120)
    assert (len(played.ended), "m-0" in played.ended) == (moved, False)


def test_a_group_in_a_pod_group_that_goes_with_its_leader_keeps_its_room_too():
    spec, meta = {"minMember": 2}, {"name": "theirs", "namespace": "default"}
    theirs = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "PodGroup"}
    theirs |= {"metadata": meta, "spec": spec}
    member = template({"scheduling.k8s.io/group-name": "theirs"})
    played = Played(*racks(a=2), theirs, lws("m", 1, 2, None, worker=member))
    played.apply(pod("other", gpu=8)).delete("PodGroup", "theirs").delete("Pod", "m-0")
    assert sorted(played.after(5).apply(theirs).bound) == ["m-0", "m-0-1"]


def test_deleting_the_pod_group_frees_none_of_the_held_room():
    played = with_a_slow_leader().apply(pod("other", gpu=8)).delete("PodGroup", "lws-m-0")
    assert (list(played.bound), played.held) == (["m-0"], 16)


def test_workers_are_planned_with_the_tolerations_that_admission_adds():
    tainted = [each | {"spec": {"taints": [taint("nvidia.com/gpu")]}} for each in racks(a=1)]
    played = Played(node("cpus"), *tainted)
    played.slow_to_start.add("m-0")
    played.apply(lws("m", 1, 2, group={"leaderTemplate": template(gpu=0)}, **LEADER_FIRST))
    assert (played.bound, played.held) == ({"m-0": "cpus"}, 8)


def test_the_devices_of_workers_claims_are_held():
    asked = device_objects.claim_template("two", device_objects.request(2))
    worker = template(gpu=0, **device_objects.claiming(templates=["two"]))
    serving = lws(
        "m", 2, 2, worker=worker, group={"leaderTemplate": template(gpu=0)}, **LEADER_FIRST
    )
    offered = device_objects.resource_slice("n", devices.gpus(3), nodeName="n")
    played = Played(node("n", cpu=9), device_objects.device_class(), offered)
    played.slow_to_start.update(["m-0", "m-1"])
    assert played.apply(serving).bound == {}
    assert list(played.apply(asked).bound) == ["m-0"]
    assert list(played.restart().bound) == ["m-0"]


def test_an_overdue_group_reserves_room_for_its_workers_too():
    tasks = [pod(f"t{at}", gpu=8, nodeName=f"a{at}", restartPolicy="Never") for at in range(3)]
    played = Played(*racks(a=3), *tasks, lws("m", 1, 3, **LEADER_FIRST)).after(301)
    played.apply(pod("other", gpu=8)).finish("t0").finish("t1")
    assert list(played.bound) == ["t2"]
    assert played.finish("t2").racks_of("m") == "aaa"


def test_a_namespace_has_only_so_many_late_members_planned(monkeypatch):
    monkeypatch.setattr(allowance, "MAX_LATE_MEMBERS", 5)
    played = Played(lws("m", 4, 3, **LEADER_FIRST))
    reasons = sorted(played.world.diagnoses[f"m-{group}"].reason for group in range(4))
    assert reasons == ["LimitExceeded"] * 2 + ["Unschedulable"] * 2
    assert len(played.apply(*racks(a=12)).bound) == 12


def test_the_sets_topology_also_binds_a_group_that_names_a_pod_group():
    member = template() | {"metadata": {"labels": {GROUP_LABEL: "own"}}}
    played = Played(*racks(a=1, b=1), pod_group("own", 2), lws("m", 1, 2, IN_A_RACK, worker=member))
    assert (played.bound, list(played.groups)) == ({}, ["own"])
    assert played.apply(*racks(c=2)).racks_of("m") == "cc"
