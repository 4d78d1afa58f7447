"""A workload's gang counts all its pods, whichever scheduler, template or policy each has."""

import pytest

from berth.sandbox.objects import policy, queue
from tests.builders import matching, nodes
from tests.frameworks.manifests import EXCLUSIVE_GROUPS, lws, racks, ray, ray_workers, template
from tests.frameworks.played import Played
from tests.jobs import ANNOTATED, job, stateful_set, with_pods
from tests.queues import quota
from tests.world import World, parsed

AUTOMATIC = policy("gangs", gangs={"automatic": True})
OTHER = {"schedulerName": "default-scheduler"}
QUEUE = queue("q", quota(limit=64), namespaceSelector={})


def test_the_workers_start_whole_once_kube_scheduler_has_bound_the_head():
    head = {"headGroupSpec": {"template": template(gpu=0, **OTHER)}}
    cluster = ray("RayCluster", "r", ray_workers("g", 2), annotations={}, cluster=head)
    played = Played(AUTOMATIC, *racks(a=1), cluster)
    (pod,) = (v for k, v in played.objects.items() if k[0] == "Pod" and "head" in k[1])
    played.apply(pod | {"spec": pod["spec"] | {"nodeName": "a0"}})
    assert len(played.bound) == 1
    assert len(played.apply(*racks(b=1)).bound) == 3


def test_a_policy_that_selects_only_the_workers_makes_a_gang_of_all_until_it_goes():
    workers = matching(**{"ray.io/node-type": "worker"})
    selective = policy("gangs", gangs={"automatic": True}, podSelector=workers)
    cluster = ray("RayCluster", "r", ray_workers("g", 2), annotations={})
    assert len(Played(selective, *racks(a=2), cluster).bound) == 3
    played = Played(selective, cluster).apply(*racks(a=1))
    assert played.bound == {}
    assert len(played.delete("SchedulingPolicy", "gangs").bound) == 2


@pytest.mark.parametrize("earlier", [{}, OTHER])
@pytest.mark.parametrize("make", [job, stateful_set])
def test_the_first_annotated_pod_joins_those_that_run(make, earlier):
    workload, new, *old = with_pods(make("w", 3, cpu=1))
    for each in old:
        each["metadata"]["annotations"] = {}
        each["spec"] |= earlier | {"nodeName": "n0"}
    assert len(World(*nodes(1), workload, *old, new).settle()) == 1


@pytest.mark.parametrize(("queues", "is_routed"), [([], False), ([QUEUE], True)])
def test_exclusive_topology_alone_leaves_a_set_to_kube_scheduler(queues, is_routed):
    played = Played(*queues, lws("w", 1, 2, EXCLUSIVE_GROUPS, worker=template(gpu=0, **OTHER)))
    assert (
        played.world.scheduler.routing.must_see(parsed(played.objects["Pod", "w-0"])) is is_routed
    )
    assert played.groups == {}


def test_routing_waits_for_a_job_whose_pods_do_not_show_its_annotation():
    workload = job("w", 2, annotations={})
    workload["metadata"]["annotations"] = ANNOTATED
    world, pod = World(), parsed(with_pods(workload)[1])
    assert world.scheduler.routing.must_see(pod) is None
    assert world.apply(workload).scheduler.routing.must_see(pod) is True


def test_a_queue_shows_late_members_as_waiting():
    played = Played(QUEUE, *racks(a=1), lws("w", 2, 3, startupPolicy="LeaderReady"))
    (report,) = played.world.scheduler.queue_reports()
    assert report.quotas[0].waiting == {"nvidia.com/gpu": 48}
