"""Pools that `simulate` grows from a template, and the nodes that are added by hand."""

import pytest

from benchmarks import growth
from berth.model.gangs.membership import GANG, REQUIRED_TOPOLOGY
from berth.model.node import HOSTNAME, MAX_NODES
from berth.sandbox.objects import policy, priority_class
from tests.builders import away_from, matching, node, pod, pods, spread, taint, term
from tests.commands import berth, bindings, pending, simulated, stored
from tests.jobs import job, pod_of
from tests.offline.manifests import running, web
from tests.queues import quota, team, work


def template(name, most=20, **fields):
    made = node(name, **fields)
    return made | {"metadata": made["metadata"] | {"annotations": {MAX_NODES: str(most)}}}


def added(result):
    return {each["like"]: each["count"] for each in result["addedNodes"]}


def test_a_template_is_no_node_and_adds_none_while_there_is_room():
    result = simulated(node("n"), template("t"), pod("a", cpu=1))
    assert (bindings(result), result["addedNodes"]) == ({"a": "n"}, [])
    assert [each["after"]["nodes"] for each in result["pools"]] == [1]


@pytest.mark.parametrize("command", [["status"], ["explain", "pod/a"]])
def test_the_commands_that_grow_no_pool_say_so(command):
    assert "such as t, add no nodes here" in berth(*command, given=[template("t"), pod("a")]).stdout


def test_small_pods_are_not_spread_over_the_room_of_large_ones():
    small_first = [pod(f"p{at}", cpu=cpu) for at, cpu in enumerate([3, 3, 4, 4, 5, 5, 8])]
    result = simulated(template("t", cpu=8), *small_first)
    assert (added(result), result["pending"]) == ({"t": 4}, [])


def test_a_pool_at_zero_passes_the_check_and_a_typo_fails_it():
    pool = template("gpu", gpu=8, labels={"pool": "gpu"})
    confined = policy("on-gpu", nodeLabelSelector=matching(pool="gpu"))
    check = "simulate", "--fail-on=warnings,pending"
    good = berth(*check, given=[pool, confined, pod("a", gpu=1, nodeSelector={"pool": "gpu"})])
    typo = berth(*check, given=[pool, pod("a", gpu=1, nodeSelector={"pool": "gpus"})])
    assert (good.exit_code, typo.exit_code) == (0, 1)
    assert "1 node(s) added" in good.output
    assert "A new node like gpu" in typo.output
    assert "added" not in typo.output


def test_a_pool_stops_at_its_maximum_and_adds_nothing_for_a_gang_beyond_it():
    result = simulated(template("t", 2), *pods("a", 3, cpu=4))
    assert added(result) == {"t": 2}
    assert pending(result)["a-2"].endswith("The pool of t is at its maximum of 2.")
    result = simulated(template("t", 2), job("big", 3, cpu=4))
    assert (added(result), len(result["pending"])) == ({}, 3)


def test_a_gang_fills_up_the_rack_that_needs_the_fewest_nodes():
    racks = [node(f"{rack}{at}", labels={"rack": rack}) for rack, at in ("a0", "b0", "b1", "c0")]
    pools = [template(rack, labels={"rack": rack}) for rack in "ab"]
    in_a_rack = {GANG: "true", REQUIRED_TOPOLOGY: "rack"}
    result = simulated(*racks, *pools, job("train", 4, cpu=4, annotations=in_a_rack))
    assert added(result) == {"b": 2}
    assert set(bindings(result).values()) == {"b0", "b1", "b-new-1", "b-new-2"}


@pytest.mark.parametrize(
    "daemons",
    [
        [web(1, "DaemonSet", name="agent", spec={"replicas": None})],
        [node("full", cpu=1), running("agent-x", "full", "apps/v1:DaemonSet:agent")],
    ],
    ids=["a DaemonSet", "only its pod"],
)
def test_daemons_take_their_part_of_each_new_node(daemons):
    result = simulated(template("t"), *daemons, *pods("a", 12, cpu=1))
    assert added(result) == {"t": 4}
    assert bindings(result)["agent-t-new-4"] == "t-new-4"


def test_each_pod_gets_a_pool_that_suits_it_and_wastes_no_gpus():
    pools = template("big", cpu=64, gpu=8), template("cpu"), template("x", taints=[taint("x")])
    result = simulated(*pools, *pods("a", 2, cpu=4))
    assert added(result) == {"cpu": 2}
    apart = pods("b", 3, gpu=1, labels={"app": "b"}, affinity=away_from(term("b")))
    assert added(simulated(*pools, *apart)) == {"big": 3}


def test_pods_that_spread_over_nodes_do_not_get_one_each():
    spreading = web(10, topologySpreadConstraints=[spread("web", HOSTNAME)])
    result = simulated(template("t"), spreading)
    assert (added(result), result["pending"]) == ({"t": 3}, [])


def test_no_node_is_added_for_pods_past_their_limit():
    result = simulated(template("t", gpu=2), *team("a", quota(limit=4)), *work("a", 9, gpu=1))
    assert added(result) == {"t": 2}
    assert [each["reason"] for each in result["pending"]] == ["QuotaExceeded"] * 5


@pytest.mark.parametrize("most", ["many", "-1", "", "1.5", "9" * 30])
def test_a_maximum_must_be_a_number(most):
    done = berth("simulate", given=[template("t", most)])
    assert done.exit_code == 2
    assert "max-nodes" in done.stderr
    assert "must be a number of nodes" in done.stderr


def test_small_random_cases_get_the_fewest_nodes_that_can_hold_them():
    cases = [growth.drawn(seed) for seed in range(12)]
    assert list(map(growth.added, cases)) == list(map(growth.fewest, cases))


def test_nodes_of_several_kinds_are_added_by_hand():
    full = [node("h", labels={"pool": "h"}), node("a", labels={"pool": "a"})]
    waiting = [each for name in "ha" for each in pods(name, 3, cpu=4, nodeSelector={"pool": name})]
    asked = (1, "h"), (2, "a"), (1, "h")
    pairs = [each for n, like in asked for each in (f"--add-nodes={n}", f"--like={like}")]
    result = simulated(*full, *waiting, options=pairs)
    assert set(bindings(result).values()) == {
        *("h", "h-new-1", "h-new-2"),
        *("a", "a-new-1", "a-new-2"),
    }
    assert berth("simulate", *pairs[:3], given=full).exit_code == 2


def test_a_suspended_job_is_listed_as_such():
    train = stored(job("train", 2, cpu=2))
    members = [stored(pod_of(train, at, nodeName="n")) for at in range(2)]
    urgent = priority_class("high", 9), pod("urgent", cpu=1, priorityClassName="high")
    given = [node("n"), train, *members, *urgent]
    (suspension,) = simulated(*given)["suspensions"]
    assert suspension["job"] == "Job default/train"
    assert suspension["pods"] == ["default/train-0", "default/train-1"]
    done = berth("simulate", "--fail-on=evictions", given=given)
    assert done.exit_code == 1
    assert "0 evicted, 1 job(s) suspended" in done.output
    assert "Evicted" not in done.output
