import subprocess
import sys

import pytest

from berth.allocators.devices import search
from berth.allocators.devices.cel.program import Program
from berth.model.node import ZONE
from berth.sandbox.device_objects import (
    DRIVER,
    claim_template,
    claiming,
    device,
    device_class,
    request,
    resource_claim,
    resource_slice,
)
from berth.sandbox.objects import GPU, policy
from tests.builders import container, expression, node, nodes, pod, pods, taint
from tests.device_selectors import BOMB
from tests.devices import (
    GPUS,
    DeviceWorld,
    allocated,
    amounts,
    first_available,
    gpu_node,
    gpu_nodes,
    gpus,
    has,
    partition,
    results_of,
)

CLASS = device_class()
ONE = claim_template("one", request())
FROM_ONE = claiming(templates=["one"])
SAME_ROOT = [{"matchAttribute": f"{DRIVER}/root"}]


def user(name, *requests, **devices):
    """A claim, and a pod of the same name that uses it."""
    return resource_claim(name, *requests, **devices), pod(name, **claiming(name))


def test_each_device_is_given_once_and_again_when_its_claim_is_cleared():
    world = DeviceWorld(CLASS, ONE, *gpu_nodes(2, 2), *pods("p", 5, **FROM_ONE))
    assert sorted(world.run().values()) == ["n0", "n0", "n1", "n1"]
    assert world.messages["p-4"] == (
        '0/2 nodes are available: 2 cannot allocate all claims. Claim "one" from template one,'
        " request gpu: needs 1 device(s) of class gpu.example.com, and the best node has 0 free,"
        " which is 1 short. Of 4 in the class, 4 are in use or held."
        " The nearest, n0, cannot allocate all claims."
    )
    world.clears_at_once = False
    assert world.remove("p-0").settle() == {}
    assert list(world.clear_claims().settle()) == ["p-4"]


@pytest.mark.parametrize(
    ("others", "nearest"),
    [
        ([], "a, has no gpu.example.com devices"),
        (gpu_node("b", 1), "b, cannot allocate all claims"),
        ([*gpu_node("b", 1), *gpu_node("c", 2)], "c, cannot allocate all claims"),
        (gpu_node("b", 4, cpu=0), "b, is short of 1 cpu"),
    ],
    ids=["none has any", "one has too few", "one has enough in use", "one lacks something else"],
)
def test_the_nearest_node_is_one_with_devices_of_the_class(others, nearest):
    world = DeviceWorld(CLASS, ONE, node("a"), *others)
    world.apply(pod("first", nodeSelector={"kubernetes.io/hostname": "c"}, **FROM_ONE)).run()
    world.apply(resource_claim("two", request(2)), pod("p", cpu=1, **claiming("two"))).run()
    assert world.messages["p"].endswith(f" The nearest, {nearest}.")


def test_a_cause_with_a_subject_of_its_own_is_set_apart_from_the_nearest_node():
    claim = allocated(resource_claim("c", request()), "gone", "gpu-0", for_pods=["other"])
    world = DeviceWorld(CLASS, *gpu_node("n"), claim, pod("p", **claiming("c")))
    world.run()
    nearest = " The nearest, n, is ruled out (resourceclaim not available on the node)."
    assert world.messages["p"].endswith(nearest)


def test_the_pods_of_one_template_share_one_attempt():
    world = DeviceWorld(CLASS, ONE, node("n"), *pods("p", 50, **FROM_ONE))
    assert (world.settle(), world.attempts, len(world.messages)) == ({}, 1, 50)


def test_the_message_names_the_selector_that_rules_out_most():
    listed = [*gpus(1, model="a", big=True), *gpus(3, 1, model="b", big=True)]
    listed += gpus(2, 4, model="b", big=False)
    wanted = request(2, f"device.attributes['{DRIVER}'].big", has("model", "a"))
    world = DeviceWorld(CLASS, *gpu_node("n", listed), *user("c", wanted))
    world.settle()
    assert (
        "Claim default/c, request gpu: needs 2 device(s) of class gpu.example.com, and the best"
        " node has 1 free, which is 1 short. Of 6 in the class, selector #1"
        " (device.attributes['gpu.example.com'].model == 'a') rules out 5."
    ) in world.messages["c"]


