"""Label selectors."""

import re
from collections.abc import Iterable, Mapping

from berth.model import wire
from berth.model.interning import Value

Labels = Mapping[str, str]

_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
LABEL_KEY_PATTERN = rf"^({_DNS_LABEL}(\.{_DNS_LABEL})*/)?{_NAME}$"
LABEL_VALUE_PATTERN = rf"^({_NAME})?$"
_LABEL_VALUE = re.compile(LABEL_VALUE_PATTERN)


class Requirement(Value, frozen=True):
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
        number, bound = _int64(value), _int64(next(iter(self.values), None))
        if number is None or bound is None:
            return False
        return number > bound if self.operator == "Gt" else number < bound


class Selector(Value, frozen=True):
    """All of its requirements. With none, it matches everything."""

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
    """As in kube-scheduler, a selector that cannot be parsed matches nothing."""
    requirements = tuple(Requirement(e.key, e.operator, frozenset(e.values)) for e in expressions)
    return Selector(requirements) if all(map(_is_well_formed, requirements)) else NOTHING


def from_label_selector(selector: wire.LabelSelector | None) -> Selector:
    if selector is None:
        return NOTHING
    return from_labels(selector.match_labels) & from_expressions(selector.match_expressions)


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


def _int64(text: str | None) -> int | None:
    # int() alone would also read "1_000". A label value cannot carry a sign.
    if text and text.isascii() and text.isdigit() and int(text) < 2**63:
        return int(text)
    return None
