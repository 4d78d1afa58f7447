"""A gang starts whole or not at all."""

import pytest

from berth.sandbox.objects import GPU, pod_group, policy
from tests.builders import away_from, gang, matching, member, members, near, node, nodes, pod, term
from tests.world import World, placed

LAUNCHER = {"name": "launcher", "selector": matching(role="launcher"), "minMember": 1}


def test_of_two_interleaved_gangs_one_runs_whole_and_the_other_next():
    world = World(*nodes(2, gpu=8), pod_group("a", 3), pod_group("b", 3))
    for pair in zip(members("a", 3, gpu=4), members("b", 3, gpu=4), strict=True):
        world.apply(*pair).settle()
    assert sorted(world.cluster.pods) == ["a-0", "a-1", "a-2"]
    assert list(world.apply(pod("small", gpu=4)).run()) == ["small"]
    world.finish("a-0", "a-1", "a-2")
    assert sorted(world.run()) == ["b-0", "b-1", "b-2"]


@pytest.mark.parametrize("sizes", [(3, 5), (5, 3)])
def test_members_of_different_sizes_each_find_their_node(sizes):
    asking = [member("g", f"m{index}", cpu=cpu) for index, cpu in enumerate(sizes)]
    world = World(node("five", cpu=5), node("three", cpu=3), pod_group("g", 2), *asking)
    assert world.run() == {f"m{sizes.index(5)}": "five", f"m{sizes.index(3)}": "three"}


def test_a_gang_that_fits_in_one_way_only_is_found():
    asking = [member("g", f"m{index}", cpu=cpu) for index, cpu in enumerate([4, 4, 3, 3, 3, 3])]
    assert len(World(*nodes(2, cpu=10), pod_group("g", 6), *asking).run()) == 6


def test_a_gang_that_does_not_fit_says_how_many_do_and_what_is_short():
    world = World(*nodes(10, cpu=6), *gang("g", 12, cpu=4))
    assert world.run() == {}
    message = world.reports["g"].waits.message
    assert message.startswith("10 of 12 fit; short of 8 cpu. ")
    assert set(world.messages.values()) == {message}
    assert (len(world.messages), world.reports["g"].waits.reason) == (12, "Unschedulable")


@pytest.mark.parametrize(
    ("groups", "reason", "words"),
    [
        ([pod_group("g", 5)], "NotEnoughMembers", "4 of 5 members exist"),
        ([pod_group("g", 4, roles=[LAUNCHER])], "NotEnoughMembers", "role launcher has 0 of 1"),
        ([], "PodGroupNotFound", "PodGroup default/g does not exist"),
        ([pod_group("g", 4, minResources={"gpu": 1})], "InvalidSpec", "spec.minResources"),
    ],
)
def test_what_no_node_could_mend_holds_nothing_and_buys_no_nodes(groups, reason, words):
    world = World(node("n"), *groups, *members("g", 4, cpu=1))
    assert world.run() == world.after(1000).run() == {}
    assert world.diagnoses["g-0"].reason == reason
    assert words in world.messages["g-3"]
    assert world.apply(pod("other", cpu=4)).run() == {"other": "n"}
    assert len(world.remove("other").apply(pod_group("g", 4)).run()) == 4


def test_a_gated_member_does_not_count():
    gated = member("g", "late", schedulingGates=[{"name": "quota"}])
    world = World(node("n"), *gang("g", 1, minimum=2), gated)
    assert world.run() == {}
    assert "scheduling gates" in world.messages["g-0"]
    assert len(world.apply(member("g", "late")).run()) == 2


def test_members_beyond_the_minimum_are_placed_one_by_one():
    world = World(node("n", cpu=3), *gang("g", 5, minimum=2, cpu=1))
    assert list(world.run()) == ["g-0", "g-1", "g-2"]
    assert world.messages["g-4"].startswith("0/1 nodes are available: 1 Insufficient cpu. ")
    assert (world.reports["g"].history.phase, world.reports["g"].waits) == ("Running", None)


