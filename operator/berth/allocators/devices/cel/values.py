"""Kubernetes' quantities and versions.

The engine has no such types, so they are tagged bytes that are equal just when the values are.
They hold no NUL, at which the engine would cut them.
"""

import re

from semver import Version as Semver

from berth.model.quantity import thousandths


def tagged(kind: str, text: str) -> bytes:
    return f"\x01{kind}:{text}".encode()


def has_tag(kind: str, value: bytes) -> bool:
    return value.startswith(tagged(kind, ""))


def untagged(kind: str, value: bytes) -> str:
    if not has_tag(kind, value):
        raise ValueError(f"no such overload: this is not a {kind}")
    return value.partition(b":")[2].decode()


def quantity(in_thousandths: int) -> bytes:
    return tagged("quantity", str(in_thousandths))


def parse_quantity(text: str) -> bytes:
    return quantity(thousandths(text))


def amount(value: bytes | int) -> int:
    """Returns a quantity or a whole number in thousandths."""
    return 1000 * value if isinstance(value, int) else int(untagged("quantity", value))


def is_integer(value: bytes) -> bool:
    return amount(value) % 1000 == 0


def as_integer(value: bytes) -> int:
    if not is_integer(value) or abs(whole := amount(value) // 1000) >= 2**63:
        raise ValueError("cannot convert value to integer")
    return whole


def version(text: str) -> bytes:
    return tagged("version", text.partition("+")[0])  # build metadata takes no part in comparisons


def parse_version(text: str, forgiving: bool = False) -> bytes:
    if forgiving:
        text = re.sub(r"(?<![^.])0+(?=[0-9])", "", text.removeprefix("v"))
    return version(str(Semver.parse(text, optional_minor_and_patch=forgiving)))


def semver(value: bytes) -> Semver:
    return Semver.parse(untagged("version", value))


def compare(one: bytes, other: bytes) -> int:
    if has_tag("version", one):
        return int(semver(one).compare(semver(other)))
    return sign(amount(one) - amount(other))


def sign(number: int) -> int:
    return (number > 0) - (number < 0)
