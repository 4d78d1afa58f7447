"""Reads manifests from files, folders, standard input and kustomizations."""

import codecs
import io
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import msgspec

from berth.errors import UserError, one_line
from berth.offline.input import kustomize
from berth.offline.input.document import Document, Remarks, is_template, template_advice
from berth.offline.input.limits import MAX_BYTES, MAX_CONFIG_BYTES, MAX_DEPTH, TOO_DEEP
from berth.offline.input.yaml_documents import YamlError, yaml_documents
from berth.text import MAX_NAME_CHARACTERS, abridged

_SUFFIXES = (".yaml", ".yml", ".json")
_USUAL_FIELDS = {"apiVersion", "kind", "metadata", "spec"}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_OPENS_AS_JSON = re.compile(rb'\s*(\[\s*)?\{\s*"')
_MANIFEST_KEYS = [
    re.compile(rb'^%b:|"%b"' % (k, k), re.MULTILINE) for k in (b"apiVersion", b"kind")
]
_NOT_SPACE = re.compile(r"\S")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


class _JsonList(msgspec.Struct):
    items: list[msgspec.Raw]
    kind: str
    api_version: str = msgspec.field(default="", name="apiVersion")


def read_paths(
    paths: Iterable[str],
    remarks: Remarks | None = None,
    other_reader: Callable[[str, str], Iterator[Document] | None] = lambda name, shown: None,
    other_suffixes: tuple[str, ...] = (),
) -> Iterator[Document]:
    """Yields the manifests. `remarks` is told of what is empty, or is left unread.

    `other_reader` is offered each file first, and returns None to pass.
    """
    files = {}
    for given in dict.fromkeys(paths):
        with _reading(given):
            files[given] = _files(given, _SUFFIXES + other_suffixes)
    kustomizations = [name for names in files.values() for name in names if _is_kustomization(name)]
    patches = _report_kustomizations(kustomizations, remarks) if remarks else set()
    for given, names in files.items():
        strays = 0
        for name in names:
            if _is_kustomization(name) or (patches and Path(name).resolve() in patches):
                continue
            with _reading(name) as shown:
                if documents := other_reader(name, shown):
                    yield from documents
                    continue
                content = _as_utf8(_content(name, shown, MAX_BYTES))
                if name == given or not _is_stray(content, shown):
                    yield from _expected(content, shown, remarks)
                elif remarks:
                    remarks.note(f"{shown} is no Kubernetes manifest, and is passed over.")
                    strays += 1
        if remarks and strays == len(names):
            remarks.warn(f"{given} holds no Kubernetes manifest")


def read_kustomizations(folders: Iterable[str], remarks: Remarks) -> Iterator[Document]:
    for folder in dict.fromkeys(folders):
        with _reading(f"the output of -k {folder}") as shown:
            yield from _expected(kustomize.built(folder), shown, remarks)


def read_values(name: str, max_bytes: int) -> list[Any]:
    """Returns the documents of one file as they are, whether or not they are manifests."""
    with _reading(name) as shown:
        return [value for value, _ in _values(_as_utf8(_content(name, shown, max_bytes)), shown)]


@contextmanager
def _reading(name: str) -> Iterator[str]:
    """Yields the file's name as messages give it, and turns each failure into such a message."""
    shown = "standard input" if name == "-" else abridged(name, MAX_NAME_CHARACTERS)
    try:
        yield shown
    except RecursionError as error:
        raise UserError(f"{shown}: nested too deeply") from error
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError) and error.object.startswith(b"\x1f\x8b"):
            raise UserError(f"{shown} is compressed; pipe it through `gzip -dc` to -f -") from error
        raise UserError(f"{shown}: not text in UTF-8 or UTF-16 ({error})") from error
    except YamlError as error:
        raise UserError(f"{shown}, {error}") from error
    except OSError as error:
        raise UserError(f"cannot read {shown}: {error.strerror or one_line(error)}") from error


def _files(given: str, suffixes: tuple[str, ...]) -> list[str]:
    folder = Path(given)
    if given == "-" or not folder.is_dir():
        return [given]
    found = [
        str(path)
        for path in sorted(folder.rglob("*"))
        if (path.suffix.lower() in suffixes or _is_kustomization(path.name)) and not path.is_dir()
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]
    if not found:
        raise UserError(f"{given} holds no file that ends in {', '.join(suffixes)}")
    return found


def _is_kustomization(name: str) -> bool:
    return Path(name).name in kustomize.FILE_NAMES


def _report_kustomizations(names: list[str], remarks: Remarks) -> set[Path]:
    """Returns their patches, which would be taken for whole manifests."""
    patches: set[Path] = set()
    for name in names:
        folder = Path(name).parent
        remarks.warn(kustomize.not_built(name, str(folder)))
        for content in read_values(name, MAX_CONFIG_BYTES):
            patches.update(kustomize.patch_files(content, folder))
    return patches


def _is_stray(content: bytes, name: str) -> bool:
    """Whether a file in a folder is for another tool. A manifest with a mistake in it is not."""
    keys = [found[0] for each in _MANIFEST_KEYS if (found := each.search(content))]
    if not content.strip() or keys == [b"apiVersion:", b"kind:"]:
        return False
    try:
        if _OPENS_AS_JSON.match(content) and _json_list(content):
            return False
        return not any(_is_meant_as_manifest(value) for value, _ in _values(content, name))
    except (UnicodeError, UserError, YamlError):
        return not keys


def _is_meant_as_manifest(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_is_meant_as_manifest, value))
    return isinstance(value, dict) and len(value.keys() & _USUAL_FIELDS) > 1


