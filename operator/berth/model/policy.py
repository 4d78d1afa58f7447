"""A SchedulingPolicy, with its scoring and rebalancing, in the form that the planner uses."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, get_args

from msgspec import structs
from pydantic import ValidationError

from berth.model import wire
from berth.model.affinity import NodePreference, NodeTerm
from berth.model.eviction_blockers import EvictionBlocker
from berth.model.interning import Value
from berth.model.quantity import DIRECTIONS
from berth.model.requests import Amounts
from berth.model.schemas.base import problems_in
from berth.model.schemas.policy import PolicySpec, ProvisioningSpec, ScoringSpec
from berth.model.schemas.rebalance import (
    NETWORK,
    Day,
    Improvement,
    OverloadedSpec,
    RebalanceSpec,
    Repair,
    WindowSpec,
)
from berth.model.selectors import NOTHING, Selector

# An overload by usage must last this long by default, since usage has spikes and requests do not.
_USAGE_SUSTAINED_SECONDS = 120
_LIFTED_BY = {"LocalStorage": EvictionBlocker.LOCAL_STORAGE, "JobPods": EvictionBlocker.JOB}
_CLAIM_KINDS = {"VolumeClaims": "PersistentVolumeClaim", "ResourceClaims": "ResourceClaim"}
_DAYS = get_args(Day)

_BALANCE = "NodeResourcesBalancedAllocation"


class Thresholds(Value, frozen=True):
    """When a node counts as overloaded, and how far rebalancing brings it down."""

    by_usage: bool
    above: Amounts
    """In percent, as is the target."""
    target: Amounts
    sustained: int


class Limits(NamedTuple):
    """The caps on the number of moves that rebalancing makes."""

    per_cycle: int
    per_node: int
    per_namespace: int
    per_workload: int


class Window(Value, frozen=True):
    """A time of the week in which moves may start, by the clock of one time zone."""

    days: frozenset[int]
    """Those on which it opens, from 0 for Monday."""
    opens: int
    """In minutes after midnight."""
    closes: int
    """In minutes after the same midnight, so it may be more than a day."""
    time_zone: str


class Rebalancing(Value, frozen=True):
    """A policy's rebalance section."""

    is_active: bool
    """False in DryRun."""
    interval: int
    cooldown: int
    overloaded: Thresholds | None
    repairs: frozenset[Repair]
    idle_below: Amounts
    defragment_after: int | None
    limits: Limits
    lifted_blockers: frozenset[EvictionBlocker]
    windows: tuple[Window, ...]
    min_replicas: int
    pinning_claims: frozenset[str]
    """The kinds of claim whose pods stay."""
    ignored_taints: frozenset[str]
    improvements: frozenset[Improvement]

    @property
    def has_strategy(self) -> bool:
        listed = self.overloaded or self.repairs or self.improvements or self.idle_below
        return bool(listed) or self.defragment_after is not None

    @property
    def by_usage(self) -> bool:
        return self.overloaded is not None and self.overloaded.by_usage


def read_rebalancing(spec: RebalanceSpec) -> Rebalancing | None:
    return None if spec.mode in ("Disabled", "Never") else _rules_of(spec)


def _rules_of(spec: RebalanceSpec) -> Rebalancing:
    return Rebalancing(
        is_active=spec.mode == "Active",
        interval=spec.interval_seconds,
        cooldown=spec.cooldown_seconds,
        overloaded=_thresholds(spec.overloaded) if spec.overloaded else None,
        repairs=frozenset(spec.repair),
        idle_below=tuple(sorted(spec.consolidate.below.items())) if spec.consolidate else (),
        defragment_after=spec.defragment.after_seconds if spec.defragment.enabled else None,
        limits=Limits(**dict(spec.limits)),
        lifted_blockers=frozenset(_LIFTED_BY[each] for each in spec.also_move),
        windows=tuple(map(_window, spec.windows)),
        min_replicas=spec.min_replicas,
        pinning_claims=frozenset(_CLAIM_KINDS[each] for each in spec.never_move),
        ignored_taints=frozenset(spec.ignored_taints),
        improvements=frozenset(spec.improve),
    )


def _window(spec: WindowSpec) -> Window:
    opens, closes = (60 * int(each[:2]) + int(each[3:]) for each in (spec.opens, spec.to))
    days = frozenset(map(_DAYS.index, spec.days or _DAYS))
    return Window(days, opens, closes if closes > opens else closes + 24 * 60, spec.time_zone)


def _thresholds(spec: OverloadedSpec) -> Thresholds:
    by_usage = spec.source == "Usage"
    usual = _USAGE_SUSTAINED_SECONDS if by_usage else 0
    return Thresholds(
        by_usage=by_usage,
        above=_by_direction(spec.above),
        target=_by_direction(spec.above | (spec.target or {})),
        sustained=usual if spec.for_seconds is None else spec.for_seconds,
    )


def _by_direction(percentages: dict[str, int]) -> Amounts:
    named = ((DIRECTIONS if name == NETWORK else (name,), p) for name, p in percentages.items())
    return tuple(sorted((name, percent) for names, percent in named for name in names))


class Rules(NamedTuple):
    """The filter and the score that a package offers under one name.

    They are loosely typed, since their real types belong to the layers above this one.
    """

    filter: Callable[..., Any] | None
    score: Callable[..., Any] | None


class Plugin(Value, frozen=True):
    """A plugin that a policy names, with its weight and its functions.

    One with neither function is missing. It keeps its pods pending, since it may be a hard rule.
    """

    name: str
    weight: int
    filter: Callable[..., Any] | None
    score: Callable[..., Any] | None


