"""A Job or StatefulSet is a gang by an annotation, or by a policy."""

import pytest

from berth.model.gangs import membership
from berth.model.gangs.membership import GANG, GROUP_LABEL, PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY
from berth.planner import results
from berth.planner.results import OwnerGone
from berth.sandbox.objects import pod_group, policy
from tests.builders import matching, namespace, node, nodes, owned_by, pod
from tests.jobs import ANNOTATED, job, pod_of, stateful_set, with_pods
from tests.world import World, parsed

AUTOMATIC = policy("gangs", gangs={"automatic": True})


def reasons(world):
    return {each.reason for each in world.diagnoses.values()}


@pytest.mark.parametrize("make", [job, stateful_set])
def test_an_annotated_workload_starts_whole(make):
    workload = make("w", 3, cpu=4)
    world = World(*nodes(2), *with_pods(workload))
    assert world.settle() == {}
    assert world.reports[f"{workload['kind'].lower()}-w"].group.min_member == 3
    assert len(world.apply(node("third")).settle()) == 3


@pytest.mark.parametrize("make", [job, stateful_set])
@pytest.mark.parametrize(("of_template", "bound"), [({}, 0), ({GANG: "false"}, 2)])
def test_the_annotation_may_be_on_the_workload_itself(make, of_template, bound):
    workload = make("w", 3, cpu=4, annotations=of_template)
    workload["metadata"]["annotations"] = ANNOTATED
    itself, *members = with_pods(workload)
    assert len(World(*nodes(2), itself, *members).settle()) == bound
    world = World(*members)
    world.settle()
    assert len(world.apply(itself, *nodes(2)).settle()) == bound


@pytest.mark.parametrize(
    ("workload", "bound"),
    [
        (job("w", 3, cpu=4, annotations={}), 0),
        (job("w", 3, cpu=4, annotations={GANG: "false"}), 2),
        (job("w", 3, cpu=4, annotations={GANG: " False"}), 2),
        (stateful_set("w", 3, cpu=4, annotations={}), 2),
    ],
)
def test_a_policy_makes_gangs_of_the_jobs_that_do_not_opt_out(workload, bound):
    assert len(World(*nodes(2), AUTOMATIC, *with_pods(workload)).settle()) == bound


def test_a_job_of_one_pod_at_a_time_gets_no_group_from_a_policy():
    world = World(node("n"), AUTOMATIC, *with_pods(job("w", 1, annotations={})))
    assert (world.settle(), world.reports) == ({"w-0": "n"}, {})


def test_pods_follow_a_policy_that_comes_and_goes_and_their_namespace_s_labels():
    selective = policy("gangs", gangs={"automatic": True}, namespaceSelector=matching(ml="yes"))
    world = World(*with_pods(job("w", 3, cpu=4, annotations={})), selective)
    world.settle()
    assert world.apply(namespace("default", ml="yes"), *nodes(2)).settle() == {}
    assert len(world.delete(selective).settle()) == 2


@pytest.mark.parametrize("annotations", [ANNOTATED, {}])
def test_no_pod_slips_through_before_its_job_has_been_seen(annotations):
    workload, *pods = with_pods(job("w", 3, cpu=4, annotations=annotations))
    world = World(*nodes(2), AUTOMATIC, *pods)
    assert (world.settle(), reasons(world)) == ({}, {"WaitingForWorkload"})
    assert (world.apply(workload).settle(), reasons(world)) == ({}, {"Unschedulable"})


def annotated_itself(make):
    workload = make("w", 3, cpu=4, annotations={})
    workload["metadata"]["annotations"] = ANNOTATED
    return workload


@pytest.mark.parametrize("make", [job, stateful_set])
def test_no_pod_slips_through_before_an_owner_that_alone_has_the_annotation(make):
    workload, *pods = with_pods(annotated_itself(make))
    world = World(*nodes(2), *pods)
    assert (world.settle(), reasons(world)) == ({}, {"WaitingForWorkload"})
    assert world.after(19).settle() == {}
    assert world.apply(workload).settle() == {}
    assert (world.after(60).settle(), reasons(world)) == ({}, {"Unschedulable"})