def test_each_expression_runs_once_for_a_device(monkeypatch):
    runs, matches = [], Program.matches
    monkeypatch.setattr(Program, "matches", lambda *a: runs.append(a[1].id) or matches(*a))
    claims = [each for at in range(6) for each in user(f"c{at}", request(at % 2 + 1, has("x", 1)))]
    world = DeviceWorld(CLASS, *gpu_nodes(3, gpus(4, x=1)), *claims)
    assert (len(world.run()), len(runs)) == (6, 2 * 12)
    world.apply(resource_slice("n0", [*gpus(4, x=1), *gpus(1, 4, x=1)], nodeName="n0"))
    assert (len(world.apply(*user("last", request(1, has("x", 1)))).run()), len(runs)) == (
        1,
        2 * 13,
    )


def test_the_engine_is_not_loaded_before_the_first_claim():
    script = """
import sys, berth.runtime.main
from berth.sandbox.device_objects import *
from tests.builders import pod
from tests.devices import DeviceWorld, gpu_nodes
world = DeviceWorld(device_class(), *gpu_nodes(1), pod("plain"))
print(world.run(), "cel_expr_python" in sys.modules)
print(world.apply(resource_claim("c")).run(), "cel_expr_python" in sys.modules)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout == "{'plain': 'n0'} False\n{} True\n"


def test_a_failing_selector_stops_its_own_pod_and_only_on_nodes_that_it_may_use():
    world = DeviceWorld(CLASS, *gpu_node("a", gpus(2, x=1)), *gpu_node("b", gpus(1)))
    confined = pod("confined", nodeSelector={"kubernetes.io/hostname": "a"}, **claiming("d"))
    world.apply(*user("c", request(1, has("x", 1))), *user("plain", request()))
    world.apply(resource_claim("d", request(1, has("x", 1))), confined)
    assert world.run().keys() == {"confined", "plain"}
    assert world.diagnoses["c"].reason == "SchedulerError"
    assert world.messages["c"] == (
        "claim default/c, request gpu: selector #0: CEL runtime error: no such key: x"
        " (device gpu.example.com/b/gpu-0)"
    )
    assert list(world.apply(*gpu_node("b", gpus(2, x=1))).run()) == ["c"]


def test_a_slow_selector_lets_other_pods_pass():
    slow = user("a-slow", request(1, has("x", 1)))
    world = DeviceWorld(CLASS, *gpu_nodes(20, gpus(64, x=1)), resource_claim("warm"))
    world.settle()
    world.apply(*slow, pod("plain")).tick = 0.001
    assert list(world.settle()) == ["plain"]
    while not (bound := world.after(1).settle()):
        assert world.now < 100
    assert list(bound) == ["a-slow"]


@pytest.mark.parametrize(
    ("manifests", "reason", "words"),
    [
        ([pod("c", **claiming("c"))], "WaitingForClaim", 'resourceclaim "c" not found'),
        ([pod("c", **FROM_ONE)], "WaitingForClaim", 'make the claim "one" from template one'),
        (user("c", request(deviceClassName="x")), "Unschedulable", "device class x does not exist"),
        (user("c", request(33)), "InvalidSpec", "33 exceeds the claim limit of 32"),
        (user("c", request(allocationMode="Some")), "UnsupportedFeature", "allocationMode Some"),
        (user("c", request(derivedAttributes=[{}])), "UnsupportedFeature", "derivedAttributes"),
        (user("c", request(), constraints=[{}]), "UnsupportedFeature", "neither matchAttribute"),
        (
            user("c", *(first_available(*[request()] * 8, name=f"r{at}") for at in range(17))),
            "LimitExceeded",
            "136 requests for devices, and Berth's limit is 128",
        ),
    ],
)
def test_a_claim_that_cannot_be_used_says_why(manifests, reason, words):
    world = DeviceWorld(CLASS, *gpu_nodes(1), *manifests)
    assert (world.settle(), world.diagnoses["c"].reason) == ({}, reason)
    assert words in world.messages["c"]


@pytest.mark.parametrize("last", range(4))
def test_a_pod_starts_when_the_last_thing_that_it_needs_comes(last):
    needed = [CLASS, *gpu_nodes(1), resource_claim("c", request())]
    late = needed.pop(last)
    world = DeviceWorld(node("other"), *needed, pod("p", **claiming("c")))
    assert (world.settle(), world.apply(late).settle()) == ({}, {"p": "n0"})


def test_a_claim_of_another_pod_is_not_used():
    world = DeviceWorld(CLASS, *gpu_nodes(1), ONE, resource_claim("p-one", request()))
    assert world.apply(pod("p", **FROM_ONE)).settle() == {}
    assert "was not created for pod default/p" in world.messages["p"]


def test_pods_that_share_a_claim_share_its_devices_and_its_node():
    world = DeviceWorld(CLASS, *gpu_nodes(3, 1), resource_claim("c", request()))
    assert len(set(world.apply(*pods("p", 4, cpu=16, **claiming("c"))).run().values())) == 1
    assert len(world.claims["c"]["status"]["reservedFor"]) == 4


def test_a_claim_is_reserved_for_256_pods_at_most():
    world = DeviceWorld(CLASS, *gpu_node("n", other={"pods": 300}), resource_claim("c", request()))
    assert len(world.apply(*pods("p", 257, **claiming("c"))).settle()) == 256
    assert "is already reserved for 256 pods" in "".join(world.messages.values())


def test_only_the_newest_whole_generation_of_a_pool_counts():
    def part(name, generation, count, devices):
        pool = {"name": "p", "generation": generation, "resourceSliceCount": count}
        return resource_slice(name, devices, nodeName="n", pool=pool)

    world = DeviceWorld(CLASS, node("n"), part("old", 1, 1, gpus(4)), part("a", 2, 2, gpus(1)))
    assert world.apply(*user("c", request(2))).settle() == {}
    assert "Pool gpu.example.com/p is being updated: it has 1 of its 2" in world.messages["c"]
    assert world.apply(part("b", 2, 2, gpus(1))).settle() == {}
    assert "is invalid: duplicate device name gpu-0" in world.messages["c"]
    assert world.apply(part("b", 2, 2, gpus(1, 7))).settle() == {"c": "n"}
    assert world.devices("c") == ["gpu-0", "gpu-7"]


def test_devices_that_several_nodes_reach_are_given_once_and_keep_their_selector():
    in_a = {"nodeSelectorTerms": [{"matchExpressions": [expression(ZONE, "In", "a")]}]}
    world = DeviceWorld(CLASS, *nodes(2, labels={ZONE: "a"}), node("far"))
    world.apply(resource_slice("zonal", gpus(1), nodeSelector=in_a))
    world.apply(*user("c", request()), *user("d", request()))
    assert world.run() in ({"c": "n0"}, {"c": "n1"})
    assert world.claims["c"]["status"]["allocation"]["nodeSelector"] == in_a
    assert list(world.apply(resource_slice("all", gpus(1), allNodes=True)).run()) == ["d"]
    assert world.claims["d"]["status"]["allocation"]["nodeSelector"] is None


def test_all_takes_every_match_and_needs_all_free_while_an_admin_takes_nothing():
    held = allocated(resource_claim("held", request()), "n0", "gpu-1")
    world = DeviceWorld(CLASS, *gpu_nodes(2, 3), held, *user("admin", request(0, adminAccess=True)))
    assert len(world.run()) == 1
    assert all(each["adminAccess"] for each in results_of(world.claims["admin"]))
    assert world.apply(*user("all", request(0)), *user("more", request(0))).run() == {"all": "n1"}
    assert len(world.devices("all")) == len(world.devices("admin")) == 3
    assert "asks for all matching devices" in world.messages["more"]


def test_the_search_goes_back_on_an_earlier_request():
    listed = [device("a", {"root": 1, "big": 1}), device("b", {"root": 2, "big": 1})]
    listed += [device("c", {"root": 2, "big": 0}), device("d", {"root": True, "big": 0})]
    wanted = request(name="any"), request(1, has("big", 1), name="big")
    world = DeviceWorld(CLASS, *gpu_node("n", listed), *user("c", *wanted, constraints=SAME_ROOT))
    world.apply(*user("d", request(2), constraints=SAME_ROOT)).run()
    assert [each["device"] for each in results_of(world.claims["c"])] == ["c", "b"]
    assert "too few are left by matchAttribute gpu.example.com/root" in world.messages["d"]


@pytest.mark.parametrize(
    ("wanted", "constraints"),
    [
        ([request(13)], []),
        ([request(7, name="a"), request(6, name="b")], SAME_ROOT),
        ([request(1, name=f"r{at}") for at in range(7)], SAME_ROOT),
    ],
)
def test_asking_for_one_too_many_fails_in_few_steps(monkeypatch, wanted, constraints):
    monkeypatch.setattr(search, "MAX_STEPS", 1000)
    listed = [device(f"d{at}", {"root": at % 2, "uuid": at}) for at in range(12)]
    world = DeviceWorld(CLASS, *gpu_node("n", listed), *user("c", *wanted, constraints=constraints))
    assert world.settle() == {}
    assert "1 cannot allocate all claims" in world.messages["c"]


def test_a_search_that_is_too_hard_ends_and_says_so():
    listed = [partition(f"d{at}", "all", slots=100 + at) for at in range(40)]
    counters = [{"name": "all", "counters": amounts(slots=1999)}]
    world = DeviceWorld(CLASS, node("n"), *user("c", request(20)))
    world.apply(resource_slice("n", listed, nodeName="n", sharedCounters=counters))
    assert world.settle() == {}
    assert "1 timed out trying to allocate devices" in world.messages["c"]


def test_a_node_with_the_first_choice_ranks_above_an_emptier_one_with_the_second():
    choices = (request(1, has("size", each), name=each) for each in ("large", "small"))
    world = DeviceWorld(CLASS, claim_template("one", first_available(*choices)))
    world.apply(*gpu_node("l", gpus(1, size="large")), *gpu_nodes(5, gpus(1, size="small")))
    world.apply(pod("filler", cpu=60, nodeName="l"), *pods("p", 2, cpu=1, **FROM_ONE))
    assert world.run()["p-0"] == "l"
    used = [results_of(world.claims[f"p-{at}-one"])[0]["request"] for at in range(2)]
    assert used == ["gpu/large", "gpu/small"]


def test_configuration_comes_from_the_class_and_then_from_the_claim():
    def opaque(value, *requests):
        config = {"opaque": {"driver": DRIVER, "parameters": {"value": value}}}
        return config | ({"requests": list(requests)} if requests else {})

    wanted = first_available(request(9, name="many"), request(name="few"))
    config = [opaque("unused", "gpu/many"), opaque("used", "gpu"), opaque(None)]
    world = DeviceWorld(device_class(config=[opaque("class")]), *gpu_nodes(1))
    world.apply(*user("c", wanted, config=config)).run()
    assert world.claims["c"]["status"]["allocation"]["devices"]["config"] == [
        opaque("class", "gpu/few") | {"source": "FromClass"},
        opaque("used", "gpu") | {"source": "FromClaim"},
        opaque(None) | {"source": "FromClaim", "requests": []},
    ]


def test_taints_of_devices_and_of_rules_need_tolerations():
    listed = [device("bad", taints=[taint("ecc")]), device("noted", taints=[taint("x", "None")])]
    selector = {"driver": DRIVER, "device": "noted"}
    rule = {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "DeviceTaintRule",
        "metadata": {"name": "r"},
    }
    rule["spec"] = {"deviceSelector": selector, "taint": taint("drain", "NoExecute")}
    tolerant = request(tolerations=[{"key": "ecc", "operator": "Exists"}])
    world = DeviceWorld(CLASS, *gpu_node("n", listed), rule, *user("c", request()))
    assert list(world.apply(*user("tolerant", tolerant)).run()) == ["tolerant"]
    assert (
        results_of(world.claims["tolerant"])[0]["tolerations"] == tolerant["exactly"]["tolerations"]
    )
    assert "2 have a taint that it does not tolerate" in world.messages["c"]
    assert list(world.delete(rule).run()) == ["c"]


def test_partitions_draw_on_shared_counters():
    listed = [partition("whole", "gpu", {"size": 2}, a=1, b=1)]
    listed += [partition(half, "gpu", {"size": 1}, **{half: 1}) for half in "ab"]
    counters = [{"name": "gpu", "counters": amounts(a=1, b=1)}]
    world = DeviceWorld(CLASS, node("n"), *user("half", request(1, has("size", 1))))
    world.apply(resource_slice("n", listed, nodeName="n", sharedCounters=counters))
    assert list(world.apply(*user("whole", request(1, has("size", 2)))).run()) == ["half"]
    assert "the counters that partitions share" in world.messages["whole"]
    assert list(world.remove("half").run()) == ["whole"]


def test_a_shared_device_gives_out_its_capacity_rounded_up():
    policy = {"default": "10Gi", "validRange": {"min": "2Gi", "max": "10Gi", "step": "4Gi"}}
    capacity = {"memory": {"value": "16Gi", "requestPolicy": policy}}
    shared = device("gpu", allowMultipleAllocations=True, capacity=capacity)
    world = DeviceWorld(CLASS, *gpu_node("n", [shared]), *user("a", request()))
    for name, asked in [("b", "11Gi"), ("c", "3Gi"), ("d", "1")]:
        world.apply(*user(name, request(capacity={"requests": {"memory": asked}})))
    assert list(world.run()) == ["a", "c"]
    taken = [results_of(world.claims[name])[0]["consumedCapacity"] for name in "ac"]
    assert taken == [{"memory": "10Gi"}, {"memory": "6Gi"}]
    assert "1 cannot give the requested capacity" in world.messages["b"]
    assert "the capacity that shared devices have left" in world.messages["d"]


@pytest.mark.parametrize(
    ("odd", "feature"),
    [
        (device("d", bindingConditions=["ready"]), "binding conditions"),
        (
            device("d", nodeAllocatableResourceMappings={"cpu": {}}),
            "nodeAllocatableResourceMappings",
        ),
        (device("d", nodeAllocatableResources={"cpu": {}}), "nodeAllocatableResources"),
    ],
)
def test_a_device_with_a_feature_that_berth_lacks_is_never_allocated(odd, feature):
    world = DeviceWorld(CLASS, *gpu_node("n", [odd]), *user("c", request()))
    assert world.settle() == {}
    assert f"1 have {feature}, which Berth does not support" in world.messages["c"]


def chips(*names, without=()):
    """A slice of chips, each of which can be used whole, by halves or by quarters."""
    spans = {"whole": "abcd", "ab": "ab", "cd": "cd", **{each: each for each in "abcd"}}
    listed = [
        partition(f"{chip}-{name}", chip, {"size": len(span)}, **dict.fromkeys(span, 1))
        for chip in names
        for name, span in spans.items()
        if f"{chip}-{name}" not in without
    ]
    counters = [{"name": chip, "counters": amounts(a=1, b=1, c=1, d=1)} for chip in names]
    return resource_slice("n", listed, nodeName="n", sharedCounters=counters)


def sized(name, size):
    return user(name, request(1, has("size", size)))


def running_on(device_name):
    claim = allocated(resource_claim("old", request()), "n", device_name, for_pods=["old"])
    return claim, pod("old", nodeName="n", **claiming("old"))


def test_partitions_are_packed():
    world = DeviceWorld(CLASS, node("n"), chips("one", "two"), *running_on("two-d"))
    for name, size in ("quarter", 1), ("half", 2), ("whole", 4):
        assert world.apply(*sized(name, size)).run() == {name: "n"}
    given = [world.devices(name) for name in ("quarter", "half", "whole")]
    assert given == [["two-c"], ["two-ab"], ["one-whole"]]


def test_a_partition_that_is_dropped_from_its_slice_keeps_its_counters():
    world = DeviceWorld(CLASS, node("n"), chips("one", "two"), *running_on("one-a"))
    world.settle()
    world.apply(chips("one", "two", without=["one-a"]), *sized("first", 4), *sized("second", 4))
    assert (world.run(), world.devices("first")) == ({"first": "n"}, ["two-whole"])
    assert world.remove("old").run() == {"second": "n"}


def test_a_partition_that_was_never_seen_may_draw_on_any_counter_of_its_pool():
    world = DeviceWorld(CLASS, node("n"), chips("one", without=["one-a"]), *running_on("one-a"))
    assert world.apply(*sized("whole", 4)).run() == {}
    assert f"{DRIVER}/n/one-a is in use, but is no longer in its slice" in world.messages["whole"]
    assert world.remove("old").run() == {"whole": "n"}


NUMA = f"device.attributes['{DRIVER}']"


@pytest.mark.parametrize(
    ("wanted", "fields", "is_refused"),
    [
        (request(1, has("index", 0), f"has({NUMA}.numaNode) && 'numaNode' in {NUMA}"), {}, False),
        (request(2), {"constraints": [{"matchAttribute": f"{DRIVER}/index"}]}, False),
        (request(1, f"{NUMA}.numaNode != 0"), {}, True),
        (request(1, f"{NUMA}[?'numaNode'].orValue(0) == 0"), {}, True),
        (request(1, f"{NUMA}.exists(k, {NUMA}[k] != 0)"), {}, True),
        (request(2), {"constraints": [{"matchAttribute": f"{DRIVER}/numaNode"}]}, True),
    ],
)
def test_only_a_claim_that_reads_a_list_attribute_is_refused(wanted, fields, is_refused):
    listed = gpus(2, index=0, numaNode={"ints": [0, 1]})
    claim = resource_claim("c", wanted, **fields)
    world = DeviceWorld(CLASS, *gpu_node("n", listed), claim, pod("c", **claiming("c")))
    assert world.settle() == ({} if is_refused else {"c": "n"})
    if is_refused:
        assert world.diagnoses["c"].reason == "UnsupportedFeature"
        assert f"reads the list attribute {DRIVER}/numaNode" in world.messages["c"]


@pytest.mark.parametrize("devices", [0, 2])
def test_a_selector_that_could_stall_berth_costs_only_its_own_pod(devices):
    costly = user("c", request(1, "true", BOMB))
    world = DeviceWorld(CLASS, *gpu_node("n", devices), *costly, pod("plain"))
    assert (world.settle(), world.diagnoses["c"].reason) == ({"plain": "n"}, "LimitExceeded")
    assert "request gpu: selector #1: its worst case passes" in world.messages["c"]


def test_the_selector_of_a_class_is_bounded_too():
    costly = device_class(DRIVER, BOMB, extendedResourceName=GPU)
    world = DeviceWorld(costly, *gpu_node("n", 2), *user("c", request()), pod("plain", gpu=1))
    assert world.settle() == {}
    for name in "c", "plain":
        assert world.diagnoses[name].reason == "LimitExceeded"
        assert f"class {DRIVER}'s selector #0" in world.messages[name]
    assert len(world.apply(device_class(extendedResourceName=GPU)).run()) == 2


def test_a_class_serves_an_extended_resource_where_no_plugin_does():
    world = DeviceWorld(*gpu_node("dra", 3), node("plugin", gpu=2), *pods("p", 3, gpu=2))
    assert world.run() == {"p-0": "plugin"}
    assert world.apply(device_class(extendedResourceName=GPU)).run() == {"p-1": "dra"}
    (made,) = world.claims
    assert made.startswith("p-1-extended-resources-") and len(world.devices(made)) == 2
    implicit = pod("q", other={f"deviceclass.resource.kubernetes.io/{DRIVER}": 1})
    assert world.apply(*user("c", request()), implicit).run() == {"c": "dra"}
    assert "1 cannot allocate all claims" in world.messages["q"]
    assert world.remove("c").run() == {"q": "dra"}


@pytest.mark.parametrize(("first", "in_all"), [(1, 3), (2, 3), (3, 6)])
def test_an_init_container_borrows_the_devices_of_a_later_one_that_has_enough(first, in_all):
    def asking(name, count):
        return container(name) | {"resources": {"requests": {GPU: str(count)}}}

    later = [asking("a", 2), asking("b", 1)]
    spec = {"initContainers": [asking("init", first)], "containers": later}
    world = DeviceWorld(device_class(extendedResourceName=GPU), *gpu_nodes(1, 6), pod("p", **spec))
    assert world.settle() == {"p": "n0"}
    (write,) = world.view.prebind(world.view.placed["p"])
    counts = {ask.name: ask.count for ask in write.spec.asks}
    given = sorted((name, counts[request]) for name, _, request in write.mappings)
    assert (given, sum(counts.values())) == ([("a", 2), ("b", 1), ("init", first)], in_all)


@pytest.mark.parametrize("strategy", ["MostAllocated", "LeastFragmented"])
def test_a_policy_packs_devices(strategy):
    packing = policy("pack", scoring={"strategy": strategy, "resources": {GPUS: 10}})
    world = DeviceWorld(CLASS, ONE, packing, claim_template("all", request(4)), *gpu_nodes(6, 4))
    world.apply(pod("typical", nodeSelector={"no": "node"}, **claiming(templates=["all"])))
    assert len(set(world.apply(*pods("p", 8, cpu=1, **FROM_ONE)).run().values())) == 2


def test_a_leftover_allocation_is_used_if_it_can_be_and_else_cleared():
    left = allocated(resource_claim("c", request()), "n1", "gpu-0", for_pods=["c"])
    waiting = pod("c", cpu=8, **claiming("c"))
    assert DeviceWorld(CLASS, *gpu_nodes(4, 1), left, waiting).settle() == {"c": "n1"}
    full = pod("low", cpu=60, nodeName="n1", priority=-1)
    world = DeviceWorld(CLASS, *gpu_nodes(2, 1), full, left, waiting)
    assert (world.settle(), world.evicted) == ({"c": "n0"}, [])
