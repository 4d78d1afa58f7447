"""Makes a task's pod as it was before it had a node, and gives the engine what belongs to it."""

from contextlib import suppress

from msgspec import structs

from berth.model import kinds, wire
from berth.model.gangs.workload import place_of
from berth.model.pod import Pod, read_pod
from berth.offline.input.document import Document, FieldError, Json
from berth.offline.input.normalize import Checks, converted, normalize
from berth.offline.replay.belongings import Ref
from berth.offline.replay.claims import Claims
from berth.offline.replay.gangs import Gangs, unpinned
from berth.offline.replay.scenario import Scenario
from berth.offline.replay.tasks import Task


def pending_pod(
    task: Task, scenario: Scenario, gangs: Gangs, claims: Claims, refs: list[Ref]
) -> Pod:
    found = _stored(task.document, scenario)
    meta = structs.replace(found.metadata, uid=task.life.uid, deletion_timestamp=None)
    status = wire.PodStatus(qos_class=found.status.qos_class)

    def read(spec: wire.PodSpec, node_name: str) -> Pod:
        return read_pod(wire.Pod(meta, structs.replace(spec, node_name=node_name), status))

    # What keeps a pod from being moved is read only of one that has a node.
    placed, spec, parent = read(found.spec, "any"), found.spec, None
    if placed.claims:
        spec = claims.add(task, spec, refs)
    if place := place_of(placed):
        parent = gangs.add_framework(task, place, refs)
        spec = structs.replace(spec, node_selector=unpinned(found, place, parent))
    pod = structs.replace(
        read(spec, ""), eviction_blockers=placed.eviction_blockers, owner_uid=task.life.owner
    )
    return gangs.add(task, pod, parent, refs)


def _stored(document: Document, scenario: Scenario) -> wire.Pod:
    """A pod that was written by hand gets the API server's defaults."""
    body, spec = document.body, document.body["spec"]
    if ("", spec.get("priorityClassName")) in scenario.changed[kinds.PRIORITY_CLASSES]:
        spec = {k: v for k, v in spec.items() if k not in ("priority", "preemptionPolicy")}
    if "priority" in spec and all(map(_has_its_requests, spec.get("containers", ()))):
        with suppress(FieldError):  # A quantity may be a number.
            return converted(body, wire.Pod)
    body = normalize(body | {"spec": spec}, Checks(quantities=True, templates=False))
    return scenario.admission.admitted(body).pod


def _has_its_requests(container: Json) -> bool:
    resources = container.get("resources") or {}
    return bool((resources.get("limits") or {}).keys() <= (resources.get("requests") or {}).keys())
