"""Sub-groups, each in a domain of its own, in every way that a member gets a node."""

import pytest

from benchmarks.sub_group_search import missed_of
from berth.model.gangs.membership import GANG, GROUP_LABEL, PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY
from berth.model.node import HOSTNAME
from berth.model.quantity import timestamp_of
from berth.planner.gangs.placement import GangPlacer
from berth.planner.unit import unit_of_gang
from berth.sandbox.objects import pod_group
from tests.builders import away_from, gang, member, near, node, nodes, owned_by, pod, taint, term
from tests.planner.gangs.test_topology import racks, racks_of
from tests.queues import of, quota, team
from tests.rebalancing import Workloads, rebalancing, replica
from tests.world import World, placed

SHARDS = {"name": "shard", "groupBy": ["shard"], "topology": {"required": ["rack"]}}


def shard(name, size, **fields):
    """Its members are a0, a1 and so on."""
    labels = {"shard": name, **fields.pop("labels", {})}
    return [member("g", f"{name}{i}", labels=labels, **{"cpu": 1} | fields) for i in range(size)]


def sharded(sizes, minimum=None, rules=(SHARDS,), topology=None, **fields):
    members = [each for name, size in sizes.items() for each in shard(name, size, **fields)]
    spec = {"subGroups": list(rules), "topology": topology or {}}
    return [pod_group("g", minimum or len(members), **spec), *members]


def racks_by_shard(bound):
    shards = sorted({name[0] for name in bound})
    return {s: " ".join(racks_of({k: v for k, v in bound.items() if k[0] == s})) for s in shards}


def filling(rack, count, **fields):
    return [pod(f"on-{rack}-{i}", cpu=1, nodeName=f"{rack}-{i}", **fields) for i in range(count)]


def test_each_sub_group_is_in_one_rack_and_all_in_one_block():
    cluster = racks(x1=3, x2=3, x3=1, y1=4, y2=4, y3=1)
    job = sharded({"a": 3, "b": 4}, topology={"required": ["block"]})
    found = racks_by_shard(World(*cluster, *job).run())
    assert sorted(found.values()) == ["y1", "y2"]


def test_it_goes_back_on_the_tightest_rack():
    bound = World(*racks(x=6, y=4), *sharded({"a": 3, "b": 3, "c": 2, "d": 2})).run()
    assert racks_by_shard(bound) == {"a": "x", "b": "x", "c": "y", "d": "y"}


def test_it_fills_many_racks_exactly_where_going_back_would_take_too_long():
    sizes = {f"s{i}-": size for i, size in enumerate([3] * 12 + [2] * 24)}
    assert len(World(*racks(**{f"r{i}": 7 for i in range(12)}), *sharded(sizes)).settle()) == 84


def test_sub_groups_can_cross():
    grid = [node(f"n{r}{c}", cpu=1, labels={"row": r, "column": c}) for r in "012" for c in "012"]
    rules = [{"name": k, "groupBy": [k], "topology": {"required": [k]}} for k in ("row", "column")]
    members = [
        member("g", r + c, cpu=1, labels={"row": r, "column": c}) for r in "ab" for c in "xyz"
    ]
    bound = World(*grid[1:], pod_group("g", 6, subGroups=rules), *members).run()
    assert len({(name[0], at[1]) for name, at in bound.items()}) == 2
    assert len({(name[1], at[2]) for name, at in bound.items()}) == 3


def test_a_preferred_topology_gathers_each_sub_group_and_keeps_none_waiting():
    rule = SHARDS | {"topology": {"preferred": ["rack"]}}
    bound = World(*racks(x=3, y=2, z=1), *sharded({"a": 4, "b": 2}, rules=[rule])).run()
    assert racks_by_shard(bound) == {"a": "x z", "b": "y"}


def test_a_gang_whose_racks_are_too_small_says_so_and_evicts_nobody():
    world = World(*racks(x=3, y=3), *filling("x", 1), *sharded(dict.fromkeys("abc", 2), priority=9))
    assert (world.run(), world.evicted) == ({}, [])
    assert "outside the rack domain of sub-group shard/c" in world.messages["a0"]
    assert "can never fit" in world.messages["a0"]


def test_a_missing_node_label_is_named():
    world = World(*nodes(2), *sharded({"a": 2}))
    assert world.run() == {}
    assert "No node has the label rack" in world.messages["a0"]


@pytest.mark.parametrize("cause", ["priority", "rack"])
def test_preemption_clears_the_cheapest_racks(cause):
    dear = filling("x", 2, priority=5)
    if cause == "rack":  # all have one priority, but this rack has more victims
        dear = [pod(f"half-{i}", cpu="500m", nodeName=f"x-{i // 2}") for i in range(4)]
    cheap = [*filling("y", 2), *filling("z", 2)]
    world = World(*racks(x=2, y=2, z=2), *dear, *cheap, *sharded({"a": 2, "b": 2}, priority=9))
    assert sorted(racks_by_shard(world.run()).values()) == ["y", "z"]
    assert world.evicted == sorted(each["metadata"]["name"] for each in cheap)


