"""A JobSet's Jobs that run at the same time are one gang, and so are a TrainJob's."""

import pytest

from berth.model.gangs.membership import GANG, GROUP_LABEL, REQUIRED_TOPOLOGY
from berth.sandbox.objects import pod_group, policy
from tests.builders import pod
from tests.frameworks.manifests import (
    ANNOTATED,
    EXCLUSIVE_JOBS,
    IN_A_RACK,
    JOBSET,
    job_set,
    jobs,
    racks,
    template,
    train_job,
)
from tests.frameworks.played import Played
from tests.world import World

AUTOMATIC = policy("all", gangs={"automatic": True})
FIRST_JOB = {f"{JOBSET}job-index": "0"}
NINE = jobs("driver", 1, 1), jobs("workers", 2, 4)


@pytest.mark.parametrize(
    "manifests",
    [
        [job_set("j", *NINE)],
        [job_set("j", jobs("driver", 1, 1, template(ANNOTATED)), NINE[1], annotations=None)],
        [job_set("j", NINE[0], jobs("workers", 2, 4, once_ready="driver"))],
        [job_set("j", *NINE, startupPolicy={"startupPolicyOrder": "InOrder"})],
        [AUTOMATIC, job_set("j", *NINE, annotations=None)],
        [train_job("j", *NINE)],
    ],
)
def test_a_set_that_is_one_node_short_does_not_start(manifests):
    played = Played(*racks(a=8), *manifests)
    assert (played.bound, list(played.groups)) == ({}, ["jobset-j"])
    assert "8 of 9 fit" in played.why("jobset-j")
    assert (len(played.apply(*racks(b=1)).bound), played.held) == (9, 0)
    assert played.finish("j").groups["jobset-j"]["status"]["phase"] == "Succeeded"


@pytest.mark.parametrize(
    "manifests",
    [
        [job_set("j", jobs("w", 2, 3, template(IN_A_RACK)), annotations=None)],
        [job_set("j", jobs("w", 2, 3), annotations=ANNOTATED | EXCLUSIVE_JOBS)],
        [AUTOMATIC, job_set("j", jobs("w", 2, 3), annotations=EXCLUSIVE_JOBS)],
    ],
)
def test_each_job_gets_a_rack_that_it_fits(manifests):
    played = Played(*racks(a=2, b=3, c=2, e=1), *manifests)
    assert played.bound == {}
    played.apply(*racks(d=4))
    assert sorted(played.racks_of(f"j-w-{job}") for job in "01") == ["bbb", "ddd"]


def test_a_lone_exclusive_job_needs_no_annotation():
    played = Played(*racks(a=2, c=2), job_set("j", jobs("w", 1, 3), annotations=EXCLUSIVE_JOBS))
    assert played.bound == {}
    assert played.apply(*racks(b=3)).racks_of("j") == "bbb"


def unannotated(*roles):
    return job_set("j", *roles, annotations=EXCLUSIVE_JOBS)


def minimums(played):
    return {name: each["spec"]["minMember"] for name, each in played.groups.items()}


def test_several_exclusive_jobs_are_each_a_gang_without_an_annotation():
    played = Played(*racks(a=2, c=2, e=1), unannotated(jobs("w", 2, 3)))
    assert (played.bound, minimums(played)) == ({}, {"job-j-w-0": 3, "job-j-w-1": 3})
    assert (played.apply(*racks(b=3)).racks_of("j"), played.held) == ("bbb", 0)
    played.restart().apply(*racks(d=4))
    assert sorted(played.racks_of(f"j-w-{job}") for job in "01") == ["bbb", "ddd"]
    assert {each["status"]["phase"] for each in played.finish("j").groups.values()} == {"Succeeded"}
    assert played.delete("JobSet", "j").groups == {}


@pytest.mark.parametrize("waits", [{"after": "first"}, {"once_ready": "first"}])
def test_an_exclusive_job_that_starts_later_gets_a_rack_that_it_fits(waits):
    roles = jobs("first", 1, 1), jobs("then", 2, 3, **waits)
    played = Played(*racks(a=1), unannotated(*roles)).apply(*racks(b=2, c=3, d=2, e=3))
    assert played.finish("j-first").racks_of("j-then") == "ccceee"
    assert minimums(played) == {"job-j-then-0": 3, "job-j-then-1": 3}


