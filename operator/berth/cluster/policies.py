"""The SchedulingPolicies, and what they add up to for a pod."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar
from weakref import WeakKeyDictionary

from berth.cluster.counts.selected_keys import keys_of
from berth.cluster.indexes.caches import Lru
from berth.model.interning import Value
from berth.model.policy import (
    DEFAULT_SCORING,
    Plugin,
    Policy,
    ProvisioningClass,
    Rebalancing,
    Scoring,
)
from berth.model.schemas.rebalance import Improvement
from berth.model.selectors import Identity, Labels, Selector

T = TypeVar("T")

_MAX_IDENTITIES = 4096
_RESERVATION_TIMEOUT_SECONDS = 3600


class NodePool(Value, frozen=True):
    """The nodes to which one policy's nodeLabelSelector confines its pods."""

    policy: str
    nodes: Selector


class EffectivePolicy(Value, frozen=True):
    """The combination of all the policies that select a pod."""

    scoring: Scoring
    """From the first of the policies that has valid scoring."""
    pools: tuple[NodePool, ...]
    """From all of the policies, since restrictions add up."""
    preempts: bool = True
    is_reclaimable: bool = True
    strict_budgets: bool = False
    rebalanced_by: tuple[str, ...] = ()
    max_link_utilization: int | None = None
    filters: tuple[Plugin, ...] = ()
    automatic_gangs: bool = False
    min_reserve_after: int = 0
    reservation_timeout: int = _RESERVATION_TIMEOUT_SECONDS
    provisioning: ProvisioningClass | None = None
    selected_by: tuple[str, ...] = ()
    """The names of all the policies, in order of precedence."""
    pinned_by: str = ""
    """The first of them whose mode is Never."""
    improvements: frozenset[Improvement] = frozenset()
    """The soft rules that any of them improves, and that no other move should undo."""


_BY_DEFAULT = EffectivePolicy(DEFAULT_SCORING, ())


class Policies:
    """The SchedulingPolicies in order of precedence, with each pod's effective policy cached."""

    def __init__(self, namespaces: Mapping[str, Labels]) -> None:
        self._namespaces = namespaces
        self.by_name: dict[str, Policy] = {}
        self.rebalancing: dict[str, Rebalancing] = {}
        """The rebalance section of each policy that has it on, in order of precedence."""
        self.label_keys: set[str] = set()
        """The keys that some podSelector reads."""
        self.may_protect = False
        """Whether any of them protects its pods from reclaim."""
        self.epoch = 0
        self._effective: WeakKeyDictionary[Identity, EffectivePolicy] = WeakKeyDictionary()
        self._by_labels_read: Lru[Hashable, EffectivePolicy] = Lru(_MAX_IDENTITIES)

    def replace(self, name: str, policy: Policy | None) -> None:
        if policy is None:
            self.by_name.pop(name, None)
        else:
            self.by_name[name] = policy
        ordered = sorted(self.by_name.values(), key=lambda each: (-each.precedence, each.name))
        self.by_name = {each.name: each for each in ordered}
        self.rebalancing = {each.name: each.rebalancing for each in ordered if each.rebalancing}
        self.label_keys = keys_of(each.pods for each in ordered)
        self.may_protect = any(each.is_reclaimable is False for each in ordered)
        self.epoch += 1
        self.namespace_labels_changed()

    def namespace_labels_changed(self) -> None:
        self._effective.clear()
        self._by_labels_read.clear()

    def effective(self, pod: Identity) -> EffectivePolicy:
        if not self.by_name:
            return _BY_DEFAULT
        found = self._effective.get(pod)
        if found is None:
            read = frozenset(each for each in pod.labels.items() if each[0] in self.label_keys)
            found = self._by_labels_read.get((pod.namespace, read), lambda: self._combine(pod))
            self._effective[pod] = found
        return found

    def selecting(self, pod: Identity) -> list[Policy]:
        """Returns the policies that select the pod, in order of precedence."""
        namespace_labels = self._namespaces.get(pod.namespace, {})
        return [
            policy
            for policy in self.by_name.values()
            if policy.pods.matches(pod.labels) and policy.namespaces.matches(namespace_labels)
        ]

    def _combine(self, pod: Identity) -> EffectivePolicy:
        selecting = self.selecting(pod)
        limits = [each.max_link_utilization for each in selecting]
        return EffectivePolicy(
            max_link_utilization=min((each for each in limits if each is not None), default=None),
            filters=tuple({p.name: p for each in selecting for p in each.filters}.values()),
            scoring=next((each.scoring for each in selecting if each.scoring), DEFAULT_SCORING),
            pools=tuple(NodePool(each.name, each.pool) for each in selecting if each.pool),
            preempts=_first_set((each.preempts for each in selecting), default=True),
            is_reclaimable=_first_set((each.is_reclaimable for each in selecting), default=True),
            automatic_gangs=_first_set((each.automatic_gangs for each in selecting), default=False),
            min_reserve_after=max((each.min_reserve_after for each in selecting), default=0),
            reservation_timeout=_first_set(
                (each.reservation_timeout for each in selecting),
                default=_RESERVATION_TIMEOUT_SECONDS,
            ),
            provisioning=_first_set((each.provisioning for each in selecting), default=None),
            strict_budgets=any(each.strict_budgets for each in selecting),
            rebalanced_by=tuple(each.name for each in selecting if each.rebalancing),
            selected_by=tuple(each.name for each in selecting),
            pinned_by=next((each.name for each in selecting if each.forbids_moves), ""),
            improvements=frozenset().union(
                *(each.rebalancing.improvements for each in selecting if each.rebalancing)
            ),
        )


def _first_set(values: Iterable[T | None], *, default: T) -> T:
    return next((each for each in values if each is not None), default)