def _expected(content: bytes, name: str, remarks: Remarks | None) -> Iterator[Document]:
    """Yields the documents of a file that should have some: a failed `helm template` has none."""
    is_empty = True
    for document in _documents(content, name):
        is_empty = False
        yield document
    if is_empty and remarks:
        remarks.warn(f"{name} is empty: it holds no manifest")


def _content(name: str, shown: str, limit: int) -> bytes:
    if name != "-" and Path(name).is_file():
        if Path(name).stat().st_size > limit:
            raise UserError(f"{shown} is larger than {_size(limit)}")
        return Path(name).read_bytes()
    content = io.BytesIO()
    with nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb") as stream:
        while chunk := stream.read(2**20):
            content.write(chunk)
            if content.tell() > limit:
                raise UserError(f"{shown} is larger than {_size(limit)}")
    return content.getvalue()


def _size(limit: int) -> str:
    return f"{limit // 2**30} GiB" if limit >= 2**30 else f"{limit // 2**20} MiB"


def encoding_of(content: bytes) -> str | None:
    """Returns None for UTF-8 without a mark."""
    encoding = next((name for mark, name in _MARKS.items() if content.startswith(mark)), None)
    if encoding is None and 0 in content[:2]:
        encoding = "utf-16-le" if content[0] else "utf-16-be"
    return encoding


def _as_utf8(content: bytes) -> bytes:
    if encoding := encoding_of(content):
        content = content.decode(encoding).encode()
    return content.replace(codecs.BOM_UTF8, b"")  # files that were joined keep their marks


def _documents(content: bytes, name: str) -> Iterator[Document]:
    if _OPENS_AS_JSON.match(content) and (listed := _json_list(content)):
        # One item at a time: as Python objects, a large snapshot would take gigabytes.
        items = (_item(raw, name) for raw in listed.items)
        yield from _items(items, {"kind": listed.kind, "apiVersion": listed.api_version}, name, 1)
        return
    for value, place in _values(content, name):
        yield from unpacked(value, f"{name}, {place}", 0)


def _values(content: bytes, name: str) -> Iterable[tuple[Any, str]]:
    text = content.decode()
    return _json_or_yaml(text, name) if _OPENS_AS_JSON.match(content) else yaml_documents(text)


def _json_list(content: bytes) -> _JsonList | None:
    try:
        listed = msgspec.json.decode(content, type=_JsonList)
    except msgspec.DecodeError:
        return None
    return listed if listed.kind.endswith("List") else None


def _item(raw: msgspec.Raw, name: str) -> Any:
    try:
        return msgspec.json.decode(raw)
    except msgspec.DecodeError as error:
        raise UserError(f"{name}: not valid JSON: {error}") from error


def _json_or_yaml(text: str, name: str) -> list[tuple[Any, str]]:
    """Parses JSON values in a row, as jq writes them, or else YAML that only starts like JSON."""
    values: list[tuple[Any, str]] = []
    offset = 0
    try:
        while start := _NOT_SPACE.search(text, offset):
            value, offset = json.JSONDecoder().raw_decode(text, start.start())
            values.append((value, f"document {len(values) + 1}"))
    except ValueError as error:
        if name.endswith(".json") and "\n---" not in text and not is_template(text):
            raise UserError(f"{name}: not valid JSON: {error}") from error
        return list(yaml_documents(text))
    if _SURROGATE.search(text):
        try:
            msgspec.json.encode(values)
        except UnicodeEncodeError as error:
            alone = ascii(error.object[error.start])
            raise UserError(f"{name}: not valid JSON: {alone} is half a surrogate pair") from error
    return values


def unpacked(value: Any, place: str, depth: int = 0) -> Iterator[Document]:
    if depth > MAX_DEPTH:
        raise UserError(f"{place}: {TOO_DEEP}")
    if isinstance(value, list):
        yield from _items(value, {}, place, depth + 1)
        return
    if not isinstance(value, dict):
        cause = template_advice(str(value)) or "must be a mapping with a kind"
        raise UserError(f"{place}: {cause}")
    for field in ("kind", "apiVersion"):
        if not isinstance(value.get(field), str) or not value[field]:
            raise UserError(f"{place}: {field}: is missing, so this is no Kubernetes manifest")
        # A list's items inherit these two, so a long one would be paid for in each of them.
        if len(value[field]) > MAX_NAME_CHARACTERS:
            raise UserError(f"{place}: {field}: is longer than {MAX_NAME_CHARACTERS} characters")
    kind, has_items = value["kind"], isinstance(value.get("items", 0), list | None)
    if has_items and kind.endswith("List"):
        yield from _items(value["items"] or (), value, place, depth + 1)
    elif has_items and "spec" not in value and not Document(value, place).meta("name"):
        meant = kind[:-4] + "List" if kind.lower().endswith("list") else "List"
        raise UserError(
            f"{place}: kind: {abridged(kind)} has items; did you mean {abridged(meant)}?"
        )
    else:
        yield Document(value, place)


def _items(
    items: Iterable[Any], holder: dict[str, Any], place: str, depth: int
) -> Iterator[Document]:
    """Yields a list's items. Those of a PodList or the like get their kind from the list."""
    kind = holder.get("kind", "List").removesuffix("List")
    for number, item in enumerate(items, 1):
        if kind and isinstance(item, dict):
            item = {"kind": kind, "apiVersion": holder["apiVersion"]} | item
        if item is not None:
            yield from unpacked(item, f"{place}, item {number}", depth)
