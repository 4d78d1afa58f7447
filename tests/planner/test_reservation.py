"""No gang starves."""

from itertools import count

import pytest

from berth.model.quantity import timestamp_of
from tests.builders import gang, node, nodes, owned_by, pod
from tests.queues import of, quota, team
from tests.world import World, placed


def task(name, now=0, **fields):
    created = {"creationTimestamp": timestamp_of(now)}
    return pod(name, **{"gpu": 1, "restartPolicy": "Never", "meta": created, **fields})


def busy_cluster(*manifests, **task_fields):
    running = [placed(task(f"old-{i}", **task_fields), f"n{i % 4}") for i in range(32)]
    return World(*nodes(4, gpu=8), *running, *manifests)


@pytest.mark.parametrize(("patience", "starts"), [(60, True), (10**6, False)])
def test_a_gang_starts_despite_an_endless_stream_of_small_jobs(patience, starts):
    world = busy_cluster(*gang("g", 4, spec={"reserveAfterSeconds": patience}, gpu=8))
    running, names = [f"old-{index}" for index in range(32)], count()
    while running and world.now < 1000:
        world.after(10).finish(running.pop(0)).apply(task(f"new-{next(names)}", world.now))
        running += [name for name in world.run() if name.startswith("new")]
    assert ("g-3" in world.cluster.pods) == starts


def reserved(**task_fields):
    world = busy_cluster(*gang("g", 4, gpu=8), **task_fields).after(300)
    world.finish("old-0").run()
    assert world.reports["g"].reservation.nodes == ["n0", "n1", "n2", "n3"]
    return world


@pytest.mark.parametrize(
    ("fields", "is_lent"),
    [
        ({}, False),
        ({"priority": 1}, True),
        ({"activeDeadlineSeconds": 600}, True),
        ({"activeDeadlineSeconds": 701}, False),
    ],
)
def test_held_room_is_lent_to_higher_priorities_and_to_pods_that_end_in_time(fields, is_lent):
    world = reserved(activeDeadlineSeconds=1000)
    assert bool(world.apply(task("p", world.now, **fields)).run()) == is_lent
    assert is_lent or "Free room is held for PodGroup default/g." in world.messages["p"]


def test_nothing_is_lent_if_the_gang_could_start_at_any_time():
    world = reserved()
    assert world.apply(task("p", world.now, activeDeadlineSeconds=1)).run() == {}


def test_room_that_the_gang_does_not_need_stays_free():
    assert list(reserved().apply(pod("no-gpu", cpu=1)).run()) == ["no-gpu"]


def test_the_room_is_let_go_when_the_gang_is_deleted():
    world = reserved()
    assert world.apply(task("p", world.now)).run() == {}
    assert world.remove("g-0", "g-1", "g-2", "g-3").run() == {"p": "n0"}


def test_a_stored_reservation_is_back_before_another_queue_has_its_turn():
    group, *members = of("a", *gang("g", 4, gpu=8))
    reservation = {"nodeCount": 4, "nodes": ["n0"], "lastGainTime": timestamp_of(250)}
    group["status"] = {"reservation": reservation}
    own, other = of("a", placed(task("own"), "n0")), of("b", task("small", 200))
    world = World(*nodes(4, gpu=8), *team("a", quota(0)), *team("b"), *own, *other, group, *members)
    assert world.after(300).run() == {}
    assert len(world.finish("own").run()) == 4


@pytest.mark.parametrize(("stored", "resumed"), [("n1", "n1"), ("n2", "n2"), ("gone", "n0")])
def test_a_restart_keeps_a_reservation_on_its_nodes(stored, resumed):
    group, member = gang("g", 1, gpu=8)
    reservation = {"nodeCount": 1, "nodes": [stored], "lastGainTime": timestamp_of(250)}
    world = busy_cluster(group | {"status": {"reservation": reservation}}, member).after(300)
    world.run()
    assert world.reports["g"].reservation.nodes == [resumed]


def test_the_reservation_is_back_before_any_other_pod_after_a_restart():
    world = busy_cluster(task("a-older"), *gang("g", 4, gpu=8)).finish("old-0").after(300)
    assert world.run() == {}


@pytest.mark.parametrize(
    "obstacle",
    [[], [node("x", gpu=8), placed(pod("d", gpu=1, meta=owned_by("d", "DaemonSet")), "x")]],
)
def test_a_gang_that_could_never_fit_holds_nothing_and_blocks_nobody(obstacle):
    world = busy_cluster(*obstacle, *gang("a-huge", 5, gpu=8)).after(300)
    world.finish("old-0").run()
    assert (world.reports["a-huge"].reservation, len(world.holds)) == (None, 0)
    world.apply(*gang("next", 4, gpu=8)).run()
    assert world.reports["next"].reservation


def test_the_first_gang_reserves_the_best_node_and_the_next_another():
    world = busy_cluster(*gang("a", 1, gpu=8), *gang("b", 1, gpu=8)).after(300)
    world.finish("old-2").run()
    assert world.reports["a"].reservation.nodes == ["n2"] != world.reports["b"].reservation.nodes
    assert world.finish(*(f"old-{index}" for index in range(6, 32, 4))).run() == {"a-0": "n2"}
    assert world.reports["b"].reservation


def test_room_is_held_for_min_resources_too():
    spark = gang("g", 1, spec={"minResources": {"cpu": 3}}, cpu=1)
    tasks = [placed(pod(name, cpu=1, restartPolicy="Never"), "n") for name in "abcd"]
    world = World(node("n"), *tasks, *spark).after(300)
    world.apply(pod("rival", cpu=1)).run()
    assert world.finish("a").run() == world.finish("b").run() == {}
    assert next(iter(world.finish("c").run())) == "g-0"
