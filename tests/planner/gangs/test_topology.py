import pytest

from tests.builders import gang, member, nodes, pod
from tests.world import World, placed


def racks(**sizes):
    """Nodes of 1 CPU. A rack's first letter is its block."""
    return [
        each
        for rack, size in sizes.items()
        for each in nodes(size, f"{rack}-", cpu=1, labels={"rack": rack, "block": rack[0]})
    ]


def racks_of(bound):
    return sorted({node.partition("-")[0] for node in bound.values()})


def job(size, minimum=None, **topology):
    return gang("g", size, minimum=minimum, spec={"topology": topology}, cpu=1)


@pytest.mark.parametrize(("size", "rack"), [(2, "a"), (3, "b"), (4, "b"), (5, "c")])
def test_required_takes_the_tightest_domain_that_fits(size, rack):
    bound = World(*racks(a=2, b=4, c=8), *job(size, required=["rack"])).run()
    assert (len(bound), racks_of(bound)) == (size, [rack])


def test_required_never_spans_domains_or_uses_a_node_without_the_label():
    world = World(*racks(a=2, b=3), *nodes(9, "bare", cpu=1), *job(4, required=["rack"]))
    assert world.run() == {}
    assert world.messages["g-0"].startswith("3 of 4 fit")


def test_the_message_does_not_depend_on_the_order_in_which_domains_were_seen():
    short_of_cpu = nodes(1, "a-", cpu=1, memory="8Gi", labels={"rack": "a"})
    short_of_memory = nodes(1, "b-", cpu=8, memory="1Gi", labels={"rack": "b"})
    wanted = gang("g", 2, spec={"topology": {"required": ["rack"]}}, cpu=2, memory="2Gi")
    worlds = [World(*short_of_cpu, *short_of_memory), World(*short_of_memory, *short_of_cpu)]
    assert [world.apply(*wanted).run() for world in worlds] == [{}, {}]
    assert worlds[0].messages["g-0"] == worlds[1].messages["g-0"]


def test_required_leaves_room_for_the_members_beyond_the_minimum():
    bound = World(*racks(a=2, b=4), *job(4, minimum=2, required=["rack"])).run()
    assert (len(bound), racks_of(bound)) == (4, ["b"])


@pytest.mark.parametrize(("size", "spanned"), [(3, ["c"]), (7, ["b", "d"]), (9, ["a", "c", "d"])])
def test_preferred_spans_the_fewest_domains(size, spanned):
    bound = World(*racks(a=1, b=2, c=3, d=5), *job(size, preferred=["rack"])).run()
    assert (len(bound), racks_of(bound)) == (size, spanned)


def test_preferred_narrows_within_required():
    topology = {"required": ["block"], "preferred": ["rack"]}
    bound = World(*racks(x1=4, y1=1, y2=3, y3=2), *job(5, **topology)).run()
    assert racks_of(bound) == ["y2", "y3"]


@pytest.mark.parametrize("strength", ["required", "preferred"])
def test_a_replacement_joins_its_gang(strength):
    world = World(*racks(a=1, b=3), *job(2, **{strength: ["rack"]}))
    world.run()
    assert racks_of(world.remove("g-0").apply(member("g", "new", cpu=1)).run()) == ["b"]


def test_a_replacement_waits_rather_than_leave_a_required_domain():
    world = World(*racks(a=2, b=5), *job(2, required=["rack"]))
    lost = world.run()["g-0"]
    world.remove("g-0").apply(placed(pod("squatter", cpu=1), lost), member("g", "new", cpu=1))
    assert world.run() == {}
    assert "outside the gang's domain of rack" in world.messages["new"]
