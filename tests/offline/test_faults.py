"""A stored object that cannot be read or planned is a note, and the others get their answer."""

import json
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from berth.kube.client import ApiError
from berth.model import kinds
from berth.planner.schedule_one import SchedulingCycle
from berth.planner.scheduler import Scheduler
from berth.sandbox.objects import deployment, pod_group, policy
from tests.builders import budget, namespace, node, pod, service, spread
from tests.commands import answer, berth, bindings, pending, simulated, stored
from tests.storage import LOCAL, claim, volume

THEIRS = {"namespace": "theirs"}
CLUSTER = [stored(node("n")), stored(pod("mine", cpu=1))]
DEEP = json.loads("[" * 200 + "]" * 200)


def web(size, **fields):
    return deployment(size, pod("web", labels={"app": "web"}, **fields))


def theirs(manifest, **parts):
    return stored(manifest | parts | {"metadata": manifest["metadata"] | THEIRS | {"name": "odd"}})


UNREADABLE = {
    "a quantity": theirs(pod("x", cpu="much", nodeName="n")),
    "a type": theirs(pod("x", tolerations=7)),
    "a number": theirs(pod("x", topologySpreadConstraints=[spread("a", "z", maxSkew=10**22)])),
    "a priority": theirs(pod("x", priority=10**30, nodeName="n")),
    "a node": theirs(node("x", taints="all")),
    "a namespace": theirs(namespace("x", team=1)),
    "a service": theirs(service("x"), spec={"selector": []}),
    "a budget": theirs(budget("x", minAvailable="most")),
    "a claim": theirs(claim("x"), spec={"accessModes": 1}),
    "a volume": theirs(volume("x", size="large")),
    "a class": theirs(LOCAL, provisioner=[]),
    "a group": theirs(pod_group("x", 1), spec={"minMember": "all"}),
    "a deep group": theirs(pod_group("x", 1), spec={"minMember": 1, "more": DEEP}),
    "a policy": theirs(policy("x", fromALaterRelease=True)),
    "a template": theirs(web(1), spec={"template": 1}),
    "a huge workload": theirs(web(900_000)),
}


@pytest.fixture
def serve(monkeypatch):
    """Stands in for the API server, and lists these manifests."""

    def serve(*manifests):
        async def send(method, path, **_):
            items = [each for each in manifests if kinds.kind_of(each).path() == path]
            page = json.dumps({"metadata": {}, "items": items})
            return (
                page.replace('"ABYSS"', "[" * 9000 + "]" * 9000).replace('"HUGE"', "1e999").encode()
            )

        async def get(path, **_):
            raise ApiError(404, f"{path} is not there")

        @asynccontextmanager
        async def open_api(*_):
            connection = SimpleNamespace(namespace="default")
            yield SimpleNamespace(send=send, get=get, connection=connection)

        monkeypatch.setattr("berth.offline.input.cluster.open_api", open_api)

    return serve


@pytest.mark.parametrize("odd", UNREADABLE.values(), ids=UNREADABLE)
def test_an_unreadable_stored_object_is_a_note(serve, odd):
    serve(*CLUSTER, odd)
    for result in (simulated(*CLUSTER, odd), answer("simulate", "--live")):
        assert bindings(result) == {"mine": "n"}
        assert ["odd" in note for note in result["notes"]] == [False, True]
    told = answer("explain", "pod/mine")
    is_read = odd["kind"] != "Deployment"  # explain makes no other workload's pods
    assert (told["wouldBe"], len(told["notes"])) == ("WouldBePlaced", is_read)


@pytest.mark.parametrize("output", ["json", "yaml"])
def test_a_snapshot_with_such_objects_is_saved_and_opens(serve, output):
    shapeless = theirs(pod("x", volumes=[1]))
    undecodable = theirs(pod("x", meta={"annotations": {"a": "HUGE"}}))
    serve(*CLUSTER, shapeless, undecodable, *UNREADABLE.values())
    saved = berth("snapshot", "-o", output)
    assert saved.exit_code == 0
    assert "(Pod theirs/odd) is left out" in saved.stderr
    assert bindings(answer("simulate", given=saved.stdout)) == {"mine": "n"}


@pytest.mark.parametrize("where", [{}, {"nodeName": "other"}])
def test_a_quantity_of_5000_digits_in_another_namespace_stops_nobody(serve, where):
    serve(*CLUSTER, theirs(pod("x", cpu="9" * 5000, **where)))
    assert bindings(answer("simulate", "--live")) == {"mine": "n"}
    assert answer("explain", "pod/mine")["summary"].endswith("It would be placed on n.")


def test_the_deepest_object_that_a_server_stores_stops_nobody(serve):
    placed = pod("x", cpu=4, nodeName="n", meta={"managedFields": "ABYSS"})
    serve(*CLUSTER, theirs(placed), theirs(pod_group("x", 1), spec={"more": "ABYSS"}))
    result = answer("simulate", "--live")
    assert list(pending(result)) == ["mine"]
    assert "(PodGroup theirs/odd) is left out: nested more than" in result["notes"][1]
    assert berth("snapshot").exit_code == 0


def test_asking_about_the_unreadable_object_says_why():
    done = berth("explain", "pod/odd", "-n", "theirs", given=[*CLUSTER, UNREADABLE["a type"]])
    assert done.exit_code == 0
    assert done.stdout.startswith("pod theirs/odd cannot be explained. It cannot be read.")
    assert "spec.tolerations: expected a list" in done.stdout


@pytest.mark.parametrize("change", [web(1, cpu="much"), stored(web(1, cpu="much"))])
def test_a_mistake_in_a_change_is_an_error_even_in_a_copy_of_the_stored_object(serve, change):
    serve(*CLUSTER, stored(web(1)))
    done = berth("simulate", "--live", given=[change])
    assert done.exit_code == 2
    assert "'much' is not a quantity" in done.stderr


def test_a_change_can_mend_a_stored_workload():
    result = simulated(node("n"), stored(web(1, priorityClassName="gone")), web(1))
    assert bindings(result) == {"web-0": "n"}


@pytest.fixture(params=["deciding", "observing"])
def failing_for_odd(request, monkeypatch):
    decide, observe = SchedulingCycle._decide_for_pod, Scheduler.observe

    def deciding(self, unit, entry, now):
        if any(each.name == "odd" for each in unit.members):
            raise OverflowError("too much")
        return decide(self, unit, entry, now)

    def observing(self, kind, key, value, now):
        if key.name == "odd" and value:
            raise OverflowError("too much")
        observe(self, kind, key, value, now)

    if request.param == "deciding":
        monkeypatch.setattr(SchedulingCycle, "_decide_for_pod", deciding)
    else:
        monkeypatch.setattr(Scheduler, "observe", observing)


def test_an_error_in_planning_one_pod_affects_that_pod_alone(failing_for_odd):
    manifests = [*CLUSTER, stored(pod("odd", cpu=2, priority=9))]
    note = "Pod default/odd cannot be planned: OverflowError: too much"
    result = simulated(*manifests)
    assert bindings(result) == {"mine": "n"}
    assert pending(result) == {"odd": "internal error: OverflowError: too much"}
    assert result["notes"][1:] == [note]
    for name, state in (("mine", "WouldBePlaced"), ("odd", "Unknown")):
        told = answer("explain", f"pod/{name}", given=manifests)
        assert (told["state"], told["notes"]) == (state, [note])
