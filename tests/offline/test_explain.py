import copy

import pytest
from hypothesis import given, settings

from berth.model.quantity import timestamp_of
from berth.sandbox.objects import deployment, policy
from tests.builders import REQUIRED, gang, member, node, nodes, owned_by, pod, taint
from tests.churn import seeds
from tests.commands import answer, berth, bindings, simulated, stored
from tests.frameworks.manifests import job_set, jobs, lws, racks, ray, ray_workers, train_job
from tests.frameworks.played import Played
from tests.generator import Generator
from tests.jobs import job
from tests.offline.manifests import quota, replicas, web
from tests.queues import of, team
from tests.queues import quota as guarantee
from tests.world import placed


def explained(target, *manifests):
    return answer("explain", target, given=manifests)


def test_it_leads_with_the_three_eligible_nodes_and_the_500m():
    cluster = *nodes(200, "pool-", cpu=64, taints=[taint("pool")]), *nodes(3, cpu=2)
    lead = berth("explain", "pod/p", given=[*cluster, pod("p", cpu=2.5)]).stdout.splitlines()[0]
    assert (
        lead == "pod default/p waits. 3 of 203 node(s) are eligible, and each is short of 500m cpu."
    )
    told = explained("pod/p", *cluster, pod("p", cpu=2.5))
    assert [stage["remaining"] for stage in told["funnel"]] == [3, 0]
    assert [each["short"] for each in told["nearestMisses"]] == [{"cpu": "500m"}] * 3
    assert [each["words"] for each in told["suggestion"]["changes"]] == [
        "request 2 cpu in all instead of 2500m"
    ]


@pytest.mark.parametrize(
    ("resident", "words"),
    [({"priority": 5}, "no pod has a lower priority"), ({}, "It would evict default/old on n.")],
)
def test_it_says_what_preemption_would_do(resident, words):
    told = explained(
        "pod/p", node("n"), pod("old", cpu=4, nodeName="n", **resident), pod("p", cpu=1, priority=5)
    )
    assert words in told["preemption"]


def test_a_replica_is_explained_after_those_ahead_of_it():
    told = explained(
        "pod/web-2", node("n"), deployment(3, pod("web", cpu=1.5, labels={"app": "web"}))
    )
    assert (told["placedAhead"], told["nearestMisses"][0]["short"]) == (2, {"cpu": "500m"})


@pytest.mark.parametrize("target", ["podgroup/g", "pod/g-0"])
def test_a_gang_s_blocking_member_is_named(target):
    told = explained(target, *nodes(2), *gang("g", 2, minimum=3, cpu=1), member("g", "big", cpu=5))
    assert told["blockingMember"] == "default/big"
    assert [each["words"] for each in told["suggestion"]["changes"]] == ["lower minMember to 2"]


def test_a_gang_without_enough_members_says_so():
    assert (
        "1 of 3 members exist" in explained("bpg/g", node("n"), *gang("g", 1, minimum=3))["summary"]
    )


def test_a_placed_pod_gets_its_policy_and_the_scores_rule_by_rule():
    packs = policy("pack", precedence=1, scoring={"strategy": "MostAllocated"})
    residents = (
        pod("p", cpu=1, nodeName="n0", schedulerName="default-scheduler"),
        pod("x", cpu=2, nodeName="n1"),
    )
    manifests = *nodes(2), packs, policy("other"), *residents
    told = explained("pod/p", *manifests)
    assert told["policies"] == ["pack", "other"]
    fit = {each["node"]: each["points"]["NodeResourcesFit"] for each in told["scores"]}
    assert fit == {"n0": 13, "n1": 38}
    assert all(each["total"] == sum(each["points"].values()) for each in told["scores"])
    assert "NodeResourcesFit" in berth("explain", "pod", "p", given=manifests).stdout


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("pod/wep", "did you mean web?"),
        ("pod/far", "-n there"),
        ("job/web", "there is no Job"),
        ("node/n", "must be pod/NAME"),
    ],
)
def test_an_unknown_target_is_bad_input(target, words):
    done = berth(
        "explain", target, given=[node("n"), pod("web"), pod("far", meta={"namespace": "there"})]
    )
    assert (done.exit_code, words in done.stderr) == (2, True)


