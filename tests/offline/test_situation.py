"""What is, before what would be: who leads, who has tried the pod, and what could not be read."""

import json
import time
from types import SimpleNamespace

import pytest

from berth.kube import leaders, timestamps
from berth.kube.client import ApiError
from berth.model.leader import Leader
from berth.offline.input.cluster_read import ClusterRead
from berth.sandbox.device_objects import (
    claim_template,
    claiming,
    device_class,
    request,
    resource_slice,
)
from tests.builders import gang, member, node, pod
from tests.commands import answer, berth, stored
from tests.devices import gpus

LEADS = {"berth": Leader(is_live=True)}
DOWN = {"berth": Leader(is_live=False, last_renewed="2026-01-01T00:00:00Z")}
QUEUES, GROUPS = "queues.scheduling.berth.dev", "podgroups.scheduling.berth.dev"


def said(reason):
    mark = {"type": "PodScheduled", "status": "False", "reason": reason}
    return {"status": {"conditions": [mark]}}


def snapshot(known, *manifests, unread=()):
    read = ClusterRead(known, dict.fromkeys(unread, "403"))
    return [*map(stored, [node("n"), *manifests]), read.document().body]


@pytest.mark.parametrize(
    ("known", "fields", "reason", "words"),
    [
        (DOWN, {}, "NotTried", "tried it. Berth has no leader: its Lease was last renewed at 2026"),
        ({}, {}, "NotTried", "tried it. Berth has no leader: none has taken the Lease"),
        (None, {}, "NotTried", "tried it. Whether Berth has a leader could not be read"),
        (
            LEADS,
            {"schedulerName": "bearth"},
            "NotTried",
            "not serve; did you mean berth? Berth has",
        ),
        (LEADS, said("SchedulingGated"), "NotTried", "tried it. Berth has a leader"),
        (DOWN, said("Unschedulable"), "NoLeader", "Berth has no leader"),
        ({}, said("Unschedulable"), "NoLeader", "Berth has no leader"),
    ],
)
def test_a_pod_that_fits_waits_if_no_scheduler_is_at_work_on_it(known, fields, reason, words):
    told = answer("explain", "pod/p", given=snapshot(known, pod("p", **fields)))
    assert (told["state"], told["reason"], told["wouldBe"]) == ("Waiting", reason, "WouldBePlaced")
    assert words in told["summary"] and told["summary"].endswith("It would be placed on n.")


def test_nor_is_a_gang_s_minimum_met():
    told = answer("explain", "podgroup/g", given=snapshot(DOWN, *gang("g", 2)))
    assert (told["state"], told["reason"], told["members"]) == ("Waiting", "NotTried", {})
    assert told["leader"]["exists"] is False


def test_with_a_leader_a_pod_that_fits_has_what_its_scheduler_last_said():
    given = snapshot(LEADS, pod("p", **said("SchedulerError")))
    told = answer("explain", "pod/p", given=given)
    assert (told["state"], told["lastSaid"]) == ("WouldBePlaced", "SchedulerError")
    lines = berth("explain", "pod/p", given=given).stdout.splitlines()
    assert lines[1] == "Berth has a leader, which serves berth."


def test_a_manifest_is_planned_as_it_would_be_but_its_misspelt_scheduler_is_named():
    told = answer("explain", "pod/p", given=[*snapshot(DOWN), pod("p", schedulerName="bearth")])
    assert told["state"] == "WouldBePlaced" and "bearth; did you mean berth?" in told["notes"][-1]


@pytest.mark.parametrize(
    ("unread", "waiter", "words"),
    [
        (QUEUES, pod("p", **said("QuotaExceeded")), "Its scheduler last said: QuotaExceeded"),
        (GROUPS, member("g", "p", **said("Unschedulable")), "PodGroup default/g could not be read"),
        (
            "resourceclaims.resource.k8s.io",
            pod("p", **claiming("c"), **said("Unschedulable")),
            "resourceclaims.resource.k8s.io could not be read",
        ),
    ],
)
def test_what_could_not_be_read_is_a_warning_and_never_said_not_to_exist(unread, waiter, words):
    given = snapshot(LEADS, waiter, unread=[unread])
    told = answer("explain", "pod/p", given=given)
    assert (told["reason"], told["unread"]) == ("CouldNotRead", [unread])
    assert words in told["summary"] and unread in told["warnings"][0]
    assert berth("simulate", "--fail-on=warnings", given=given).exit_code == 1


