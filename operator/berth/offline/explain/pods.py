"""`berth explain` for a pod or a PodGroup."""

from berth.cluster.gangs import CONFIRMED, Gang, Stage
from berth.cluster.state import Cluster
from berth.errors import UserError, did_you_mean
from berth.model.pod import Pod
from berth.offline.explain.breakdown import score_breakdown
from berth.offline.explain.waiter import explain_waiter, members_of, of_diagnosis
from berth.offline.input.document import Json
from berth.offline.outcomes import Outcomes
from berth.planner.diagnosis.diagnosis import UNTRIED
from berth.planner.gangs.messages import not_ready
from berth.planner.holds import ABOVE_ALL


def explain_pod(outcomes: Outcomes, namespace: str, name: str) -> Json:
    loaded = outcomes.loaded
    pod, cluster = loaded.pods.by_name.get((namespace, name)), loaded.cluster
    if pod is None and (refusal := loaded.pods.refused.get((namespace, name))):
        summary = f"{refusal.capitalize()[0]}{refusal[1:]}."
        return {
            "subject": f"pod {namespace}/{name}",
            "policies": [],
            "state": "Refused",
            "summary": summary,
        }
    if pod is None:
        raise unknown_subject("pod", namespace, name, list(loaded.pods.by_name))
    answer: Json = {"subject": f"pod {pod}", "policies": policies_of(pod, cluster)}
    if pod.finished or (pod.terminating and not pod.node_name):
        return answer | {"state": "Finished", "summary": "It has ended or is being deleted."}
    if any(each.uid == pod.uid for each in loaded.scheduler.deferred_resizes()):
        outcomes.settle()
        return answer | explain_waiter(outcomes, [pod], None) | {"node": pod.node_name}
    if pod.node_name and pod.uid not in loaded.faults:
        loaded.scheduler.tidy(loaded.now)  # which counts the devices that its requests may take
        with outcomes.as_at(None), loaded.scheduler.seen_by(ABOVE_ALL):
            scores = score_breakdown(cluster.pods[pod.uid], cluster)
        return answer | {"state": "Placed", "node": pod.node_name} | scores
    return answer | unbound_pod(outcomes, pod)[1]


def unbound_pod(outcomes: Outcomes, pod: Pod) -> tuple[str, Json]:
    """Explains the pod, or its gang if that is below its minimum. Also returns which it is."""
    outcomes.settle()
    loaded = outcomes.loaded
    if remark := outcomes.situation.on_scheduler_name(pod):
        loaded.inventory.note(remark)
    pod = loaded.scheduler.view.pending.get(pod.uid, pod)  # which has what its claims ask for
    gang = loaded.cluster.gangs.by_member.get(pod.uid)
    is_placed = pod.uid in loaded.cluster.pods
    if gang and not pod.gated and not is_placed and _lacks_members(gang):
        return str(gang.ref), explain_waiter(outcomes, _unbound_members(outcomes, gang), gang)
    return f"pod {pod}", explain_waiter(outcomes, [pod], None)


def explain_group(outcomes: Outcomes, namespace: str, name: str) -> Json:
    loaded = outcomes.loaded
    loaded.scheduler.tidy(loaded.now)  # which sorts the members into runs
    gangs = loaded.cluster.gangs.by_ref
    refs = [ref for ref in gangs if (ref.namespace, ref.name) == (namespace, name)]
    if not refs:
        raise unknown_subject(
            "PodGroup", namespace, name, [(ref.namespace, ref.name) for ref in gangs]
        )
    gang = gangs[max(refs, key=lambda ref: gangs[ref].size)]
    answer: Json = {
        "subject": str(gang.ref),
        "policies": policies_of(gang.eldest, loaded.cluster) if gang.size else [],
    }
    # Trying the waiters may have marked members as victims, but none has left.
    staying = [pod for pod in gang.at(*CONFIRMED, Stage.LEAVING) if not pod.terminating]
    if gang.is_usable and gang.need().given(staying).is_met:
        summary = f"Its minimum is met, with {len(staying)} member(s) on nodes."
        return answer | {"state": "Placed", "summary": summary, "members": members_of(staying)}
    outcomes.settle()
    gang = gangs.get(gang.ref, gang)  # That of another scheduler's pods has been made anew.
    if pods := [pod for pod in _unbound_members(outcomes, gang) if not pod.gated]:
        return answer | explain_waiter(outcomes, pods, gang)
    why = not_ready(gang, [], loaded.cluster.gangs) or UNTRIED
    why = outcomes.situation.doubting(gang.eldest, why) if gang.size else why
    return answer | of_diagnosis(why)


def _lacks_members(gang: Gang) -> bool:
    return not gang.is_usable or not gang.need(Stage.ASSUMED, *CONFIRMED).is_met


def _unbound_members(outcomes: Outcomes, gang: Gang) -> list[Pod]:
    pending = outcomes.loaded.scheduler.view.pending
    pods = (pending.get(pod.uid, pod) for pod in gang.at(Stage.PENDING, Stage.ASSUMED))
    return sorted(pods, key=lambda pod: (-pod.priority, pod.created, pod.name))


def policies_of(pod: Pod, cluster: Cluster) -> list[str]:
    """Returns the names of the policies that select the pod, first the one that scores it."""
    return [each.name for each in cluster.policies.selecting(pod.identity)]


class UnknownSubject(UserError):
    pass


def unknown_subject(
    kind: str, namespace: str, name: str, known: list[tuple[str, str]]
) -> UnknownSubject:
    elsewhere = [f"-n {space}" for space, each in known if each == name]
    here = [each for space, each in known if space == namespace]
    guess = f"; did you mean {elsewhere[0]}?" if elsewhere else did_you_mean(name, here[:10_000])
    return UnknownSubject(f"there is no {kind} {name!r} in namespace {namespace}{guess}")