def changed(manifests, probe, change):
    """Carries a suggestion out on the manifests, as its reader would."""
    spec = probe["spec"]
    match change["action"]:
        case "tolerate":
            spec["tolerations"] = [*spec.get("tolerations", []), change["toleration"]]
        case "dropNodeSelector":
            spec["nodeSelector"] = {
                k: v for k, v in spec["nodeSelector"].items() if k not in change["keys"]
            }
        case "dropNodeAffinity" | "dropPodAffinity" | "dropPodAntiAffinity":
            name = change["action"].removeprefix("drop")
            del spec["affinity"][name[0].lower() + name[1:]][REQUIRED]
        case "softenSpread":
            for each in spec["topologySpreadConstraints"]:
                each["whenUnsatisfiable"] = "ScheduleAnyway"
        case "lowerRequest":
            for holder in [spec, *spec["containers"], *spec.get("initContainers", [])]:
                for amounts in holder.get("resources", {}).values():
                    amounts.pop(change["resource"], None)
            spec["containers"][0]["resources"]["requests"][change["resource"]] = change["amount"]
        case action:
            assert action == "removePods"
            names = {name.partition("/")[2] for name in change["pods"]}
            manifests[:] = [each for each in manifests if each["metadata"]["name"] not in names]


@settings(max_examples=25)
@given(seed=seeds)
def test_every_suggested_change_really_lets_the_pod_be_placed(seed):
    generator = Generator(seed, 3)
    residents = [
        placed(generator.pod(f"r{i}"), generator.pick(generator.node_names)) for i in range(14)
    ]
    cluster = [
        *generator.surroundings()[:-1],
        *map(generator.node, generator.node_names),
        *residents,
    ]
    for _ in range(6):
        probe, manifests = copy.deepcopy(generator.pod("probe")), list(cluster)
        probe["metadata"]["namespace"] = "default"
        if suggestion := explained("pod/probe", *manifests, probe).get("suggestion"):
            assert bindings(simulated(*manifests, probe)) == {}
            for change in suggestion["changes"]:
                changed(manifests, probe, change)
            assert "probe" in bindings(simulated(*manifests, probe)), suggestion


@pytest.mark.parametrize(
    ("target", "workload"),
    [
        ("deploy/web", web(5)),
        ("deployment.apps/web", web(5)),
        ("sts/web", web(5, "StatefulSet")),
        ("job/web", job("web", 5, cpu=1, annotations={})),
    ],
)
def test_a_workload_is_explained_by_its_first_pod_that_waits(target, workload):
    told = explained(target, node("n"), workload)
    assert (told["state"], told["explained"]) == ("Waiting", "pod default/web-4")
    assert told["summary"].startswith("4 of its 5 pod(s) would have a node. For pod default/web-4:")
    assert (told["nearestMisses"][0]["short"], len(told["members"])) == ({"cpu": "1"}, 4)
    lead = f"{workload['kind']} default/web waits."
    assert berth("explain", target, given=[node("n"), workload]).stdout.startswith(lead)


@pytest.mark.parametrize(
    ("manifests", "state", "words"),
    [
        ([web(2)], "WouldBePlaced", "2 of its 2 pod(s) would have a node."),
        ([stored(web(2)), *replicas(2)], "Placed", "2 of its 2 pod(s) have a node."),
        ([web(0)], "Finished", "It has no pod that runs or waits."),
        ([web(3), quota("q", {"pods": 1})], "Waiting", "2 of the 3 pod(s) would be refused: Resou"),
        ([web(1, schedulingGates=[{"name": "a"}])], "Waiting", "its scheduling gates"),
        ([stored(web(1, priorityClassName="gone"))], "Unknown", "a note says why"),
    ],
)
def test_the_states_of_a_workload(manifests, state, words):
    told = explained("deployment/web", node("n"), *manifests)
    assert (told["state"], words in told["summary"]) == (state, True), told["summary"]


