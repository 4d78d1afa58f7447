"""The job frameworks' workloads in few words. Each pod takes a whole node of `racks`."""

from berth.model.gangs.membership import GANG, REQUIRED_TOPOLOGY
from tests.builders import node

LWS, JOBSET, KUBEFLOW = (
    "leaderworkerset.sigs.k8s.io/",
    "jobset.sigs.k8s.io/",
    "training.kubeflow.org/",
)
ANNOTATED = {GANG: "true"}
IN_A_RACK = {REQUIRED_TOPOLOGY: "rack"}
EXCLUSIVE_GROUPS = {f"{LWS}exclusive-topology": "rack"}
EXCLUSIVE_JOBS = {f"alpha.{JOBSET}exclusive-topology": "rack"}


def racks(**sizes):
    return [
        node(f"{rack}{at}", gpu=8, labels={"rack": rack})
        for rack, size in sizes.items()
        for at in range(size)
    ]


def template(annotations=None, gpu=8, **spec):
    """It has only limits, as most manifests for GPUs do."""
    limits = {"nvidia.com/gpu": gpu} if gpu else {"cpu": "1"}
    container = {"name": "main", "image": "example", "resources": {"limits": limits}}
    spec = {"schedulerName": "berth", "containers": [container], **spec}
    return {"metadata": {"annotations": dict(annotations or {})}, "spec": spec}


def workload(api_version, kind, name, annotations, spec):
    meta = {"name": name, "namespace": "default", "annotations": dict(annotations or {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": meta, "spec": spec}


def lws(name, groups, size, annotations=ANNOTATED, *, worker=None, group=None, **spec):
    own = {"size": size, "workerTemplate": worker or template(), **(group or {})}
    spec |= {"replicas": groups, "leaderWorkerTemplate": own}
    return workload("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", name, annotations, spec)


def jobs(name, replicas, pods, pod=None, *, after=None, once_ready=None, **job):
    pod = pod or template()
    pod = pod | {"spec": pod["spec"] | {"restartPolicy": "Never"}}
    spec = {"parallelism": pods, "completions": pods, "completionMode": "Indexed", "template": pod}
    waits = {"Complete": after, "Ready": once_ready}
    return {
        "name": name,
        "replicas": replicas,
        "template": {"spec": spec | {"backoffLimit": 0} | job},
        "dependsOn": [{"name": other, "status": k} for k, other in waits.items() if other],
    }


def job_set(name, *roles, annotations=ANNOTATED, **spec):
    spec |= {"replicatedJobs": list(roles)}
    return workload("jobset.x-k8s.io/v1alpha2", "JobSet", name, annotations, spec)


def train_job(name, *roles, annotations=ANNOTATED):
    """The played controller finds the runtime's Jobs in the TrainJob itself."""
    spec = {"runtimeRef": {"name": "runtime"}, "runtime": {"replicatedJobs": list(roles)}}
    return workload("trainer.kubeflow.org/v1alpha1", "TrainJob", name, annotations, spec)


def ray_workers(name, replicas, pod=None, **fields):
    return {"groupName": name, "replicas": replicas, "template": pod or template(), **fields}


def ray(kind, name, *groups, annotations=ANNOTATED, cluster=None, **spec):
    own = {"headGroupSpec": {"template": template(gpu=0)}, "workerGroupSpecs": list(groups)}
    own |= cluster or {}
    at = {"RayJob": "rayClusterSpec", "RayService": "rayClusterConfig"}.get(kind)
    return workload("ray.io/v1", kind, name, annotations, spec | ({at: own} if at else own))


def pytorch_job(name, workers, annotations=ANNOTATED, *, worker=None, master=None, **spec):
    spec["pytorchReplicaSpecs"] = {
        "Master": {"replicas": 1, "template": master or template()},
        "Worker": {"replicas": workers, "template": worker or template()},
    }
    return workload("kubeflow.org/v1", "PyTorchJob", name, annotations, spec)


def mpi_job(name, workers, annotations=ANNOTATED, *, worker=None, **spec):
    spec["mpiReplicaSpecs"] = {
        "Launcher": {"replicas": 1, "template": template(restartPolicy="Never")},
        "Worker": {"replicas": workers, "template": worker or template()},
    }
    return workload("kubeflow.org/v2beta1", "MPIJob", name, annotations, spec)
