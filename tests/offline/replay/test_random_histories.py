"""Whatever is evicted or added, each job of a random history does its work exactly once."""

from collections import Counter
from random import Random

import pytest

from berth.model.gangs.membership import GANG, GROUP_LABEL, REQUIRED_TOPOLOGY
from berth.sandbox.objects import GPU, policy, queue
from tests.builders import node, owned_by
from tests.offline.replay.histories import HOUR, at, ran, replayed, teams
from tests.offline.test_growth import template
from tests.queues import quota


def drawn(seed):
    """Returns a history, a change, and each job's team with its GPU hours."""
    random, work = Random(seed), []
    history = [node(f"n{i}", gpu=4, labels={"rack": "r"}) for i in range(2)]
    for number in range(12):
        team, created = random.choice("abc"), random.randrange(2 * HOUR)
        name, length, gpus = f"{team}{number}", random.randrange(HOUR), random.choice([1, 2])
        asked = {GANG: "true"} | {REQUIRED_TOPOLOGY: "rack"} if random.random() < 0.5 else {}
        own = random.choice(
            [
                {},
                {"labels": {GROUP_LABEL: name}},
                {"meta": owned_by(name, "Job") | {"annotations": asked}},
            ]
        )
        own |= {"priority": random.choice([0, 0, 5]), "gpu": gpus}
        own |= {"terminationGracePeriodSeconds": random.choice([0, 30, 900])}
        for index in range(random.randint(1, 3)):
            history.append(ran(f"{name}-{index}", created, length + index, **own))
            work.append((team, gpus * (length + index) / HOUR))
    for index, kind in enumerate(["ReplicaSet", "StatefulSet"] * 2):
        meta = owned_by(kind.lower(), kind) | {"deletionTimestamp": at(HOUR * (index + 1))}
        history.append(ran(f"s{index}", random.randrange(HOUR), meta=meta, restartPolicy="Always"))
    reclaim = random.choice(["Guarantee", "FairShare"])
    shares = zip("abcs", (4, 2, 2, 0), strict=True)
    change = [queue(name, quota(gpus), reclaim=reclaim) for name, gpus in shares]
    for most, rack in zip(random.sample(range(4), random.randint(0, 2)), "rq", strict=False):
        change.append(template(f"pool-{rack}", most, gpu=4, labels={"rack": rack}))
    change += [policy("p", gangs={"automatic": True})] * (random.random() < 0.3)
    return history, change, work


@pytest.mark.parametrize("seed", range(4))
def test_each_job_does_its_work_once(tmp_path, seed):
    history, change, work = drawn(seed)
    result = replayed(tmp_path, history, change)
    assert not any("error" in each for each in result["warnings"])
    for side in (result, result["before"]):
        assert 0 < side["utilization"][GPU] <= 1
        for name, count in Counter(team for team, _ in work).items():
            team = teams(side)[name]
            assert (team["started"], team["neverStarted"]) == (count, 0)
            done = team["hours"][GPU] - team["lostHours"][GPU]
            assert done == pytest.approx(sum(h for t, h in work if t == name), abs=1e-3)