def test_a_job_that_is_a_gang_is_explained_as_one_and_never_told_to_run_with_fewer():
    told = explained("job/w", *nodes(2), job("w", 3, cpu=4))
    assert told["explained"] == "PodGroup default/job-w"
    assert "2 of 3 fit" in told["summary"] and "suggestion" not in told


def test_a_pod_that_would_be_refused_says_by_what():
    told = explained("pod/p", node("n"), quota("q", {"pods": 0}), pod("p"))
    assert (told["state"], "ResourceQuota default/q" in told["summary"]) == ("Refused", True)


def test_nodes_that_have_the_scarce_resource_come_first():
    full = node("z", gpu=2), pod("holder", cpu=4, gpu=2, nodeName="z")
    told = explained("pod/p", *nodes(30), *full, pod("p", cpu=1, gpu=1))
    assert [each["node"] for each in told["nearestMisses"]] == ["z"]
    assert told["summary"].startswith("1 of 1 node(s) with nvidia.com/gpu is eligible.")
    kept_apart = node("z", gpu=2, taints=[taint("gpu")])
    told = explained("pod/p", *nodes(30), kept_apart, pod("p", gpu=1))
    assert [each["words"] for each in told["suggestion"]["changes"]] == ["tolerate gpu:NoSchedule"]


@pytest.mark.parametrize(
    ("residents", "gpus", "removed"),
    [
        (gang("g", 4, gpu=1, nodeName="n"), 1, None),
        (gang("g", 4, minimum=3, gpu=1, nodeName="n"), 1, ["default/g-0"]),
        (gang("g", 4, minimum=3, gpu=1, nodeName="n"), 2, None),
        ([*gang("g", 1, gpu=3, nodeName="n"), pod("x", gpu=1, nodeName="n")], 1, ["default/x"]),
        ([pod("d", gpu=4, nodeName="n", meta=owned_by("d", "DaemonSet"))], 1, None),
    ],
)
def test_no_suggestion_breaks_a_gang_or_removes_a_daemon(residents, gpus, removed):
    told = explained("pod/p", node("n", gpu=4), *residents, pod("p", gpu=gpus))
    assert told.get("suggestion", {"changes": [{}]})["changes"][0].get("pods") == removed


def test_behind_a_reservation_the_hold_is_the_cause_and_nothing_is_to_be_asked_less():
    busy = pod("busy", gpu=8, nodeName="n1", restartPolicy="Never")
    overdue = gang("g", 2, gpu=8, priority=0, spec={"reserveAfterSeconds": 0})
    later = stored(pod("p", gpu=4))
    later["metadata"]["creationTimestamp"] = "2026-01-01T01:00:00Z"
    told = explained("pod/p", *nodes(2, gpu=8), busy, *map(stored, overdue), later)
    assert told["summary"].startswith("Free room is held for PodGroup default/g.")
    assert [(each["node"], each["words"]) for each in told["nearestMisses"]] == [
        ("n0", "has its free room held"),
        ("n1", "is short of 4 nvidia.com/gpu"),
    ]
    assert told["inTheWay"] == [{"role": "Holder", "kind": "PodGroup", "name": "default/g"}]
    assert "suggestion" not in told


def test_an_empty_node_is_not_short_of_what_the_gang_s_other_members_would_take():
    told = explained("job/j", *nodes(2, gpu=8), job("j", 3, gpu=8))
    assert told["summary"].endswith("Its other members would take the 2 node(s) that fit it.")
    assert [each["short"] for each in told["nearestMisses"]] == [{}, {}]
    assert told["funnel"][-1]["takenByMembers"] == 2


def test_a_queue_that_never_reclaims_is_why_preemption_does_not_help():
    teams = *team("a", guarantee(8), reclaim="Never"), *team("b", guarantee(0))
    work = *of("b", pod("lent", gpu=8, nodeName="n")), *of("a", *gang("g", 2, gpu=4))
    told = answer("explain", "podgroup/g", "-n", "a", given=[node("n", gpu=8), *teams, *work])
    assert "Queue a has reclaim: Never" in told["summary"]
    assert "Queue a" in told["preemption"] and "lower priority" not in told["preemption"]