def test_a_job_that_has_succeeded_does_not_fill_another_s_minimum():
    played = Played(*racks(a=3, b=2), unannotated(jobs("w", 2, 3)))
    (done,) = {name[:5] for name in played.bound}
    assert played.finish(done).racks_of("j") == "aaa"


def test_jobs_that_are_each_a_gang_keep_their_room_while_the_set_restarts():
    played = Played(*racks(a=2, b=2), unannotated(jobs("w", 2, 2)))
    played.apply(pod("other", gpu=8)).slow_to_stop.add("j-w-1-1")
    assert played.finish("j-w-0-1", "Failed").after(30).bound == {}
    played.slow_to_stop.clear()
    assert (played.run().racks_of("j"), played.frameworks.restarts) == ("aabb", {"j": 1})


@pytest.mark.parametrize(
    "change",
    [
        job_set("j", jobs("w", 2, 3), annotations=ANNOTATED | EXCLUSIVE_JOBS),
        AUTOMATIC,
        policy("one", gangs={"automatic": True}, podSelector={"matchLabels": FIRST_JOB}),
    ],
)
def test_the_whole_set_s_gang_takes_the_place_of_those_of_its_jobs(change):
    played = Played(*racks(a=2), unannotated(jobs("w", 2, 3))).apply(change)
    assert (played.apply(*racks(b=3)).bound, minimums(played)) == ({}, {"jobset-j": 6})
    assert played.apply(*racks(c=3)).racks_of("j") == "bbbccc"


def test_exclusive_jobs_share_no_rack_even_if_they_come_late():
    roles = jobs("first", 1, 2), jobs("then", 2, 2, once_ready="first")
    played = Played(*racks(a=6, b=2), job_set("j", *roles, annotations=ANNOTATED | EXCLUSIVE_JOBS))
    assert played.bound == {}
    assert played.apply(*racks(c=2)).racks_of("j") == "aabbcc"


def test_a_topology_on_the_set_binds_all_its_jobs():
    played = Played(*racks(a=3, b=3, c=4), job_set("j", jobs("w", 2, 2), annotations=IN_A_RACK))
    assert played.racks_of("j") == "cccc"


def test_a_template_may_opt_out():
    apart = jobs("apart", 1, 2, template({GANG: "false"}, gpu=9))
    played = Played(*racks(a=2), job_set("j", apart, jobs("w", 2, 1)))
    assert (played.racks_of("j-w"), played.groups["jobset-j"]["spec"]["minMember"]) == ("aa", 2)


@pytest.mark.parametrize("throughout", [[], [jobs("cache", 1, 1, template(gpu=0))]])
def test_a_later_stage_is_a_gang_that_earlier_successes_do_not_fill(throughout):
    roles = jobs("fetch", 1, 2), jobs("train", 2, 2, after="fetch"), *throughout
    played = Played(*racks(a=3), job_set("j", *roles))
    assert (played.racks_of("j-fetch"), played.held) == ("aa", 0)
    assert played.finish("j-fetch").racks_of("j-train") == ""
    assert played.restart().after(1000).racks_of("j-train") == ""
    assert (len(played.apply(*racks(b=1)).racks_of("j-train")), played.ended) == (4, [])


def test_the_room_of_jobs_that_wait_for_a_ready_one_is_held():
    played = Played(*racks(a=3))
    played.slow_to_start.add("j-driver-0-0")
    played.apply(job_set("j", NINE[0], jobs("w", 2, 1, once_ready="driver")))
    assert (len(played.apply(pod("other", gpu=8)).bound), played.held) == (1, 16)
    played.slow_to_start.clear()
    assert played.run().racks_of("j") == "aaa"


@pytest.mark.parametrize("annotations", [ANNOTATED, ANNOTATED | EXCLUSIVE_JOBS])
def test_a_set_keeps_its_room_while_it_restarts(annotations):
    played = Played(*racks(a=2, b=2), job_set("j", jobs("w", 2, 2), annotations=annotations))
    played.apply(pod("other", gpu=8)).slow_to_stop.add("j-w-1-1")
    assert played.finish("j-w-0-1", "Failed").after(100).bound == {}
    played.slow_to_stop.clear()
    assert (played.run().racks_of("j"), played.frameworks.restarts) == ("aabb", {"j": 1})


