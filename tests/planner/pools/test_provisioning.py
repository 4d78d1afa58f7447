"""With gangs.provisioning, Berth asks for all of a gang's nodes at once."""

import msgspec
import pytest

from berth.model import kinds
from berth.model.kinds import PROVISIONING_REQUESTS
from berth.model.provisioning import ATTEMPT_ANNOTATION
from berth.model.quantity import timestamp_of
from berth.planner import results
from berth.planner.provisioning.provisioner import MAX_REQUESTS_OF_A_NAMESPACE, TIMEOUT_SECONDS
from berth.planner.reserving.new_nodes import NEW_SECONDS
from berth.runtime.execute.request_writer import manifest_of
from berth.sandbox.device_objects import claiming
from berth.sandbox.objects import GPU, pod_group, queue
from tests.autoscaler import GRANTED, REFUSED, Autoscaler, NodeGroup, provisioning
from tests.builders import (
    away_from,
    expression,
    gang,
    matching,
    member,
    node,
    node_affinity,
    pod,
    spread,
    term,
)
from tests.jobs import restarted
from tests.queues import of, quota, team
from tests.storage import mounting
from tests.world import World, parsed, placed

IN_A_RACK = {"topology": {"required": ["rack"]}}


class Cloud:
    """Carries the planner's writes out, and has the stand-in answer them."""

    def __init__(self, *manifests, groups=()):
        self.autoscaler = Autoscaler(*groups)
        self.world = World().after(1000).apply(*self.autoscaler.nodes, *manifests)
        self.requests, self.made, self.coming, self.bound = {}, [], [], {}

    def write(self):
        """Returns the requests that are made."""
        self.bound |= self.world.run()
        made = []
        for owner, request in self.world.scheduler.take_request_writes(self.world.now):
            if old := self.requests.pop(owner.ref.name, None):
                self.autoscaler.bookings.pop(old.name, None)
                self.world.delete(self._manifest(old))
            if request:
                self.requests[owner.ref.name] = request
                self.world.apply(self._manifest(request))
                made.append(request)
        self.made += made
        self.bound |= self.world.run()
        return made

    def say(self, request, **condition):
        condition["lastTransitionTime"] = timestamp_of(self.world.now)
        self.world.apply(self._manifest(request) | {"status": {"conditions": [condition]}}).run()

    def answer(self):
        while made := self.write():
            for each in made:
                said, bought = self.autoscaler.answer(
                    each.name, each.pod_sets, self.world.pods.values()
                )
                self.coming += bought
                self.say(each, **said)
        return self

    def deliver(self):
        while self.coming:
            made = self.coming.pop(0)
            made["metadata"]["creationTimestamp"] = timestamp_of(self.world.after(1).now)
            self.world.apply(made)
            self.answer()
        return self

    def restart(self):
        self.world = restarted(self.world)
        assert self.world.scheduler.take_request_writes(self.world.now) == []

    def message(self, name="g"):
        waits = self.world.reports[name].waits
        assert waits.reason == self.world.diagnoses[f"{name}-0"].reason == "WaitingForNodes"
        return waits.message

    def _manifest(self, request):
        made = manifest_of(PROVISIONING_REQUESTS, request.name, request)
        made["metadata"] |= {
            "namespace": "default",
            "creationTimestamp": timestamp_of(self.world.now),
        }
        return made | {"spec": {"provisioningClassName": request.class_name}}


def racks(*sizes, most=4):
    return [NodeGroup(k, most, {"rack": k}, size) for k, size in zip("abc", sizes, strict=False)]


def domain_of(request):
    return request.pod_sets[0][1]["spec"].get("nodeSelector", {}).get("rack")


def test_a_gang_past_the_pool_s_maximum_buys_nothing():
    cloud = Cloud(provisioning(), *gang("g", 6, gpu=8), groups=[NodeGroup("n", 4, {})]).answer()
    assert not cloud.coming
    assert "failed (Provisioned=False: CapacityIsNotFound: no node group" in cloud.message()


