"""One attempt to place a claim. `Attempts.make` shows the order of all that is tried."""

from functools import partial
from typing import NamedTuple

from berth.cluster.state import Cluster
from berth.filters.rejection import Obstacle
from berth.model.pod import Pod
from berth.planner.claim import Claim
from berth.planner.decisions import Evict
from berth.planner.explain.misses import Misses
from berth.planner.feasibility import NoFit, feasible_nodes, fits_on, refusal
from berth.planner.gangs.arranger import Arranger
from berth.planner.gangs.search import find_layout
from berth.planner.gangs.verdicts import shortfall
from berth.planner.holds import Holds, Purpose
from berth.planner.parking import Interest
from berth.planner.placement import Placer
from berth.planner.preemption import Preemption
from berth.planner.reservation import Reserver


class Setback(NamedTuple):
    verdict: NoFit
    interest: Interest
    plan: Evict | None
    is_nominated: bool
    work: int


class Attempts:
    def __init__(
        self,
        cluster: Cluster,
        holds: Holds,
        placer: Placer,
        preemption: Preemption,
        reserver: Reserver,
    ) -> None:
        self._cluster = cluster
        self._holds = holds
        self._placer = placer
        self._preemption = preemption
        self._reserver = reserver

    def make(self, claim: Claim, now: float) -> list[Pod] | Setback:
        """Returns the members on their nodes, if they can start now."""
        holds = self._holds
        arranger = Arranger(self._cluster, claim) if _needs_arranging(claim) else None

        if nominees := holds.nominees(claim.members) if holds else []:
            holds.enforce(claim.claimant(borrows=True))  # pods were evicted for this room
            if placed := self._on_nominated_nodes(nominees, arranger):
                return placed
            if not self._preemption.will_fit(claim, arranger, nominees, now):
                for pod in nominees:
                    holds.drop(Purpose.NOMINATION, pod.uid)
                nominees = []

        borrows = self._reserver.lends_to(claim, now)
        if holds:
            holds.enforce(claim.claimant(borrows=borrows))
        found = self._in_free_room(claim, arranger)
        if not isinstance(found, NoFit):
            return found
        if not claim.is_minimum and not borrows and Obstacle.ROOM in found.obstacles:
            found = self._noting_reservation(found, claim.members[0])
        return self._setback(claim, arranger, found, nominees, now)

    def _on_nominated_nodes(self, nominees: list[Pod], arranger: Arranger | None) -> list[Pod]:
        if arranger:
            return arranger.confirmed(nominees) or []
        return nominees if fits_on(nominees[0], self._cluster) else []

    def _in_free_room(self, claim: Claim, arranger: Arranger | None) -> list[Pod] | NoFit:
        scoring = self._cluster.policies.treatment(claim.lead.identity).scoring
        if arranger:
            layout = find_layout(arranger, partial(self._placer.best, scoring=scoring))
            return layout.placed if layout.is_complete else shortfall(claim, layout)
        (pod,) = claim.members
        feasible = feasible_nodes(pod, self._cluster)
        if isinstance(feasible, NoFit):
            return _with_nearest_miss(feasible, pod, self._cluster)
        return [pod.on(self._placer.best(pod, feasible, scoring))]

    def _noting_reservation(self, verdict: NoFit, pod: Pod) -> NoFit:
        reservation = self._reserver.current
        if reservation is None or not self._reserver.keeps_out(pod):
            return verdict
        return verdict.adding(f"Free room is held for {reservation.gang}.", Obstacle.PROTECTION)

    def _setback(
        self,
        claim: Claim,
        arranger: Arranger | None,
        verdict: NoFit,
        nominees: list[Pod],
        now: float,
    ) -> Setback:
        plan, displaces = None, False
        if not nominees:
            outcome = self._preemption.plan(claim, arranger, now)
            if isinstance(outcome, Evict):
                plan, nominees = outcome, outcome.nominees
            else:
                note = outcome.note and f"preemption: {outcome.note}"
                verdict, displaces = verdict.adding(note, outcome.obstacles), outcome.may_displace
        if nominees:
            nodes = {pod.node_name for pod in nominees}
            where = nominees[0].node_name if len(nodes) == 1 else f"{len(nodes)} nodes"
            verdict = verdict.adding(f"Waiting for pods to leave {where}.")
        examples = [shape[0] for shape in arranger.shapes] if arranger else claim.members
        interest = Interest(
            verdict.obstacles, examples, claim.priority, displaces, bool(claim.min_resources)
        )
        return Setback(verdict, interest, plan, bool(nominees), arranger.work if arranger else 0)


def _needs_arranging(claim: Claim) -> bool:
    group = claim.gang.group if claim.gang else None
    return claim.is_minimum or bool(group and (group.required or group.preferred))


def _with_nearest_miss(verdict: NoFit, pod: Pod, cluster: Cluster) -> NoFit:
    if refusal(pod, cluster):
        return verdict
    (miss,) = Misses(pod, cluster).nearest(1)
    return verdict.adding(f"The nearest, {miss.node}, {miss.lack}.")
