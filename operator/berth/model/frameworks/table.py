"""The one table of the job frameworks: where each keeps its templates, and how it makes its pods.

The operator forms gangs by it, and the offline commands make pods by it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto
from typing import NamedTuple

from berth.model.frameworks import additions
from berth.model.frameworks.additions import GROUP_KEY, JOB_KEY, JOBSET, LWS
from berth.model.frameworks.section import Json, Section

JOB, STATEFUL_SET = ("batch/v1", "Job"), ("apps/v1", "StatefulSet")
LEADER, WORKER = "leader", "worker"

Count = Callable[[Section, Section], int]
"""Takes the role's own mapping, and the workload's spec."""
Test = Callable[[Section, Section], bool]


def _one(role: Section, spec: Section) -> int:
    return 1


def _never(role: Section, spec: Section) -> bool:
    return False


def replicas(default: int) -> Count:
    return lambda role, _: role.number("replicas", default)


class Role(NamedTuple):
    """One sort of pod in a workload.

    In its texts, {name} is the workload's name, {role} the role's and {copy} the copy's number.
    """

    at: str
    """The path from the spec to the role's mapping. A * stands for each item."""
    name: str
    """That of its Job or StatefulSet, or else the start of its pods' names."""
    pods: Count | None = _one
    """If None, the template is in a Job's spec, which has the count."""
    templates: tuple[str, ...] = ("template",)
    """The paths from there to the pod template. The first that is present counts."""
    made_as: tuple[str, str] | None = None
    """What its controller makes. If None, it makes the pods itself."""
    copies: Count = _one
    """How many of those it makes."""
    labels: Mapping[str, str] = {}
    indexed_labels: Mapping[str, str] = {}
    """Labels whose values end in the pod's ordinal."""
    first_ordinal: int | None = 0
    """If None, its pods have generated names, and are known by `labels`."""
    complete: Callable[[Json, Section, Section], Json] = lambda template, role, spec: template
    """Returns the template with what the controller adds to it."""
    default_template: Json | None = None
    called: str = "{role}"
    """What `Framework.role_of` gives for its pods."""
    least: Count | None = None
    """How many of its pods a gang needs, if not all of each copy."""
    is_late: Test = _never
    """Whether its pods are made only once others are bound or ready."""
    first_goes_alone: Test = _never
    """Whether each copy's other pods are made only once its first is bound."""
    exclusive_domain: Callable[[Section, Section], str] = lambda role, spec: ""
    """The node label of the framework's own exclusive-topology."""
    split_by: Callable[[Section], str] = lambda role: ""
    """The pod label for each of whose values its template's topology holds apart."""


class Scope(Enum):
    """The pods that a template's topology keeps together."""

    GANG = auto()
    ROLE = auto()
    ALL_THAT_HAVE_IT = auto()


@dataclass(frozen=True, eq=False)
class Framework:
    """A kind of workload, and the labels that its controller gives the pods."""

    api_version: str
    kind: str
    _: KW_ONLY
    roles: Sequence[Role] = ()
    runs_once: bool = False
    suspend: str = "suspend"
    """The path from the spec to the field that makes its controller delete the pods."""
    may_be_suspended: Callable[[Section], bool] = lambda spec: True
    wraps: "Framework | None" = None
    """The kind that it makes one of, which is the gang."""
    wrapped_at: str = ""
    """Where it keeps that one's spec."""
    name_label: str = ""
    """Names the workload on the pods of its Jobs or StatefulSets."""
    role_label: str = ""
    copy_label: str = ""
    group_label: str = ""
    """If it has one, each value is a gang of its own, whose PodGroup's name starts with lws."""
    attempt_label: str = ""
    """Tells the pods of one start from those of the next."""
    shared_labels: tuple[str, ...] = ()
    """The same on all of a gang's pods, with values that only the controller knows."""
    scope: Scope = Scope.ROLE
    minimum: Callable[[Section], int] = lambda spec: 0
    """The number of pods that the workload says it needs in all, or 0."""
    restarts_whole: Callable[[Section], bool] = lambda spec: False
    """Whether the loss of one pod makes its controller delete the rest of its gang."""

    def labels_from(self, sibling: Mapping[str, str], *, is_of_its_job: bool) -> dict[str, str]:
        """Returns the labels that a new pod has in common with an existing one of its gang."""
        keys = (*self.shared_labels, JOB_KEY) if is_of_its_job else self.shared_labels
        return {key: sibling[key] for key in keys if key in sibling}

    def role_of(self, labels: Mapping[str, str]) -> str:
        value = labels.get(self.role_label, "")
        if self.group_label:
            return LEADER if value == "0" else WORKER
        return value


def _ray_workers(role: Section, _: Section) -> int:
    replicas = max(role.number("replicas", 0), role.number("minReplicas", 0))
    return _ray_hosts(role, min(replicas, role.number("maxReplicas", replicas)))


