"""Gives each pod what its claims ask for, and what its Queue pays for them.

Claims and classes can be seen after the pod, or change, and then the pod is completed anew.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from msgspec import structs

from berth.allocators.devices.claims import Claims, chosen_devices
from berth.allocators.devices.extended import extended_claim, extended_claim_name
from berth.allocators.devices.matching import Matcher
from berth.allocators.devices.names import Charge, DeviceNames
from berth.allocators.devices.offers import Offers
from berth.cluster.nodes import Nodes
from berth.model.devices.claims import MAX_RESULTS, Allocated, Ask, Claim, ClaimKey, ClaimSpec
from berth.model.devices.pod_claims import EXTENDED, Need, PodClaim
from berth.model.devices.slices import class_resource
from berth.model.interning import shared_name, shared_text
from berth.model.pod import RESOURCE_CLAIM, ClaimRef, Pod
from berth.model.requests import Amounts

WAITING_FOR_CLAIM = "WaitingForClaim"
UNSUPPORTED = "UnsupportedFeature"

_EXTENDED_REF = ClaimRef(
    RESOURCE_CLAIM, "", is_generated=True, need=Need(EXTENDED, "claim for extended resources", None)
)


class ClaimResolver:
    def __init__(
        self, claims: Claims, matcher: Matcher, names: DeviceNames, offers: Offers, nodes: Nodes
    ) -> None:
        self._names = names
        names.on_change = lambda: self.outdated.update(dict.fromkeys(claims.keys_of))
        self._claims = claims
        self._matcher = matcher
        self._offers = offers
        self._nodes = nodes
        self.outdated: dict[str, None] = {}
        """The UIDs of the pods that must be completed anew."""
        self.classes_changed = False
        self._following_offers: set[str] = set()
        """The pods whose charge depends on what the nodes offer."""

    def completed(self, uid: str, pod: Pod | None) -> Pod | None:
        """Takes every pod as it is observed, or None once it is gone."""
        if pod is None or pod.finished or not (pod.resource_claims or pod.demand.extended):
            if uid in self._claims.keys_of:
                self._claims.set_user(uid, ())
                self._claims.allocations.pod_changed(uid, None, ())
                self._following_offers.discard(uid)
            return pod
        served = [k for k in {e.resource for e in pod.demand.extended} if self._is_served(k)]
        names = {each.name for each in pod.resource_claims if each.name}
        if served and (not pod.node_name or pod.allocations):
            names.add(extended_claim_name(pod))
        self._claims.set_user(uid, [(pod.namespace, name) for name in names])
        self._claims.allocations.pod_changed(uid, pod, self._claims.keys_of.get(uid, ()))
        if pod.allocations:
            return self.charged_as_chosen(pod) if any(chosen_devices(pod)) else pod
        if not (pod.claims or served):
            return pod
        refs = [*self._refs(pod), *([_EXTENDED_REF] if served else [])]
        others = (each for each in pod.claims if each.kind != RESOURCE_CLAIM)
        charges = [(ref, self._charge(pod, ref)) for ref in refs]
        for key in self._claims.deleted_of(uid):
            if (claim := self._claims[key].stored) and claim.allocated:
                ref = (
                    _EXTENDED_REF if claim.is_extended else ClaimRef(RESOURCE_CLAIM, key[1], False)
                )
                charges.append((ref, self._charge_for(claim.spec, claim.allocated)))
        return structs.replace(self._charged(pod, charges), claims=(*others, *refs))

    def before_it_exists(self, pod: Pod, templates: Mapping[ClaimKey, ClaimSpec]) -> Pod:
        """Completes a stand-in, whose generated claims ask for what their templates do."""
        served = any(self._is_served(each.resource) for each in pod.demand.extended)
        refs = [*self._refs(pod), *([_EXTENDED_REF] if served else [])]
        made_from = {each.entry: each.template for each in pod.resource_claims}
        for at, ref in enumerate(refs):
            template = made_from.get(ref.need.entry, "") if ref.need else ""
            if ref.need and (spec := templates.get((pod.namespace, template))):
                refs[at] = ref._replace(need=Need(ref.need.entry, ref.need.label, spec))
        charged = self._charged(pod, [(ref, self._charge(pod, ref)) for ref in refs])
        self._following_offers.discard(pod.uid)
        others = (each for each in pod.claims if each.kind != RESOURCE_CLAIM)
        return structs.replace(charged, claims=(*others, *refs))

    def charged_as_chosen(self, pod: Pod) -> Pod:
        """Returns the pod charged for the devices that the planner has chosen for it."""
        chosen = dict(chosen_devices(pod))
        charges = [
            (ref, self._charge_for(ref.need.spec or self._extended_spec(pod), chosen[name]))
            for ref in pod.claims
            if ref.need and (name := claim_name(pod, ref)) in chosen
        ]
        return self._charged(pod, charges)

    def claim_changed(self, key: ClaimKey, old: Claim | None, new: Claim | None) -> None:
        if old and new and _as_pods_see_it(old) == _as_pods_see_it(new):
            return
        for uid in self._claims[key].users:
            # A pod that is ending keeps what it asked for, since its replacement will ask again.
            if new or uid not in self._claims.placed:
                self.outdated[uid] = None

    def offers_changed(self) -> None:
        self.outdated.update(dict.fromkeys(self._following_offers))

    def take_outdated(self, *known: Mapping[str, Pod]) -> dict[str, None]:
        """Returns the UIDs of the pods to complete anew. `known` has all that a class may serve."""
        outdated, self.outdated = self.outdated, {}
        for pods in known if self.classes_changed else ():
            outdated |= {uid: None for uid, pod in pods.items() if pod.demand.extended}
        self.classes_changed = False
        return outdated

    def _extended_spec(self, pod: Pod) -> ClaimSpec:
        classes = {e.resource: self._matcher.class_serving(e.resource) for e in pod.demand.extended}
        return extended_claim(pod, {k: name for k, name in classes.items() if name}).spec

    def _charge_for(self, spec: ClaimSpec, allocated: Allocated) -> Charge:
        class_of = {ask.name: ask.class_name for ask in spec.asks}
        results = (r for r in allocated.results if not r.is_admin and r.request in class_of)
        return _total(self._names.of_result(class_of[each.request], each) for each in results)

    def _charged(self, pod: Pod, charges: Iterable[tuple[ClaimRef, Charge]]) -> Pod:
        """Returns the pod with these claims' devices in its demand."""
        each_claim, shared = [], []
        for ref, charge in charges:
            devices, aliases = charge.devices, self._names.aliases_for(pod.namespace, charge)
            if ref.need and ref.need.entry == EXTENDED:  # its plain requests are charged already
                aliases = aliases - Counter(dict(pod.demand.requests))
            each_claim.append(Charge(devices, aliases))
            if devices and not ref.is_generated:
                shared.append((ref.name, _amounts(devices + aliases)))
        total = _total(each_claim)
        new = _amounts(total.devices), _amounts(total.aliases), tuple(shared)
        if new == (pod.demand.devices, pod.demand.aliases, pod.demand.shared):
            return pod
        demand = structs.replace(pod.demand, devices=new[0], aliases=new[1], shared=new[2])
        return structs.replace(pod, demand=demand)

    def _is_served(self, resource: str) -> bool:
        if is_served := bool(self._matcher.class_serving(resource)):
            self._offers.want(resource)
        return is_served

    def _refs(self, pod: Pod) -> Iterator[ClaimRef]:
        distinct = {each.name or (each.entry,): each for each in pod.resource_claims}
        for each in distinct.values():
            if each.entry != EXTENDED:
                yield self._ref(pod, each)

    def _ref(self, pod: Pod, named: PodClaim) -> ClaimRef:
        state = self._claims[pod.namespace, named.name]
        claim = state.stored or state.admitted
        has_leftover = claim and claim.allocated and not pod.node_name
        if named.template and not has_leftover:
            name, label = "", shared_text(f'claim "{named.entry}" from template {named.template}')
        else:
            name, label = named.name, f"claim {pod.namespace}/{named.name}"
        need = Need(named.entry, label, claim.spec if claim else None)
        if claim is None or not pod.node_name:
            problem, reason = _problem(pod, named, claim, label)
            need = need._replace(spec=None, problem=problem, reason=reason) if problem else need
        return ClaimRef(RESOURCE_CLAIM, name, named.is_generated, need)

    def _charge(self, pod: Pod, ref: ClaimRef) -> Charge:
        assert ref.need is not None
        state = self._claims[pod.namespace, claim_name(pod, ref)]
        claim = state.admitted or state.stored
        if claim and claim.allocated and (ref.name or pod.node_name):
            return self._charge_for(claim.spec, claim.allocated)
        # A pod that was made with a node passed no limit, so it must not pay for those to come.
        if ref.need.spec and (ref.is_generated or not pod.node_name):
            return self._most(pod, ref.need.spec)
        if ref.need.entry == EXTENDED and not pod.node_name:
            return _total(self._for_plain_requests(pod))
        return _total(())

    def _for_plain_requests(self, pod: Pod) -> Iterator[Charge]:
        for resource, amount in pod.demand.requests:
            if class_name := self._matcher.class_serving(resource):
                # An init container may need devices of its own, unless a device plugin serves it.
                asks = extended_claim(pod, {resource: class_name}).spec.asks
                if (claimed := sum(each.count for each in asks)) > amount:
                    self._following_offers.add(pod.uid)
                    amount = claimed if self._offers.served[resource].any() else amount
                yield self._names.of_request(Ask(resource, class_name, amount), amount)

    def _most(self, pod: Pod, spec: ClaimSpec) -> Charge:
        """Returns the most that the claim may get under each name, so that no limit is passed."""
        largest = []
        for request in spec.requests:
            devices, all_names = Counter[str](), Counter[str]()
            for ask in (each for each in request if not each.is_admin):
                if not (count := ask.count):
                    self._following_offers.add(pod.uid)
                    offered = self._nodes.allocatable[class_resource(ask.class_name)]
                    count = min(int(offered.max(initial=1)), MAX_RESULTS)
                charge = self._names.of_request(ask, count)
                devices |= charge.devices
                all_names |= charge.devices + charge.aliases
            largest.append(Charge(devices, all_names - devices))
        return _total(largest)