@pytest.mark.parametrize("make", [job, stateful_set])
def test_a_plain_pod_is_bound_as_soon_as_its_owner_has_been_seen(make):
    workload, first, second = with_pods(make("w", 2, cpu=1, annotations={}))
    world = World(node("n"), first, pod("replica", meta=owned_by("unseen")))
    assert list(world.settle()) == ["replica"]
    assert list(world.apply(workload).settle()) == ["w-0"]
    assert list(world.apply(second).settle()) == ["w-1"]


@pytest.mark.parametrize("kind", ["Job", "StatefulSet"])
def test_a_pod_whose_owner_never_comes_waits_for_20_seconds(kind):
    orphan = pod("p", meta=owned_by("forged", kind))
    world = World(node("n"), orphan)
    assert (world.settle(), world.after(19).apply(orphan).settle()) == ({}, {})
    assert world.after(1).settle() == {"p": "n"}


def test_word_that_an_owner_is_gone_ends_the_wait_of_its_own_pods_alone():
    old, new = job("w", 2, cpu=1, annotations={}), annotated_itself(job)
    new["metadata"]["uid"] = "again"
    world = World(*nodes(3), pod_of(old, 0), pod_of(old, 1), pod_of(new, 2))
    assert world.settle() == {}
    assert set(world.report(OwnerGone(parsed(pod_of(old, 0)))).settle()) == {"w-0", "w-1"}


def test_the_pods_of_a_deleted_job_do_not_use_up_the_wait_for_the_next_of_its_name():
    old = job("w", 1, cpu=4, annotations={})
    world = World(*nodes(3), pod_of(old, 0))
    world.settle()
    assert list(world.after(20).run()) == ["w-0"]
    new = annotated_itself(job)
    new["metadata"]["uid"] = "again"
    assert world.apply(pod_of(new, 1), pod_of(new, 2)).settle() == {}


def test_the_pods_of_a_deleted_job_do_not_count_for_a_new_one_of_its_name():
    old = job("w", 2, cpu=4)
    world = World(*nodes(3), *with_pods(old))
    world.run()
    new = old | {"metadata": old["metadata"] | {"uid": "again"}}
    assert world.apply(new, pod_of(new, 2), pod_of(new, 3)).settle() == {}
    assert len(world.remove("w-0").settle()) == 2


def test_a_pod_that_names_a_group_keeps_it():
    workload = job("w", 3, cpu=4, labels={GROUP_LABEL: "own"})
    world = World(*nodes(2), pod_group("own", 2), *with_pods(workload))
    assert (len(world.settle()), set(world.reports)) == (2, {"own"})


@pytest.mark.parametrize(
    ("spec", "status", "minimum"),
    [
        ({"completions": 2}, None, 2),
        ({"completions": 20}, None, 5),
        ({"completions": None}, None, 5),
        ({"parallelism": 0}, None, 1),
        ({}, {"failedIndexes": "0,2-3"}, 2),
    ],
)
def test_the_minimum_is_the_number_of_pods_that_run_at_once(spec, status, minimum):
    world = World(job("w", 5, spec=spec, status=status))
    world.settle()
    assert world.reports["job-w"].group.min_member == minimum


def test_each_wave_of_a_job_starts_whole_and_the_last_may_be_short():
    workload = job("w", 2, cpu=4, spec={"completions": 5})
    world = World(*nodes(2), *with_pods(workload))
    world.run()
    world.finish("w-0", "w-1").apply(pod("other", cpu=4)).run()
    assert world.apply(pod_of(workload, 2), pod_of(workload, 3)).run() == {}
    assert len(world.remove("other").run()) == 2
    assert list(world.finish("w-2", "w-3").apply(pod_of(workload, 4)).run()) == ["w-4"]


