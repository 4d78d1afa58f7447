"""Reads a file one manifest at a time, so that its length costs no memory.

It may be compressed, and may end in the middle of a manifest, as a recording that was killed does.
"""

import codecs
import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from berth.errors import UserError
from berth.offline.input.document import Document, Remarks
from berth.offline.input.files import encoding_of, unpacked
from berth.offline.input.limits import MAX_BYTES
from berth.offline.input.recording import OPENING
from berth.offline.input.yaml_documents import YamlError, yaml_documents

SUFFIXES = (".jsonl", ".ndjson", ".gz")
"""What a folder's histories may end in, beside the usual."""

_GZIP = b"\x1f\x8b"
_CHUNK = 2**18
# A smaller file is left to the reader of the other commands, unless it is JSON by the line.
_SMALL = 2**20
_BY_THE_LINE = re.compile(rb'\s*(---\s*)?\{"[^\n]*"kind"[^\n]*\}\s*\n\s*(-|\{)')
_SPACE = re.compile(r"\s*")
_BETWEEN_DOCUMENTS = re.compile(r"(?:\s+|---(?=\s)|#[^\n]*\n)*")
_OPENS_AS_JSON = re.compile(r'(\[\s*)?\{\s*("|\Z)')
_NEXT_RECORDING = re.compile(re.escape(OPENING))
_NEXT_DOCUMENT = re.compile(r"\n---")
_YAML_LIST = re.compile(r"apiVersion: v1\r?\nitems:\r?\n- apiVersion")
_NEXT_OUTERMOST = re.compile(r"\n[^\s#]")
_END_OF_ITEMS = re.compile(r"\n(?:[^\s#-]|---)")
_ANCHOR = re.compile(r"[-:\[,] *&\w")
_PLACE = re.compile(r"document \d+, line (\d+)")
# The longest token that is no string, such as a number or an escape, is shorter than this.
_LONGEST_TOKEN = 32
_decode = json.JSONDecoder().raw_decode


class _CutOff(Exception):
    """A manifest ends too soon."""


def is_streamed(name: str) -> bool:
    path = Path(name)
    if name == "-" or not path.is_file() or path.stat().st_size > _SMALL:
        return True
    head = path.read_bytes()
    if head.startswith(_GZIP):
        return True
    head = head.decode(encoding_of(head) or "utf-8", "replace").encode()
    return bool(_BY_THE_LINE.match(head)) or OPENING.encode() in head[:100]


def streamed(name: str, shown: str, remarks: Remarks) -> Iterator[Document]:
    text, count, cuts = _Text(_chunks(name, shown), shown), 0, 0
    while text.skip(_BETWEEN_DOCUMENTS):
        try:
            for document in _json(text) if _OPENS_AS_JSON.match(text.ahead(99)) else _yaml(text):
                count += 1
                yield document
        except _CutOff:
            if not count:
                raise UserError(f"{shown} is cut off before its first manifest ends") from None
            remarks.warn(f"{text.place} is cut off, so it is read only up to there")
            cuts += 1
            text.skip_to(_NEXT_RECORDING)
    if text.has_lost_its_end and not cuts:
        remarks.warn(f"{text.place} is cut off, so it is read only up to there")
    if not count:
        raise UserError(f"{shown} is empty: it holds no manifest")


def _chunks(name: str, shown: str) -> Iterator[str]:
    with ExitStack() as stack:
        raw: Any = sys.stdin.buffer if name == "-" else stack.enter_context(Path(name).open("rb"))
        stream: Any = io.BufferedReader(raw)
        stack.callback(stream.detach)
        if stream.peek(2).startswith(_GZIP):
            stream = gzip.GzipFile(fileobj=stream)
        try:
            chunk = stream.read1(_CHUNK)
            decoder = codecs.getincrementaldecoder(encoding_of(chunk) or "utf-8")()
            while chunk:
                yield decoder.decode(chunk).replace("\ufeff", "")
                chunk = stream.read1(_CHUNK)
        except (zlib.error, gzip.BadGzipFile) as error:
            raise UserError(f"{shown}: its gzip data is damaged ({error})") from error