def test_successes_of_the_last_attempt_do_not_count():
    played = Played(*racks(a=4), job_set("j", jobs("w", 2, 2))).finish("j-w-0")
    played.apply(pod("other", gpu=8)).finish("j-w-1-0", "Failed")
    assert list(played.bound) == ["other"]


@pytest.mark.parametrize(
    ("workload", "top"),
    [
        (job_set("j", jobs("w", 2, 2)), "JobSet/j"),
        (job_set("j", jobs("w", 2, 2), annotations=None), "JobSet/j"),
        (unannotated(jobs("w", 2, 2)), "JobSet/j"),
        (train_job("j", jobs("w", 2, 2)), "TrainJob/j"),
    ],
)
def test_a_displaced_set_is_suspended_at_the_top_and_does_not_restart(workload, top):
    played = Played(*racks(a=2, b=2), workload).apply(pod("urgent", gpu=8, priority=9))
    assert (played.suspended, len(played.ended), played.held) == ([top], 4, 0)
    assert (len(played.finish("urgent").bound), played.frameworks.restarts) == (4, {})


@pytest.mark.parametrize(
    ("workload", "words"),
    [
        (job_set("j", NINE[0], annotations={GANG: "false"} | IN_A_RACK), "needs a gang, but"),
        (job_set("j", NINE[0], annotations={GANG: "yes"}), 'must be "true" or "false", not "yes"'),
        (job_set("j", jobs("w", 1, 1, template({REQUIRED_TOPOLOGY: "a//b"}))), "keys of node"),
        (
            job_set("j", NINE[0], jobs("w", 2**31 - 1, 2**31 - 1, once_ready="driver")),
            "pods that come late",
        ),
        (
            job_set("j", NINE[0], jobs("w", 1, 1, template(gpu="many"), once_ready="driver")),
            "the template of w cannot be read",
        ),
    ],
)
def test_what_cannot_be_obeyed_keeps_the_pods_pending_and_says_why(workload, words):
    played = Played(*racks(a=2), workload)
    assert (played.bound, words in played.why("jobset-j")) == ({}, True), played.why("jobset-j")


def test_a_set_that_is_no_gang_loses_only_a_pod_whose_job_can_retry():
    roles = jobs("patient", 1, 1, backoffLimit=3), jobs("brittle", 1, 2)
    played = Played(*racks(a=3), job_set("j", *roles, annotations=None))
    played.world.apply(pod("urgent", gpu=8, priority=9)).settle()
    assert (played.world.evicted, played.world.plans[0].suspensions) == (["j-patient-0-0"], [])


def test_moves_go_by_the_set_since_a_restart_makes_its_jobs_anew():
    played = Played(*racks(a=2), job_set("j", jobs("w", 2, 1), annotations=None))
    cluster, uid = played.world.cluster, played.objects["JobSet", "j"]["metadata"]["uid"]
    assert {cluster.workloads.top_owner(each.owner_uid) for each in cluster.pods.values()} == {uid}
    assert all(map(cluster.gangs.restarts_its_group, cluster.pods.values()))


def test_the_pod_group_that_an_earlier_release_made_for_one_job_is_deleted():
    played = Played(*racks(a=2), job_set("j", jobs("w", 1, 2, template(ANNOTATED))))
    (job,) = (each for each in played.world.cluster.gangs.workloads.values() if each.kind == "Job")
    assert list(played.apply(job.pod_group()).groups) == ["jobset-j"]


def test_the_sets_topology_is_not_skipped_for_pods_that_name_a_pod_group():
    member = template() | {"metadata": {"labels": {GROUP_LABEL: "own"}}}
    named = job_set("j", jobs("w", 2, 1, member), annotations=IN_A_RACK)
    played = Played(*racks(a=1, b=1), pod_group("own", 2), named)
    assert (played.bound, list(played.groups)) == ({}, ["own"])
    assert "put the topology in that one, or on the pod templates" in played.why("own")
    before_the_set = (each for key, each in played.objects.items() if key[0] != "JobSet")
    world = World(*before_the_set)
    assert (world.settle(), "waiting to see JobSet" in world.messages["j-w-0-0"]) == ({}, True)
