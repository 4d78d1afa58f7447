"""Compares a planner's books with those of one that has only just read the same objects."""

from berth.planner.diagnosis.diagnosis import Diagnosis
from berth.planner.feasibility import feasible_nodes
from berth.planner.holds import ABOVE_ALL
from tests.pod_states import check_pod_states
from tests.simulation.account import Violation


def check_books(cluster):
    """No decision and no write may be under way."""
    running, fresh = cluster.engine.scheduler, cluster.new_planner()
    cluster.engine.list_for(fresh)
    fresh.tidy(cluster.clock.now)
    check_pod_states(running)
    readers = [_requested, _pods, _gangs]
    # A new planner does not know every hold, and Queues count holds.
    if not running.view.held() and not fresh.view.held():
        # Nor does it know what extenders have said of a pod whose attempt is about to be repeated.
        readers += [_queues] if running.cluster.extender_results.by_pod else [_queues, _feasible]
    for read in readers:
        ours, theirs = read(running), read(fresh)
        pairs = {k: (ours.get(k), theirs.get(k)) for k in ours | theirs}
        if differing := {k: pair for k, pair in pairs.items() if pair[0] != pair[1]}:
            raise Violation(f"the books differ from a new planner's ({read.__name__})", differing)


def _requested(scheduler):
    state = scheduler.cluster
    return {
        (name, resource): amounts[row]
        for resource, amounts in state.requested.amounts.items()
        for name, row in state.rows.by_name.items()
        if amounts.get(row) and name in state.nodes.by_name
    }


def _pods(scheduler):
    view = scheduler.view
    return {
        uid: (pod.node_name, pod.group, pod.demand.charged, uid in view.evicting)
        for uid, pod in (view.pending | view.placed).items()
    }


def _gangs(scheduler):
    return {uid: gang.ref for uid, gang in scheduler.cluster.gangs.by_member.items()}


def _queues(scheduler):
    return {
        report.queue.name: [(each.guaranteed, each.used, each.borrowed) for each in report.quotas]
        for report in scheduler.queue_reports()
    }


def _feasible(scheduler):
    with scheduler.seen_by(ABOVE_ALL) as state:
        masks = {uid: feasible_nodes(pod, state) for uid, pod in scheduler.view.pending.items()}
    rows = state.rows.by_name
    return {
        uid: {name for name, row in rows.items() if mask[row]}
        for uid, mask in masks.items()
        if not isinstance(mask, Diagnosis)
    }
