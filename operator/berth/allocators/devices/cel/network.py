"""Kubernetes' IP addresses, CIDRs and URLs, as tagged bytes that follow Go's rules."""

import ipaddress
import re
from ipaddress import IPv4Address, IPv4Interface, IPv6Address, IPv6Interface
from urllib.parse import SplitResult, parse_qs, quote, unquote, urlsplit

from berth.allocators.devices.cel.values import has_tag, tagged, untagged

Address = IPv4Address | IPv6Address
Cidr = IPv4Interface | IPv6Interface

_BROADCAST = IPv4Address("255.255.255.255")
_LOCAL_MULTICAST = ipaddress.IPv4Network("224.0.0.0/24")
_PREFIX_LENGTH = re.compile(r"0|[1-9][0-9]{0,2}")
_REQUEST_URI = re.compile(r"(?:\*\Z|/|[A-Za-z][A-Za-z0-9+.-]*+:)[^\x00-\x1f\x7f]*+")
_HOST = re.compile(r"(\[[^\]]*+\]|[^\s\[\]\\^`{|}:]*+)(?::([0-9]*+))?")
_BAD_ESCAPE = re.compile(r"%(?![0-9A-Fa-f]{2})")
_ESCAPED_PATH = re.compile(r"[A-Za-z0-9._~!$&'()*+,;=:@/%\[\]-]*+")


def parse_ip(text: str) -> bytes:
    return tagged("net.IP", str(_parsed(text)))


def address(value: bytes | str) -> Address:
    return _parsed(value if isinstance(value, str) else untagged("net.IP", value))


def is_link_local_multicast(ip: Address) -> bool:
    return ip in _LOCAL_MULTICAST if ip.version == 4 else int(ip) >> 112 & 0xFF0F == 0xFF02


def is_global_unicast(ip: Address) -> bool:
    """Private addresses are among these."""
    is_special = ip.is_unspecified or ip.is_loopback or ip.is_multicast or ip.is_link_local
    return not is_special and ip != _BROADCAST


def parse_cidr(text: str) -> bytes:
    return tagged("net.CIDR", str(cidr(text)))


def cidr(value: bytes | str) -> Cidr:
    text = value if isinstance(value, str) else untagged("net.CIDR", value)
    host, _, length = text.partition("/")
    if not _PREFIX_LENGTH.fullmatch(length):
        raise ValueError(f"{text!r} has no prefix length")
    return ipaddress.ip_interface(f"{_parsed(host)}/{length}")


def contains_cidr(outer: bytes, inner: bytes | str) -> bool:
    wide, narrow = cidr(outer).network, cidr(inner).network
    return wide.prefixlen <= narrow.prefixlen and narrow.network_address in wide


def as_text(value: bytes) -> str:
    """What `string()` makes of an address, a CIDR or plain bytes."""
    kinds = (each for each in ("net.IP", "net.CIDR") if has_tag(each, value))
    return next((untagged(each, value) for each in kinds), None) or value.decode()


def parse_url(text: str) -> bytes:
    parts = urlsplit(text)
    is_valid = _REQUEST_URI.fullmatch(text) and _HOST.fullmatch(host(parts))
    if not is_valid or _BAD_ESCAPE.search(parts.netloc + parts.path):
        raise ValueError(f"{text!r} is neither an absolute URL nor an absolute path")
    return tagged("URL", text)


def url(value: bytes) -> SplitResult:
    return urlsplit(untagged("URL", value))


def host(parts: SplitResult) -> str:
    return parts.netloc.rpartition("@")[2]


def hostname_and_port(parts: SplitResult) -> tuple[str, str]:
    found = _HOST.fullmatch(host(parts))
    return (found[1].strip("[]"), found[2] or "") if found else ("", "")


def escaped_path(parts: SplitResult) -> str:
    path = parts.path if parts.path.startswith(("/", "*")) else ""
    return path if _ESCAPED_PATH.fullmatch(path) else quote(unquote(path), safe="$&+,/:;=@")


def query(parts: SplitResult) -> dict[str, list[str]]:
    pairs = (each for each in parts.query.split("&") if ";" not in each)
    valid = (each for each in pairs if not _BAD_ESCAPE.search(each))
    return parse_qs("&".join(valid), keep_blank_values=True)


def _parsed(text: str) -> Address:
    ip = ipaddress.ip_address(text)
    if isinstance(ip, IPv6Address) and (ip.scope_id or ip.ipv4_mapped):
        raise ValueError(f"{text!r} has a zone, or is an IPv4-mapped IPv6 address")
    return ip
