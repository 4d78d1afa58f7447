"""A PodGroup through its jobs' lives: they recur, retry, scale and finish unevenly."""

import pytest

from berth.model.gangs.membership import GROUP_LABEL, VOLCANO
from berth.model.quantity import timestamp_of
from berth.sandbox.objects import pod_group
from tests.builders import gang, matching, member, members, node, nodes, pod, pods, status
from tests.jobs import job, pod_of, restarted, with_pods
from tests.world import World

EITHER = pytest.mark.parametrize("again", [lambda world: world, restarted], ids=["on", "restarted"])


def in_group(name, size, **fields):
    return job(name, size, annotations={}, labels={GROUP_LABEL: "g"}, **{"cpu": 4} | fields)


def after_a_first_job(phase="Succeeded"):
    """Four nodes, of which two have been taken since."""
    world = World(*nodes(4), pod_group("g", 4), *with_pods(in_group("first", 4)))
    world.finish(*world.run()).finish("first-3", phase=phase)
    world.apply(
        in_group("first", 4, status={"conditions": [{"type": "Complete", "status": "True"}]})
    )
    world.after(60).apply(*pods("other", 2, cpu=4)).run()
    return world


@EITHER
@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
def test_the_next_job_starts_whole_too(again, phase):
    world = again(after_a_first_job(phase)).apply(*with_pods(in_group("next", 4), created=60))
    assert world.settle() == {}
    report = world.reports["g"]
    assert (report.history.phase, report.members, report.succeeded) == ("Pending", 4, 0)
    assert again(world).settle() == {}
    assert len(world.remove("other-0", "other-1").run()) == 4


@pytest.mark.parametrize("created", [0, 60])
def test_so_it_does_if_no_status_was_ever_written(created):
    world = after_a_first_job().apply(*with_pods(in_group("next", 4), created=created))
    assert World(*world.objects.values()).settle() == {}


def test_so_does_a_job_that_came_before_the_last_had_ended():
    world = World(*nodes(4), pod_group("g", 4), *with_pods(in_group("first", 4)))
    first = world.run()
    assert world.apply(*with_pods(in_group("next", 4))).settle() == {}
    assert world.finish(*first).delete(node("n0")).settle() == {}


@EITHER
def test_so_do_bare_pods_after_a_run_that_has_succeeded(again):
    world = World(*nodes(2), *gang("g", 2, cpu=4))
    world.finish(*world.run()).delete(node("n0")).settle()
    later = {"creationTimestamp": timestamp_of(60)}
    assert again(world.apply(*members("g", 4, cpu=4, meta=later)[2:])).settle() == {}


@EITHER
def test_a_bare_pod_may_stand_in_for_the_one_that_failed(again):
    world = World(*nodes(2), *gang("g", 2, cpu=4))
    world.run()
    world.finish("g-0").finish("g-1", phase="Failed").settle()
    retry = member("g", "retry", cpu=4, meta={"creationTimestamp": timestamp_of(60)})
    assert list(again(world).apply(retry).settle()) == ["retry"]


@EITHER
def test_a_launcher_that_came_while_the_workers_ran_is_of_their_run(again):
    world = World(*nodes(2), pod_group("g", 2), *with_pods(in_group("workers", 2)))
    workers = world.run()
    world.apply(*with_pods(in_group("launcher", 1), created=10)).settle()
    ended = {"phase": "Succeeded", "conditions": [{"lastTransitionTime": timestamp_of(20)}]}
    world.apply(*(world.pods[name] | {"status": ended} for name in workers))
    world = World(*world.objects.values()) if again is restarted else world
    assert list(world.settle()) == ["launcher-0"]


@EITHER
@pytest.mark.parametrize("roles", [[], [{"name": "all", "selector": {}, "minMember": 3}]])
def test_a_success_is_remembered_when_its_pod_is_cleaned_up(again, roles):
    workload = in_group("w", 3)
    world = World(*nodes(3), pod_group("g", 3, roles=roles), *with_pods(workload))
    world.run()
    world = again(world.finish("w-0").remove("w-0").finish("w-1", phase="Failed"))
    assert list(world.apply(pod_of(workload, "retry")).run()) == ["w-retry"]
    assert world.reports["g"].succeeded == 1


