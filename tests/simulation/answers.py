"""At rest, the offline commands give the operator's causes, and what they suggest works."""

from msgspec import structs

from berth.model import kinds, wire
from berth.model.kinds import Key
from berth.model.quantity import in_units, thousandths
from berth.model.selectors import Selector
from berth.offline.explain.report import explain
from berth.offline.input.inventory import Inventory
from berth.offline.load import LoadedCluster, Options
from berth.offline.outcomes import Outcomes
from berth.planner.diagnosis.causes import NoNodeFits
from berth.planner.diagnosis.names import Role
from berth.planner.diagnosis.no_victims import Barred
from berth.planner.diagnosis.shortages import KeptForEver
from berth.planner.queue.entry import PodState
from tests.simulation.account import Violation

_BACKOFFS = Barred.BY_THE_BREAKER, Barred.AFTER_A_SETBACK, Barred.FROM_OWN_GUARANTEE
# Each takes a planner of its own.
_MOST_SUGGESTIONS = 3


def check_answers(cluster, counts):
    view = cluster.view
    entries = list(dict.fromkeys(view.entry_of.values()))
    # The offline commands ask no extender, and nothing stores that a waiter backs off.
    backs_off = any(each.diagnosis and each.diagnosis.preemption in _BACKOFFS for each in entries)
    if not entries or backs_off or cluster.engine.scheduler.cluster.extender_results.extenders:
        return
    if any(each.state is PodState.ACTIVE for each in entries):
        return  # A change has come, and the retry waits for its namespace's turn.
    _store_past_use(cluster)
    outcomes, suggestions = Outcomes(_loaded(cluster)), []
    outcomes.settle()
    for entry in entries:
        past, refusal = entry.past_headroom
        for uid in entry.in_order():
            pod, told = view.pending[uid], refusal if uid in past else entry.diagnosis
            counts["cause compared"] += 1
            if _cause(told) != _cause(offline := outcomes.of(pod)):
                messages = (
                    f"{pod}\n  operator: {told.full_message}\n  offline: {offline.full_message}"
                )
                raise Violation("the offline cause is not the operator's", messages)
        first = view.pending[entry.in_order()[0]]
        answer = explain(outcomes.loaded, "Pod", first.namespace, first.name, outcomes)
        if answer.get("reason") != outcomes.of(first).reason:
            raise Violation(
                "explain gives another reason", (answer, outcomes.loaded.inventory.notes)
            )
        suggestions += [(first, answer["suggestion"])] if "suggestion" in answer else []
    for pod, suggestion in suggestions[:_MOST_SUGGESTIONS]:
        counts["suggestion tried"] += 1
        _check_suggestion(cluster, pod, suggestion["changes"])


def _store_past_use(cluster):
    """A snapshot has it in the Queues' statuses, and it decides between reservations."""
    stored = cluster.store.objects[kinds.QUEUES]
    for report in cluster.engine.scheduler.queue_reports(cluster.clock.now) or ():
        name = "", report.queue.name
        stored[name] = structs.replace(stored[name], stored=report.usage)


def _cause(why):
    """The counts of nodes are left out, since they depend on whose holds were made first."""
    cause = why.cause.reason if isinstance(why.cause, NoNodeFits) else why.cause.words(True)
    # A gang says why it reserves nothing only if no other had reserved at its last attempt.
    behind = None if isinstance(why.behind, KeptForEver) else why.behind
    kinds_of = [type(each) for each in (behind, why.preemption)]
    # Of the pods that keep room for ever, a message names any one.
    named = [each for each in why.in_the_way if each.role is not Role.POD]
    return why.reason, cause, bool(why.nominated), *kinds_of, named


def _loaded(cluster):
    """Returns what the offline commands would make of a snapshot."""
    options = Options(now=cluster.clock.now, needs_nodes=False)
    loaded = LoadedCluster(Inventory("default"), options, lambda: None)
    cluster.engine.list_for(loaded.scheduler)
    for pod in cluster.store.pods.values():
        loaded.pods.add(pod)
    return loaded


def _check_suggestion(cluster, waiter, changes):
    loaded, pod = _loaded(cluster), cluster.store.pods[waiter.uid]
    claims = dict(cluster.store.objects[kinds.RESOURCE_CLAIMS])
    for change in changes:
        pod = _changed(cluster, loaded, claims, pod, change)
    loaded.observe(kinds.PODS, Key(pod.namespace, pod.name, pod.uid), pod)
    outcomes = Outcomes(loaded)
    outcomes.settle()
    gang = loaded.cluster.gangs.by_member.get(pod.uid)
    starting = gang.members.values() if changes[0]["action"] == "lowerMinMember" else [[pod.uid]]
    if not any(uid in loaded.scheduler.view.assumed for uids in starting for uid in uids):
        words = [each["words"] for each in changes]
        raise Violation("a suggestion does not help", f"{pod}: {words}: {outcomes.of(pod).message}")


def _changed(cluster, loaded, claims, pod, change):
    """Carries a suggestion out as its reader would. Returns the pod as it is then."""
    rules, neighbours = pod.node_rules, pod.neighbour_rules
    match change["action"]:
        case "tolerate":
            toleration = wire.Toleration(**change["toleration"])
            rules = structs.replace(rules, tolerations=(*rules.tolerations, toleration))
        case "dropNodeSelector":
            kept = (each for each in rules.selector.requirements if each.key not in change["keys"])
            rules = structs.replace(rules, selector=Selector(tuple(kept)))
        case "dropNodeAffinity":
            rules = structs.replace(rules, required=None, named_nodes=None)
        case "dropPodAntiAffinity":
            neighbours = structs.replace(neighbours, anti_affinity=())
        case "lowerRequest":
            resource = change["resource"]
            amount = {resource: in_units(resource, thousandths(change["amount"]))}
            requests = tuple((dict(pod.demand.requests) | amount).items())
            pod = structs.replace(pod, demand=structs.replace(pod.demand, requests=requests))
        case "lowerMinMember":
            name = pod.namespace, pod.group.name
            stored = cluster.store.objects[kinds.POD_GROUPS][name]
            group = structs.replace(stored.group, min_member=change["minMember"], generation=2**31)
            loaded.observe(kinds.POD_GROUPS, Key(*name, group.uid), stored._replace(group=group))
        case action:
            assert action == "removePods", action
            for name in change["pods"]:
                _remove(loaded.pods.by_name[tuple(name.split("/"))], loaded, claims)
    return structs.replace(pod, node_rules=rules, neighbour_rules=neighbours)


def _remove(pod, loaded, claims):
    """Also clears the claims that it was the last to use, as their controller does."""
    loaded.remove(pod)
    for name, claim in claims.items():
        if pod.uid in claim.reserved_for:
            staying = tuple(uid for uid in claim.reserved_for if uid != pod.uid)
            allocated = claim.allocated if staying else None
            claims[name] = structs.replace(claim, reserved_for=staying, allocated=allocated)
            loaded.observe(kinds.RESOURCE_CLAIMS, Key(*name), claims[name])
