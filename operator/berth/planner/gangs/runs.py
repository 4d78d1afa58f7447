"""Tells the jobs that use one PodGroup apart, so that a success counts toward its own run only.

A run ends when all its members have. Pods of a controller that is new to it then begin the next.
"""

from collections.abc import Callable

from berth.cluster.gangs import CONFIRMED, ENDED, LIVE, STAYING, Gang, Stage
from berth.model.gangs.pod_group import Group, Run, StoredGroup
from berth.model.pod import Lifetime, Pod
from berth.model.quantity import seconds_of
from berth.model.schemas.pod_group import MAX_LISTED_CONTROLLERS, MAX_UID

_NO_CONTROLLER = ""


def resume(gang: Gang, stored: StoredGroup) -> None:
    """Sorts the members of a newly seen PodGroup into runs, by its status and their times."""
    run, live = stored.run, gang.at(*LIVE)
    newest = live or sorted(gang.at(*ENDED), key=lambda pod: pod.created)[-1:]
    owners = {pod.owner_uid for pod in newest}
    if not newest:
        gang.run = run
        return
    related = (pod for pod in gang.at(*ENDED) if pod.owner_uid and pod.owner_uid in owners)
    began = min(pod.created for pod in (*newest, *related))
    has_started = not live or gang.count(*STAYING) > 0

    def is_earlier(pod: Pod) -> bool:
        # Times are in whole seconds. Bare pods of the same second were most likely made together.
        return pod.ended < began or (pod.ended == began and not has_started and bool(pod.owner_uid))

    goes_on = bool(owners & run.owners)
    gang.run = run if goes_on or not run.owners else Run()
    kept = owners | gang.run.owners | {p.owner_uid for p in gang.at(*ENDED) if not is_earlier(p)}
    gang.retire(lambda pod: pod.owner_uid not in kept | {_NO_CONTROLLER})
    if _retire_bare_pods(gang, stored.group, is_earlier, is_needed=_NO_CONTROLLER in kept):
        gang.run = gang.run if owners != {_NO_CONTROLLER} else Run()
    elif goes_on:
        gone = stored.succeeded - gang.count(Stage.SUCCEEDED)
        gang.run = run._replace(cleaned_up=max(run.cleaned_up, gone))
    if gang.ref.is_foreign and (bound := gang.count(*CONFIRMED)):
        gang.run = gang.run._replace(whole_with=bound)  # nothing says that it was not whole


def begin_if_due(gang: Gang, group: Group, *, was_over: bool) -> bool:
    """Begins a new run if the live members are a new job. Returns whether it did.

    `was_over` says that no member was live when the gang was last looked at.
    """
    run, owners = gang.run, gang.live_owners
    if not owners or not run.owners or any(each in run.owners for each in owners if each):
        return False
    if _NO_CONTROLLER in owners and _NO_CONTROLLER in run.owners:
        # A bare pod may stand in for one that has failed.
        is_due = was_over and (gang.need().is_met or not gang.count(*ENDED))
    else:
        late = gang.late.size
        # A job that came early, and has waited for the last one to end, is a run of its own too.
        is_due = was_over or (
            not gang.count(*STAYING) and gang.count(Stage.PENDING) >= group.min_member - late
        )
    if is_due:
        gang.retire(lambda pod: not pod.owner_uid or pod.owner_uid not in owners)
        gang.run = Run()
    return is_due


def record(gang: Gang, group: Group, now: float) -> None:
    """Brings the run's record up to date with its members."""
    run, bound = gang.run, gang.count(*CONFIRMED)
    if not gang.placed_owners.keys() <= run.owners:
        owners = [each for each in (*gang.placed_owners, *run.owners) if len(each) <= MAX_UID]
        run = run._replace(owners=frozenset(list(dict.fromkeys(owners))[:MAX_LISTED_CONTROLLERS]))
    if not gang.count(*STAYING) and not gang.may_be_spared:
        run = run._replace(whole_with=0, whole_demand=0, min_resources_taken=False, started=0.0)
    elif bound and not group.problem and gang.need(*CONFIRMED).is_met:
        run = run._replace(whole_with=bound, whole_demand=group.demand)
    if run.whole_with:
        run = run._replace(started=min(run.started or _first_arrival(gang) or now, now))
    gang.run = run


def may_be_released(gang: Gang, group: Group) -> bool:
    """Whether the gang never started, or is below its minimum only because it has lost members."""
    run = gang.run
    if not run.whole_with:
        return True
    was_raised = 0 < run.whole_demand < group.demand
    return not gang.ref.is_foreign and not was_raised and gang.count(*CONFIRMED) < run.whole_with


def is_released_outright(gang: Gang, group: Group) -> bool:
    """Whether its members go after the timeout even if nobody needs their room."""
    # Nothing says that pods which ran before their PodGroup was made have never been whole.
    has_started = gang.run.whole_with > 0 or 0 < _first_arrival(gang) < group.created
    return group.has_own_timeout or not has_started


def is_job(gang: Gang) -> bool:
    return all(pod.lifetime is Lifetime.TASK for pod in gang.at(*CONFIRMED))


def _first_arrival(gang: Gang) -> float:
    """Running pods that are given a new PodGroup are no younger for that."""
    arrivals = (pod.arrived for pod in gang.at(*CONFIRMED) if pod.arrived > "0")
    return seconds_of(min(arrivals, default=None))


def _retire_bare_pods(
    gang: Gang, group: Group, is_earlier: Callable[[Pod], bool], *, is_needed: bool
) -> bool:
    """Retires the earlier bare pods, unless live ones may be finishing what those left undone."""
    earlier = {pod.uid: pod for pod in gang.at(*ENDED) if not pod.owner_uid and is_earlier(pod)}
    successes = sum(pod.phase == "Succeeded" for pod in earlier.values())
    if not earlier or (is_needed and (successes < group.min_member or not gang.live_owners)):
        return False
    gang.retire(lambda pod: pod.uid in earlier)
    return True
