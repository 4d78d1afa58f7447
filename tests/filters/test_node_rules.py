import pytest

from tests.builders import container, expression, node, node_affinity, pod, taint
from tests.world import World


@pytest.mark.parametrize(
    ("toleration", "expected"),
    [
        ({"key": "other", "operator": "Exists"}, {"soft"}),
        ({"key": "team", "value": "b"}, {"soft"}),
        ({"key": "team", "value": "a"}, {"soft", "hard", "evicting"}),
        ({"key": "team", "operator": "Exists", "effect": "NoExecute"}, {"soft", "evicting"}),
        ({"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}, {"soft", "cordoned"}),
        ({"operator": "Exists"}, {"soft", "hard", "evicting", "cordoned"}),
    ],
)
def test_tolerations(toleration, expected):
    world = World(
        node("soft", taints=[taint("team", "PreferNoSchedule", "a")]),
        node("hard", taints=[taint("team", "NoSchedule", "a")]),
        node("evicting", taints=[taint("team", "NoExecute", "a")]),
        node("cordoned", unschedulable=True),
    )
    assert world.fits(pod("p", tolerations=[toleration])) == expected


def by_label(*arguments):
    return {"matchExpressions": [expression(*arguments)]}


def by_name(operator, *names):
    return {"matchFields": [expression("metadata.name", operator, name) for name in names]}


@pytest.fixture
def sized():
    sizes = {"small": "4", "large": "16", "odd": "1_000"}
    return World(node("bare"), *(node(name, labels={"size": s}) for name, s in sizes.items()))


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ([by_label("size", "In", "4", "5")], {"small"}),
        ([by_label("size", "NotIn", "4")], {"bare", "large", "odd"}),
        ([by_label("size", "DoesNotExist")], {"bare"}),
        ([by_label("size", "Gt", "4")], {"large"}),
        ([by_label("size", "Lt", "16"), by_name("In", "bare")], {"small", "bare"}),
        ([by_label("size", "Exists") | by_name("NotIn", "odd")], {"small", "large"}),
        ([by_label("size", "Gt", "many")], set()),
        ([by_label("size", "Gt", "-1")], set()),
        ([by_label("size", "NotIn", "no label value")], set()),
        ([{}], set()),
        ([], set()),
    ],
)
def test_node_affinity(sized, terms, expected):
    assert sized.fits(pod("p", affinity=node_affinity(*terms))) == expected


def test_a_pod_that_names_its_node_blames_only_that_node(sized):
    assert sized.why_not(pod("p", cpu=99, affinity=node_affinity(by_name("In", "odd")))) == (
        "0/4 nodes are available: 1 Insufficient cpu, "
        "3 node(s) didn't satisfy plugin(s) [NodeAffinity]."
    )
    assert sized.why_not(pod("p", affinity=node_affinity(by_name("In", "odd", "bare")))) == (
        "0/4 nodes are available: pod affinity terms conflict."
    )


@pytest.mark.parametrize(
    ("held", "wanted", "conflict"),
    [
        ({}, {}, True),
        ({}, {"protocol": "UDP"}, False),
        ({}, {"hostIP": "127.0.0.1"}, True),
        ({"hostIP": "127.0.0.1"}, {"hostIP": "0.0.0.0"}, True),
        ({"hostIP": "127.0.0.1"}, {"hostIP": "127.0.0.2"}, False),
        ({"hostIP": "::"}, {"hostIP": "::1"}, False),
    ],
)
def test_host_ports(held, wanted, conflict):
    def listening(port):
        return [container(ports=[{"hostPort": 80, **port}])]

    world = World(node("n"), pod("old", containers=listening(held), nodeName="n"))
    assert world.fits(pod("p", containers=listening(wanted))) == (set() if conflict else {"n"})