class Scoring(Value, frozen=True):
    """A policy's scoring section: how the feasible nodes are ranked."""

    strategy: str
    resources: tuple[tuple[str, int], ...]
    weights: tuple[tuple[str, int], ...]
    """Only the scores that are switched on."""
    preferred_nodes: tuple[NodePreference, ...]
    percentage: int
    plugins: tuple[Plugin, ...] = ()


class ProvisioningClass(Value, frozen=True):
    """How the autoscaler is asked for a gang's nodes."""

    name: str
    parameters: tuple[tuple[str, str], ...]


class Policy(Value, frozen=True):
    """A SchedulingPolicy, reduced to the fields that are in effect."""

    name: str
    precedence: int
    namespaces: Selector
    pods: Selector
    pool: Selector | None
    max_link_utilization: int | None
    filters: tuple[Plugin, ...]
    scoring: Scoring | None
    """None if the section is invalid, which leaves the pods to the next policy."""
    preempts: bool | None
    """None if the policy does not say, which leaves the choice to the next policy."""
    is_reclaimable: bool | None
    strict_budgets: bool
    automatic_gangs: bool | None
    min_reserve_after: int
    reservation_timeout: int | None
    provisioning: ProvisioningClass | None
    rebalancing: Rebalancing | None
    forbids_moves: bool
    """Whether its mode is Never, which holds even if the rest of that section is broken."""
    says_disabled: bool
    """Whether it spells out the mode Disabled, which is easily taken for Never."""
    lacks_mode: bool
    """Whether it lists a strategy but no mode, so that rebalancing is off."""
    has_windows: bool
    problem: str
    """The fields that are not in effect, and why. Empty if the policy is ready."""


def read_stored_policy(found: wire.CustomResource) -> Policy:
    return read_policy(found.metadata.name, found.spec or {})


def read_policy(name: str, spec: Mapping[str, Any]) -> Policy:
    """Reads the usable part of a spec. A broken hard rule admits no node, since none is skipped.

    Its plugins count as missing until `with_plugins` has looked them up.
    """
    broken: set[int | str] = set()
    problem = ""
    try:
        parsed = PolicySpec.model_validate(spec)
    except ValidationError as invalid:
        broken, problem = {error["loc"][0] for error in invalid.errors()}, problems_in(invalid)
        parsed = PolicySpec.model_validate({k: v for k, v in spec.items() if k not in broken})
    pool = parsed.node_label_selector.parsed() if parsed.node_label_selector else None
    section = spec.get("rebalance")
    mode = section.get("mode") if isinstance(section, Mapping) else None
    return Policy(
        name=name,
        precedence=parsed.precedence,
        namespaces=NOTHING if "namespaceSelector" in broken else parsed.namespace_selector.parsed(),
        pods=NOTHING if "podSelector" in broken else parsed.pod_selector.parsed(),
        pool=NOTHING if broken & {"nodeLabelSelector", "network", "plugins"} else pool,
        max_link_utilization=parsed.network.max_utilization,
        filters=tuple(Plugin(each.name, each.weight, None, None) for each in parsed.plugins),
        scoring=None if "scoring" in broken else _scoring(parsed.scoring),
        preempts=False if "preemption" in broken else parsed.preemption.enabled,
        is_reclaimable=parsed.preemption.reclaimable,
        strict_budgets="preemption" in broken or parsed.preemption.disruption_budgets == "Strict",
        automatic_gangs=parsed.gangs.automatic,
        min_reserve_after=parsed.gangs.min_reserve_after_seconds,
        reservation_timeout=parsed.gangs.reservation_timeout_seconds,
        provisioning=_provisioning(parsed.gangs.provisioning),
        rebalancing=read_rebalancing(parsed.rebalance),
        forbids_moves=mode == "Never",
        says_disabled=mode == "Disabled",
        lacks_mode=mode is None and _rules_of(parsed.rebalance).has_strategy,
        has_windows=bool(parsed.rebalance.windows),
        problem=problem,
    )


def with_plugins(policy: Policy, find_plugin: Callable[[str], Rules | str]) -> Policy:
    """Returns a freshly read policy with its plugins looked up.

    `find_plugin` returns a plugin's rules, or why it cannot be loaded.
    """
    plugins, problems = [], [policy.problem]
    for at, plugin in enumerate(policy.filters):
        found = find_plugin(plugin.name)
        if isinstance(found, Rules):
            plugins.append(Plugin(plugin.name, plugin.weight, *found))
        else:
            plugins.append(plugin)
            problems.append(f"spec.plugins.{at}.name: {found}")
    scores = tuple(each for each in plugins if each.score and each.weight)
    return structs.replace(
        policy,
        filters=tuple(each for each in plugins if each.filter or not each.score),
        scoring=policy.scoring and structs.replace(policy.scoring, plugins=scores),
        problem="; ".join(filter(None, problems)),
    )


def _provisioning(spec: ProvisioningSpec | None) -> ProvisioningClass | None:
    if spec is None:
        return None
    return ProvisioningClass(spec.class_name, tuple(sorted(spec.parameters.items())))


def _scoring(spec: ScoringSpec) -> Scoring:
    weights = dict(spec.weights)
    # The balance score would prefer an evenly used node to one where nothing is stranded.
    if spec.strategy == "LeastFragmented" and _BALANCE not in spec.weights.model_fields_set:
        weights[_BALANCE] = 0
    return Scoring(
        strategy=spec.strategy,
        resources=tuple(sorted(spec.resources.items())),
        weights=tuple((name, weight) for name, weight in weights.items() if weight),
        preferred_nodes=tuple(
            NodePreference(each.weight, NodeTerm(each.label_selector.parsed()))
            for each in spec.preferred_nodes
        ),
        percentage=spec.percentage_of_nodes_to_score,
    )


DEFAULT_SCORING = _scoring(ScoringSpec())
