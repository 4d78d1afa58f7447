"""The kinds whose controllers make pods from several templates, or through Jobs.

The job frameworks come from `model/frameworks/table.py`. Two more matter only offline.
"""

from berth.model import kinds
from berth.model.frameworks.additions import merged, role_name
from berth.model.frameworks.section import Json, Section
from berth.model.frameworks.table import JOB, Framework, Role, replicas
from berth.model.kinds import Kind


def _volcano_task(template: Json, _: Section, spec: Section) -> Json:
    inherited = {k: v for k in ("schedulerName", "priorityClassName") if (v := spec.get(k, ""))}
    volumes = [
        {"name": f"volume-{each.key}", "persistentVolumeClaim": {"claimName": name}}
        for each in spec.each("volumes.*")
        if (name := each.get("volumeClaimName", "")) and "volumeClaim" not in each.value
    ]
    group = {"annotations": {"scheduling.k8s.io/group-name": spec.root["metadata"]["name"]}}
    own = merged({"spec": inherited}, template)
    return merged(own, {"metadata": group, "spec": {"volumes": volumes}})


def volcano_group(spec: Section) -> Json:
    minimums = {
        role_name(task): task.number("minAvailable", task.number("replicas", 0))
        for task in spec.each("tasks.*")
    }
    passed_on = {
        k: spec.value[k] for k in ("priorityClassName", "networkTopology") if k in spec.value
    }
    minimum = spec.number("minAvailable", 0) or sum(minimums.values())
    return {"minMember": minimum, "minTaskMember": minimums} | passed_on


VOLCANO_JOBS = Kind("batch.volcano.sh", "v1alpha1", "jobs", "Job", optional=True)

# fmt: off
LAYOUTS: dict[Kind, Framework] = {
    kinds.CRON_JOBS: Framework(
        kinds.CRON_JOBS.api_version, kinds.CRON_JOBS.name,
        roles=[Role("jobTemplate.spec", "{name}-next", None, made_as=JOB)],
    ),
    **{kind: each for each, kind in kinds.FRAMEWORKS.items()},
    VOLCANO_JOBS: Framework(
        VOLCANO_JOBS.api_version, VOLCANO_JOBS.name, runs_once=True, suspend="", roles=[
            Role("tasks.*", "{name}-{role}", replicas(0), complete=_volcano_task,
                 labels={"volcano.sh/job-name": "{name}", "volcano.sh/task-spec": "{role}"}),
        ],
    ),
}
# fmt: on

CUSTOM_KINDS = {(each.group, each.name): each for each in LAYOUTS if each.optional}