class _Text:
    """A window on a file, from which values are taken."""

    def __init__(self, chunks: Iterator[str], name: str) -> None:
        self._chunks, self.name = chunks, name
        self._buffer, self._at = "", 0
        self.line = 1
        self.has_lost_its_end = False
        """Whether it is compressed, and lacks the end of that."""

    @property
    def place(self) -> str:
        return f"{self.name}, line {self.line}"

    def ahead(self, count: int) -> str:
        self._have(count)
        return self._buffer[self._at : self._at + count]

    def skip(self, pattern: re.Pattern[str] = _SPACE) -> str:
        """Returns the character after what matches, or "" at the end."""
        while self._have(_CHUNK) and (found := pattern.match(self._buffer, self._at)):
            if found.end() == self._at:
                break
            self._move_to(found.end())
        return self.ahead(1)

    def takes(self, character: str) -> bool:
        """Passes this character, if it is the next."""
        if not (found := self.skip()):
            raise _CutOff
        self._at += found == character
        return found == character

    def expect(self, character: str) -> None:
        if not self.takes(character):
            raise UserError(f"{self.place}: not valid JSON: expecting {character!r}")

    def skip_to(self, pattern: re.Pattern[str]) -> str:
        """Returns the text up to the next match, or else up to the end."""
        while not (found := pattern.search(self._buffer, self._at + 1)) and self._double():
            pass
        passed = self._buffer[self._at : found.start() if found else None]
        self._move_to(self._at + len(passed))
        return passed

    def value(self, *, may_read_on: bool = True) -> Any:
        """Returns the next JSON value. Unless it `may_read_on`, that is None for a long one."""
        self.skip()
        while True:
            try:
                value, end = _decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                self._check_is_only_short(error)
                if not may_read_on:
                    return None
                if not self._double():
                    raise _CutOff from None
            else:
                self._move_to(end)
                return value

    def _check_is_only_short(self, error: json.JSONDecodeError) -> None:
        rest = self._buffer[error.pos : error.pos + 2 * _LONGEST_TOKEN]
        is_at_the_end = len(rest) < _LONGEST_TOKEN and not any(each in rest for each in "]}")
        if error.msg.startswith("Unterminated") or is_at_the_end:
            return
        # A recorder that was killed may have been started again, and added to the file.
        if self._buffer.find(OPENING, self._at + 1, error.pos + 4 * len(OPENING)) >= 0:
            raise _CutOff
        line = self.line + self._buffer.count("\n", self._at, error.pos)
        raise UserError(
            f"{self.name}, line {line}: not valid JSON: {error.msg.removesuffix(' at')}"
        )

    def _move_to(self, end: int) -> None:
        self.line += self._buffer.count("\n", self._at, end)
        self._at = end

    def _double(self) -> bool:
        """Returns whether there was more to read."""
        size = len(self._buffer) - self._at
        if size > MAX_BYTES:
            raise UserError(f"{self.place}: a manifest is larger than {MAX_BYTES // 2**30} GiB")
        return self._have(2 * size + 1) > size

    def _have(self, count: int) -> int:
        """Reads until so many characters lie ahead, or the file ends. Returns how many do."""
        size, parts = len(self._buffer) - self._at, []
        try:
            while size < count and (chunk := next(self._chunks, None)) is not None:
                parts.append(chunk)
                size += len(chunk)
        except EOFError:
            self.has_lost_its_end = True
        if parts:
            self._buffer, self._at = "".join([self._buffer[self._at :], *parts]), 0
        return size


def _json(text: _Text) -> Iterator[Document]:
    place = text.place
    if (value := text.value(may_read_on=False)) is not None:
        yield from unpacked(value, place)
    elif text.takes("["):
        yield from _items(text, {})
    else:
        yield from _long_object(text, place)


def _long_object(text: _Text, place: str) -> Iterator[Document]:
    fields: dict[str, Any] = {}
    text.expect("{")
    while not text.takes("}"):
        if fields:
            text.expect(",")
        key = str(text.value())
        text.expect(":")
        if key == "items" and text.takes("["):
            yield from _items(text, fields)
            fields[key] = []
        else:
            fields[key] = text.value()
    yield from unpacked(fields, place)


def _items(text: _Text, holder: dict[str, Any]) -> Iterator[Document]:
    """The items of a PodList or the like get their kind from it."""
    kind, is_first = str(holder.get("kind", "")).removesuffix("List"), True
    header = {"kind": kind, "apiVersion": holder.get("apiVersion")} if kind else {}
    while not text.takes("]"):
        if not is_first:
            text.expect(",")
        text.skip()
        place, item, is_first = text.place, text.value(), False
        if item is not None:
            yield from unpacked(header | item if isinstance(item, dict) else item, place)


def _yaml(text: _Text) -> Iterator[Document]:
    """Reads one document. A List as kubectl prints it is read an item at a time."""
    if (start := text.ahead(99)).startswith("-") and (
        not start.strip("-") or start.lstrip("-").lstrip("-\n").startswith(OPENING)
    ):
        raise _CutOff
    if not _YAML_LIST.match(start):
        yield from _parsed(text.name, text.line, text.skip_to(_NEXT_DOCUMENT))
        return
    text.skip_to(_NEXT_OUTERMOST)
    text.skip_to(_NEXT_OUTERMOST)
    while text.ahead(3) == "\n- ":
        line, item = text.line, text.skip_to(_NEXT_OUTERMOST)
        if _ANCHOR.search(item):  # Any later item may refer to it.
            item += text.skip_to(_END_OF_ITEMS) if text.ahead(3) == "\n- " else ""
        yield from _parsed(text.name, line, item)
    if text.ahead(4) != "\n---":
        text.skip_to(_NEXT_DOCUMENT)


def _parsed(name: str, first_line: int, part: str) -> Iterator[Document]:
    def in_the_file(words: str) -> str:
        shifted = _PLACE.sub(lambda found: f"line {first_line + int(found[1]) - 1}", words, count=1)
        return f"{name}, {shifted}"

    try:
        for value, place in yaml_documents(part):
            yield from unpacked(value, in_the_file(place))
    except YamlError as error:
        raise UserError(in_the_file(str(error))) from error
