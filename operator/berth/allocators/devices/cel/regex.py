"""How large a program RE2 makes of a pattern. Ten characters can take it a tenth of a second."""

import re
from collections.abc import Callable, Iterator

TOO_LARGE = "a computed regular expression is past Berth's limit on its size"

_CHARACTER = r"(?:\\[xpP]\{[^}]*+\}?|\\[pP].|\\x..|\\[0-7]{1,3}|\\?.)"
_NAMED_SET = r"\[:\^?[a-z]++:\]|\\[dDsSwW]|\\[pP](?:\{[^}]*+\}?|.)"
_MEMBER = rf"(?:{_NAMED_SET}|{_CHARACTER}(?:-(?!\]){_CHARACTER})?)"
_TOKEN = re.compile(
    rf"""
      (?P<quoted>\\Q.*?(?:\\E|\Z))
    | (?P<set>\[\^?+{_MEMBER}(?:(?!\]){_MEMBER})*+\]?)
    | (?P<flags>\(\?[imsU-]*+\))
    | (?P<capture>\((?!\?)|\(\?P?<\w*+>)
    | (?P<group>\()
    | (?P<end>\))
    | (?P<repeat>\{{[0-9]++(?:,[0-9]*+)?\}})
    | {_CHARACTER}
    """,
    re.VERBOSE | re.DOTALL,
)
_UNICODE_CLASS = re.compile(r"\\[pP]")
_BEYOND_ASCII = re.compile(r"\\[x0-7]|[^\x00-\x7f]")
_ANY_LENGTH = re.compile(r"^\.|^\[\^|\[:\^|\\[DSW]")
# In instructions. Each of these takes so many to spell out in UTF-8, or to fold its cases.
_FOR_UNICODE_CLASS = 3000
_FOR_CODE_POINT = 300
_FOR_ANY_LENGTH = 8
_BRANCH_PAIRS_PER_INSTRUCTION = 256
# RE2 refuses more, also as the product of nested repeats.
_MAX_REPEAT = 1000


def program_size(pattern: str) -> int:
    """Returns a bound on the work of compiling the pattern, in instructions.

    RE2 takes quadratic time over a run of optional parts, such as `a{0,1000}`.
    """
    branches = _total(pattern, lambda token: token[0] in "*+?|")
    return _total(pattern, _size_of) + branches**2 // _BRANCH_PAIRS_PER_INSTRUCTION


def allowance(length: int) -> int:
    """Returns the largest program of a pattern that is known only as the selector runs."""
    return 512 + 4 * length


def without_captures(pattern: str) -> str:
    """The engine would extract a group's text, where Kubernetes finds the whole match."""
    return _TOKEN.sub(lambda token: "(?:" if token.lastgroup == "capture" else token[0], pattern)


def computed_pattern(pattern: str) -> str:
    if program_size(pattern) > allowance(len(pattern)):
        raise ValueError(TOO_LARGE)
    return without_captures(pattern)


def _total(pattern: str, size_of: Callable[[re.Match[str]], int]) -> int:
    """Adds up the tokens' sizes, each as often as it is repeated."""
    groups, last = [1], 0
    for token in _TOKEN.finditer(pattern):
        match token.lastgroup:
            case "capture" | "group":
                groups.append(1)
                continue
            case "end" if len(groups) > 1:
                last = added = groups.pop()
            case "repeat":
                added = (last + 1) * min(max(_counts(token[0])), _MAX_REPEAT)
                last = min(last + added, 2**64)
            case _:
                added = size_of(token)
                # A repeat after one of these is of what came before it.
                is_no_atom = token.lastgroup in ("flags", "quoted") or token[0] in "*+?"
                last = last + added if is_no_atom else added
        groups[-1] += added
    return sum(groups)


def _counts(repeat: str) -> Iterator[int]:
    return (int(each.lstrip("0")[:5] or 0) for each in repeat[1:-1].split(","))


def _size_of(token: re.Match[str]) -> int:
    text = token[0]
    size = len(text.encode())
    if token.lastgroup == "set":
        size = size // 2 + _FOR_CODE_POINT * len(_BEYOND_ASCII.findall(text))
    size += _FOR_UNICODE_CLASS * len(_UNICODE_CLASS.findall(text))
    return size + _FOR_ANY_LENGTH * bool(_ANY_LENGTH.search(text))
