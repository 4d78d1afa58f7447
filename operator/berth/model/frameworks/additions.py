"""What other projects' controllers add to a workload's pods, where it bears on scheduling."""

from typing import Any

from berth.model.frameworks.section import Json, Section

JOBSET, LWS = "jobset.sigs.k8s.io/", "leaderworkerset.sigs.k8s.io/"
JOB_KEY, GROUP_KEY = f"{JOBSET}job-key", f"{LWS}group-key"
EXCLUSIVE_JOBS, EXCLUSIVE_GROUPS = f"alpha.{JOBSET}exclusive-topology", f"{LWS}exclusive-topology"
EXCLUSIVE_SUB_GROUPS = f"{LWS}subgroup-exclusive-topology"
BY_NODE_SELECTOR = f"alpha.{JOBSET}node-selector"
UNMODELLED_ANNOTATIONS = BY_NODE_SELECTOR, EXCLUSIVE_SUB_GROUPS
"""The offline commands do not work out how these confine pods."""

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_SUBMITTER_RESOURCES = {
    "requests": {"cpu": "500m", "memory": "200Mi"},
    "limits": {"cpu": "1", "memory": "1Gi"},
}
RAY_SUBMITTER = {"spec": {"containers": [{"name": "submitter", "resources": _SUBMITTER_RESOURCES}]}}
_AUTOSCALER_RESOURCES = {"limits": {"cpu": "500m", "memory": "512Mi"}}


def merged(value: Json, more: Json) -> Json:
    """Returns a copy with more in it. Lists are joined, and other values are replaced."""
    both: Json = {}
    for key in value.keys() & more.keys():
        if isinstance(value[key], dict) and isinstance(more[key], dict):
            both[key] = merged(value[key], more[key])
        elif isinstance(value[key], list) and isinstance(more[key], list):
            both[key] = value[key] + more[key]
        elif isinstance(more[key], dict | list):
            both[key] = value[key]  # It has the wrong type, which reading the pod will report.
    return value | more | both


def ray_sidecars(template: Json, cluster: Section, spec: Section) -> Json:
    """Adds the containers that run beside a Ray head. `spec` may be a RayJob's."""
    added = []
    if cluster.get("enableInTreeAutoscaling", False):
        resources = cluster.at("autoscalerOptions").get("resources", _AUTOSCALER_RESOURCES)
        added.append({"name": "autoscaler", "resources": resources})
    if spec.get("submissionMode", "") == "SidecarMode":
        added += RAY_SUBMITTER["spec"]["containers"]
    return merged(template, {"spec": {"containers": added}}) if added else template


def exclusive_jobs(template: Json, role: Section, spec: Section) -> Json:
    return one_to_a_domain(template, JOB_KEY, domain_of_jobs(role, spec), namespaceSelector={})


def domain_of_jobs(role: Section, spec: Section) -> str:
    return job_annotation(role, spec, EXCLUSIVE_JOBS)


def job_annotation(role: Section, spec: Section, key: str) -> str:
    """Returns an annotation of a JobSet's Jobs, or else of the set."""
    return role.at("template.metadata.annotations").get(key, annotation(spec, key))


def exclusive_groups(template: Json, role: Section, spec: Section) -> Json:
    return one_to_a_domain(template, GROUP_KEY, domain_of_groups(role, spec))


def domain_of_groups(_: Section, spec: Section) -> str:
    return annotation(spec, EXCLUSIVE_GROUPS)


def annotation(spec: Section, key: str) -> str:
    return str(spec.root["metadata"].get("annotations", {}).get(key, ""))


def one_to_a_domain(template: Json, label: str, topology: str, **fields: Any) -> Json:
    """Keeps the pods with one value of the label together, and apart from those with another."""
    if not topology:
        return template

    def term(keys: str) -> Json:
        labelled = {"matchExpressions": [{"key": label, "operator": "Exists"}]}
        return {"labelSelector": labelled, "topologyKey": topology, keys: [label], **fields}

    affinity = {
        "podAffinity": {_REQUIRED: [term("matchLabelKeys")]},
        "podAntiAffinity": {_REQUIRED: [term("mismatchLabelKeys")]},
    }
    return merged(template, {"spec": {"affinity": affinity}})


def role_name(role: Section) -> str:
    """A role without a name gets the one that Volcano's webhook gives it."""
    unnamed = f"default{role.key}" if role.key.isdecimal() else role.key.lower()
    return role.get("name", "") or role.get("groupName", "") or unnamed
