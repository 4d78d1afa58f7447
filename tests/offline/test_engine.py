"""The engine's cluster does what Kubernetes would. tests/simulation plays it at random."""

from berth.model import kinds
from tests.simulation.cluster import START, Cluster
from tests.simulation.history import Disturb, Gang, Node, Restart, Role, Setting, Work

NODE = Node("n0", cpu=2)


def played(*steps):
    """Takes events and seconds to let pass. Returns when each pod was bound, and the cluster."""
    cluster, bound = Cluster(Setting(0)), {}

    def note(uid, old, new):
        if new and new.node_name:
            bound.setdefault(uid, round(cluster.clock.now - START))

    cluster.store.pod_watchers.append(note)
    for step in steps:
        if isinstance(step, int):
            list(cluster.engine.play(cluster.clock.now + step))
        else:
            cluster.apply(step)
    return bound, cluster


def work(name, kind, count=1, cpu=1, **fields):
    return Work(name, "red", kind, (Role(count, cpu),), **{"grace": 30} | fields)


def test_a_replica_set_replaces_a_deleted_pod_at_once_and_a_stateful_set_once_it_is_gone():
    for kind, replaced_at in ("ReplicaSet", 10), ("StatefulSet", 40):
        bound, _ = played(NODE, work("w", kind), 10, Disturb("w", 0, "delete"), 100)
        assert list(bound.values()) == [0, replaced_at]


def test_a_job_backs_off_twice_as_long_each_time_and_fails_past_its_limit():
    fail = Disturb("w", 0, "fail"), 100
    bound, _ = played(NODE, work("w", "Job", backoff_limit=2), 100, *fail * 3)
    assert list(bound.values()) == [0, 110, 220]


def test_a_displaced_job_is_suspended_and_comes_back_with_its_retries_across_a_restart():
    job = work("low", "Job", 2, gang=Gang(2, is_annotated=True), backoff_limit=0)
    urgent = work("high", "Pod", priority=1, seconds=50)
    bound, cluster = played(NODE, job, 10, urgent, 5, Restart(), 200)
    assert list(bound.values()) == [0, 0, 40, 90, 90]
    stored = cluster.store.objects[kinds.JOBS]["red", "low"]
    assert (stored.suspended, stored.retries_left) == (None, 0)


def test_a_pod_on_a_dead_node_is_deleted_after_five_minutes_and_stays_terminating():
    dead, spare = Node("n0", cpu=2, is_dead=True), Node("n1", cpu=2)
    bound, cluster = played(NODE, work("w", "ReplicaSet"), 10, dead, spare, 1000)
    assert list(bound.values()) == [0, 310]
    assert [pod.node_name for pod in cluster.store.pods.values() if pod.terminating] == ["n0"]


def test_the_devices_of_a_claim_from_a_template_go_to_the_next_pod():
    job = Work("w", "red", "Job", (Role(2, cpu=1, devices=1),), seconds=20)
    bound, cluster = played(Node("n0", cpu=2, devices=1), job, 100)
    assert list(bound.values()) == [0, 20]
    assert cluster.store.objects[kinds.RESOURCE_CLAIMS] == {}
