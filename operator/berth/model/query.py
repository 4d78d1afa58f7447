"""Which pods a rule is about."""

from collections.abc import Iterable
from functools import reduce
from operator import and_

from msgspec import Struct

from berth.model.interning import Value, interned
from berth.model.selectors import Labels, Selector


class Identity(Struct, frozen=True, eq=False, weakref=True):
    """All that a selector can see of a pod. Interned, so equal identities are one object."""

    namespace: str
    labels: Labels
    terminating: bool


@interned
def identity(namespace: str, labels: Labels, terminating: bool) -> Identity:
    return Identity(namespace, labels, terminating)


class Scope(Value, frozen=True):
    """The named namespaces, and those whose labels match the selector."""

    names: frozenset[str]
    selector: Selector | None = None

    def contains(self, namespace: str, labels: Labels) -> bool:
        return namespace in self.names or (
            self.selector is not None and self.selector.matches(labels)
        )


class PodQuery(Value, frozen=True):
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
        """Names that hold every match, or None if namespace labels decide."""
        return next((scope.names for scope in self.scopes if scope.selector is None), None)

    @property
    def anchors(self) -> list[tuple[str, str]] | None:
        """Labels of which every match has one, or None if the selector demands no value."""
        for each in self.selector.requirements:
            if each.operator == "In":
                return [(each.key, value) for value in each.values]
        return None


def matching_all(queries: Iterable[PodQuery]) -> PodQuery:
    parts = list(queries)
    return PodQuery(
        reduce(and_, (part.selector for part in parts)),
        tuple(dict.fromkeys(scope for part in parts for scope in part.scopes)),
    )
