"""What a policy's status keeps of rebalancing, and how that is taken up again after a restart."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import structs

from berth.cluster.state import Cluster
from berth.model import wire
from berth.model.instants import seconds_of, timestamp_of
from berth.model.pod import Pod, read_pod
from berth.model.quantity import PODS, spelt
from berth.model.rebalance_resource import MOST_BLOCKED, InFlightEntry, RebalanceStatus
from berth.planner.rebalance.flights import Cooldown, Flight, Flights
from berth.planner.rebalance.move import Blocked, Move, stand_in_uid


class Outcome(NamedTuple):
    """Of one cycle."""

    moves: Sequence[Move] = ()
    blocked: Sequence[Blocked] = ()


def record(
    policy: str, outcome: Outcome, flights: Flights, settling: Sequence[str]
) -> RebalanceStatus:
    return RebalanceStatus.model_validate(
        {
            "moves": [_move(m.pod, m.pod.node_name, m.to, m.reason) for m in outcome.moves],
            "blocked": [each._asdict() for each in outcome.blocked[:MOST_BLOCKED]],
            "inFlight": [_flight(f) for f in flights if f.policy == policy and not f.has_landed],
            "cooldowns": [
                {"ownerUID": owner_uid, "until": timestamp_of(math.ceil(each.until))}
                for owner_uid, each in flights.cooldowns.items()
                if each.policy == policy
            ],
            "settling": [{"node": name} for name in settling],
        }
    )


def resume(
    policy: str,
    status: RebalanceStatus,
    flights: Flights,
    cluster: Cluster,
    pending: Mapping[str, Pod],
) -> None:
    for each in status.cooldowns:
        flights.cool_down(each.owner_uid, Cooldown(policy, seconds_of(each.until)))
    for entry in status.in_flight:
        victim = cluster.pods.get(entry.pod_uid)
        if victim and not victim.terminating:  # the eviction was never sent
            flights.cooldowns.pop(entry.owner_uid, None)
            continue
        times = seconds_of(entry.started), seconds_of(entry.expires)
        origin = policy, entry.pod_uid, entry.source
        flights.add(
            Flight(
                *origin,
                _stand_in(entry, victim),
                entry.shape,
                entry.reason,
                *times,
                is_resumed=True,
            )
        )
    arrived = [pod for entry in status.in_flight for pod in cluster.pods_on(entry.to)]
    for pod in [*arrived, *pending.values()]:
        flights.pod_changed(pod)


def _move(pod: Pod, source: str, to: str, reason: str) -> dict[str, Any]:
    return {"pod": str(pod), "from": source, "to": to, "reason": reason}


def _flight(flight: Flight) -> dict[str, Any]:
    pod = flight.stand_in
    return _move(pod, flight.source, pod.node_name, flight.reason) | {
        "podUID": flight.victim_uid,
        "ownerUID": pod.owner_uid,
        "shape": flight.shape,
        "requests": {k: spelt(k, amount) for k, amount in pod.demand.requests if k != PODS},
        "priority": pod.priority,
        "started": timestamp_of(flight.started),
        "expires": timestamp_of(flight.expires),
    }


def _stand_in(entry: InFlightEntry, victim: Pod | None) -> Pod:
    """Once the victim is gone, only its resources are known."""
    namespace, _, name = entry.pod.partition("/")
    container = wire.Container(resources=wire.Resources(entry.requests))
    spec = wire.PodSpec(priority=entry.priority, containers=[container])
    pod = victim or read_pod(wire.Pod(wire.Metadata(name, namespace), spec))
    uid = stand_in_uid(entry.pod_uid)
    return structs.replace(pod, uid=uid, node_name=entry.to, owner_uid=entry.owner_uid)
