"""Brings a hand-written manifest into the form that the API server would store."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

import msgspec

from berth.model.kinds import Kind
from berth.model.quantity import thousandths
from berth.offline.input.document import FieldError, Json, is_template, template_advice
from berth.text import MAX_NAME_CHARACTERS, abridged

T = TypeVar("T")

_QUANTITY_MAPS = {
    *("requests", "limits", "overhead", "podFixed", "allocatedResources"),
    *("allocatable", "capacity", "default", "defaultRequest", "max", "min"),
    *("maxLimitRequestRatio", "hard", "used"),
}
_QUANTITIES = ("capacity", "maximumVolumeSize")
_TEXT_MAPS = ("labels", "annotations", "matchLabels", "nodeSelector")
# These may hold templates for other tools, and no rule reads them.
_FREE_TEXT = {
    *("args", "command", "env", "lifecycle", "livenessProbe", "readinessProbe", "startupProbe"),
    *("annotations", "managedFields", "parameters", "volumeAttributes", "description", "message"),
}
# These have no bearing on where a pod fits, so one that is not filled in only gets a warning.
_BESIDE_THE_POINT = {
    *("image", "imagePullPolicy", "imagePullSecrets", "workingDir", "envFrom", "volumeMounts"),
    *("serviceAccountName", "serviceAccount", "hostname", "subdomain", "hostAliases", "dnsConfig"),
    *("securityContext", "configMap", "secret", "projected", "hostPath", "nfs"),
}
# The API server keeps these in 32 bits, and all other integers in 64.
_INT32 = {
    *("replicas", "parallelism", "completions", "backoffLimit", "priority", "value", "weight"),
    *("maxSkew", "minDomains", "hostPort", "containerPort", "port", "count", "minMember"),
    *("minAvailable", "maxUnavailable", "disruptionsAllowed"),
}
_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_WHERE = re.compile(r"(.*?)(?: - at `\$\.?(.*)`)?")
_WORDS = {"str": "a string", "int": "an integer", "float": "a number", "bool": "true or false"}
_WORDS |= {"object": "a mapping", "array": "a list"}


class Checks(NamedTuple):
    """What `normalize` checks as it goes."""

    quantities: bool = False
    """Off for Berth's own kinds, whose schemas check their quantities."""
    templates: bool = True
    devices: bool = False
    """On for resource.k8s.io, where drivers name the keys, and familiar ones have other shapes."""


def normalize(value: Any, checks: Checks, path: str = "") -> Any:
    """Returns a copy without nulls, with 2.0 as 2, and with each quantity checked and as text."""
    if isinstance(value, dict):
        # Each field below gets a copy of the path, so a long key must not stay in it.
        prefix = f"{_short(path)}." if path else ""
        return {k: _field(k, v, checks, prefix + k) for k, v in value.items() if v is not None}
    if isinstance(value, list):
        path = _short(path)
        return [normalize(each, checks, f"{path}[{at}]") for at, each in enumerate(value)]
    if isinstance(value, str) and checks.templates and is_template(value):
        raise FieldError(path, template_advice(value))
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    if isinstance(value, int):
        bits = 32 if path.rpartition(".")[2] in _INT32 and not checks.devices else 64
        if not fits(value, bits):
            raise FieldError(path, f"is out of range for an integer of {bits} bits")
    return value


def unfilled(value: Any, path: str = "", *, is_inside: bool = False) -> Iterator[str]:
    """Yields the templates and variables that `normalize` lets pass, and that are no free text."""
    if isinstance(value, dict):
        for key in filter(lambda key: key not in _FREE_TEXT, value):
            below = _short(f"{path}.{key}".lstrip("."))
            yield from unfilled(value[key], below, is_inside=is_inside or key in _BESIDE_THE_POINT)
    elif isinstance(value, list):
        for at, each in enumerate(value):
            yield from unfilled(each, f"{path}[{at}]", is_inside=is_inside)
    elif is_inside and isinstance(value, str) and is_template(value):
        yield f"{path}: {_short(value)} is not filled in; it has no bearing on where pods fit"


def fits(number: int, bits: int) -> bool:
    return -(1 << bits - 1) <= number < 1 << bits - 1


def converted(body: Any, shape: type[T], path: str = "") -> T:
    """Returns the body as this type, or raises a FieldError that says in plain words why not."""
    try:
        return msgspec.convert(body, shape)
    except msgspec.ValidationError as error:
        parts = _WHERE.fullmatch(str(error))
        cause, field = (parts[1], parts[2] or "") if parts else (str(error), "")
        cause = re.sub(r"`(\w+)(?: \| null)?`", lambda m: _WORDS.get(m[1], m[1]), cause)
        raise FieldError(
            ".".join(filter(None, [path, field])), cause[0].lower() + cause[1:]
        ) from error


def read_as(kind: Kind, body: Json) -> Any:
    """Returns the value that the planner takes for a manifest of this kind."""
    return kind.read(converted(body, kind.shape))


def check_name(name: Any, field: str = "metadata.name") -> None:
    if not isinstance(name, str) or not name:
        raise FieldError(field, "must be given, as a string")
    if is_template(name):
        raise FieldError(field, template_advice(name))
    if len(name) > 253 or not _NAME.fullmatch(name):
        raise FieldError(
            field, f"{name!r} must be at most 253 lower-case letters, digits, '-' and '.'"
        )


def _short(path: str) -> str:
    return path if len(path) <= MAX_NAME_CHARACTERS else abridged(path, MAX_NAME_CHARACTERS)


def _field(key: str, value: Any, checks: Checks, path: str) -> Any:
    if checks.devices and not path.startswith("metadata."):
        return value if key == "parameters" else normalize(value, checks, path)
    if key in _TEXT_MAPS and isinstance(value, dict):
        return _texts(value, path, may_be_templates=key in _FREE_TEXT)
    if key in _FREE_TEXT:
        return value
    if key in _BESIDE_THE_POINT:
        return normalize(value, checks._replace(templates=False), path)
    is_flat = isinstance(value, dict) and value.keys().isdisjoint(("count", "podFixed"))
    if checks.quantities and key in _QUANTITY_MAPS and is_flat:
        return {k: _quantity(v, f"{path}.{k}") for k, v in value.items() if v is not None}
    if checks.quantities and key in _QUANTITIES:
        return _quantity(value, path)
    return normalize(value, checks, path)


def _texts(values: Json, path: str, *, may_be_templates: bool) -> Json:
    for key, value in values.items():
        if not isinstance(value, str | None):
            raise FieldError(
                f"{path}.{key}", f"must be a string; put {str(value).lower()} in quotes"
            )
        if value and not may_be_templates and is_template(value):
            raise FieldError(f"{path}.{key}", template_advice(value))
    return {key: value or "" for key, value in values.items()}


def _quantity(value: Any, path: str) -> str:
    text = str(value).strip()
    try:
        if thousandths(text) >= 0:
            return text
    except ValueError as error:
        raise FieldError(path, template_advice(text) or str(error)) from error
    raise FieldError(path, f"{text} must not be negative")
