"""Jobs and StatefulSets, and their pods as the controllers would make them."""

import pytest

from berth.kube.jobs import keeps_status_on_resume
from berth.model.gangs.membership import GANG
from berth.model.kinds import POD_GROUPS, PODS
from berth.model.quantity import timestamp_of
from berth.runtime.status.pod_group import group_status
from berth.sandbox import objects
from tests.builders import owned_by, pod
from tests.world import World

ANNOTATED = {GANG: "true"}


def job(name, size, *, annotations=ANNOTATED, spec=None, status=None, **fields):
    template = pod(name, **fields)
    template["metadata"]["labels"].setdefault("app", name)
    made = objects.job(size, template)
    made["metadata"]["namespace"] = "default"
    made["spec"]["template"]["metadata"]["annotations"] = dict(annotations)
    made["spec"] |= spec or {}
    return made | ({"status": status} if status else {})


def stateful_set(name, size, *, policy="Parallel", annotations=ANNOTATED, **fields):
    made = objects.deployment(size, pod(name, labels={"app": name}, **fields))
    made["metadata"]["namespace"] = "default"
    made["spec"]["template"]["metadata"]["annotations"] = dict(annotations)
    made["spec"] |= {"serviceName": name} | ({"podManagementPolicy": policy} if policy else {})
    return made | {"kind": "StatefulSet"}


def pod_of(workload, index, *, created=0, **spec):
    name, template = workload["metadata"]["name"], workload["spec"]["template"]
    meta = template["metadata"] | owned_by(name, workload["kind"])
    meta["ownerReferences"][0]["uid"] = workload["metadata"].get("uid", name)
    own = {"name": f"{name}-{index}", "namespace": "default"}
    meta |= own | {"creationTimestamp": timestamp_of(created)}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": template["spec"] | spec}


def with_pods(workload, **fields):
    spec = workload["spec"]
    count = spec.get("parallelism", spec.get("replicas"))
    return [workload, *(pod_of(workload, index, **fields) for index in range(count))]


def restarted(world):
    """Returns a new planner that sees the same objects, with the statuses that were reported."""
    world.settle()
    manifests = []
    for (kind, name), manifest in world.objects.items():
        if kind is POD_GROUPS and name in world.reports:
            status = group_status(world.reports[name], ["berth"], {})
            manifest = manifest | {"status": status.model_dump(by_alias=True, exclude_none=True)}
        manifests.append(world.pods[name] if kind is PODS else manifest)
    return World().after(world.now).apply(*manifests)


async def needs_resumable_jobs(stage):
    if not await keeps_status_on_resume(stage.api):
        pytest.skip("on this Kubernetes, a resumed Job's status is stale")


def suspended_by(workload, *managers):
    """The Job as it is stored once these have set spec.suspend."""
    owned = [{"manager": each, "fieldsV1": {"f:spec": {"f:suspend": {}}}} for each in managers]
    meta = workload["metadata"] | {"managedFields": owned}
    return workload | {"metadata": meta, "spec": workload["spec"] | {"suspend": True}}
