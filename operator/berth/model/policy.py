"""A SchedulingPolicy in the form that the planner uses."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from berth.model.interning import Value
from berth.model.node_rules import NodePreference, NodeTerm
from berth.model.policy_resource import PolicySpec, ScoringSpec
from berth.model.rebalancing import Rebalancing, read_rebalancing
from berth.model.resource import problems_in
from berth.model.selectors import NOTHING, Selector


class Scoring(Value, frozen=True):
    packs: bool
    resources: tuple[tuple[str, int], ...]
    weights: tuple[tuple[str, int], ...]
    """Only the scores that are switched on."""
    preferred_nodes: tuple[NodePreference, ...]
    percentage: int


class Policy(Value, frozen=True):
    name: str
    precedence: int
    namespaces: Selector
    pods: Selector
    pool: Selector | None
    scoring: Scoring | None
    """None if it is unusable, which leaves the pods to the next policy."""
    preempts: bool | None
    """None leaves that to the next policy."""
    strict_budgets: bool
    rebalancing: Rebalancing | None
    problem: str
    """The fields that are not in effect, and why. Empty if the policy is ready."""


def read_policy(name: str, spec: Mapping[str, Any]) -> Policy:
    """Keeps what is usable. A broken pool admits no node, since a hard rule is never skipped."""
    broken: set[int | str] = set()
    problem = ""
    try:
        parsed = PolicySpec.model_validate(spec)
    except ValidationError as invalid:
        broken, problem = {error["loc"][0] for error in invalid.errors()}, problems_in(invalid)
        parsed = PolicySpec.model_validate({k: v for k, v in spec.items() if k not in broken})
    pool = parsed.node_label_selector.parsed() if parsed.node_label_selector else None
    return Policy(
        name=name,
        precedence=parsed.precedence,
        namespaces=NOTHING if "namespaceSelector" in broken else parsed.namespace_selector.parsed(),
        pods=NOTHING if "podSelector" in broken else parsed.pod_selector.parsed(),
        pool=NOTHING if "nodeLabelSelector" in broken else pool,
        scoring=None if "scoring" in broken else _scoring(parsed.scoring),
        preempts=False if "preemption" in broken else parsed.preemption.enabled,
        strict_budgets="preemption" in broken or parsed.preemption.disruption_budgets == "Strict",
        rebalancing=read_rebalancing(parsed.rebalance),
        problem=problem,
    )


def _scoring(spec: ScoringSpec) -> Scoring:
    return Scoring(
        packs=spec.strategy == "MostAllocated",
        resources=tuple(sorted(spec.resources.items())),
        weights=tuple((name, weight) for name, weight in spec.weights if weight),
        preferred_nodes=tuple(
            NodePreference(each.weight, NodeTerm(each.label_selector.parsed()))
            for each in spec.preferred_nodes
        ),
        percentage=spec.percentage_of_nodes_to_score,
    )


DEFAULT_SCORING = _scoring(ScoringSpec())