def test_no_pod_is_to_be_removed_if_a_waiter_ahead_would_get_its_room():
    full = node("n", gpu=1), pod("old", gpu=1, nodeName="n"), pod("a", gpu=1), pod("b", gpu=1)
    assert explained("pod/a", *full)["suggestion"]["changes"][0]["pods"] == ["default/old"]
    assert "suggestion" not in explained("pod/b", *full)


@pytest.mark.parametrize(
    ("fields", "state", "reason"),
    [
        ({"spec": {"suspend": True}}, "Waiting", "Suspended"),
        (
            {"status": {"conditions": [{"type": "Failed", "status": "True"}]}},
            "Finished",
            "JobFailed",
        ),
    ],
)
def test_a_job_that_makes_no_pods_says_why(fields, state, reason):
    told = explained("job/w", node("n"), stored(job("w", 2, **fields)))
    assert (told["state"], told["reason"]) == (state, reason)


@pytest.mark.parametrize(
    ("target", "made", "words"),
    [
        ("jobset/w", job_set("w", jobs("r", 2, 2)), "0 of its 4 pod(s) have a node. For PodGroup"),
        (
            "lws/w",
            lws("w", 2, 2),
            "2 of its 4 pod(s) would have a node. For PodGroup default/lws-w-1",
        ),
        ("rayjob/w", ray("RayJob", "w", ray_workers("g", 4)), "For PodGroup default/raycluster-w"),
        ("jobset/w", job_set("w", jobs("r", 1, 1), suspend=True), "JobSet default/w is suspended."),
        ("trainjob/w", train_job("w", jobs("r", 1, 1)), "which it would make is not known"),
    ],
)
def test_a_framework_s_workload_is_explained_by_its_gang(target, made, words):
    assert words in explained(target, *racks(a=3), made)["summary"]


def test_a_pod_is_explained_among_the_pods_that_exist_and_a_workload_with_those_it_lacks():
    cluster = node("n"), stored(web(4, priority=5)), stored(pod("p", cpu=1))
    assert explained("pod/p", *cluster)["state"] == "WouldBePlaced"
    assert "Its controller has not made 4 of them." in explained("deploy/web", *cluster)["summary"]


def test_a_protected_pod_that_would_borrow_refers_to_its_queue():
    protected = {"annotations": {"scheduling.berth.dev/reclaimable": "false"}}
    given = node("n", gpu=8), *team("default", guarantee(2)), pod("p", gpu=4, meta=protected)
    told = explained("pod/p", *given)
    assert (told["reason"], told["inTheWay"][0]["name"]) == ("QuotaExceeded", "default")


def test_the_pods_that_another_workload_lacks_do_not_count():
    cluster = node("n"), stored(web(4, name="other", priority=5)), stored(web(1))
    assert explained("deploy/web", *cluster)["state"] == "WouldBePlaced"


def test_a_leader_that_has_a_node_does_not_make_its_set_placed():
    played = Played(*racks(a=3))
    played.slow_to_start.add("m-0")
    played.apply(lws("m", 1, 3, startupPolicy="LeaderReady"))
    created = {"creationTimestamp": timestamp_of(played.world.now)}
    live = [each | {"metadata": created | each["metadata"]} for each in played.objects.values()]
    told = explained("lws/m", *racks(a=3), *live)
    assert (told["state"], told["message"]) == ("Waiting", played.why("lws-m-0"))


def test_a_pod_that_is_tried_before_a_gang_has_reserved_is_told_of_the_reservation():
    def made(minute, manifest):
        manifest = stored(manifest)
        manifest["metadata"]["creationTimestamp"] = f"2026-01-01T00:0{minute}:00Z"
        return manifest

    busy = pod("busy", cpu=3, gpu=1, nodeName="n", restartPolicy="Never")
    overdue = [
        made(1, each) for each in gang("g", 2, cpu=2, gpu=1, spec={"reserveAfterSeconds": 0})
    ]
    cluster = node("n", gpu=4), *team("default", guarantee(2, 2)), busy, *overdue
    told = explained("pod/p", *cluster, made(0, pod("p", cpu=2, gpu=1)))
    assert told["reason"] == "QuotaExceeded" and "2 more are reserved" in told["message"]
