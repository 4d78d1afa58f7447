"""`berth explain` for a Job, Deployment or StatefulSet: its gang, or its first pod that waits."""

from berth.model.gangs.membership import group_of_workload
from berth.model.kinds import Kind
from berth.model.pod import Pod
from berth.model.reasons import Reason
from berth.offline.explain.pods import policies_of, unbound_pod, unknown_subject
from berth.offline.explain.waiter import members_of, of_diagnosis
from berth.offline.input.document import Json
from berth.offline.outcomes import Outcomes
from berth.planner.gangs.messages import stopped


def explain_workload(outcomes: Outcomes, kind: Kind, namespace: str, name: str) -> Json:
    loaded = outcomes.loaded
    found = loaded.workloads.get((kind, (namespace, name)))
    if found is None and (namespace, name) not in loaded.inventory.entries[kind]:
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
    workload = loaded.cluster.gangs.workloads.get(group_of_workload(namespace, kind.name, name))
    if not pods and not refusal and workload and (why := stopped([workload])):
        return answer | of_diagnosis(why) | {"members": {}}
    unbound = [pod for pod in pods if not pod.node_name]
    waiting = _first_to_wait(outcomes, unbound)
    explained, told = unbound_pod(outcomes, waiting) if waiting else ("", {})
    on_nodes = pods if "wouldBe" in told else [loaded.cluster.pods.get(p.uid, p) for p in pods]
    placed = members_of([pod for pod in on_nodes if pod.node_name])
    verb = "would have" if len(placed) > len(pods) - len(unbound) else "have"
    sentences = [f"{len(placed):,} of its {len(pods):,} pod(s) {verb} a node."] * bool(pods)
    sentences += [f"{refusal[0].upper()}{refusal[1:]}."] if refusal else []
    if waiting:
        answer |= told | {"explained": explained}
        sentences.append(f"For {explained}: {told['summary']}")
    if refusal or waiting:
        state = "Waiting"
    else:
        state = "WouldBePlaced" if unbound else "Placed" if pods else "Finished"
    return answer | {
        "state": state,
        "summary": " ".join(sentences) or "It has no pod that runs or waits.",
        "members": placed,
    }


def _first_to_wait(outcomes: Outcomes, unbound: list[Pod]) -> Pod | None:
    if unbound:
        outcomes.settle()
    waiting = (p for p in unbound if outcomes.of_waiter([p]).reason is not Reason.WOULD_BE_PLACED)
    return min(waiting, key=lambda pod: (pod.gated, len(pod.name), pod.name), default=None)
