"""The named formats of Kubernetes' `format` library."""

import re
from collections.abc import Callable
from datetime import date

from berth.allocators.devices.cel.network import parse_url
from berth.allocators.devices.cel.values import tagged, untagged

_LABEL = r"[a-z0-9][-a-z0-9]*+(?<!-)"
_SUBDOMAIN = rf"{_LABEL}(?:\.{_LABEL})*+"
_NAME = r"[A-Za-z0-9][-A-Za-z0-9_.]{0,62}+(?<![-_.])"
_BASE64 = r"[A-Za-z0-9+/]"
_TIME = r"(?:[01][0-9]|2[0-3])(?::[0-5][0-9]){2}(?:.[0-9]++)?(?:z|[+-][0-9]{2}:[0-9]{2})"


def parses(parse: Callable[..., object]) -> Callable[..., bool]:
    def check(*arguments: object) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return check


def _matching(pattern: str, longest: int | None = None) -> Callable[[str], bool]:
    return lambda text: len(text) <= (longest or len(text)) and bool(re.fullmatch(pattern, text))


def _is_date(text: str) -> bool:
    has_form = re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", text)
    return bool(has_form) and parses(date.fromisoformat)(text)


def _is_datetime(text: str) -> bool:
    day, _, time = text.lower().partition("t")
    return _is_date(day) and bool(re.fullmatch(_TIME, time))


def _as_prefix(is_valid: Callable[[str], bool]) -> Callable[[str], bool]:
    """A prefix may end with a dash."""
    return lambda text: is_valid(re.sub(r".-\Z", "a", text))


_NAMES = {
    "dns1123Label": _matching(_LABEL, 63),
    "dns1123Subdomain": _matching(_SUBDOMAIN, 253),
    "dns1035Label": _matching(rf"(?=[a-z]){_LABEL}", 63),
}
FORMATS: dict[str, Callable[[str], bool]] = {
    **_NAMES,
    **{f"{name}Prefix": _as_prefix(is_valid) for name, is_valid in _NAMES.items()},
    "qualifiedName": _matching(rf"(?:(?=[^/]{{1,253}}/){_SUBDOMAIN}/)?{_NAME}"),
    "labelValue": _matching(rf"(?:{_NAME})?"),
    "uri": parses(parse_url),
    "uuid": _matching(r"(?i)[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"),
    "byte": _matching(rf"(?=.)(?:{_BASE64}{{4}})*+(?:{_BASE64}{{2}}==|{_BASE64}{{3}}=)?"),
    "date": _is_date,
    "datetime": _is_datetime,
}


def named(name: str) -> bytes:
    """Returns no bytes if there is no such format."""
    return tagged("format", name) if name in FORMATS else b""


def faults(chosen: bytes, text: str) -> list[str]:
    name = untagged("format", chosen)
    return [] if FORMATS[name](text) else [f"is not a valid {name}"]
