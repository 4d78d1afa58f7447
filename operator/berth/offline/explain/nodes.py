"""Why a waiter's pod has no node, node by node and filter by filter."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from msgspec import structs

from berth.cluster.indexes.rows import Mask
from berth.cluster.scarcity import scarce_resources
from berth.cluster.state import Cluster
from berth.filters.rejection import Rejection
from berth.model.pod import Pod
from berth.model.quantity import format_quantity
from berth.offline.explain.breakdown import Stage, funnel
from berth.offline.input.document import Json
from berth.planner.diagnosis.causes import Miss
from berth.planner.feasibility import Misses, passing_nodes
from berth.planner.holds import ABOVE_ALL, Requester
from berth.planner.scheduler import Scheduler

_MISSES_SHOWN = 5
_MISSES_TRIED = 25
_HELD = "node(s) had their free room held"
_TAKEN = "node(s) would be taken by its other members"


class NodeAccount:
    """A node's figures leave out holds and the gang's own members, which are causes apart."""

    def __init__(
        self,
        scheduler: Scheduler,
        requester: Requester,
        pod: Pod,
        outside: Rejection | None,
        members: Sequence[Pod] = (),
    ) -> None:
        """`members` are the pods of its gang that were given nodes before it."""
        self._cluster = cluster = scheduler.cluster
        with _without_their_requests(members, cluster):
            with scheduler.seen_by(ABOVE_ALL):
                misses = Misses(pod, cluster, outside)
                self._details = [
                    e for stage in funnel(pod, cluster, outside) for e in stage.details
                ]
                self.nearest = misses.nearest(_MISSES_TRIED)
                fitting = _passing(pod, cluster, outside)
            with scheduler.seen_by(requester):
                unheld = fitting & _passing(pod, cluster, outside)
        with scheduler.seen_by(requester), cluster.trial() as trial:
            trial.restore(members)
            self._stages, beside = funnel(pod, cluster, outside), Misses(pod, cluster, outside)
            crowded = [beside.of(each.node) for each in self.nearest]
        self._eligible, self._held = misses.eligible, fitting & ~unheld
        self._taken = unheld & bool(members)
        self._scarce, self._having = _scarce_resource(pod, cluster)
        self.nearest = list(map(self._with_cause, self.nearest, crowded))

    @property
    def is_taken_by_members(self) -> bool:
        return bool(self._taken.any())

    @property
    def summary(self) -> str:
        first, suited = self.nearest[0], _count(self._eligible & self._having)
        nodes = f"{_count(self._having)} node(s){f' with {self._scarce}' * bool(self._scarce)}"
        count = f"{suited} of {nodes} {'is' if suited == 1 else 'are'} eligible"
        if self.is_taken_by_members or self._held.any():
            taken, held = _count(self._taken), _count(self._held)
            sentences = [f"Its other members would take the {taken} node(s) that fit it."]
            return " ".join(
                sentences * bool(taken)
                + [f"It would fit {held} node(s) whose free room is held."] * bool(held)
            )
        if not suited:
            words = f"None of the {nodes} is eligible. The nearest, {first.node}, {first.lack}."
        elif not first.lack:
            return f"{count}, and {first.node} fits it now."
        elif 1 < suited <= len(self.nearest) and all(
            each.lack == first.lack for each in self.nearest[:suited]
        ):
            words = f"{count}, and each {first.lack}."
        else:
            words = f"{count}. The nearest, {first.node}, {first.lack}."
        return " ".join([words, *self._details])

    def as_json(self) -> Json:
        shown = _count(self._eligible & self._having) or _count(self._having)
        return {
            "nodes": len(self._cluster.nodes),
            "eligible": _count(self._eligible),
            "funnel": list(map(self._stage, self._stages)),
            "nearestMisses": [
                {
                    "node": each.node,
                    "short": {k: format_quantity(k, v) for k, v in each.short},
                    "causes": list(each.causes),
                    "words": _words(each),
                }
                for each in self.nearest[: min(_MISSES_SHOWN, shown)]
            ],
        }

    def _stage(self, stage: Stage) -> Json:
        among = {"held": self._held, "takenByMembers": self._taken}
        counts = {name: _count(nodes & stage.turned_away) for name, nodes in among.items()}
        figures = {"reasons": stage.reasons, "remaining": stage.remaining}
        return figures | {name: count for name, count in counts.items() if count}

    def _with_cause(self, miss: Miss, beside_members: Miss) -> Miss:
        row = self._cluster.rows.by_name[miss.node]
        if self._held[row]:
            return miss._replace(causes=(_HELD,), is_held=True)
        if self._taken[row]:
            # It is short only of what other pods could give up.
            used = self._cluster.requested
            short = tuple((k, v) for k, v in beside_members.short if used[k][row] >= v)
            return miss._replace(short=short, causes=(_TAKEN,))
        return miss


def _words(miss: Miss) -> str:
    if _TAKEN not in miss.causes:
        return miss.lack
    return _TAKEN.removeprefix("node(s) ") + (miss.lack and f", and then {miss.lack}")


@contextmanager
def _without_their_requests(members: Sequence[Pod], cluster: Cluster) -> Iterator[None]:
    """The members still attract and repel, since the pod's rules may be about them."""
    with cluster.trial() as trial:
        for pod in members:
            demand = structs.replace(
                pod.demand, requests=(), ports=(), devices=(), aliases=(), shared=()
            )
            trial.set(pod.uid, structs.replace(pod, demand=demand, claims=(), allocations=()))
        yield


def _passing(pod: Pod, cluster: Cluster, outside: Rejection | None) -> Mask:
    passing = passing_nodes(pod, cluster, outside)
    return np.zeros(len(cluster.rows), np.bool_) if passing is None else passing


def _count(nodes: Mask) -> int:
    return int(np.count_nonzero(nodes))


def _scarce_resource(pod: Pod, cluster: Cluster) -> tuple[str, Mask]:
    """Returns the pod's resources and devices that only some nodes have, and those nodes."""
    everywhere = having = cluster.nodes.present
    scarce = []
    for name, has in scarce_resources(pod, cluster).items():
        if not has[everywhere].all():
            scarce.append(name)
            having = having & has
    return (" and ".join(scarce), having) if having.any() else ("", everywhere)
