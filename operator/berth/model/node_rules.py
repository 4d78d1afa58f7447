"""What a pod asks of a node's labels, name and taints."""

from collections.abc import Sequence

from berth.model import selectors, wire
from berth.model.interning import Value, interned
from berth.model.selectors import NOTHING, Requirement, Selector


class NodeTerm(Value, frozen=True):
    labels: Selector
    name: tuple[Requirement, ...] = ()


class NodePreference(Value, frozen=True):
    weight: int
    term: NodeTerm


class NodeRules(Value, frozen=True):
    selector: Selector
    required: tuple[NodeTerm, ...] | None
    """Any one of them will do. None if the pod has no required node affinity."""
    preferred: tuple[NodePreference, ...]
    named_nodes: frozenset[str] | None
    """The only candidates, if every required term names its node."""
    tolerations: tuple[wire.Toleration, ...]

    def tolerates(self, taint: wire.Taint) -> bool:
        return any(
            each.effect in ("", taint.effect)
            and each.key in ("", taint.key)
            and (each.operator == "Exists" or each.value == taint.value)
            for each in self.tolerations
        )


@interned
def read_node_rules(
    node_selector: dict[str, str],
    affinity: wire.NodeAffinity,
    tolerations: Sequence[wire.Toleration],
) -> NodeRules:
    required = None
    if affinity.required is not None:
        required = tuple(map(read_node_term, affinity.required.node_selector_terms or ()))
    return NodeRules(
        selector=selectors.from_labels(node_selector),
        required=required,
        preferred=tuple(
            NodePreference(p.weight, read_node_term(p.preference)) for p in affinity.preferred
        ),
        named_nodes=_named_nodes(required) if required else None,
        tolerations=tuple(tolerations),
    )


def read_node_term(term: wire.NodeSelectorTerm) -> NodeTerm:
    if not term.match_expressions and not term.match_fields:
        return NodeTerm(NOTHING)
    # The API server allows only metadata.name in matchFields.
    name = tuple(Requirement(f.key, f.operator, frozenset(f.values)) for f in term.match_fields)
    return NodeTerm(selectors.from_expressions(term.match_expressions), name)


def _named_nodes(terms: Sequence[NodeTerm]) -> frozenset[str] | None:
    names: frozenset[str] = frozenset()
    for term in terms:
        allowed = [each.values for each in term.name if each.operator == "In"]
        if not allowed:
            return None
        names |= frozenset.intersection(*allowed)
    return names
