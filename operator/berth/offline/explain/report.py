"""`berth explain` for a pod, a gang, a workload or a Queue."""

from berth.errors import UserError
from berth.model import kinds
from berth.model.reasons import Reason
from berth.offline.explain.pods import UnknownSubject, explain_group, explain_pod
from berth.offline.explain.queue import explain_queue
from berth.offline.explain.workload import explain_workload
from berth.offline.input.document import Json, cause_of
from berth.offline.load import LoadedCluster
from berth.offline.outcomes import Outcomes

_WORKLOADS = kinds.JOBS, kinds.DEPLOYMENTS, kinds.STATEFUL_SETS, *kinds.FRAMEWORKS.values()
KINDS = {each.name: each for each in (kinds.PODS, kinds.POD_GROUPS, *_WORKLOADS)}


def explain(
    loaded: LoadedCluster, kind: str, namespace: str, name: str, outcomes: Outcomes | None = None
) -> Json:
    """`kind` is Queue or one of KINDS. If it cannot be read or planned, that is the answer.

    Any number of questions can share `outcomes`, and so one run of the queue.
    """
    outcomes = outcomes or Outcomes(loaded)
    situation = outcomes.situation
    if kind != "Queue":
        return situation.as_json() | _explain(outcomes, kind, namespace, name)
    if name not in loaded.cluster.quotas.by_name and situation.could_not_read(kinds.QUEUES):
        return situation.as_json() | _unread(f"Queue {name}", [str(kinds.QUEUES)])
    return situation.as_json() | explain_queue(outcomes, name)


def _explain(outcomes: Outcomes, kind: str, namespace: str, name: str) -> Json:
    loaded, subject = outcomes.loaded, f"{'pod' if kind == 'Pod' else kind} {namespace}/{name}"
    unknown: Json = {"subject": subject, "policies": [], "state": "Unknown"}
    if _is_unreadable(loaded, kind, namespace, name):
        return unknown | {"summary": "It cannot be read."}
    try:
        if KINDS[kind] in _WORKLOADS:
            return explain_workload(outcomes, KINDS[kind], namespace, name)
        return (explain_pod if kind == "Pod" else explain_group)(outcomes, namespace, name)
    except UnknownSubject:
        alike = (each for each in kinds.READ if each.name == kind)
        if unread := outcomes.situation.could_not_read(*alike):
            return _unread(subject, unread)
        raise
    except UserError:
        raise
    except Exception as error:
        loaded.inventory.note(f"{kind} {namespace}/{name} cannot be planned: {cause_of(error)}")
        return unknown | {"summary": "Planning it ends in an error."}


def _unread(subject: str, unread: list[str]) -> Json:
    return {
        "subject": subject,
        "policies": [],
        "state": "Unknown",
        "reason": Reason.COULD_NOT_READ,
        "summary": f"It may exist, but {', '.join(unread)} could not be read.",
    }


def _is_unreadable(loaded: LoadedCluster, kind: str, namespace: str, name: str) -> bool:
    """Whether the stored object was left out, and the files have no other of that name."""
    if (kind, namespace, name) not in loaded.inventory.left_out:
        return False
    if kind == "Pod":
        return (namespace, name) not in loaded.pods.by_name
    if kind != "PodGroup":
        return (namespace, name) not in loaded.inventory.entries[KINDS[kind]]
    groups = (ref for ref, gang in loaded.cluster.gangs.by_ref.items() if gang.group)
    return all((ref.namespace, ref.name) != (namespace, name) for ref in groups)
