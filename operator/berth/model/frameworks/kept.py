"""The fields of the frameworks' workloads that a snapshot keeps."""

from berth.model.snapshot import WORKLOAD, Keep, keep

POD_TEMPLATE: Keep = WORKLOAD["spec"]["template"]

_REPLICAS = keep("replicas restartPolicy", template=POD_TEMPLATE)
_RAY_GROUP = keep(
    "groupName replicas minReplicas maxReplicas numOfHosts suspend", template=POD_TEMPLATE
)
_RAY_CLUSTER = keep(
    "suspend managedBy enableInTreeAutoscaling",
    autoscalerOptions=keep("resources"),
    headGroupSpec=_RAY_GROUP,
    workerGroupSpecs=_RAY_GROUP,
)
_JOB = keep("", metadata=POD_TEMPLATE["metadata"], spec=WORKLOAD["spec"])

FRAMEWORK = keep(
    "",
    spec=keep(
        "replicas startupPolicy submissionMode shutdownAfterJobFinishes launcherCreationPolicy",
        leaderWorkerTemplate=keep(
            "size restartPolicy subGroupPolicy",
            leaderTemplate=POD_TEMPLATE,
            workerTemplate=POD_TEMPLATE,
            volumeClaimTemplates=WORKLOAD["spec"]["volumeClaimTemplates"],
        ),
        replicatedJobs=keep("name replicas dependsOn", template=_JOB),
        rayClusterSpec=_RAY_CLUSTER,
        rayClusterConfig=_RAY_CLUSTER,
        submitterPodTemplate=POD_TEMPLATE,
        runPolicy=keep("suspend managedBy", schedulingPolicy=keep("minAvailable")),
        elasticPolicy=keep("minReplicas"),
        mpiReplicaSpecs=keep("", Launcher=_REPLICAS, Worker=_REPLICAS),
        pytorchReplicaSpecs=dict.fromkeys(keep("Master Worker master worker"), _REPLICAS),
        **_RAY_CLUSTER,
    ),
    status=keep("jobDeploymentStatus", conditions=keep("type status")),
)
