"""The one table of whose holds bind whom, and the order that comes to an end."""

from itertools import product
from random import Random

import pytest

from berth.model.eviction_blockers import SYSTEM_CRITICAL
from berth.planner.arbiter.entitlement import Entitlement, Purpose, must_respect
from berth.planner.arbiter.order import Rank, Urgency, takes_reservation

GPUS = frozenset(["gpu"])
WORK = {
    "own borrower": Entitlement(0, "red", named=GPUS),
    "own guaranteed": Entitlement(0, "red", True, GPUS),
    "own next": Entitlement(0, "red", named=GPUS, is_next_for_guarantee=True),
    "other borrower": Entitlement(0, "blue", named=GPUS),
    "other guaranteed": Entitlement(0, "blue", True, GPUS),
    "other unnamed": Entitlement(0, "blue"),
    "no Queue": Entitlement(0, named=GPUS),
}
# Whether red's hold binds work of a lower, and of a higher priority.
ALWAYS, BY_PRIORITY, NEVER = (True, True), (True, False), (False, False)
TABLE = {
    "own borrower": (BY_PRIORITY, ALWAYS, BY_PRIORITY),
    "own guaranteed": (BY_PRIORITY, BY_PRIORITY, BY_PRIORITY),
    "own next": (BY_PRIORITY, BY_PRIORITY, BY_PRIORITY),
    "other borrower": (ALWAYS, ALWAYS, ALWAYS),
    "other guaranteed": (NEVER, ALWAYS, ALWAYS),
    "other unnamed": (BY_PRIORITY, ALWAYS, ALWAYS),
    "no Queue": (BY_PRIORITY, ALWAYS, ALWAYS),
}
HOLDS = (False, Purpose.NOMINATION), (True, Purpose.NOMINATION), (True, Purpose.RESERVATION)


@pytest.mark.parametrize("work", WORK)
def test_whom_a_borrowed_and_a_guaranteed_hold_bind(work):
    def binds(is_guaranteed, purpose):
        held = Entitlement(5, "red", is_guaranteed, GPUS)
        return tuple(must_respect(WORK[work]._replace(priority=p), held, purpose) for p in (0, 9))

    assert tuple(binds(*each) for each in HOLDS) == TABLE[work]


@pytest.mark.parametrize(("work", "purpose"), list(product(WORK, Purpose)))
def test_critical_pods_go_by_priority_alone(work, purpose):
    critical = Entitlement(SYSTEM_CRITICAL, "green", named=GPUS)
    assert must_respect(WORK[work], critical, purpose)
    assert not must_respect(critical, WORK[work], purpose)


@pytest.mark.parametrize("seed", range(50))
def test_the_reservation_never_comes_back_to_a_gang_in_the_same_state(seed):
    random = Random(seed)

    def gang(age):
        priority, queue = random.randrange(3), random.choice(["", "red", "blue", "green"])
        work = Entitlement(priority, queue, bool(queue) and random.random() < 0.2, GPUS)
        return work, Rank(-priority, random.choice(list(Urgency)), (str(age), "", ""))

    gangs = list(map(gang, range(6)))
    holder = random.choice(gangs)
    since, states = holder[1].age, []
    while takers := [each for each in gangs if takes_reservation(*each, *holder, since)]:
        holder = random.choice(takers)
        since = min(since, holder[1].age)
        assert (holder, since) not in states
        states.append((holder, since))
    assert holder[0].tier == min(work.tier for work, _ in gangs)