def test_of_two_gangs_only_one_gets_nodes_if_the_pool_cannot_take_both():
    gangs = *gang("a", 4, gpu=8), *gang("b", 4, gpu=8)
    cloud = Cloud(provisioning(), *gangs, groups=[NodeGroup("n", 6, {})]).answer().deliver()
    assert (len(cloud.autoscaler.nodes), len(cloud.bound), list(cloud.requests)) == (4, 4, ["b"])


def test_nodes_that_were_bought_for_one_gang_are_not_held_for_an_older_one():
    gangs = *gang("a", 7, gpu=8), *gang("b", 4, gpu=8)
    cloud = Cloud(provisioning(podSelector=matching(app="b")), groups=[NodeGroup("n", 6, {})])
    for each in gangs:
        each["metadata"].setdefault("labels", {})["app"] = each["metadata"]["name"][0]
    cloud.world.apply(*gangs)
    assert sorted(cloud.answer().deliver().bound) == ["b-0", "b-1", "b-2", "b-3"]


@pytest.mark.parametrize("restarts", [False, True])
def test_one_rack_is_filled_up_and_its_free_nodes_are_kept_meanwhile(restarts):
    cloud = Cloud(provisioning(), *gang("g", 4, gpu=8, spec=IN_A_RACK), groups=racks(2, 2)).answer()
    if restarts:
        cloud.restart()
    cloud.world.apply(*(pod(f"small-{i}", gpu=8) for i in range(3)))
    cloud.answer()
    assert "for rack=a has been granted" in cloud.message()
    assert sorted(cloud.deliver().bound.values()) == ["a0", "a1", "a2", "a3", "b0", "b1"]
    assert (len(cloud.made), cloud.requests) == (1, {})


@pytest.mark.parametrize("restarts", [False, True])
def test_the_domains_are_tried_in_turn_and_each_round_waits_twice_as_long(restarts):
    cloud = Cloud(provisioning(), *gang("g", 5, gpu=8, spec=IN_A_RACK), groups=racks(1, 3)).answer()
    for backoff in (15, 30, 60):
        assert list(map(domain_of, cloud.made[-3:])) == ["b", "a", None]
        assert f"Berth asks again at {timestamp_of(cloud.world.now + backoff)}." in cloud.message()
        if restarts:
            cloud.restart()
        cloud.world.after(backoff - 1)
        assert cloud.write() == []
        cloud.world.after(1)
        cloud.answer()
    assert len({each.name for each in cloud.made}) == 12
    assert not cloud.coming


@pytest.mark.parametrize("restarts", [False, True])
def test_an_older_pod_of_another_team_takes_no_node_that_was_bought_for_the_gang(restarts):
    teams = *team("default", quota(limit=99)), *team("blue", quota(limit=99))
    running = node("old", gpu=8), pod("running", gpu=8, nodeName="old")
    others = of("blue", pod("a-small", gpu=1))
    cloud = Cloud(
        provisioning(),
        *teams,
        *running,
        *others,
        *gang("g", 2, gpu=8),
        groups=[NodeGroup("n", 2, {})],
    )
    cloud.answer()
    if restarts:
        cloud.restart()
    assert sorted(cloud.deliver().bound) == ["g-0", "g-1"]


