"""Label selectors, and the queries built from them that say which pods a rule is about."""

import re
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import NamedTuple

from msgspec import Struct

from berth.model import wire
from berth.model.interning import Value, bounded, interned
from berth.model.limits import MAX_SELECTOR_REQUIREMENTS

Labels = Mapping[str, str]

_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
LABEL_KEY_PATTERN = rf"^({_DNS_LABEL}(\.{_DNS_LABEL})*/)?{_NAME}$"
LABEL_VALUE_PATTERN = rf"^({_NAME})?$"
_LABEL_VALUE = re.compile(LABEL_VALUE_PATTERN)


class Requirement(Value, frozen=True):
    """One expression of a selector, such as `zone In (a, b)`."""

    key: str
    operator: str
    values: frozenset[str] = frozenset()

    def accepts(self, value: str | None) -> bool:
        """Whether the label's value, None if it is absent, meets the requirement."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        number, bound = int64_of(value), int64_of(next(iter(self.values), None))
        if number is None or bound is None:
            return False
        return number > bound if self.operator == "Gt" else number < bound


class Selector(Value, frozen=True):
    """A label selector, which matches if all its requirements do. An empty one always matches."""

    requirements: tuple[Requirement, ...] = ()

    def matches(self, labels: Labels) -> bool:
        return all(each.accepts(labels.get(each.key)) for each in self.requirements)

    def __and__(self, other: "Selector") -> "Selector":
        return Selector(tuple(dict.fromkeys(self.requirements + other.requirements)))


EVERYTHING = Selector()
NOTHING = Selector((Requirement("", "In"),))


def from_labels(labels: Labels) -> Selector:
    return Selector(tuple(Requirement(k, "In", frozenset([v])) for k, v in sorted(labels.items())))


def from_expressions(expressions: Iterable[wire.Expression]) -> Selector:
    """Builds a selector. As in kube-scheduler, a malformed one matches nothing."""
    requirements = tuple(Requirement(e.key, e.operator, frozenset(e.values)) for e in expressions)
    return Selector(requirements) if all(map(_is_well_formed, requirements)) else NOTHING


def from_label_selector(selector: wire.LabelSelector | None) -> Selector:
    if selector is None:
        return NOTHING
    if not selector.match_expressions:
        return from_labels(selector.match_labels)
    if not selector.match_labels:
        return from_expressions(selector.match_expressions)
    return from_labels(selector.match_labels) & from_expressions(selector.match_expressions)


def requirement_count(selector: wire.LabelSelector | None) -> int:
    return len(selector.match_labels) + len(selector.match_expressions) if selector else 0


def within_limit(selector: wire.LabelSelector | None) -> Selector:
    """Builds a selector from the requirements up to the limit, so it can only match more."""
    if selector and requirement_count(selector) > MAX_SELECTOR_REQUIREMENTS:
        labels = dict(islice(selector.match_labels.items(), MAX_SELECTOR_REQUIREMENTS))
        expressions = selector.match_expressions[: MAX_SELECTOR_REQUIREMENTS - len(labels)]
        selector = wire.LabelSelector(labels, expressions)
    return from_label_selector(selector)


class ControllerSpec(NamedTuple):
    """What a ReplicaSet, StatefulSet or ReplicationController says about its pods."""

    selector: Selector
    node_name: str = ""
    """The node that its pod template names, if any."""
    uid: str = ""
    owner: wire.OwnerReference | None = None
    """Its own controller, such as a Deployment."""
    missing: int = 0
    """How many of its replicas it has yet to create."""


def read_controller(
    found: wire.SelectsByLabelMap | wire.SelectsByLabelSelector | wire.StatefulSet,
) -> ControllerSpec:
    if isinstance(found, wire.SelectsByLabelMap):
        selector = within_limit(wire.LabelSelector(found.spec.selector or {}))
    else:
        selector = within_limit(found.spec.selector)
    owner = next((each for each in found.metadata.owner_references if each.controller), None)
    created = found.status.replicas
    return ControllerSpec(
        selector,
        node_name=found.spec.template.spec.node_name,
        uid=found.metadata.uid,
        owner=owner if owner and _is_brief(owner) else None,
        missing=0 if created is None else max(found.spec.replicas - created, 0),
    )


def _is_brief(owner: wire.OwnerReference) -> bool:
    texts = owner.api_version, owner.kind, owner.name, owner.uid
    return all(bounded(text) == text for text in texts)


def _is_well_formed(requirement: Requirement) -> bool:
    values = requirement.values
    if not all(_LABEL_VALUE.fullmatch(value) for value in values):
        return False
    match requirement.operator:
        case "In" | "NotIn":
            return bool(values)
        case "Exists" | "DoesNotExist":
            return not values
        case "Gt" | "Lt":
            return len(values) == 1
    return False


def int64_of(text: str | None) -> int | None:
    # int() alone would also read "1_000". A label value cannot carry a sign.
    if text and text.isascii() and text.isdigit() and len(text) < 64 and int(text) < 2**63:
        return int(text)
    return None


class Identity(Struct, frozen=True, eq=False, weakref=True):
    """All that a selector can see of a pod. Interned, so equal identities are one object."""

    namespace: str
    labels: Labels
    terminating: bool


@interned
def identity(namespace: str, labels: Labels, terminating: bool) -> Identity:
    return Identity(namespace, labels, terminating)


class Scope(Value, frozen=True):
    """A set of namespaces: those that are named, and those whose labels match the selector."""

    names: frozenset[str]
    selector: Selector | None = None

    def contains(self, namespace: str, labels: Labels) -> bool:
        return namespace in self.names or (
            self.selector is not None and self.selector.matches(labels)
        )


class PodQuery(Value, frozen=True):
    """The pods that a rule is about, by their labels and namespaces."""

    selector: Selector
    scopes: tuple[Scope, ...]
    """A pod must be in all of them."""
    counts_terminating: bool = True

    def matches(self, pod: Identity, namespace_labels: Labels) -> bool:
        return (
            (self.counts_terminating or not pod.terminating)
            and self.selector.matches(pod.labels)
            and all(scope.contains(pod.namespace, namespace_labels) for scope in self.scopes)
        )

    @property
    def namespaces(self) -> frozenset[str] | None:
        """The namespaces outside which nothing matches, or None if no list of names bounds it."""
        return next((scope.names for scope in self.scopes if scope.selector is None), None)

    @property
    def requirement_count(self) -> int:
        on_namespaces = (len(each.selector.requirements) for each in self.scopes if each.selector)
        return len(self.selector.requirements) + sum(on_namespaces)


def matching_all(queries: Iterable[PodQuery]) -> PodQuery:
    """Returns the query for the pods that match every one of these queries."""
    parts = list(queries)
    return PodQuery(
        Selector(tuple(dict.fromkeys(e for part in parts for e in part.selector.requirements))),
        tuple(dict.fromkeys(scope for part in parts for scope in part.scopes)),
    )
