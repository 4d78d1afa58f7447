"""A SchedulingPolicy in the form that the planner uses."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from pydantic import ValidationError

from berth.model.interning import Value
from berth.model.node_rules import NodePreference, NodeTerm
from berth.model.policy_resource import PolicySpec, ScoringSpec
from berth.model.rebalancing import Rebalancing, read_rebalancing
from berth.model.resource import problems_in
from berth.model.selectors import NOTHING, Selector

_BALANCE = "NodeResourcesBalancedAllocation"


class Rules(NamedTuple):
    """What a package offers under one name. The layers that call these know their types."""

    filter: Callable[..., Any] | None
    score: Callable[..., Any] | None


class Plugin(Value, frozen=True):
    name: str
    weight: int
    filter: Callable[..., Any] | None
    score: Callable[..., Any] | None
    """If it has neither it is missing, and keeps its pods pending: it may be a hard rule."""


class Scoring(Value, frozen=True):
    strategy: str
    resources: tuple[tuple[str, int], ...]
    weights: tuple[tuple[str, int], ...]
    """Only the scores that are switched on."""
    preferred_nodes: tuple[NodePreference, ...]
    percentage: int
    plugins: tuple[Plugin, ...] = ()


class Policy(Value, frozen=True):
    name: str
    precedence: int
    namespaces: Selector
    pods: Selector
    pool: Selector | None
    max_link_utilization: int | None
    filters: tuple[Plugin, ...]
    scoring: Scoring | None
    """None if it is unusable, which leaves the pods to the next policy."""
    preempts: bool | None
    """None leaves that to the next policy."""
    strict_budgets: bool
    rebalancing: Rebalancing | None
    problem: str
    """The fields that are not in effect, and why. Empty if the policy is ready."""


def read_policy(
    name: str, spec: Mapping[str, Any], find_plugin: Callable[[str], Rules | str]
) -> Policy:
    """Keeps what is usable. A broken hard rule admits no node, since none is ever skipped."""
    broken: set[int | str] = set()
    problem = ""
    try:
        parsed = PolicySpec.model_validate(spec)
    except ValidationError as invalid:
        broken, problem = {error["loc"][0] for error in invalid.errors()}, problems_in(invalid)
        parsed = PolicySpec.model_validate({k: v for k, v in spec.items() if k not in broken})
    pool = parsed.node_label_selector.parsed() if parsed.node_label_selector else None
    found = [(each, find_plugin(each.name)) for each in parsed.plugins]
    lacking = [
        f"spec.plugins.{at}.name: {why}"
        for at, (_, why) in enumerate(found)
        if isinstance(why, str)
    ]
    plugins = [
        Plugin(each.name, each.weight, *(Rules(None, None) if isinstance(rules, str) else rules))
        for each, rules in found
    ]
    return Policy(
        name=name,
        precedence=parsed.precedence,
        namespaces=NOTHING if "namespaceSelector" in broken else parsed.namespace_selector.parsed(),
        pods=NOTHING if "podSelector" in broken else parsed.pod_selector.parsed(),
        pool=NOTHING if broken & {"nodeLabelSelector", "network", "plugins"} else pool,
        max_link_utilization=parsed.network.max_utilization,
        filters=tuple(each for each in plugins if each.filter or not each.score),
        scoring=None if "scoring" in broken else _scoring(parsed.scoring, plugins),
        preempts=False if "preemption" in broken else parsed.preemption.enabled,
        strict_budgets="preemption" in broken or parsed.preemption.disruption_budgets == "Strict",
        rebalancing=read_rebalancing(parsed.rebalance),
        problem="; ".join(filter(None, [problem, *lacking])),
    )


def _scoring(spec: ScoringSpec, plugins: Sequence[Plugin] = ()) -> Scoring:
    weights = dict(spec.weights)
    # It would prefer an even node to one where nothing is stranded.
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
        plugins=tuple(each for each in plugins if each.score and each.weight),
    )


DEFAULT_SCORING = _scoring(ScoringSpec())
