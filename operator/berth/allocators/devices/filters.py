"""The hard rules about a pod's ResourceClaims, in kube-scheduler's words where it has some."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from berth.allocators.devices.allowance import Allowance, OutOfTime
from berth.allocators.devices.cel.errors import ReadsList
from berth.allocators.devices.claims import Claims, ClaimState
from berth.allocators.devices.completion import claim_name
from berth.allocators.devices.extended import extended_claim
from berth.allocators.devices.fit import GAVE_UP, NO_DEVICES, Fit
from berth.allocators.devices.matching import Failure, Matcher, Tick
from berth.allocators.devices.messages import Shortage
from berth.allocators.devices.offers import Offers
from berth.allocators.devices.search import Option, TooHard
from berth.allocators.devices.table import DeviceTable
from berth.allocators.protocol import Refusal
from berth.cluster.indexes.caches import Lru
from berth.cluster.indexes.rows import Mask
from berth.cluster.pacing import Pacer
from berth.cluster.state import Cluster, Presence
from berth.filters import eligible
from berth.filters.rejection import Rejection, RequeueOn, Shortfall
from berth.model import limits
from berth.model.devices.claims import MAX_RESERVATIONS, MAX_RESULTS, Allocated, Ask, ClaimSpec
from berth.model.devices.pod_claims import EXTENDED
from berth.model.limits import past_limit
from berth.model.pod import ClaimRef, Pod

_CANNOT_ALLOCATE = "cannot allocate all claims"
_NOT_AVAILABLE = "resourceclaim not available on the node"
_TIMED_OUT = "timed out trying to allocate devices"
# For all the checks of victims in one search for them.
_MAX_STEPS_FOR_VICTIMS = 1_000_000
# Each set of nodes that serves other resources needs a claim of its own.
_MAX_EXTENDED_RESOURCES = 4
# With this, Lru keeps the masks of twice as many requests as one gang may have.
_BYTES_PER_REQUEST = 2**19 // limits.MAX_GANG_DEVICE_REQUESTS


class Unallocated(NamedTuple):
    """The claims that need devices on some nodes. Only extended resources make nodes differ."""

    nodes: Mask
    refs: list[ClaimRef]
    specs: tuple[ClaimSpec, ...]


class DeviceFilters:
    def __init__(
        self, table: DeviceTable, matcher: Matcher, claims: Claims, offers: Offers, pacer: Pacer
    ) -> None:
        self._allowance = Allowance(pacer)
        self._table = table
        self._matcher = matcher
        self._claims = claims
        self._offers = offers
        self._fits: Lru[tuple[ClaimSpec, ...], Fit] = Lru(
            2 * limits.MAX_CLAIM_VARIANTS,
            size_of=lambda specs: _BYTES_PER_REQUEST * requests_in(specs),
        )

    def allocation_of(self, pod: Pod, ref: ClaimRef) -> Allocated | None:
        """Returns what the pod would share, or None if the claim is to get devices anew."""
        if not ref.name:
            return None
        state = self._claims[pod.namespace, ref.name]
        # The replacement of a placed pod comes before the claim is cleared, and finds it as it is.
        stored = state.stored.allocated if state.stored and pod.arrived else None
        return stored or state.allocated or state.held

    def unallocated(self, pod: Pod) -> Iterator[Unallocated]:
        fresh = [ref for ref in pod.claims if ref.need and not self.allocation_of(pod, ref)]
        own = [(ref, ref.need.spec) for ref in fresh if ref.need and ref.need.spec]
        refs, specs = [ref for ref, _ in own], tuple(spec for _, spec in own)
        extended = [ref for ref in fresh if ref.need and ref.need.entry == EXTENDED]
        for nodes, classes in self._serving(pod) if extended else [(self._table.nodes.present, {})]:
            if classes:
                spec = extended_claim(pod, classes).spec
                yield Unallocated(nodes, [*refs, *extended], (*specs, spec))
            elif refs:
                yield Unallocated(nodes, refs, specs)

    def classes_on(self, pod: Pod) -> dict[str, str]:
        """Returns the classes that serve a placed pod's extended resources on its node."""
        served = self._offers.served
        resources = (k for k in self._served_resources(pod) if served.get(k, pod.node_name))
        return {each: self._matcher.class_serving(each) for each in resources}

    def fit(self, specs: tuple[ClaimSpec, ...], tick: Tick) -> Fit:
        self._table.sync()
        fit = self._fits.get(specs, lambda: Fit(specs, self._table, self._matcher))
        fit.sync(tick)
        return fit

    def known_fit(self, specs: tuple[ClaimSpec, ...]) -> Fit | None:
        """Returns None if the selectors have not been run yet, and there is no time for that."""
        try:
            return self.fit(specs, self._allowance.ticker())
        except OutOfTime:
            return None

    def refusal_of_its_spec(self, pod: Pod) -> Refusal | None:
        """Returns what is wrong with the claims that takes no look at any device to tell."""
        for need in filter(None, (ref.need for ref in pod.claims)):
            if need.problem:
                return Refusal(need.problem, need.reason)
        if pod.demand.extended and (count := len(self._served_resources(pod))):
            what = "extended resources that DeviceClasses serve"
            if problem := past_limit("the pod", count, what, _MAX_EXTENDED_RESOURCES):
                return Refusal(problem, "LimitExceeded")
        refusals = (self._refusal_of(*each[1:]) for each in self.unallocated(pod))
        return next(filter(None, refusals), None)

    def failing_selector(self, pod: Pod, cluster: Cluster) -> Refusal | None:
        """A selector that fails for a device on a node that the pod may use keeps it waiting."""
        tick = cluster.pacer.checkpoint
        for resource in self._served_resources(pod):
            if not cluster.nodes.allocatable[resource].any():
                ask = Ask(resource, self._matcher.class_serving(resource), 1)
                if failure := self._matcher.too_costly(ask, tick):
                    message = f"request for {resource}: {failure.message}"
                    return Refusal(message, failure.reason, RequeueOn.DEVICES)
        for nodes, refs, specs in self.unallocated(pod):
            fit = self.known_fit(specs)
            for option in (each for options in fit.requests for each in options) if fit else ():
                if failure := self._failure_of(option, pod, nodes, cluster):
                    who = f"{_labels(refs)[option.claim]}, request {option.ask.name}"
                    return Refusal(f"{who}: {failure.message}", failure.reason, RequeueOn.DEVICES)
        return None

    def unavailable_claims(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        """Nodes that do not reach an allocated claim, and all if the pod may not share it."""
        for ref in pod.claims:
            if ref.need and (allocated := self.allocation_of(pod, ref)):
                state, label = self._claims[pod.namespace, ref.name], ref.need.label
                if cause := self._why_not_shared(pod, state, allocated, cluster):
                    yield Rejection(
                        cluster.nodes.present,
                        f"{label} {cause}",
                        RequeueOn.CLAIMS,
                        has_own_subject=True,
                    )
                outside = ~self._table.nodes_in(allocated.reach)
                where = f"on {allocated.reach.node}" if allocated.reach.node else "elsewhere"
                detail = partial(_constant, f"The devices of {label} are {where}.")
                yield Rejection(
                    outside, _NOT_AVAILABLE, RequeueOn.CLAIMS, detail=detail, has_own_subject=True
                )

    def too_few_devices(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        """Nodes on which the claims that have no devices yet cannot all get theirs."""
        tick = cluster.pacer.checkpoint
        for nodes, refs, specs in self.unallocated(pod):
            if (fit := self.known_fit(specs)) is None:
                yield Rejection(nodes, _TIMED_OUT, RequeueOn.CLAIMS | RequeueOn.DEVICES)
                continue
            ranks = fit.ranks(tick)
            if (
                not (lacking := nodes & (ranks == NO_DEVICES)).any()
                and ranks.min(initial=0) > GAVE_UP
            ):
                continue
            detail = partial(self._detail, fit, refs, tick)
            never = lacking & (fit.lasting_shortage > 0)
            excess = np.where(lacking & ~never, np.maximum(fit.missing(), 1), 0.0)
            exact = _VictimCheck(pod, fit, self._claims, tick).suffices
            shortfall = Shortfall(excess, _devices_of, suffices=exact)
            lifted_by = RequeueOn.ROOM | RequeueOn.CLAIMS | RequeueOn.DEVICES
            yield Rejection(excess > 0, _CANNOT_ALLOCATE, lifted_by, shortfall, detail)
            yield Rejection(never, _CANNOT_ALLOCATE, RequeueOn.DEVICES, detail=detail)
            yield Rejection(nodes & (ranks == GAVE_UP), _TIMED_OUT, lifted_by & ~RequeueOn.ROOM)

    def _failure_of(
        self, option: Option, pod: Pod, nodes: Mask, cluster: Cluster
    ) -> Failure | None:
        table, matcher = self._table, self._matcher
        if failure := matcher.too_costly(option.ask, cluster.pacer.checkpoint):
            return failure
        _, usable, failed = option.candidates
        lists = {c.attribute: usable & matcher.with_list(c.attribute) for c in option.constraints}
        if (failed := reduce(or_, lists.values(), failed)).any():
            failed = failed & table.in_reach_of(nodes & eligible(pod, cluster))
        if not failed.any():
            return None
        slot = min(np.flatnonzero(failed).tolist(), key=lambda each: table.device(each).id)
        if attribute := next((name for name, devices in lists.items() if devices[slot]), ""):
            failure = Failure(f"a constraint: {ReadsList(attribute)}", ReadsList.reason)
        else:
            failure = matcher.failure_on(option.ask, slot)
        where = f"(device {'/'.join(table.device(slot).id)})"
        return failure._replace(message=f"{failure.message} {where}")

    def _detail(self, fit: Fit, refs: list[ClaimRef], tick: Tick, nodes: Mask) -> str:
        return Shortage(self._table, self._matcher, nodes, tick).of(fit, _labels(refs))

    def _served_resources(self, pod: Pod) -> list[str]:
        resources = {each.resource for each in pod.demand.extended}
        return sorted(filter(self._matcher.class_serving, resources))

    def _serving(self, pod: Pod) -> list[tuple[Mask, dict[str, str]]]:
        """Splits the nodes by which of the pod's extended resources devices serve there."""
        groups = [(self._table.nodes.present, dict[str, str]())]
        for resource in self._served_resources(pod)[:_MAX_EXTENDED_RESOURCES]:
            served = self._offers.served[resource] > 0
            its_class = {resource: self._matcher.class_serving(resource)}
            halves = (
                half
                for nodes, classes in groups
                for half in ((nodes & ~served, classes), (nodes & served, classes | its_class))
            )
            groups = [each for each in halves if each[0].any()]
        return groups

    def _refusal_of(self, refs: list[ClaimRef], specs: tuple[ClaimSpec, ...]) -> Refusal | None:
        asks = [ask for spec in specs for ask in spec.asks]
        for label, spec in zip(_labels(refs), specs, strict=True):
            count = sum(min(ask.count for ask in request) for request in spec.requests)
            if count > MAX_RESULTS:
                exceeds = f"{count} exceeds the claim limit of {MAX_RESULTS}"
                return Refusal(f"{label}: number of requested devices {exceeds}", "InvalidSpec")
            for ask in spec.asks:
                if ask.class_name not in self._matcher.classes:
                    missing = f"request {ask.name}: device class {ask.class_name} does not exist"
                    return Refusal(f"{label}, {missing}", requeue_on=RequeueOn.DEVICES)
        most = sum(
            min(
                sum(max(a.count or MAX_RESULTS for a in each) for each in spec.requests),
                MAX_RESULTS,
            )
            for spec in specs
        )
        selectors, field = {each for ask in asks for each in ask.selectors}, "the pod"
        problem = (
            past_limit(field, len(asks), "requests for devices", limits.MAX_DEVICE_REQUESTS)
            or past_limit(field, most, "devices in its claims", limits.MAX_DEVICES)
            or past_limit(field, len(selectors), "device selectors", limits.MAX_DEVICE_SELECTORS)
        )
        return Refusal(problem, "LimitExceeded") if problem else None

    def _why_not_shared(
        self, pod: Pod, state: ClaimState, allocated: Allocated, cluster: Cluster
    ) -> str:
        if state.allocated is None and not pod.arrived:
            return "is in the process of being allocated"
        if len(consumers := state.consumers) >= MAX_RESERVATIONS and pod.uid not in consumers:
            return f"is already reserved for {MAX_RESERVATIONS} pods"
        # One more pod would keep the devices that its last pods were evicted for.
        held_in = self._claims.held_in
        if allocated.is_stored and any(each.device[:2] in held_in for each in allocated.results):
            keepers = [cluster.pods.get(uid) for uid in self._claims.keepers(state)]
            is_ending = all(each and cluster.is_leaving(each) for each in keepers)
            if consumers and is_ending and not state.choices:
                return "is giving its devices up to another pod"
        return ""


class _VictimCheck:
    """Tells whether the claims could be allocated on a node if some of its pods were gone."""

    def __init__(self, pod: Pod, fit: Fit, claims: Claims, tick: Tick) -> None:
        self._own = {ref.name for ref in pod.claims if ref.need and ref.name}
        self._namespace = pod.namespace
        self._fit = fit
        self._tick = tick
        self._claims = claims
        self._answers: dict[tuple[int, frozenset[str]], bool] = {}
        self._steps = 0

    def suffices(self, row: int, gone: Sequence[Pod]) -> bool:
        # The pod would keep a claim that it shares with a victim.
        pods = [each for each in gone if each.demand.devices and not self._shares_with(each)]
        key = row, frozenset(each.uid for each in pods)
        if key not in self._answers:
            self._tick()
            self._answers[key] = self._steps < _MAX_STEPS_FOR_VICTIMS and self._try(row, pods)
        return self._answers[key]

    def _shares_with(self, other: Pod) -> bool:
        names = (claim_name(other, ref) for ref in other.claims if ref.need)
        return other.namespace == self._namespace and not self._own.isdisjoint(names)

    def _try(self, row: int, pods: list[Pod]) -> bool:
        for pod in pods:
            self._claims.count(pod, -1, Presence.TRIAL)
        search = self._fit.search(row)
        try:
            return search.run() is not None
        except TooHard:
            return False
        finally:
            self._steps += search.steps
            for pod in pods:
                self._claims.count(pod, +1, Presence.TRIAL)


def requests_in(specs: Sequence[ClaimSpec]) -> int:
    return sum(len(request) for spec in specs for request in spec.requests)


def _devices_of(pod: Pod) -> int:
    return sum(count for _, count in pod.demand.devices)


def _labels(refs: list[ClaimRef]) -> list[str]:
    return [ref.need.label for ref in refs if ref.need]


def _constant(text: str, _: Mask) -> str:
    return text
