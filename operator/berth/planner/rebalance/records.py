"""What a policy's status keeps of rebalancing, and how that is taken up again after a restart."""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec import structs

from berth.cluster.state import Cluster
from berth.model import wire
from berth.model.pod import Pod, read_pod
from berth.model.quantity import PODS, format_quantity, is_extended, seconds_of, timestamp_of
from berth.model.schemas.rebalance import (
    MAX_BLOCKED,
    MAX_COOLDOWNS,
    MAX_IN_FLIGHT,
    MAX_MOVES,
    InFlightEntry,
    RebalanceStatus,
)
from berth.planner.move import Blocked, Move, stand_in_uid
from berth.planner.rebalance.devices import own_requests, with_devices_claimed
from berth.planner.rebalance.in_flight import Cooldown, InFlightMove, InFlightMoves
from berth.text import printable

# With these bounds, no tenant's pods can make the status too large to store.
_MAX_TEXT_CHARACTERS = 1024
_MAX_UID_CHARACTERS = 128
_MAX_REQUESTS = 64
_DIGEST = "sha256:"


class Outcome(NamedTuple):
    """The moves that one cycle made or would make, and the problems that it could not mend."""

    moves: Sequence[Move] = ()
    blocked: Sequence[Blocked] = ()


def record(
    policy: str, outcome: Outcome, in_flight: InFlightMoves, settling: Sequence[str]
) -> RebalanceStatus:
    """Returns the rebalancing part of a policy's status."""
    moves = outcome.moves[:MAX_MOVES]
    unlanded = [each for each in in_flight if each.policy == policy and not each.has_landed]
    cooldowns = [(uid, each) for uid, each in in_flight.cooldowns.items() if each.policy == policy]
    return RebalanceStatus.model_validate(
        {
            "moves": [_move(each.pod, each.pod.node_name, each.to, each.reason) for each in moves],
            "recent": list(in_flight.recent.get(policy, ())),
            "blocked": [_blocked(each) for each in outcome.blocked[:MAX_BLOCKED]],
            "inFlight": [_tracked(each) for each in unlanded[:MAX_IN_FLIGHT]],
            "cooldowns": [
                {"ownerUID": _recorded_uid(uid), "until": timestamp_of(math.ceil(each.until))}
                for uid, each in cooldowns[:MAX_COOLDOWNS]
            ],
            "settling": [{"node": name} for name in settling],
        }
    )


def resume(
    policy: str,
    status: RebalanceStatus,
    in_flight: InFlightMoves,
    cluster: Cluster,
    pending: Mapping[str, Pod],
) -> None:
    """Restores the record, cooldowns and moves in flight of a status, if they can be read."""
    in_flight.remember(policy, status.recent)
    owners, unsent = _owners(status, cluster, pending), _unsent(status, cluster)

    def workload_of(recorded: str) -> str:
        """A move is recorded under a pod's controller, and 0.1.0 recorded cooldowns so too."""
        return cluster.workloads.top_owner(owners.get(recorded, recorded))

    unearned = _unearned_cooldowns(policy, status, unsent, cluster, workload_of)
    for each in sorted(status.cooldowns, key=lambda each: each.until):
        if (workload := workload_of(each.owner_uid)) not in unearned:
            with suppress(ValueError):
                in_flight.cool_down(workload, Cooldown(policy, seconds_of(each.until)))
    for entry in status.in_flight:
        if entry.pod_uid not in unsent:
            with suppress(ValueError):
                owner_uid = owners.get(entry.owner_uid, entry.owner_uid)
                stand_in = _stand_in(entry, cluster.pods.get(entry.pod_uid), owner_uid)
                whose = policy, workload_of(entry.owner_uid), entry.pod_uid
                origin = *whose, entry.source, stand_in, entry.shape, entry.reason
                times = seconds_of(entry.started), seconds_of(entry.expires)
                in_flight.add(InFlightMove(*origin, *times, entry.detail or "", is_resumed=True))
    arrived = [pod for entry in status.in_flight for pod in cluster.pods_on(entry.to)]
    for pod in [*arrived, *pending.values()]:
        in_flight.pod_changed(pod)