@pytest.mark.parametrize("keys", ["rack", " rack , rack,", "rack\n"])
@pytest.mark.parametrize("others", [ANNOTATED, {}])
def test_the_annotations_give_the_topology(keys, others):
    racks = [node(f"{r}{i}", labels={"rack": r}) for r, i in ["a0", "b0", "b1", "c0"]]
    annotations = others | {REQUIRED_TOPOLOGY: keys, PREFERRED_TOPOLOGY: "row,block"}
    world = World(*racks, *with_pods(job("w", 2, cpu=4, annotations=annotations)))
    assert sorted(world.settle().values()) == ["b0", "b1"]
    assert world.reports["job-w"].group.preferred == ("row", "block")


@pytest.mark.parametrize(
    ("manifests", "words"),
    [
        (with_pods(job("w", 2, annotations={GANG: "yes"})), 'must be "true" or "false", not "yes"'),
        (with_pods(job("w", 2, annotations={REQUIRED_TOPOLOGY: "a=b"})), REQUIRED_TOPOLOGY),
        (with_pods(job("w", 2, annotations={PREFERRED_TOPOLOGY: "x" * 10**5})), "up to 8 keys"),
        ([*with_pods(job("w", 2)), pod_group("job-w", 1)], "was not made by Berth"),
        ([pod("w-0", meta={"annotations": ANNOTATED})], "has no controller"),
        ([pod("w-0", meta={"annotations": ANNOTATED} | owned_by("w"))], "belongs to a ReplicaSet"),
        ([pod("w-0", workloadRef={"name": "w", "podGroup": "g"})], "spec.workloadRef"),
    ],
)
def test_a_gang_that_cannot_be_made_is_never_started_singly(manifests, words):
    world = World(node("n"), *manifests)
    assert (world.settle(), reasons(world)) == ({}, {"InvalidSpec"})
    assert words in world.messages["w-0"]
    assert len(world.messages["w-0"]) < 500


@pytest.mark.parametrize("count", [1, 3])
def test_a_stateful_set_that_starts_its_pods_in_order_is_told_so(count):
    workload, *pods = with_pods(stateful_set("w", 3, policy="OrderedReady"))
    world = World(node("n"), workload, *pods[:count])
    assert (world.settle(), reasons(world)) == ({}, {"NotEnoughMembers"})
    assert "podManagementPolicy: Parallel" in world.messages["w-0"]


def test_long_names_are_shortened_and_stay_apart():
    names = [membership.group_of_workload("ns", "Job", "x" * 49 + f"-{c * 13}").name for c in "ab"]
    assert names[0] != names[1]
    assert all(len(name) <= 63 and "--" not in name for name in names)


def test_members_wait_for_the_stored_group_and_are_told_of_a_refusal():
    world = World(node("n"), *with_pods(workload := job("w", 2)), imagines_groups=False)
    assert world.settle() == {}
    (write,) = world.scheduler.take_group_writes()
    world.report(results.GroupRefused(write.workload.ref, "exceeded quota")).settle()
    assert "cannot write PodGroup default/job-w: exceeded quota" in world.messages["w-0"]
    world.scheduler.take_group_writes()
    world.after(5).settle()
    assert world.scheduler.take_group_writes() == [write]
    assert len(world.apply(write.workload.pod_group()).run()) == 2

    world.apply(job("w", 4), pod_of(workload, 2))
    assert world.settle() == {}
    (write,) = world.scheduler.take_group_writes()
    assert (write.stored.min_member, write.workload.min_member) == (2, 4)


def test_an_unclear_annotation_is_named_in_the_pod_group_too():
    world = World(node("n"), *with_pods(job("w", 2, annotations={GANG: "Yes"})))
    assert world.settle() == {}
    assert 'must be "true" or "false", not "Yes"' in world.reports["job-w"].waits.message
