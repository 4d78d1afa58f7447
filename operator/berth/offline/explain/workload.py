"""`berth explain` for a workload: its gang, or its first pod that waits."""

from collections import ChainMap
from typing import Any

from berth.model.gangs.membership import group_of_workload
from berth.model.gangs.workload import Workload, place_of
from berth.model.kinds import PODS, Kind
from berth.model.pod import Pod
from berth.model.reasons import Reason
from berth.offline.explain.pods import explain_group, policies_of, unbound_pod, unknown_subject
from berth.offline.explain.waiter import members_of, of_diagnosis
from berth.offline.input.document import Json
from berth.offline.input.inventory import Name
from berth.offline.load import LoadedCluster
from berth.offline.outcomes import Outcomes
from berth.planner.gangs.messages import stopped


def explain_workload(outcomes: Outcomes, kind: Kind, namespace: str, name: str) -> Json:
    loaded = outcomes.loaded
    entry = loaded.inventory.entries[kind].get((namespace, name))
    workload = loaded.cluster.gangs.workloads.get(group_of_workload(namespace, kind.name, name))
    found: tuple[list[Pod], str] | None = loaded.workloads.get((kind, (namespace, name)))
    if workload and workload.framework:
        found = _pods_of(workload, loaded), found[1] if found else ""
    if found is None and entry is None:
        raise unknown_subject(kind.name, namespace, name, list(loaded.inventory.entries[kind]))
    subject = f"{kind.name} {namespace}/{name}"
    if found is None:
        summary = "It is being deleted, or a note says why it makes no pods."
        return {"subject": subject, "policies": [], "state": "Unknown", "summary": summary}
    pods, refusal = found
    answer: Json = {
        "subject": subject,
        "policies": policies_of(pods[0], loaded.cluster) if pods else [],
    }
    if not pods and not refusal and workload and (why := stopped([workload])):
        return answer | of_diagnosis(why) | {"members": {}}
    if not pods and not refusal and workload and workload.framework and workload.makes_pods:
        summary = "It has no pods yet, and which it would make is not known."
        return answer | {"state": "Unknown", "summary": summary}
    return answer | _with_pods(
        outcomes, pods, refusal, is_applied=bool(entry and not entry.is_change)
    )


def _with_pods(outcomes: Outcomes, pods: list[Pod], refusal: str, *, is_applied: bool) -> Json:
    loaded, answer = outcomes.loaded, dict[str, Any]()
    unbound = [pod for pod in pods if not pod.node_name]
    waiting = _first_to_wait(outcomes, unbound)
    explained, told = unbound_pod(outcomes, waiting) if waiting else _partly_made(outcomes, pods)
    on_nodes = pods if "wouldBe" in told else [loaded.cluster.pods.get(p.uid, p) for p in pods]
    placed = members_of([pod for pod in on_nodes if pod.node_name])
    verb = "would have" if len(placed) > len(pods) - len(unbound) else "have"
    sentences = [f"{len(placed):,} of its {len(pods):,} pod(s) {verb} a node."] * bool(pods)
    read = ChainMap[Name, Any](loaded.inventory.stored_pods, loaded.inventory.entries[PODS])
    if is_applied and (missing := sum((p.namespace, p.name) not in read for p in unbound)):
        sentences.append(f"Its controller has not made {missing:,} of them.")
    sentences += [f"{refusal[0].upper()}{refusal[1:]}."] if refusal else []
    if told:
        answer |= told | {"explained": explained}
        sentences.append(f"For {explained}: {told['summary']}")
    if refusal or told:
        state = "Waiting"
    else:
        state = "WouldBePlaced" if unbound else "Placed" if pods else "Finished"
    return answer | {
        "state": state,
        "summary": " ".join(sentences) or "It has no pod that runs or waits.",
        "members": placed,
    }


def _pods_of(top: Workload, loaded: LoadedCluster) -> list[Pod]:
    """Returns the live pods of a framework's workload, and of the workloads that it has made."""
    parents = {top.ref, *loaded.cluster.gangs.wrapped_by(top)}
    if top.framework and top.framework.wraps:  # One that is yet to be made is planned by this name.
        parents.add(group_of_workload(top.namespace, top.framework.wraps.kind, top.name))
    return [
        pod
        for pod in loaded.pods
        if pod.namespace == top.namespace and not pod.finished and not pod.terminating
        if (place := place_of(pod)) and place.parent in parents
    ]


def _partly_made(outcomes: Outcomes, pods: list[Pod]) -> tuple[str, Json]:
    """Explains a gang whose pods all have nodes, and which waits for members that come later."""
    outcomes.loaded.scheduler.tidy(outcomes.loaded.now)  # which takes up the stored holds
    by_member = outcomes.loaded.cluster.gangs.by_member
    for gang in dict.fromkeys(by_member[pod.uid] for pod in pods if pod.uid in by_member):
        if gang.displacement.late:
            told = explain_group(outcomes, gang.ref.namespace, gang.ref.name)
            if told["state"] == "Waiting":
                return told.pop("subject"), told
    return "", {}


def _first_to_wait(outcomes: Outcomes, unbound: list[Pod]) -> Pod | None:
    if unbound:
        outcomes.settle()
    waiting = (p for p in unbound if outcomes.of_waiter([p]).reason is not Reason.WOULD_BE_PLACED)
    return min(waiting, key=lambda pod: (pod.gated, len(pod.name), pod.name), default=None)
