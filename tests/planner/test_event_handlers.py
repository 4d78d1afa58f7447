"""A change that can help nobody costs the pods that wait no new attempt."""

from berth.allocators.volumes.disks import Disks
from berth.sandbox.objects import policy
from tests.builders import budget, matching, namespace, near, node, nodes, pod, term
from tests.storage import bound, mounting
from tests.world import World


def attempts_after(world, *changes):
    world.settle()
    before = world.attempts
    world.apply(*changes).settle()
    return world.attempts - before


def test_a_namespace_s_label_wakes_only_the_pods_that_it_could_help():
    friends = near(term("db", namespaceSelector=matching(team="a")))
    db = pod("db", nodeName="n", labels={"app": "db"}, meta={"namespace": "red"})
    world = World(node("n"), namespace("red"), db, pod("giant", cpu=99))
    assert attempts_after(world, namespace("red", colour="x"), namespace("new")) == 0
    assert world.apply(pod("fan", affinity=friends)).settle() == {}
    assert world.apply(namespace("red", team="a")).settle() == {"fan": "n"}


def test_a_pod_is_tried_again_once_its_namespace_leaves_a_policy():
    pool = policy("p", namespaceSelector=matching(team="a"), nodeLabelSelector=matching(no="node"))
    world = World(node("n"), namespace("default", team="a"), pool, pod("p"))
    assert world.settle() == {}
    assert world.apply(namespace("default")).settle() == {"p": "n"}


def test_only_a_budget_that_lets_more_go_wakes_a_preemptor():
    strict = policy("strict", preemption={"disruptionBudgets": "Strict"})
    low = pod("low", cpu=4, nodeName="n", labels={"app": "web"})
    world = World(node("n"), strict, budget("web", 0), low, pod("high", cpu=4, priority=9))
    assert attempts_after(world, budget("other", 5), budget("other", 4)) == 0
    world.apply(budget("web", 1)).settle()
    assert world.evicted == ["low"]


def test_pods_that_share_a_claim_are_counted_once_each(monkeypatch):
    counted, count_use = [], Disks.count_use
    monkeypatch.setattr(Disks, "count_use", lambda *args: counted.append(count_use(*args)))
    shared = bound("c", modes=["ReadWriteMany"])
    users = (pod(f"p{at}", nodeName=f"n{at}", **mounting("c")) for at in range(50))
    World(*nodes(50), *shared, *users).apply(*shared)
    assert len(counted) == 50