@pytest.mark.parametrize(("target", "unread"), [("queue/q", QUEUES), ("podgroup/g", GROUPS)])
def test_nor_is_the_subject(target, unread):
    told = answer("explain", target, given=snapshot(LEADS, unread=[unread]))
    assert (told["state"], told["reason"]) == ("Unknown", "CouldNotRead")


def test_a_spoilt_record_is_named():
    *objects, record = snapshot(LEADS, pod("p"))
    record["metadata"]["annotations"] = dict.fromkeys(record["metadata"]["annotations"], "[")
    done = berth("explain", "pod/p", given=[*objects, record])
    assert done.exit_code == 2 and "the annotation scheduling.berth.dev/snapshot" in done.stderr


@pytest.mark.parametrize(
    ("ages", "is_live"),
    [([1], True), ([100, 98], True), ([-100, -102], True), ([100, 100], False), ([9000], False)],
)
async def test_a_leader_whose_clock_is_wrong_is_known_by_its_renewals(ages, is_live, monkeypatch):
    monkeypatch.setattr(leaders, "_SECOND_LOOK_SECONDS", 0)
    now = time.time()
    terms = [f"me {timestamps.in_microseconds(now - age)}" for age in ages]

    async def send(*_):
        annotations = {"leader.scheduling.berth.dev/berth": terms.pop(0)}
        return json.dumps({"metadata": {"annotations": annotations}}).encode()

    assert (await leaders.read_leaders(SimpleNamespace(send=send)))["berth"].is_live == is_live


@pytest.mark.parametrize(("status", "known"), [(404, {}), (403, None)])
async def test_a_lease_that_is_absent_is_not_one_that_cannot_be_read(status, known):
    async def send(*_):
        raise ApiError(status, "no")

    assert await leaders.read_leaders(SimpleNamespace(send=send)) == known


def test_a_pod_that_berth_does_not_serve_takes_nothing_from_one_that_it_does():
    wrong = pod("wrong", cpu=3, priority=5, schedulerName="bearth")
    given = snapshot(LEADS, wrong, pod("own", cpu=3, **said("Unschedulable")))
    assert answer("explain", "pod/own", given=given)["state"] == "WouldBePlaced"
    waiting = {each["name"]: each["reason"] for each in answer("status", given=given)["waiting"]}
    assert waiting == {"default/wrong": "NotTried", "default/own": "WouldBePlaced"}


@pytest.mark.parametrize(
    ("own", "reason", "words"),
    [
        ({"schedulerName": "bearth"}, "NotTried", "Its minimum would be met"),
        (
            said("NotEnoughMembers"),
            "NotEnoughMembers",
            "1 pod(s) of it have the schedulerName bearth",
        ),
    ],
)
def test_a_gang_with_a_misspelt_scheduler_in_all_or_some_of_its_members(own, reason, words):
    group, first = gang("g", 1, minimum=2, **own)
    given = snapshot(LEADS, group, first, member("g", "a", schedulerName="bearth"))
    told = answer("explain", "podgroup/g", given=given)
    assert (told["reason"], words in told["summary"]) == (reason, True)
    assert [each["reason"] for each in answer("status", given=given)["waiting"]] == [reason]
    assert answer("explain", "pod/a", given=given)["reason"] == "NotTried"


def test_another_scheduler_s_pod_gets_its_claim_from_a_template_all_the_same():
    devices = device_class(), resource_slice("n", gpus(1), nodeName="n")
    theirs = pod("p", schedulerName="default-scheduler", **claiming(templates=["t"]))
    given = snapshot(LEADS, *devices, claim_template("t", request(1)), theirs)
    assert answer("explain", "pod/p", given=given)["wouldBe"] == "WouldBePlaced"
