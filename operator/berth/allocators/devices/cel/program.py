"""Runs a selector on a device, if it is sure to end soon."""

import re
from typing import Any, NamedTuple

from cel_expr_python import cel
from google.protobuf.message import DecodeError

from berth.allocators.devices.cel import engine, regex, values
from berth.allocators.devices.cel.cost import steps_of
from berth.allocators.devices.cel.errors import ReadsList, SelectorError, TooCostly
from berth.allocators.devices.cel.rewriting import Rewriter
from berth.allocators.devices.cel.sizes import SCALAR, Size
from berth.allocators.devices.cel.syntax import Envelope
from berth.model.devices.slices import AttributeValue, Device, Version
from berth.model.limits import MAX_SELECTOR_LENGTH, past_limit
from berth.text import printable

_ENGINE_WORDS = re.compile(r"^[A-Z_]+: (ERROR: <input>:)?| \[[A-Z_]+\]$")
_TOO_DEEP = "it is nested deeper than Berth's limit"
_MAX_ERROR = 300
# The API server allows 64 bytes in a name or a value, and a version also has a tag.
_MAX_CHARS = 64 + len(values.version(""))
_A_LIST = values.tagged("list", "")


class _Shape(NamedTuple):
    """All that the bound takes from a device."""

    domains: int = 1
    names: int = 1
    """In one domain."""

    def size(self) -> Size:
        text = Size(_MAX_CHARS)
        by_name = Size(items=self.names, inner=text, key=text)
        by_domain = Size(items=self.domains, inner=by_name, key=text)
        fields = {"attributes": by_domain, "capacity": by_domain, "driver": text}
        fields["allowMultipleAllocations"] = SCALAR
        any_field = Size(_MAX_CHARS, items=self.domains, inner=by_name, key=text)
        return Size(items=len(fields), inner=any_field, key=text, fields=fields)


class Program:
    """One compiled selector."""

    def __init__(self, expression: str) -> None:
        if problem := past_limit("it", len(expression), "characters", MAX_SELECTOR_LENGTH):
            raise TooCostly(problem)
        self._rewriter = Rewriter()
        self._faults: dict[_Shape, str] = {}
        try:
            envelope = Envelope.FromString(engine.parse(expression))
            self._root = envelope.parsed.root
            self._rewriter.rewrite(self._root)
            self._check_cost(_Shape())
            self._compiled = engine.environment().deserialize(envelope.SerializeToString())
        except DecodeError:
            raise TooCostly(_TOO_DEEP) from None
        except RuntimeError as error:
            if "recursion limit" in str(error) or "Cannot parse serialized" in str(error):
                raise TooCostly(_TOO_DEEP) from None
            raise SelectorError(f"Berth cannot compile it: {_plain(error)}") from None

    def matches(self, device: Device) -> bool:
        for qualified in device.traits.lists:
            if self._rewriter.may_read(qualified.rpartition("/")[2]):
                raise ReadsList(qualified)
        variable = _variable(device)
        self._check_cost(_shape_of(variable["attributes"], variable["capacity"]))
        try:
            result = self._compiled.eval(data={"device": variable})
            kind = result.type()
            if kind == cel.Type.BOOL:
                return bool(result.value())
            fault = (
                result.value() if kind == cel.Type.ERROR else f"its result is no boolean: {kind}"
            )
        except (RuntimeError, UnicodeError) as error:
            fault = error
        raise _runtime_error(fault)

    def _check_cost(self, shape: _Shape) -> None:
        if shape not in self._faults:
            try:
                steps_of(self._root, shape.size())
                self._faults[shape] = ""
            except TooCostly as error:
                self._faults[shape] = str(error)
        if fault := self._faults[shape]:
            raise TooCostly(fault)


def _variable(device: Device) -> dict[str, Any]:
    driver, traits = device.id[0], device.traits
    variable: dict[str, Any] = {"driver": driver, "allowMultipleAllocations": traits.is_shared}
    attributes = [(k, _attribute(v)) for k, v in device.attributes.items()]
    fields: dict[str, list[tuple[str, object]]] = {
        "attributes": attributes + [(name, _A_LIST) for name in traits.lists],
        "capacity": [(k, values.quantity(v.value)) for k, v in traits.capacities],
    }
    for field, named in fields.items():
        variable[field] = {}
        for qualified, value in named:
            domain, _, name = qualified.rpartition("/")
            variable[field].setdefault(domain or driver, {})[name] = value
    return variable


def _attribute(value: AttributeValue) -> object:
    return values.version(value.text) if isinstance(value, Version) else value


def _shape_of(*fields: dict[str, dict[str, Any]]) -> _Shape:
    """It is rounded up to powers of two, so that a cluster has few."""
    domains = max(map(len, fields))
    names = max((len(each) for field in fields for each in field.values()), default=1)
    return _Shape(*(1 << max(count - 1, 0).bit_length() for count in (domains, names)))


def _runtime_error(error: object) -> SelectorError:
    if regex.TOO_LARGE in (text := _plain(error)):
        return TooCostly(regex.TOO_LARGE)
    if "budget" in text and isinstance(error, RuntimeError):
        return TooCostly("its loops pass the limit of 10000 turns on one device")
    return SelectorError(f"CEL runtime error: {text}")


def _plain(error: object) -> str:
    first_line = _ENGINE_WORDS.sub("", str(error).partition("\n")[0])
    return printable(
        re.sub(r'^Key not found in map : "(.*)"', r"no such key: \1", first_line), _MAX_ERROR
    )
