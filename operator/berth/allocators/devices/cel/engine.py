"""The CEL engine, with the functions that Berth adds. No selector can spell a name with an @."""

import re
from collections.abc import Callable
from datetime import timedelta
from functools import cache, partial
from typing import Any
from zoneinfo import available_timezones

from cel_expr_python import cel

from berth.allocators.devices.cel import formats, network, regex, values
from berth.allocators.devices.cel.formats import parses
from berth.allocators.devices.cel.network import address, cidr, url
from berth.allocators.devices.cel.values import amount, compare, quantity, semver

_EXTENSIONS = "bindings lists optional regex sets strings two-var-comprehensions"
_TEXT, _FLAG, _INT, _TAGGED = cel.Type.STRING, cel.Type.BOOL, cel.Type.INT, cel.Type.BYTES
_zones = cache(available_timezones)


def _time_zone(name: str) -> str:
    """The engine would open any other name as a file, and remember it for ever."""
    if not re.fullmatch(r"[+-]?[0-9]{2}:[0-9]{2}", name) and name not in _zones():
        raise ValueError(f"unknown time zone {name}")
    return name


def _sum(items: list[Any]) -> int | float | str:
    """The engine takes no duration back, so that is returned as text."""
    if items and isinstance(items[0], timedelta):
        return f"{sum(items, timedelta()) // timedelta(microseconds=1)}us"
    total: int | float = sum(items)
    if isinstance(total, int) and abs(total) >= 2**63:
        raise ValueError("integer overflow")
    return total


def _merged(one: dict[Any, Any], other: dict[Any, Any]) -> dict[Any, Any]:
    if not one.keys().isdisjoint(other):
        raise ValueError("insert failed: the key already exists")
    return one | other


# A name that starts with a dot is that of a method.
_FUNCTIONS: list[tuple[str, list[cel.Type], Callable[..., Any]]] = [
    ("quantity", [_TEXT], values.parse_quantity),
    ("isQuantity", [_TEXT], parses(values.parse_quantity)),
    *((name, [_TAGGED], lambda q: values.sign(amount(q))) for name in ("sign", ".sign")),
    *(
        (".add", [_TAGGED, t], lambda a, b: quantity(amount(a) + amount(b)))
        for t in (_TAGGED, _INT)
    ),
    *(
        (".sub", [_TAGGED, t], lambda a, b: quantity(amount(a) - amount(b)))
        for t in (_TAGGED, _INT)
    ),
    (".isInteger", [_TAGGED], values.is_integer),
    (".asInteger", [_TAGGED], values.as_integer),
    (".asApproximateFloat", [_TAGGED], lambda q: amount(q) / 1000),
    (".compareTo", [_TAGGED, _TAGGED], compare),
    (".isGreaterThan", [_TAGGED, _TAGGED], lambda a, b: compare(a, b) > 0),
    (".isLessThan", [_TAGGED, _TAGGED], lambda a, b: compare(a, b) < 0),
    *(("semver", each, values.parse_version) for each in ([_TEXT], [_TEXT, _FLAG])),
    *(("isSemver", each, parses(values.parse_version)) for each in ([_TEXT], [_TEXT, _FLAG])),
    (".major", [_TAGGED], lambda v: semver(v).major),
    (".minor", [_TAGGED], lambda v: semver(v).minor),
    (".patch", [_TAGGED], lambda v: semver(v).patch),
    ("ip", [_TEXT], network.parse_ip),
    ("isIP", [_TEXT], parses(address)),
    ("ip.isCanonical", [_TEXT], lambda text: str(address(text)) == text),
    (".family", [_TAGGED], lambda ip: address(ip).version),
    (".isUnspecified", [_TAGGED], lambda ip: address(ip).is_unspecified),
    (".isLoopback", [_TAGGED], lambda ip: address(ip).is_loopback),
    (".isLinkLocalUnicast", [_TAGGED], lambda ip: address(ip).is_link_local),
    (".isLinkLocalMulticast", [_TAGGED], lambda ip: network.is_link_local_multicast(address(ip))),
    (".isGlobalUnicast", [_TAGGED], lambda ip: network.is_global_unicast(address(ip))),
    ("cidr", [_TEXT], network.parse_cidr),
    ("isCIDR", [_TEXT], parses(cidr)),
    *(
        (".containsIP", [_TAGGED, each], lambda net, ip: address(ip) in cidr(net).network)
        for each in (_TEXT, _TAGGED)
    ),
    *((".containsCIDR", [_TAGGED, each], network.contains_cidr) for each in (_TEXT, _TAGGED)),
    (".ip", [_TAGGED], lambda net: network.parse_ip(str(cidr(net).ip))),
    (".masked", [_TAGGED], lambda net: network.parse_cidr(str(cidr(net).network))),
    (".prefixLength", [_TAGGED], lambda net: cidr(net).network.prefixlen),
    ("url", [_TEXT], network.parse_url),
    ("isURL", [_TEXT], parses(network.parse_url)),
    (".getScheme", [_TAGGED], lambda u: url(u).scheme),
    (".getHost", [_TAGGED], lambda u: network.host(url(u))),
    (".getHostname", [_TAGGED], lambda u: network.hostname_and_port(url(u))[0]),
    (".getPort", [_TAGGED], lambda u: network.hostname_and_port(url(u))[1]),
    (".getEscapedPath", [_TAGGED], lambda u: network.escaped_path(url(u))),
    (".getQuery", [_TAGGED], lambda u: network.query(url(u))),
    *((f"format.{name}", [], partial(formats.named, name)) for name in formats.FORMATS),
    ("@format", [_TEXT], formats.named),
    ("@faults", [_TAGGED, _TEXT], formats.faults),
    ("@text", [_TAGGED], network.as_text),
    ("@pattern", [_TEXT], regex.computed_pattern),
    ("@timeZone", [_TEXT], _time_zone),
    ("@sum", [cel.Type.LIST], _sum),
    ("@merged", [cel.Type.MAP, cel.Type.MAP], _merged),
]
ADDED = frozenset(name.lstrip(".") for name, _, _ in _FUNCTIONS)
"""The functions that run in Python."""


@cache
def environment() -> cel.Env:
    overloads: dict[str, list[cel.Overload]] = {}
    for at, (name, parameters, run) in enumerate(_FUNCTIONS):
        overload = cel.Overload(f"berth_{at}", cel.Type.DYN, parameters, name[0] == ".", run)
        overloads.setdefault(name.lstrip("."), []).append(overload)
    listed = ", ".join(f"{{name: {each}}}" for each in _EXTENSIONS.split())
    return cel.NewEnv(
        config=cel.NewEnvConfigFromYaml(f"extensions: [{listed}]"),
        variables={"device": cel.Type.DYN},
        functions=[cel.FunctionDecl(name, each) for name, each in overloads.items()],
    )


def parse(expression: str) -> bytes:
    """Types are not checked: the API server has done that, and it can take exponential time."""
    return bytes(environment().compile(expression, disable_check=True).serialize())
