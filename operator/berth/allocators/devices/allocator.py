"""Ties the devices, the claims, the filters and the writes together as one allocator."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import structs

from berth.allocators.devices.allowance import OutOfTime
from berth.allocators.devices.claims import Claims, chosen_devices
from berth.allocators.devices.completion import ClaimResolver, claim_name
from berth.allocators.devices.extended import extended_claim
from berth.allocators.devices.filters import DeviceFilters, requests_in
from berth.allocators.devices.matching import Matcher
from berth.allocators.devices.names import DeviceNames
from berth.allocators.devices.offers import Offers
from berth.allocators.devices.queue_limits import QueueLimits
from berth.allocators.devices.table import DeviceTable
from berth.allocators.protocol import (
    ClaimRelease,
    ClaimWrite,
    NotReady,
    Refusal,
    Requeue,
    Sent,
    worst,
)
from berth.cluster.indexes.rows import Mask, Vector
from berth.cluster.state import Cluster, Presence
from berth.filters.rejection import RequeueOn
from berth.model import kinds, limits
from berth.model.devices.claims import Allocated, Claim, ClaimKey, ClaimSpec
from berth.model.devices.pod_claims import EXTENDED
from berth.model.devices.slices import DeviceId, class_resource
from berth.model.kinds import Key, Kind
from berth.model.limits import past_limit
from berth.model.pod import RESOURCE_CLAIM, Allocation, ClaimRef, Pod

# An attempt whose selectors or searches take longer goes on when its namespace has its next turn.
_MAX_SECONDS_TO_PREPARE = 0.25


class DeviceAllocator:
    """Allocates ResourceClaims as kube-scheduler's DynamicResources plugin does."""

    kinds = (
        kinds.RESOURCE_CLAIMS,
        kinds.RESOURCE_SLICES,
        kinds.DEVICE_CLASSES,
        kinds.DEVICE_TAINT_RULES,
    )

    def __init__(self, cluster: Cluster) -> None:
        self._pacer = pacer = cluster.pacer
        self._table = table = DeviceTable(cluster.nodes, pacer)
        self._matcher = matcher = Matcher(table)
        self._claims = claims = Claims(table, cluster.quotas)
        names = DeviceNames(table, matcher, cluster.quotas, pacer)
        self.offers = Offers(table, matcher, names, pacer)
        self.completion = ClaimResolver(claims, matcher, names, self.offers, cluster.nodes)
        self._rules = rules = DeviceFilters(table, matcher, claims, self.offers, pacer)
        self._limits = QueueLimits(table, names, rules)
        self.stored = claims.allocations
        self._closes_shared_pools = False
        self.filters = [self._limits.past_limits, rules.unavailable_claims, rules.too_few_devices]

    def observe(self, kind: Kind, key: Key, value: Any) -> Requeue:
        match kind:
            case kinds.RESOURCE_CLAIMS:
                return self._observe_claim(key, value)
            case kinds.RESOURCE_SLICES:
                self._table.slices.set_slice(key.name, value)
            case kinds.DEVICE_CLASSES:
                self._matcher.set_class(key.name, value)
                self.completion.classes_changed = True
            case kinds.DEVICE_TAINT_RULES:
                self._matcher.set_rule(key.name, value)
        return Requeue(on=RequeueOn.DEVICES)

    def close_shared_pools(self, *, closes: bool) -> bool:
        """Leaves the pools that other schedulers use to them, or not. True if that is a change."""
        self._closes_shared_pools = closes
        wanted, closed = self.stored.pools_of_others.keys(), self._matcher.closed_pools
        if is_change := (wanted != closed if closes else bool(closed)):
            self._matcher.close_pools(frozenset(wanted if closes else ()))
        return is_change

    @property
    def unchecked_rivals(self) -> int:
        """For how many pods another scheduler may be choosing devices, with no room check."""
        return len(self.stored.about_to_allocate) if self._closes_shared_pools else 0

    def closed_pool_of(self, pod: Pod) -> str:
        """Names a pool that another scheduler has begun to use since the pod got devices there."""
        taken = self.stored.pools_of_others if self._closes_shared_pools else ()
        fresh = (each for _, each in chosen_devices(pod) if not each.is_stored)
        pools = (device[:2] for each in fresh for device in _taken_by(each))
        return next(("/".join(pool) for pool in pools if pool in taken), "")

    def admit(self, key: ClaimKey, claim: Claim | None) -> None:
        """Counts another scheduler's allocation until the watch shows it, or None ends that."""
        self.offers.are_wanted = True
        self._claims.set_admitted(key, claim)

    def admitted(self, key: ClaimKey) -> Claim | None:
        return self._claims[key].admitted

    def overused(self, allocated: Allocated) -> DeviceId | None:
        """Returns a device of a counted allocation of which too much is taken, if there is one."""
        self._table.sync()
        return next(self._table.overused(_taken_by(allocated), self._table.taken), None)

    def is_device_name(self, resource: str) -> bool:
        """Whether a Queue that names the resource counts the devices of some class by it."""
        matcher = self._matcher
        return bool(matcher.class_serving(resource)) or resource.endswith(class_resource(""))

    def prefilter(self, pod: Pod, cluster: Cluster) -> Refusal | None:
        if not pod.has_device_claims:
            return None
        return (
            self._rules.refusal_of_its_spec(pod)
            or self._rules.failing_selector(pod, cluster)
            or self._limits.refusal(pod, cluster)
        )

    def reserve(self, pod: Pod) -> Pod:
        """If the node has no devices for it, the pod gets none. Only a hold can end up so."""
        if not pod.has_device_claims or self._rules.refusal_of_its_spec(pod):
            return pod
        if (found := self._allocations(pod)) is None:
            return pod
        allocations = (
            Allocation(RESOURCE_CLAIM, claim_name(pod, ref), devices=allocated)
            for ref, allocated in found
        )
        pod = structs.replace(pod, allocations=(*pod.allocations, *allocations))
        return self.completion.charged_as_chosen(pod)

    def count(self, pod: Pod, sign: int, presence: Presence) -> None:
        self._claims.count(pod, sign, presence)

    def anticipate(self, *, begins: bool) -> None:
        self._claims.anticipate(begins=begins)

    def prebind(self, pod: Pod) -> list[ClaimWrite]:
        chosen = dict(chosen_devices(pod))
        return [
            self._write(pod, ref, name, chosen[name])
            for ref in pod.claims
            if ref.need and (name := claim_name(pod, ref)) in chosen
        ]

    def why_not_ready(self, pod: Pod, sent: Sent) -> NotReady | None:
        """The Binding waits for the watch, since a bound pod no longer counts its allocations."""
        chosen = dict(chosen_devices(pod))
        for ref in pod.claims:
            if ref.need and ref.need.entry != EXTENDED and claim_name(pod, ref) not in chosen:
                return NotReady(f"no devices were found for {ref.need.label}", is_final=True)
        if not_ready := worst(self._progress(pod, name) for name in chosen):
            return not_ready
        # The watch has shown these writes, and so all that another scheduler made before them.
        fresh = (d for each in chosen.values() if not each.is_stored for d in _taken_by(each))
        if device := next(self.stored.overused_among(fresh), None):
            return NotReady(f"device {'/'.join(device)} has gone to another claim", is_final=True)
        return None

    def prepare(self, pods: Iterable[Pod]) -> bool:
        """Runs the selectors and searches that these pods need, for a while. True if it is done."""
        if not self._claims.keys_of:
            return True
        until = self._pacer.spent + _MAX_SECONDS_TO_PREPARE

        def tick() -> None:
            self._pacer.checkpoint()
            if self._pacer.spent > until:
                raise OutOfTime

        variants = self._variants(pods)
        try:
            for specs in () if _too_varied(variants) else variants:
                self._rules.fit(specs, tick).prepare(tick)
        except OutOfTime:
            return False
        return True

    def too_varied(self, members: Iterable[Pod]) -> str:
        """Returns the limit that a gang's claims are past together, if any."""
        return _too_varied(self._variants(members))

    def preferred(self, pod: Pod, feasible: Mask) -> Mask:
        """Returns the feasible nodes that give the earliest of the pod's alternatives."""
        ranks = np.zeros(len(feasible))
        for nodes, _, specs in self._rules.unallocated(pod):
            has_choice = any(len(request) > 1 for spec in specs for request in spec.requests)
            if has_choice and (fit := self._rules.known_fit(specs)):
                ranks += nodes * fit.ranks(self._pacer.checkpoint)
        best: Mask = feasible & (ranks == ranks.min(where=feasible, initial=np.inf))
        return best

    def copies(self, pod: Pod, *, if_all_were_free: bool) -> Vector:
        """Returns how many pods like this one each node has devices for, at most."""
        copies = np.full(len(self._table.nodes.rows), np.inf)
        for nodes, refs, specs in self._variants_of(pod):
            # Such pods would share a claim that has a name, and each get the others anew.
            own = tuple(spec for ref, spec in zip(refs, specs, strict=True) if not ref.name)
            if fit := self._rules.known_fit(own):
                copies = np.where(nodes, fit.copies(if_all_were_free=if_all_were_free), copies)
        return copies

    def leftovers(
        self, pods: Iterable[Pod], pending: Mapping[str, Pod], *, is_hindered: bool
    ) -> list[ClaimRelease]:
        """Returns what must be cleared so that waiting pods keep no devices, as after a crash.

        An allocation that is reserved for nobody may be meant, and goes only if it is in the way.
        In a namespace with a Queue, it is in the way of any pod that lacks devices.
        """
        claims, releases = self._claims, []
        keys = {key for pod in self._pacer.paced(pods) for key in claims.keys_of.get(pod.uid, ())}
        for key in self._pacer.paced(sorted(keys)):
            state = claims[key]
            if (claim := state.stored) is None or not (claim.allocated or claim.is_extended):
                continue
            uids = [claim.owner_uid] if claim.is_extended else claim.reserved_for
            waiting = [pending[uid] for uid in uids if uid in pending and uid not in claims.placed]
            is_in_the_way = (
                not uids
                and not claims.keepers(state)
                and (is_hindered or claim.owner_uid in pending)
            )
            if waiting or is_in_the_way:
                releases.append(ClaimRelease(Key(*key, claim.uid), waiting, claim.is_extended))
        if is_hindered and keys:
            hoarded = (each for each in self._pacer.paced(claims.hoarded()) if each[0] not in keys)
            releases += (ClaimRelease(Key(*key, claim.uid), [], False) for key, claim in hoarded)
        return releases

    def _variants_of(
        self, pod: Pod
    ) -> Iterator[tuple[Mask, list[ClaimRef], tuple[ClaimSpec, ...]]]:
        if pod.has_device_claims and not self._rules.refusal_of_its_spec(pod):
            yield from self._rules.unallocated(pod)

    def _variants(self, pods: Iterable[Pod]) -> Collection[tuple[ClaimSpec, ...]]:
        claiming = (pod for pod in self._pacer.paced(pods) if pod.has_device_claims)
        distinct = {(pod.claims, pod.demand.extended): pod for pod in claiming}
        each_pod = map(self._variants_of, self._pacer.paced(distinct.values()))
        return dict.fromkeys(specs for variants in each_pod for _, _, specs in variants)

    def _allocations(self, pod: Pod) -> list[tuple[ClaimRef, Allocated]] | None:
        found = [
            (ref, allocated)
            for ref in pod.claims
            if ref.need and ref.need.spec and (allocated := self._rules.allocation_of(pod, ref))
        ]
        row = self._table.nodes.rows.by_name[pod.node_name]
        for nodes, refs, specs in self._rules.unallocated(pod):
            if nodes[row]:
                fit = self._rules.known_fit(specs)
                if fit is None or (new := fit.allocate(row)) is None:
                    return None
                found += zip(refs, new, strict=True)
        return found

    def _write(self, pod: Pod, ref: ClaimRef, name: str, allocated: Allocated) -> ClaimWrite:
        assert ref.need is not None
        spec, mappings = ref.need.spec, None
        if spec is None:
            spec, mappings = extended_claim(pod, self._rules.classes_on(pod))
        stored = self._claims[pod.namespace, name].stored
        key = Key(pod.namespace, name, stored.uid if stored and mappings is None else "")
        classes = (self._matcher.classes.get(ask.class_name) for ask in spec.asks)
        config = {each.name: each.config for each in classes if each}
        return ClaimWrite(key, [pod], allocated, spec, config, mappings)

    def _progress(self, pod: Pod, name: str) -> NotReady | None:
        claim = self._claims[pod.namespace, name].stored
        if claim and claim.allocated and pod.uid in claim.reserved_for:
            return None
        return NotReady(f"claim {name} has not been seen reserved")

    def _observe_claim(self, key: Key, new: Claim | None) -> Requeue:
        name = key.namespace, key.name
        old = self._claims[name].stored
        self.offers.are_wanted = True
        self._claims.set_claim(name, new)
        self.completion.claim_changed(name, old, new)
        if not any(each and (each.allocated or each.is_extended) for each in (old, new)):
            return Requeue()
        has_freed = old and (not new or (old.allocated and _is_given_up(old, new)))
        return Requeue([(RESOURCE_CLAIM, *name)], RequeueOn.CLAIMS if has_freed else RequeueOn.NONE)


def devices_of(cluster: Cluster) -> DeviceAllocator:
    return next(each for each in cluster.allocators if isinstance(each, DeviceAllocator))


def _taken_by(allocated: Allocated) -> list[DeviceId]:
    return [each.device for each in allocated.results if not each.is_admin]


def _is_given_up(old: Claim, new: Claim) -> bool:
    return old.allocated != new.allocated or bool(old.reserved_for and not new.reserved_for)


def _too_varied(variants: Collection[Sequence[ClaimSpec]]) -> str:
    selectors = {s for specs in variants for spec in specs for a in spec.asks for s in a.selectors}
    gang, requests = "the gang", sum(map(requests_in, variants))
    return (
        past_limit(gang, len(variants), "kinds of claims", limits.MAX_CLAIM_VARIANTS)
        or past_limit(gang, len(selectors), "device selectors", limits.MAX_DEVICE_SELECTORS)
        or past_limit(
            gang, requests, "distinct requests for devices", limits.MAX_GANG_DEVICE_REQUESTS
        )
    )
