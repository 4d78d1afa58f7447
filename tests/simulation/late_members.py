"""A LeaderWorkerSet of one group, whose workers come late and which restarts as one."""

import math
from random import Random

from msgspec.structs import replace

from berth.offline.engine.controllers import StatefulSet
from berth.planner.arbiter.entitlement import Purpose
from tests.builders import owned_by
from tests.frameworks.manifests import LWS, lws
from tests.simulation.account import Member, Violation, asks_of

KIND = "LeaderWorkerSet"
LEADER, WORKER = 0, 1


class LateMembers:
    """Turns some gangs into groups. Its own randomness leaves the rest of a history as it is."""

    def __init__(self, seed, features):
        self._random = Random(f"late {seed}")
        # Extenders cannot be asked about a pod that does not exist.
        self._is_on = "extender" not in features and self._random.random() < 0.4

    def varied(self, work):
        random = self._random
        if not (self._is_on and work.gang) or work.has_volumes or random.random() < 0.4:
            return work
        roles = replace(work.roles[0], count=1), replace(work.roles[-1], count=random.randint(1, 2))
        gang = type(work.gang)(
            1 + roles[WORKER].count,
            is_annotated=True,
            in_one_rack=work.gang.in_one_rack,
            late_by=random.choice([0, 20, 400]),
        )
        roles = tuple(replace(each, minimum=0) for each in roles)
        plain = {"seconds": 0, "has_deadline": False, "min_available": None}
        return replace(work, kind=KIND, roles=roles, gang=gang, **plain)


def as_of_a_group(pod, work):
    meta = pod["metadata"]
    index = meta["name"].rpartition("-")[2]
    own = {f"{LWS}name": work.name, f"{LWS}group-index": "0", f"{LWS}worker-index": index}
    return pod | {
        "metadata": meta | owned_by(work.name, "StatefulSet") | {"labels": meta["labels"] | own}
    }


def around(work, leader, worker):
    """Takes a pod of each role."""
    for each in (leader, worker):
        each["metadata"] = {k: each["metadata"][k] for k in ("labels", "annotations")}
        del each["spec"]["nodeName"]
    group = {"group": {"leaderTemplate": leader}, "worker": worker, "startupPolicy": "LeaderReady"}
    return [lws(work.name, 1, work.size, None, **group)]


class Group(StatefulSet):
    def __init__(self, store, clock, models, work):
        super().__init__(store, clock, models)
        self._leader, self._late_by = f"{work.name}-0", work.gang.late_by
        self._workers_come = math.inf
        store.pod_watchers.append(self._pod_changed)

    def _pod_changed(self, uid, old, new):
        if uid == self._uids.get(self._leader) and new and new.ready and not (old and old.ready):
            self._workers_come = min(self._workers_come, self._clock.now + self._late_by)
            self._clock.at(self._workers_come, self.sync)

    def sync(self):
        pods = [self._store.pods.get(uid) for uid in self._uids.values()]
        if any(pod is None or pod.terminating or pod.finished for pod in pods):
            self._workers_come = math.inf
            for uid in list(self._uids.values()):
                self._store.delete_pod(uid)
            if any(uid in self._store.pods for uid in self._uids.values()):
                return
            self._uids.clear()
        super().sync()

    def _wanted(self):
        have_come = self._clock.now >= self._workers_come
        return {k: each for k, each in self.models.items() if have_come or k == self._leader}


def planned(cluster, work, purpose=Purpose.VACANCY):
    """Returns the layout of the workers that room is held for, sized as the history has them."""
    if work.kind != KIND:
        return {}
    held = (pod for pod in cluster.view.held_pods(purpose) if pod.is_late)
    own = (pod for pod in held if pod.identity.labels["app"] == work.name)
    return {Member(p.uid, work, WORKER, asks_of(work.roles[WORKER])): p.node_name for p in own}


def check_held_room(cluster, layout, newcomers):
    """Without a guarantee on either side, only a higher priority may take the workers' room."""
    account, taker = cluster.account, next(iter(newcomers))
    if any(quota.guaranteed for queue in account.queues.values() for quota in queue.quotas):
        return
    for work in cluster.works.values():
        if work is not taker.work and work.priority >= taker.work.priority:
            held = planned(cluster, work)
            for node in set(held.values()).intersection(newcomers.values()):
                short = account.short(layout | newcomers | held, node)
                if short - account.short(layout | held, node):
                    raise Violation("a late member's room is taken", f"{newcomers} from {held}")