def test_a_success_that_was_never_seen_is_taken_from_its_job():
    workload = in_group("w", 3, status={"succeeded": 1})
    world = World(*nodes(3), pod_group("g", 3), workload, pod_of(workload, 2, nodeName="n2"))
    assert list(world.apply(pod_of(workload, "retry")).settle()) == ["w-retry"]


@EITHER
@pytest.mark.parametrize("failing", [["w-0"], ["w-0", "w-1"]])
def test_the_room_is_kept_while_a_job_backs_off(again, failing):
    workload = in_group("w", 2)
    world = World(*nodes(2), pod_group("g", 2, partialBindTimeoutSeconds=30), *with_pods(workload))
    world.run()
    world = again(world.finish(*failing, phase="Failed")).apply(*gang("rival", 1, cpu=4))
    assert world.settle() == world.after(320).settle() == {}
    assert "Free room is held for PodGroup default/g." in world.messages["rival-0"]
    retries = [pod_of(workload, f"retry-{name}") for name in failing]
    assert len(world.apply(*retries).run()) == len(failing)
    assert world.evicted == []


@pytest.mark.parametrize(
    "end",
    [
        lambda world: world.after(616),
        lambda world: world.delete(in_group("w", 2)).after(15),
        lambda world: world.apply(in_group("w", 2, spec={"suspend": True})).after(15),
    ],
)
def test_it_is_not_kept_for_a_job_that_makes_no_replacement(end):
    world = World(*nodes(2), pod_group("g", 2), *with_pods(in_group("w", 2)))
    world.run()
    assert world.finish("w-0", phase="Failed").apply(pod("rival", cpu=4)).settle() == {}
    assert list(end(world).settle()) == ["rival"]


def test_a_job_whose_replacement_cannot_fit_is_released_and_gives_up_its_room():
    workload = in_group("w", 2)
    world = World(*nodes(2), pod_group("g", 2), *with_pods(workload))
    lost = world.run()["w-0"]
    world.remove("w-0").delete(node(lost)).apply(pod_of(workload, 2), pod("rival", cpu=4)).settle()
    assert list(world.after(300).run()) == ["rival"]
    assert world.evicted == ["w-1"]


@EITHER
@pytest.mark.parametrize(
    "raised",
    [
        pod_group("g", 4),
        pod_group("g", 3, roles=[{"name": "gpu", "selector": matching(a="b"), "minMember": 1}]),
    ],
)
def test_a_gang_whose_minimum_was_raised_runs_on(again, raised):
    world = World(*nodes(3), *gang("g", 3, cpu=4))
    world.run()
    world = again(world.apply(raised, member("g", "g-3", cpu=4, labels={"a": "b"})))
    world.settle()
    assert world.after(10_000).run() == {}
    world.remove("g-0").settle()
    world.after(10_000).run()
    assert world.evicted == []


def test_so_does_one_that_was_raised_while_release_0_1_0_was_being_replaced():
    stored = pod_group("g", 4) | {"status": {"phase": "Running", "bound": 3}}
    running = [member("g", f"g-{i}", cpu=4, nodeName=f"n{i}", status=status()) for i in range(3)]
    world = World(*nodes(3), stored, *running, member("g", "g-3", cpu=4))
    assert world.settle() == world.after(10_000).settle() == {}
    assert world.evicted == []


@EITHER
def test_another_project_s_group_that_has_run_whole_is_never_released(again):
    joins = {"annotations": {"scheduling.k8s.io/group-name": "g"}}
    theirs = pod_group("g", 2) | {"apiVersion": f"{VOLCANO}/v1beta1"}
    world = World(*nodes(2), theirs, *pods("g", 2, cpu=4, meta=joins))
    lost = world.run()["g-0"]
    world = again(world.remove("g-0").delete(node(lost)).apply(pod("new", cpu=4, meta=joins)))
    assert world.settle() == world.after(10_000).settle() == {}
    assert world.evicted == []