def _least_ray_workers(role: Section, spec: Section) -> int:
    if spec.get("enableInTreeAutoscaling", False):
        return _ray_hosts(role, role.number("minReplicas", 0))
    return _ray_workers(role, spec)


def _ray_hosts(role: Section, replicas: int) -> int:
    return 0 if role.get("suspend", False) else replicas * role.number("numOfHosts", 1)


def _ray_replica_label(role: Section) -> str:
    return RAY_REPLICA if role.number("numOfHosts", 1) > 1 else ""


def _ray(at: str) -> list[Role]:
    def labels(node_type: str, group: str) -> dict[str, str]:
        return {"ray.io/cluster": "{name}", "ray.io/node-type": node_type, "ray.io/group": group}

    head, workers = labels("head", "headgroup"), labels("worker", "{role}")
    return [
        Role(f"{at}headGroupSpec", "{name}-head", labels=head, first_ordinal=None,
             complete=lambda own, _, spec: additions.ray_sidecars(own, spec.at(at), spec),
             called="headgroup"),
        Role(f"{at}workerGroupSpecs.*", "{name}-{role}-worker", _ray_workers, labels=workers,
             first_ordinal=None, least=_least_ray_workers, split_by=_ray_replica_label),
    ]  # fmt: skip


def _ray_submitters(_: Section, spec: Section) -> int:
    return spec.get("submissionMode", "K8sJobMode") == "K8sJobMode"


def _groups(_: Section, spec: Section) -> int:
    return spec.number("replicas", 1)


def _workers_in_a_group(role: Section, _: Section) -> int:
    return max(role.number("size", 1) - 1, 0)


def _workers_follow(role: Section, spec: Section) -> bool:
    is_exclusive = bool(additions.domain_of_groups(role, spec))
    return is_exclusive or spec.get("startupPolicy", "") == "LeaderReady"


def _group_is_recreated(spec: Section) -> bool:
    # Default is the old name of None.
    return spec.at("leaderWorkerTemplate").get("restartPolicy", "") not in ("None", "Default")


def _jobs_follow(role: Section, spec: Section) -> bool:
    is_in_order = spec.at("startupPolicy").get("startupPolicyOrder", "") == "InOrder"
    waits = any(each.get("status", "") == "Ready" for each in role.each("dependsOn.*"))
    return waits or (is_in_order and role.key != "0")


def _index_0_goes_alone(role: Section, spec: Section) -> bool:
    by_selector = additions.job_annotation(role, spec, additions.BY_NODE_SELECTOR)
    return bool(additions.domain_of_jobs(role, spec)) and not by_selector


def _launcher_follows(_: Section, spec: Section) -> bool:
    return spec.get("launcherCreationPolicy", "") == "WaitForWorkersReady"


def _min_available(spec: Section) -> int:
    return spec.at("runPolicy.schedulingPolicy").number("minAvailable", 0)


def _least_torch_replicas(role: Section, spec: Section) -> int:
    count, is_worker = role.number("replicas", 1), role.key.lower() == WORKER
    return min(count, spec.at("elasticPolicy").number("minReplicas", count)) if is_worker else count


RAY_REPLICA = "ray.io/worker-group-replica-index"
RAY_HOSTS_REPLICA = "ray.io/worker-group-replica-name"
"""Only on a replica of several hosts, which KubeRay deletes whole if it loses one."""
JOB_INDEX = "batch.kubernetes.io/job-completion-index"
_KUBEFLOW = "training.kubeflow.org/"
_KUBEFLOW_ROLE = {f"{_KUBEFLOW}job-name": "{name}", f"{_KUBEFLOW}replica-type": "{role}"}
_MPI_ROLE = _KUBEFLOW_ROLE | {f"{_KUBEFLOW}job-role": "{role}"}