def test_preemption_that_goes_back_evicts_only_for_its_last_choice():
    full = [*filling("x", 6), *filling("y", 4), *filling("z", 1)]
    job = sharded({"a": 3, "b": 3, "c": 2, "d": 2}, priority=9)
    world = World(*racks(x=6, y=4, z=1), *full, *job)
    assert racks_by_shard(world.run()) == {"a": "x", "b": "x", "c": "y", "d": "y"}
    assert len(world.evicted) == 10


def test_reclaim_takes_back_whole_racks_and_leaves_the_lender_s_own():
    teams = [*team("a", quota(4, resource="cpu")), *team("b", quota(3, resource="cpu"))]
    borrowers = of("b", *filling("x", 2), *filling("y", 2), *(filling(r, 1)[0] for r in "uvw"))
    world = World(*teams, *racks(u=1, v=1, w=1, x=2, y=2), *borrowers)
    bound = world.apply(*of("a", *sharded({"a": 2, "b": 2}))).run()
    assert sorted(racks_by_shard(bound).values()) == ["x", "y"]
    assert len(world.evicted) == 4


def test_defragmenting_clears_a_rack_for_each_sub_group():
    residents = [replica(f"on-{rack}", f"{rack}-0", cpu=1) for rack in "xy"]
    policy = rebalancing(defragment={"enabled": True, "afterSeconds": 0})
    world = Workloads(*racks(v=1, w=1, x=2, y=2), *residents, *sharded({"a": 2, "b": 2}), policy)
    assert sorted(to for _, to in world.cycles(4)) == ["v-0", "w-0"]
    assert world.reports["g"].bound == 4


@pytest.mark.parametrize(("size", "moves"), [(2, []), (3, [("a1", "x-2")])])
def test_a_spare_member_moves_only_within_its_sub_group_s_rack(size, moves):
    labels = {GROUP_LABEL: "g", "shard": "a"}
    running = [replica(f"a{i}", f"x-{i}", "a", cpu=1, labels=labels) for i in range(2)]
    broken = node("x-1", cpu=1, labels={"rack": "x"}, taints=[taint("repairs")])
    group, policy = pod_group("g", 1, subGroups=[SHARDS]), rebalancing(repair=["Taints"])
    assert Workloads(*racks(x=size, y=4), broken, group, *running, policy).cycles(3) == moves


def test_a_reservation_holds_whole_racks():
    busy = [each for rack in "xyz" for each in filling(rack, 1, restartPolicy="Never")]
    world = World(*racks(x=2, y=2, z=1), *busy, *sharded({"a": 2, "b": 2}))
    world.run()
    world.after(10**10).run()
    assert sorted(world.reports["g"].reservation.nodes) == ["x-0", "x-1", "y-0", "y-1"]


def test_new_nodes_are_held_as_they_come_for_a_gang_with_sub_groups():
    world = World(*racks(w=1), *filling("w", 1)).after(1000)
    world.apply(*sharded({"a": 2, "b": 2}, meta={"creationTimestamp": timestamp_of(1000)})).run()
    for each in (new := racks(x=2, y=2)):
        each["metadata"]["creationTimestamp"] = timestamp_of(1010)
    assert world.after(10).apply(*new[:3]).run() == {}
    later = pod("small", cpu=1, meta={"creationTimestamp": timestamp_of(1010)})
    assert world.apply(later).run() == {}
    assert sorted(racks_by_shard(world.apply(new[3]).run()).values()) == ["x", "y"]


def test_a_replacement_joins_its_sub_group_or_waits_without_holding_up_another():
    world = World(*racks(x=2, y=2, z=9), *sharded({"a": 2, "b": 2}, minimum=2))
    bound = world.run()
    world.remove("a0", "b0").apply(placed(pod("squatter", cpu=1), bound["a0"]))
    world.apply(shard("a", 3)[2], shard("b", 3)[2])
    assert world.run() == {"b2": bound["b0"]}
    assert "outside the rack domain of sub-group shard/a" in world.messages["a2"]


def test_members_beyond_the_minimum_leave_room_for_their_siblings():
    world = World(*racks(w=1, x=3, y=3, z=4), *sharded({"a": 1}))
    world.run()
    in_turn = zip(shard("b", 3), shard("c", 3), shard("d", 3), strict=True)
    for at, each in enumerate(p for turn in in_turn for p in turn):
        each["metadata"]["creationTimestamp"] = f"2026-01-01T00:00:0{at}Z"
        world.apply(each)
    bound = world.run()
    assert (len(bound), sorted(racks_by_shard(bound).values())) == (9, ["x", "y", "z"])


def test_two_extra_members_of_a_sub_group_evict_in_the_same_rack():
    cheap = [*filling("x", 1), *filling("y", 1)]
    dear = [pod(f"dear-{r}", cpu=1, nodeName=f"{r}-1", priority=5) for r in "xy"]
    world = World(*racks(w=1, x=2, y=2), *cheap, *dear, *sharded({"a": 1}, priority=9))
    world.run()
    assert len(racks_of(world.apply(*shard("b", 2, priority=9)).run())) == 1
    assert len(world.evicted) == 2