@pytest.mark.parametrize(
    ("sizes", "bought"),
    [((2, 1, 1), ["b1"]), ((1, 1, 1), ["a1", "a2", "a3"]), ((0,), ["a0", "a1", "a2", "a3"])],
)
def test_sub_groups_that_lack_room_are_asked_for_in_one_rack(sizes, bought):
    shards = {"subGroups": [{"name": "shard", "groupBy": ["shard"], **IN_A_RACK}]}
    members = [member("g", f"g-{i}", gpu=8, labels={"shard": str(i // 2)}) for i in range(4)]
    cloud = Cloud(
        provisioning(), pod_group("g", 4, **shards), *members, groups=racks(*sizes)
    ).answer()
    assert [each["metadata"]["name"] for each in cloud.coming] == bought
    cloud.world.apply(pod("small", gpu=8, nodeSelector={"rack": "a"}))
    assert sorted(cloud.deliver().bound) == ["g-0", "g-1", "g-2", "g-3"]


def test_a_partly_bound_gang_asks_only_in_its_own_rack():
    group, first, second = gang("g", 2, gpu=8, spec=IN_A_RACK)
    cloud = Cloud(provisioning(), group, placed(first, "b0"), second, groups=racks(2, 1, most=1))
    assert list(map(domain_of, cloud.answer().made)) == ["b"]


def test_a_rack_without_nodes_is_asked_for_last():
    groups = [*racks(2, most=2), NodeGroup("z", 4, {"rack": "z"})]
    cloud = Cloud(provisioning(), *gang("g", 4, gpu=8, spec=IN_A_RACK), groups=groups).answer()
    assert "a new domain of rack" in cloud.message()
    assert "The last one for rack=a failed" in cloud.message()
    assert sorted(cloud.deliver().bound.values()) == ["z0", "z1", "z2", "z3"]


@pytest.mark.parametrize("size", [0, 1])
def test_the_quota_comes_first_even_without_any_node(size):
    limit = queue("q", quota(limit=40), namespaceSelector={})
    gangs = *gang("a", 4, gpu=8), *gang("b", 4, gpu=8), *gang("c", 6, gpu=8)
    cloud = Cloud(provisioning(), limit, *gangs, groups=[NodeGroup("n", 20, {}, size)]).answer()
    assert [cloud.world.diagnoses[f"{k}-0"].reason for k in "bc"] == ["QuotaExceeded"] * 2
    assert len(cloud.deliver().autoscaler.nodes) == 4


def test_two_gangs_within_the_limit_keep_their_requests_while_nodes_arrive():
    limit = queue("q", quota(limit=64), namespaceSelector={})
    gangs = *gang("a", 4, gpu=8), *gang("b", 4, gpu=8)
    cloud = Cloud(provisioning(), limit, *gangs, groups=[NodeGroup("n", 20, {})]).answer().deliver()
    assert (len(cloud.made), len(cloud.bound), len(cloud.autoscaler.nodes)) == (2, 8, 8)


@pytest.mark.parametrize(
    ("pool", "bought"), [({"nodeLabelSelector": matching(model="x")}, ""), ({}, "yy")]
)
def test_no_node_is_bought_in_an_empty_pool_whose_limit_the_gang_would_pass(pool, bought):
    limit = queue("q", quota(limit=8, model="x"), namespaceSelector={})
    groups = [NodeGroup(k, 4, {"model": k}) for k in "xy"]
    cloud = Cloud(provisioning(**pool), limit, node("cpu"), *gang("g", 2, gpu=8), groups=groups)
    assert "".join(each["metadata"]["name"][0] for each in cloud.answer().coming) == bought
    assert (cloud.world.diagnoses["g-0"].reason == "QuotaExceeded") == (not bought)


def test_room_that_another_gang_has_reserved_is_not_counted_on():
    task = pod("task", gpu=8, nodeName="n0", restartPolicy="Never")
    old = gang("a", 2, gpu=8, nodeSelector={"pool": "x"})
    groups = [NodeGroup("n", 2, {"pool": "x"}, 2), NodeGroup("m", 2, {})]
    cloud = Cloud(provisioning(), task, *old, *gang("g", 2, gpu=8), groups=groups).answer()
    assert sorted(cloud.deliver().bound.values()) == ["m0", "m1"]


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        (
            {"type": "Failed", "status": "True", "reason": "Bad", "message": "a\nb"},
            "failed (Failed: Bad: a\\nb)",
        ),
        ({"type": "CapacityRevoked", "status": "True"}, "failed (CapacityRevoked)"),
        ({"type": "BookingExpired", "status": "True"}, "expired (BookingExpired)"),
    ],
)
def test_a_failure_is_named_and_tried_again(condition, words):
    cloud = Cloud(provisioning(), *gang("g", 2, gpu=8))
    cloud.say(*cloud.write(), **condition)
    assert words in cloud.message()
    assert cloud.write() == []
    cloud.world.after(15)
    assert len(cloud.write()) == 1
    assert f"The last one {words}" in cloud.message()


def test_an_expired_booking_gets_a_second_chance_in_its_domain():
    cloud = Cloud(provisioning(), *gang("g", 4, gpu=8, spec=IN_A_RACK), groups=racks(2, 1))
    for _ in range(3):
        cloud.say(*cloud.write(), type="BookingExpired", status="True")
        cloud.world.after(NEW_SECONDS)
    assert list(map(domain_of, cloud.made)) == ["a", "a", "b"]


@pytest.mark.parametrize(
    ("class_name", "condition", "words", "made"),
    [
        ("any.example.com", None, "has had no answer", 2),
        ("any.example.com", GRANTED, "on their way", 2),
        ("queued-provisioning.gke.io", REFUSED, "waits in the cloud's queue", 1),
    ],
)
def test_berth_keeps_a_timeout_of_its_own_except_in_a_cloud_s_queue(
    class_name, condition, words, made
):
    cloud = Cloud(provisioning(class_name=class_name), *gang("g", 2, gpu=8))
    (request,) = cloud.write()
    if condition:
        cloud.say(request, **condition)
    cloud.world.after(60).settle()
    assert words in cloud.message()
    cloud.world.after(TIMEOUT_SECONDS)
    cloud.write()
    assert len(cloud.made) == made


def test_a_request_that_cannot_be_made_or_is_deleted_is_named_and_tried_again():
    cloud = Cloud(provisioning(), *gang("g", 2, gpu=8))
    world = cloud.world
    world.settle()
    ((_, request),) = world.scheduler.take_request_writes(world.now)
    world.report(results.RequestRefused(request, "no CRD"))
    assert cloud.write() == []
    assert "could not be made: no CRD" in cloud.message()
    world.after(15)
    (request,) = cloud.write()
    del cloud.requests["g"]
    world.delete(world.objects[PROVISIONING_REQUESTS, request.name])
    assert cloud.write() == []
    assert "was deleted" in cloud.message()
    world.after(30)
    assert len(cloud.write()) == 1


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    "gone", [(kinds.POD_GROUPS, "g"), (kinds.PODS, "g-1"), (kinds.POLICIES, "grow")]
)
def test_the_request_goes_once_the_gang_no_longer_asks(gone, restarts):
    cloud = Cloud(provisioning(), *gang("g", 2, gpu=8))
    cloud.write()
    cloud.world.delete(cloud.world.objects[gone])
    if restarts:
        cloud.world = restarted(cloud.world)
    cloud.write()
    assert not cloud.requests
    assert cloud.world.after(10).scheduler.take_request_writes(cloud.world.now) == []


def test_a_request_that_was_sent_and_never_seen_is_deleted_too():
    world = World(provisioning(), *gang("g", 2, gpu=8))
    world.settle()
    ((owner, _),) = world.scheduler.take_request_writes(0)
    world.remove("g-0", "g-1").settle()
    assert world.scheduler.take_request_writes(0) == [(owner, None)]


def test_only_a_change_of_what_is_needed_makes_a_new_request():
    cloud = Cloud(provisioning(), *gang("g", 3, minimum=2, gpu=8))
    cloud.write()
    cloud.world.remove("g-0").apply(member("g", "g-0", gpu=8, meta={"uid": "again"}))
    assert cloud.write() == []
    cloud.world.apply(pod_group("g", 3, minResources={GPU: 40}))
    cloud.write()
    assert [sum(count for count, _ in each.pod_sets) for each in cloud.made] == [2, 5]


def test_a_namespace_has_only_so_many_requests_and_each_only_so_many_shapes():
    many = [each for i in range(MAX_REQUESTS_OF_A_NAMESPACE) for each in gang(f"a{i}", 1, gpu=8)]
    varied = [pod_group("b", 33), *(member("b", f"b-{i}", cpu=i + 1) for i in range(33))]
    cloud = Cloud(provisioning(), *many, *varied, *gang("g", 1, gpu=8))
    assert len(cloud.write()) == MAX_REQUESTS_OF_A_NAMESPACE
    assert "its members differ in 33 ways" in cloud.message("b")
    assert "other gangs of its namespace are asking" in cloud.message()
    cloud.world.remove("a0-0")
    cloud.write()
    assert [each.owner.ref.name for each in cloud.write()] == ["g"]


def test_nothing_is_asked_for_a_gang_that_no_node_would_help():
    cloud = Cloud(provisioning(), node("n"), *gang("g", 2, gpu=8, **mounting("missing")))
    assert cloud.write() == []


@pytest.mark.parametrize(
    "note", ["", "{", "[" * 10**5, '{"schedulerName":"other","number":0,"digest":""}'], ids=len
)
def test_requests_of_others_are_left_alone(note):
    cloud = Cloud(provisioning(), *gang("g", 2, gpu=8))
    (request,) = cloud.write()
    stored = cloud.world.objects[PROVISIONING_REQUESTS, request.name]
    stored["metadata"]["annotations"][ATTEMPT_ANNOTATION] = note
    assert World(stored).scheduler.take_request_writes(0) == []


def test_a_template_has_the_member_s_rules_with_the_pool_and_nothing_else():
    rules = {
        "affinity": away_from(term("w"))
        | node_affinity({"matchExpressions": [expression("disk", "Exists")]}),
        "tolerations": [{"key": "gpu", "operator": "Exists"}],
        "topologySpreadConstraints": [spread("w", "zone")],
        "labels": {"app": "w"},
    }
    pool = {"matchLabels": {"pool": "x"}, "matchExpressions": [expression("model", "In", "a", "b")]}
    members = gang("g", 2, cpu="1500m", memory="1Gi", gpu=8, **rules, **claiming(templates=["nic"]))
    members[1]["spec"]["containers"][0]["env"] = [{"name": "TOKEN", "value": "secret"}]
    (request,) = Cloud(provisioning(nodeLabelSelector=pool), *members).write()
    ((count, template),) = request.pod_sets
    assert (count, template["spec"]["nodeSelector"]) == (2, {"pool": "x"})
    assert b"secret" not in msgspec.json.encode(template)
    original = parsed(members[1])
    copy = parsed(
        template | {"metadata": template["metadata"] | {"name": "p", "namespace": "default"}}
    )
    for field in ("neighbour_rules", "resource_claims", "identity"):
        assert getattr(copy, field) == getattr(original, field)
    assert copy.demand.requests == original.demand.requests
    assert copy.node_rules.tolerations == original.node_rules.tolerations
    assert [each.key for each in copy.node_rules.required[0].labels.requirements] == [
        "disk",
        "model",
    ]


@pytest.mark.parametrize(
    ("selector", "waiting"), [({"pool": "x"}, 32), ({}, 32), ({"pool": "y"}, 0)]
)
def test_a_queue_shows_its_guarantee_and_waiters_on_a_pool_without_nodes(selector, waiting):
    team = queue("q", quota(16, pool="x"), namespaceSelector={})
    world = World(team, node("cpu"), *gang("g", 4, gpu=8, nodeSelector=selector))
    world.settle()
    ((figures,),) = (each.quotas for each in world.scheduler.queue_reports())
    assert (figures.guaranteed, figures.waiting) == ({GPU: 16}, {GPU: waiting})