# fmt: off
LEADER_WORKER_SET = Framework(
    "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", suspend="", scope=Scope.GANG,
    name_label=f"{LWS}name", role_label=f"{LWS}worker-index", group_label=f"{LWS}group-index",
    attempt_label=f"{LWS}template-revision-hash", restarts_whole=_group_is_recreated,
    shared_labels=(GROUP_KEY, f"{LWS}template-revision-hash"),
    roles=[
        Role("leaderWorkerTemplate", "{name}", _groups, ("leaderTemplate", "workerTemplate"),
             STATEFUL_SET, complete=additions.exclusive_groups,
             labels={f"{LWS}name": "{name}", f"{LWS}worker-index": "0"},
             indexed_labels={f"{LWS}group-index": "", GROUP_KEY: "{name}."},
             called=LEADER, least=_one, exclusive_domain=additions.domain_of_groups),
        Role("leaderWorkerTemplate", "{name}-{copy}", _workers_in_a_group, ("workerTemplate",),
             STATEFUL_SET, copies=_groups, complete=additions.exclusive_groups,
             labels={f"{LWS}name": "{name}", f"{LWS}group-index": "{copy}",
                     GROUP_KEY: "{name}.{copy}"},
             indexed_labels={f"{LWS}worker-index": ""}, first_ordinal=1,
             called=WORKER, is_late=_workers_follow),
    ],
)
JOB_SET = Framework(
    "jobset.x-k8s.io/v1alpha2", "JobSet", runs_once=True,
    name_label=f"{JOBSET}jobset-name", role_label=f"{JOBSET}replicatedjob-name",
    copy_label=f"{JOBSET}job-index", attempt_label=f"{JOBSET}restart-attempt",
    shared_labels=(f"{JOBSET}jobset-uid", f"{JOBSET}restart-attempt"),
    roles=[
        Role("replicatedJobs.*", "{name}-{role}-{copy}", None, ("template.spec.template",), JOB,
             copies=replicas(1), complete=additions.exclusive_jobs,
             labels={f"{JOBSET}jobset-name": "{name}", f"{JOBSET}replicatedjob-name": "{role}",
                     f"{JOBSET}job-index": "{copy}", JOB_KEY: "{name}.{role}.{copy}"},
             is_late=_jobs_follow, first_goes_alone=_index_0_goes_alone,
             exclusive_domain=additions.domain_of_jobs,
             split_by=lambda role: f"{JOBSET}job-index"),
    ],
)
TRAIN_JOB = Framework("trainer.kubeflow.org/v1alpha1", "TrainJob", runs_once=True, wraps=JOB_SET)
RAY_CLUSTER = Framework("ray.io/v1", "RayCluster", role_label="ray.io/group", roles=_ray(""))
RAY_JOB = Framework(
    "ray.io/v1", "RayJob", runs_once=True, wraps=RAY_CLUSTER, wrapped_at="rayClusterSpec",
    # KubeRay fails a RayJob that is suspended without this.
    may_be_suspended=lambda spec: spec.get("shutdownAfterJobFinishes", False),
    roles=[
        *_ray("rayClusterSpec."),
        Role("", "{name}", _ray_submitters, ("submitterPodTemplate",), JOB,
             default_template=additions.RAY_SUBMITTER),
    ],
)
RAY_SERVICE = Framework(
    "ray.io/v1", "RayService", suspend="", wraps=RAY_CLUSTER, wrapped_at="rayClusterConfig",
    roles=_ray("rayClusterConfig."),
)
MPI_JOB = Framework(
    "kubeflow.org/v2beta1", "MPIJob", runs_once=True, suspend="runPolicy.suspend",
    name_label=f"{_KUBEFLOW}job-name", role_label=f"{_KUBEFLOW}job-role",
    scope=Scope.ALL_THAT_HAVE_IT, minimum=_min_available,
    roles=[
        Role("mpiReplicaSpecs.Launcher", "{name}-launcher", made_as=JOB, labels=_MPI_ROLE,
             is_late=_launcher_follows),
        Role("mpiReplicaSpecs.Worker", "{name}-worker", replicas(0), labels=_MPI_ROLE),
    ],
)
PYTORCH_JOB = Framework(
    "kubeflow.org/v1", "PyTorchJob", runs_once=True, suspend="runPolicy.suspend",
    role_label=f"{_KUBEFLOW}replica-type", scope=Scope.ALL_THAT_HAVE_IT, minimum=_min_available,
    roles=[
        Role("pytorchReplicaSpecs.*", "{name}-{role}", replicas(1), labels=_KUBEFLOW_ROLE,
             least=_least_torch_replicas),
    ],
)
ALL = (
    LEADER_WORKER_SET, JOB_SET, TRAIN_JOB, RAY_CLUSTER, RAY_JOB, RAY_SERVICE, MPI_JOB, PYTORCH_JOB
)
# fmt: on

BY_KIND = {(each.api_version, each.kind): each for each in ALL}

_BY_CONTROLLER: dict[tuple[str, str], dict[Framework, None]] = {}
for _each in ALL:
    for _role in () if _each.wraps else _each.roles:
        _made = _role.made_as or (_each.api_version, _each.kind)
        _BY_CONTROLLER.setdefault(_made, {})[_each] = None


def makes_pods(api_version: str, kind: str) -> bool:
    """Whether Berth can make a gang of the pods that this kind controls."""
    return (api_version, kind) in _BY_CONTROLLER


def parent_of(
    api_version: str, kind: str, name: str, labels: Mapping[str, str]
) -> tuple[Framework, str] | None:
    """Returns the kind and name of the workload above a pod with this controller, if any."""
    for each in _BY_CONTROLLER.get((api_version, kind), ()):
        if each.kind == kind:
            return each, name
        if above := labels.get(each.name_label):
            return each, above
    return None
