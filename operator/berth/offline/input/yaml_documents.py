"""Builds plain values from the YAML parser's events.

PyYAML's own loader recurses without a limit, lets aliases multiply a small file a billionfold, and
turns timestamps and 1:30 into things that Kubernetes leaves as text.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import yaml

from berth.offline.input.document import TEMPLATE_ADVICE, template_advice
from berth.offline.input.limits import ALIAS_BYTES, ALIAS_FACTOR, MAX_DEPTH, TOO_DEEP
from berth.text import abridged

# A value costs this much beside its text, so that aliases cannot repeat empty ones for free.
_BYTES_PER_VALUE = 8
_MAX_NUMBER_CHARACTERS = 99

_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_WORDS: dict[str, Any] = {
    spelling: value
    for value, words in {None: "null ~", True: "true yes on", False: "false no off"}.items()
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(0x[0-9a-fA-F]{1,16}|0o?[0-7]{1,22}|[0-9][0-9_]{0,30})")
_FLOAT = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
# The parser copies a directive's prefix into every tag that uses it, which aliases' limit misses.
_TAG_DIRECTIVE = re.compile(r"%TAG(?<![^\n\r\x85\u2028\u2029\ufeff]%TAG)[ \t]")
_NO_KEY: Any = object()
_MAX_LINE_CHARACTERS = 120
_ODD_SPACE = r"[\xa0\u2000-\u200b\u202f\u2060\u3000]"
# What editors, chats and web pages leave in a pasted manifest.
_PASTED = {
    r"^ *\t": "a tab indents the line, where YAML needs spaces",
    r"^\s*(```|~~~)": "this is a Markdown fence, which must be removed",
    r"\xa0": "a no-break space stands where YAML needs a plain one",
    _ODD_SPACE: "an unusual or invisible space must be removed or made plain",
}
_IN_A_KEY = re.compile(f".*{_ODD_SPACE}")
_AFTER_A_KEY = re.compile(rf"([\w./-]+:|-){_ODD_SPACE}")


class YamlError(Exception):
    """YAML that cannot be read, with the document and the line at fault."""

    def __init__(self, document: int, line: int, cause: str) -> None:
        super().__init__(f"document {document}, line {line}: {cause}")


class _OddSpace(Exception):
    """Valid YAML, but an odd space has become part of a key or has hidden its colon."""


@dataclass(slots=True)
class _Open:
    """A mapping or list whose end has not been read yet."""

    value: Any
    anchor: str | None
    size: int = _BYTES_PER_VALUE
    key: Any = _NO_KEY


def yaml_documents(text: str) -> Iterator[tuple[Any, str]]:
    """Yields each document that is not empty, and where it starts."""
    if directive := _TAG_DIRECTIVE.search(text):
        raise YamlError(1, text.count("\n", 0, directive.start()) + 1, "%TAG is not supported")
    builder, number, line = _Builder(ALIAS_BYTES + ALIAS_FACTOR * len(text)), 1, 1
    try:
        for event in yaml.parse(text, _Parser):
            line = event.start_mark.line + 1 if event.start_mark else line
            if isinstance(event, yaml.DocumentEndEvent):
                if builder.root is not None:
                    yield builder.root, f"document {number}, line {builder.line}"
                builder, number = _Builder(builder.spare), number + 1
            else:
                builder.take(event, line)
    except yaml.MarkedYAMLError as error:
        marks = [mark.line for mark in (error.problem_mark, error.context_mark) if mark]
        cause = f"not valid YAML: {error.problem}"
        raise YamlError(number, *_fault(text, marks or [line - 1], cause)) from error
    except _OddSpace as error:
        raise YamlError(number, *_fault(text, [line - 1], "a key has an odd space")) from error
    except (yaml.YAMLError, ValueError) as error:
        raise YamlError(number, line, " ".join(str(error).split("\n")[0].split())) from error


def _fault(text: str, marks: list[int], cause: str) -> tuple[int, str]:
    """Returns the line to blame, counted from 1, and the cause. `marks` count from 0."""
    lines = dict(enumerate(text.split("\n")))
    for at in marks:
        if advice := template_advice(lines.get(at, "")):
            return at + 1, advice
    # The parser often stumbles only on the line after the mistake.
    for at in (*marks, marks[0] - 1):
        for pattern, pasted in _PASTED.items():
            if re.search(pattern, lines.get(at, "")):
                shown = abridged(lines[at].rstrip("\r"), _MAX_LINE_CHARACTERS)
                return at + 1, f'not valid YAML: {pasted}: "{shown}"'
    return marks[0] + 1, cause


class _Builder:
    def __init__(self, spare: int) -> None:
        self.spare = spare
        """How many more bytes the aliases of this file may repeat."""
        self.root: Any = None
        self.line = 0
        self._open: list[_Open] = []
        self._anchored: dict[str | None, tuple[Any, int]] = {}

    def take(self, event: yaml.Event, line: int) -> None:
        if isinstance(event, yaml.ScalarEvent):
            is_plain = event.implicit[0] or event.tag not in (None, "!", "tag:yaml.org,2002:str")
            is_key = (
                self._open
                and isinstance(self._open[-1].value, dict)
                and self._open[-1].key is _NO_KEY
            )
            text = event.value
            if (
                is_plain
                and not text.isascii()
                and (_IN_A_KEY if is_key else _AFTER_A_KEY).match(text)
            ):
                raise _OddSpace
            may_be_typed = is_plain and not is_key and len(text) <= _MAX_NUMBER_CHARACTERS
            size = _BYTES_PER_VALUE + len(text if text.isascii() else text.encode())
            self._add(_plain(text) if may_be_typed else text, size, event.anchor)
        elif isinstance(event, yaml.CollectionStartEvent):
            self.line = self.line or line
            if len(self._open) >= MAX_DEPTH:
                raise ValueError(TOO_DEEP)
            self._open.append(
                _Open({} if isinstance(event, yaml.MappingStartEvent) else [], event.anchor)
            )
        elif isinstance(event, yaml.CollectionEndEvent):
            closed = self._open.pop()
            self._add(closed.value, closed.size, closed.anchor)
        elif isinstance(event, yaml.AliasEvent):
            self._add_alias(event.anchor)
        if not self.line and self.root is not None:
            self.line = line

    def _add_alias(self, anchor: str | None) -> None:
        if anchor not in self._anchored:
            raise ValueError(
                f"the alias *{anchor} has no complete anchor before it in its document"
            )
        value, size = self._anchored[anchor]
        self.spare -= size
        if self.spare < 0:
            raise ValueError(
                f"aliases expand to more than {ALIAS_BYTES // 2**20} MiB "
                f"plus {ALIAS_FACTOR} times the file's size"
            )
        self._add(value, size, None)

    def _add(self, value: Any, size: int, anchor: str | None) -> None:
        if anchor:
            self._anchored[anchor] = value, size
        if not self._open:
            self.root = value
            return
        parent = self._open[-1]
        parent.size += size
        if isinstance(parent.value, list):
            parent.value.append(value)
        elif parent.key is _NO_KEY:
            if isinstance(value, dict | list):  # which is how {{ this }} parses
                raise ValueError(TEMPLATE_ADVICE)
            parent.key = str(value)
        else:
            _set(parent.value, parent.key, value)
            parent.key = _NO_KEY


def _set(mapping: dict[str, Any], key: str, value: Any) -> None:
    if key != "<<":
        mapping[key] = value
        return
    for merged in value if isinstance(value, list) else [value]:
        if not isinstance(merged, dict):
            raise ValueError("<< needs a mapping, or a list of them")
        for name, inherited in merged.items():
            mapping.setdefault(name, inherited)


@lru_cache(maxsize=2**16)
def _plain(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        digits = text.replace("_", "")
        is_octal = re.fullmatch(r"[-+]?0[0-7]+", digits)
        return int(digits, 8 if is_octal else 10 if digits.lstrip("+-").isdigit() else 0)
    return float(text) if _FLOAT.fullmatch(text) else text