def _unsent(status: RebalanceStatus, cluster: Cluster) -> set[str]:
    """Returns the UIDs of the victims whose evictions were never sent."""
    victims = (cluster.pods.get(entry.pod_uid) for entry in status.in_flight)
    return {victim.uid for victim in victims if victim and not victim.terminating}


def _unearned_cooldowns(
    policy: str,
    status: RebalanceStatus,
    unsent: set[str],
    cluster: Cluster,
    workload_of: Callable[[str], str],
) -> set[str]:
    """Returns the workloads whose cooldowns are only for evictions that were never sent.

    A move that has landed is listed without its owner. Where one workload can have two moves in a
    cycle, it may have been any owner's in its namespace.
    """
    rules = cluster.policies.rebalancing.get(policy)
    landed = {each.pod for each in status.moves} - {each.pod for each in status.in_flight}
    is_one_each = rules is not None and rules.limits.per_workload == 1
    in_doubt = set() if is_one_each else {pod.partition("/")[0] for pod in landed}
    earned = {
        workload_of(each.owner_uid)
        for each in status.in_flight
        if each.pod_uid not in unsent or each.pod.partition("/")[0] in in_doubt
    }
    return {workload_of(each.owner_uid) for each in status.in_flight} - earned


def _recorded_uid(owner_uid: str) -> str:
    """Returns the UID, or a digest of an odd one, since an owner reference may hold any text."""
    if len(owner_uid) <= _MAX_UID_CHARACTERS and owner_uid.isprintable():
        return owner_uid
    return _DIGEST + hashlib.sha256(owner_uid.encode(errors="replace")).hexdigest()


def _owners(
    status: RebalanceStatus, cluster: Cluster, pending: Mapping[str, Pod]
) -> dict[str, str]:
    """Returns the UIDs of the pods' owners by what is recorded for them, if any is a digest."""
    recorded = [each.owner_uid for each in status.in_flight]
    recorded += [each.owner_uid for each in status.cooldowns]
    if not any(uid.startswith(_DIGEST) for uid in recorded):
        return {}
    uids = {pod.owner_uid for pods in (cluster.pods, pending) for pod in pods.values()}
    uids |= set(map(cluster.workloads.top_owner, uids))
    return {_recorded_uid(uid): uid for uid in uids}


def _blocked(blocked: Blocked) -> dict[str, Any]:
    return {k: printable(text, _MAX_TEXT_CHARACTERS) for k, text in blocked._asdict().items()}


def _requests(pod: Pod) -> dict[str, str]:
    """Returns as many requests as an entry takes, with CPU and memory ahead of devices."""
    amounts = [(name, amount) for name, amount in own_requests(pod).items() if name != PODS]
    amounts.sort(key=lambda each: (is_extended(each[0]), each[0].startswith("hugepages-")))
    return {name: format_quantity(name, amount) for name, amount in amounts[:_MAX_REQUESTS]}


def _move(pod: Pod, source: str, to: str, reason: str) -> dict[str, Any]:
    return {"pod": str(pod), "from": source, "to": to, "reason": reason}


def _tracked(tracked: InFlightMove) -> dict[str, Any]:
    pod = tracked.stand_in
    return _move(pod, tracked.source, pod.node_name, tracked.reason) | {
        "detail": tracked.detail or None,
        "podUID": tracked.victim_uid,
        "ownerUID": _recorded_uid(pod.owner_uid),
        "shape": tracked.shape,
        "requests": _requests(pod),
        "priority": pod.priority,
        "started": timestamp_of(tracked.started),
        "expires": timestamp_of(tracked.expires),
    }


def _stand_in(entry: InFlightEntry, victim: Pod | None, owner_uid: str) -> Pod:
    """Rebuilds a move's stand-in. Once the victim is gone, only requests and priority are known."""
    namespace, _, name = entry.pod.partition("/")
    container = wire.Container(resources=wire.Resources(entry.requests))
    spec = wire.PodSpec(priority=entry.priority, containers=[container])
    pod = victim or with_devices_claimed(read_pod(wire.Pod(wire.Metadata(name, namespace), spec)))
    uid = stand_in_uid(entry.pod_uid)
    return structs.replace(pod, uid=uid, node_name=entry.to, owner_uid=owner_uid)