def test_a_role_gets_its_minimum_even_if_others_alone_would_make_up_the_number():
    launcher = member("g", "z", cpu=2, labels={"role": "launcher"})
    world = World(node("n", cpu=3), *gang("g", 3, minimum=2, spec={"roles": [LAUNCHER]}, cpu=1))
    assert sorted(world.apply(launcher).run()) == ["g-0", "z"]


def test_members_may_need_each_other_near_and_apart():
    workers = members("g", 2, cpu=2, labels={"app": "w"}, affinity=away_from(term("w")))
    sidecar = member("g", "a-cache", cpu=3, affinity=near(term("w")))
    bound = World(
        node("big", cpu=5), node("small", cpu=2), pod_group("g", 3), sidecar, *workers
    ).run()
    assert (bound["a-cache"], {bound["g-0"], bound["g-1"]}) == ("big", {"big", "small"})


def test_members_that_have_succeeded_count():
    world = World(node("n", cpu=2), *gang("g", 2, cpu=1))
    world.run()
    world.finish("g-0").finish("g-1", phase="Failed")
    assert world.apply(member("g", "again", cpu=1)).run() == {"again": "n"}


def test_a_first_pod_waits_for_the_room_in_min_resources():
    filler = placed(pod("filler", cpu=3), "n0")
    world = World(*nodes(2), filler, *gang("g", 1, spec={"minResources": {"cpu": "6"}}, cpu=1))
    assert world.run() == {}
    assert "short of 1 cpu for minResources" in world.messages["g-0"]
    assert list(world.remove("filler").run()) == ["g-0"]


def test_min_resources_counts_room_that_the_first_pod_does_not_ask_for():
    driver = gang("g", 1, spec={"minResources": {GPU: 8}}, cpu=1)
    world = World(node("cpus"), node("a", gpu=4), *driver)
    assert world.run() == {}
    assert list(world.apply(node("b", gpu=4)).run()) == ["g-0"]


def test_one_policy_scores_all_members():
    packs = policy("pack", podSelector=matching(first="yes"), scoring={"strategy": "MostAllocated"})
    first = member("g", "a", cpu=1, labels={"first": "yes"})
    world = World(*nodes(4), packs, first, *gang("g", 2, minimum=3, cpu=1))
    assert len(set(world.run().values())) == 1


def foreign(api_version, **spec):
    return pod_group("job", 2) | {"apiVersion": api_version, "spec": spec}


def test_a_coscheduling_group_is_read():
    labels = {"scheduling.x-k8s.io/pod-group": "job"}
    group = foreign("scheduling.x-k8s.io/v1alpha1", minMember=2, scheduleTimeoutSeconds=0)
    world = World(node("n"), group, pod("a", labels=labels))
    assert world.run() == world.after(10_000).run() == {}
    assert len(world.apply(pod("b", labels=labels)).run()) == 2


def test_a_volcano_group_is_read_with_its_tasks_and_quota_names():
    def task(name, role):
        notes = {"scheduling.k8s.io/group-name": "job", "volcano.sh/task-spec": role}
        return pod(name, cpu=1, meta={"annotations": notes})

    quota = {"requests.cpu": "3", "limits.cpu": "99", "count/pods": "2"}
    spec = {"minMember": 2, "minTaskMember": {"ps": 1}, "minResources": quota}
    group = foreign("scheduling.volcano.sh/v1beta1", **spec)
    world = World(node("n"), group, task("a", "worker"), task("b", "worker"))
    assert world.run() == {}
    assert "role ps has 0 of 1" in world.messages["a"]
    assert len(world.apply(task("c", "ps")).run()) == 3


def test_a_group_of_another_scheduler_s_pods_is_left_alone():
    theirs = members("g", 1, schedulerName="other", nodeName="n")
    world = World(node("n"), pod_group("g", 2), *theirs)
    assert world.run() == world.after(10_000).run() == {}
    report = world.reports["g"]
    assert (world.evicted, report.scheduler_name, report.waits.reason) == (
        [],
        None,
        "OtherScheduler",
    )


def test_the_wait_of_a_gang_is_measured_although_a_spare_member_still_waits():
    world = World(*gang("g", 3, minimum=2, cpu=1))
    world.settle()
    world.after(7).apply(node("n", cpu=2)).run()
    assert [each.waited for each in world.reports["g"].news] == [7]
