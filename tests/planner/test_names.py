"""A waiter's message names what is in its way only if that is in its own namespace."""

import pytest

from berth.planner.results import EvictionRefused
from berth.sandbox.objects import GPU, policy
from tests.builders import budget, gang, namespace, node, owned_by, pod
from tests.queues import of
from tests.world import World

RESERVES = {"reserveAfterSeconds": 0}


def behind_a_reservation(space):
    task = pod("task", gpu=1, nodeName="n", restartPolicy="Never")
    return [task, *of(space, *gang("secret", 8, gpu=1, spec=RESERVES))], [pod("w-0", gpu=1)]


def a_gang_behind_a_reservation(space):
    return behind_a_reservation(space)[0], gang("w", 2, gpu=1)


def behind_a_nominee(space):
    first = pod("low", gpu=1, nodeName="n"), *of(space, pod("secret", gpu=8, priority=9))
    return first, gang("w", 2, gpu=1)


def behind_a_promise(space):
    return of(space, *gang("secret", 1, spec={"minResources": {GPU: 8}})), gang("w", 1, gpu=1)


def behind_replicas(space):
    kept = pod("kept", gpu=1, nodeName="n", meta=owned_by("secret"))
    return of(space, kept), gang("w", 8, gpu=1, spec=RESERVES)


def behind_a_budget(space):
    kept = budget("secret", 0), pod("kept", gpu=8, nodeName="n", labels={"app": "secret"})
    strict = policy("p", preemption={"disruptionBudgets": "Strict"})
    return [strict, *of(space, *kept)], [pod("w-0", gpu=1, priority=9)]


def behind_a_refusal(space):
    return of(space, pod("secret", gpu=8, nodeName="n")), [pod("w-0", gpu=1, priority=9)]


@pytest.mark.parametrize("space", ["default", "elsewhere"])
@pytest.mark.parametrize(
    "make",
    [
        behind_a_reservation,
        a_gang_behind_a_reservation,
        behind_a_nominee,
        behind_a_promise,
        behind_replicas,
        behind_a_budget,
        behind_a_refusal,
    ],
)
def test_only_those_who_may_list_all_pods_get_another_namespace_s_names(make, space):
    first, waiter = make(space)
    world = World(node("n", gpu=8), namespace("elsewhere"), *first)
    world.settle()
    world.apply(*waiter).settle()
    if make is behind_a_refusal:
        refusal = EvictionRefused(
            world.plans[0], {"secret"}, world.cluster.pods["secret"], "secret"
        )
        world.report(refusal).settle()
    diagnosis, is_own = world.diagnoses["w-0"], space == "default"
    assert f"{space}/secret" in diagnosis.full_message
    assert ("secret" in diagnosis.message, "elsewhere" in diagnosis.message) == (is_own, False)
    assert ("of another namespace" in diagnosis.message) != is_own