def confirms(world, **layout):
    (found,) = world.cluster.gangs.by_ref.values()
    members = list(found.pending)
    placer = GangPlacer(world.cluster, unit_of_gang(found, members))
    return placer.confirmed([each.on(layout[each.name]) for each in members]) is not None


def test_the_last_check_refuses_a_split_sub_group():
    world = World(*racks(x=2, y=2), node("bare"), *sharded({"a": 2, "b": 1}))
    assert confirms(world, a0="x-0", a1="x-1", b0="y-0")
    assert not confirms(world, a0="x-0", a1="y-1", b0="y-0")
    assert not confirms(world, a0="x-0", a1="x-1", b0="bare")


def test_the_last_check_keeps_anti_affinity_between_members():
    apart = shard("a", 2, cpu=0, labels={"app": "a"}, affinity=away_from(term("a")))
    shy = shard("b", 1, cpu=0, affinity=away_from(term("a", "rack")))
    world = World(*racks(x=3, y=1), pod_group("g", 3), *apart, *shy)
    assert confirms(world, a0="x-0", a1="x-1", b0="y-0")
    assert not confirms(world, a0="x-0", a1="x-0", b0="y-0")
    assert not confirms(world, a0="x-0", a1="x-1", b0="x-2")


def test_the_search_misses_next_to_nothing_that_can_be_placed():
    assert missed_of(gangs=101, seed=1) <= 1


def test_a_hopeless_search_ends_although_it_has_countless_choices():
    job = sharded({f"s{i}-": 1 for i in range(20)}, minimum=21)
    lonely = member("g", "lonely", cpu=1, labels={"shard": "z"}, affinity=near(term("absent")))
    world = World(*racks(**{f"r{i}": 1 for i in range(30)}), *job, lonely)
    assert world.run() == {}
    assert world.messages["lonely"].startswith("20 of 21 fit")


def test_too_many_sub_groups_are_refused():
    rules = [SHARDS | {"name": f"r{i}"} for i in range(32)]
    world = World(*racks(x=1), *sharded({f"s{i}-": 1 for i in range(129)}, rules=rules))
    assert world.run() == {}
    assert world.diagnoses["s0-0"].reason == "LimitExceeded"


def annotated(value="rack", key=REQUIRED_TOPOLOGY, **more):
    return {"annotations": {key: value, **more}}


@pytest.mark.parametrize(("rack", "minimum", "count"), [(2, 3, 0), (2, 1, 2), (3, 3, 3), (3, 1, 3)])
def test_an_annotation_holds_for_pods_that_name_a_pod_group(rack, minimum, count):
    job = gang("g", 3, minimum=minimum, cpu=1, meta=annotated())
    bound = World(*racks(x=1, y=rack), *job).run()
    assert [node[0] for node in bound.values()] == ["y"] * count


def test_a_preferred_annotation_holds_too():
    job = gang("g", 3, cpu=1, meta=annotated(key=PREFERRED_TOPOLOGY))
    assert racks_of(World(*racks(w=2, x=2, y=3, z=2), *job).run()) == ["y"]


def test_the_annotation_binds_each_job_of_a_job_set_by_itself():
    index = "jobset.sigs.k8s.io/job-index"
    jobs = [pod for i in "ab" for pod in shard(i, 2, labels={index: i}, meta=annotated())]
    bound = World(*racks(x=2, y=2), pod_group("g", 4), *jobs).run()
    assert sorted(racks_by_shard(bound).values()) == ["x", "y"]


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (member("g", "p", meta=annotated("rack!")), "must be up to 8 keys"),
        (pod("p", meta=annotated()), "has no controller"),
        (pod("p", meta=annotated(**{GANG: "false"}) | owned_by("j", "Job")), "needs a gang"),
    ],
)
def test_an_annotation_that_cannot_be_obeyed_keeps_the_pod_pending(manifest, words):
    world = World(*racks(x=1), pod_group("g", 1), manifest)
    assert world.run() == {}
    assert (world.diagnoses["p"].reason, words in world.messages["p"]) == ("InvalidSpec", True)


@pytest.mark.parametrize(("key", "suffix"), [(HOSTNAME, "-0"), ("rack", "")])
def test_selectors_of_kueue_that_contradict_the_topology_are_named(key, suffix):
    pinned = [member("g", r, cpu=1, nodeSelector={key: r + suffix}) for r in "xy"]
    world = World(*racks(x=2, y=2), pod_group("g", 2, topology={"required": ["rack"]}), *pinned)
    assert world.run() == {}
    assert world.diagnoses["x"].reason == "InvalidSpec"
    assert f"one rack, but the nodeSelector {key}=x{suffix} of x" in world.messages["x"]


def test_selectors_that_agree_with_the_topology_are_obeyed():
    pinned = [member("g", f"p{i}", cpu=1, nodeSelector={HOSTNAME: f"y-{i}"}) for i in range(2)]
    world = World(*racks(x=2, y=2), pod_group("g", 2, topology={"required": ["rack"]}), *pinned)
    assert world.run() == {"p0": "y-0", "p1": "y-1"}