def claim_name(pod: Pod, ref: ClaimRef) -> str:
    """Returns the name under which the claim is stored, or will be."""
    entry = ref.need.entry if ref.need else ""
    if ref.name:
        return ref.name
    if entry == EXTENDED and (not pod.arrived or pod.allocations):
        return extended_claim_name(pod)
    made = (each.name for each in pod.resource_claims if each.entry == entry)
    return next(made, "") or f"{pod.uid}/{entry}"


def devices_in(spec: ClaimSpec, allocated: Allocated) -> Counter[str]:
    """Returns what a ResourceQuota counts of an allocation."""
    class_of = {ask.name: class_resource(ask.class_name) for ask in spec.asks}
    results = (each for each in allocated.results if not each.is_admin)
    return Counter(class_of[each.request] for each in results if each.request in class_of)


def _total(charges: Iterable[Charge]) -> Charge:
    total = Charge(Counter(), Counter())
    for devices, aliases in charges:
        total.devices.update(devices)
        total.aliases.update(aliases)
    return total


def _amounts(counts: Counter[str]) -> Amounts:
    return tuple((shared_name(resource), count) for resource, count in sorted(counts.items()))


def _as_pods_see_it(claim: Claim) -> object:
    return claim.spec, claim.allocated, claim.owner_uid, claim.is_leaving


def _problem(pod: Pod, named: PodClaim, claim: Claim | None, label: str) -> tuple[str, str]:
    """Returns what keeps the pod from using the claim on any node, and its condition's reason."""
    if not named.name:
        return (
            f"waiting for kube-controller-manager to make the {label}, if that exists",
            WAITING_FOR_CLAIM,
        )
    if claim is None:
        return f'resourceclaim "{named.name}" not found', WAITING_FOR_CLAIM
    if claim.is_leaving:
        return f'resourceclaim "{named.name}" is being deleted', WAITING_FOR_CLAIM
    if named.template and claim.owner_uid != pod.uid:
        called = f"ResourceClaim {pod.namespace}/{named.name}"
        return f"{called} was not created for pod {pod} (pod is not owner)", WAITING_FOR_CLAIM
    if claim.unsupported:
        return f"{label}: {claim.unsupported}, which Berth does not support", UNSUPPORTED
    return "", ""
