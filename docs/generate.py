"""Writes the pages that come from the code. A test fails if they are out of date."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from berth.cli.main import main
from berth.model.schemas import crds
from berth.model.schemas.crds import Json

_NOTE = "<!-- Written by `make reference`. -->"
# Kubernetes' own shapes, which a reader knows and which would fill half of the page.
_WELL_KNOWN = {"matchLabels": "label selector", "lastTransitionTime": "condition"}
# A flag that this many commands have, with the same help, is described once.
_SHARED_BY = 3


def pages() -> dict[Path, str]:
    made = {"resources.md": _resources(), "commands.md": _commands()}
    return {Path(__file__).with_name(k): "\n\n".join(parts) + "\n" for k, parts in made.items()}


def _table(heads: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    heads = list(heads)
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join(f"| {' | '.join(c.replace('|', '&#124;') for c in line)} |" for line in lines)


def _resources() -> Iterator[str]:
    yield from (
        _NOTE,
        "# Resources",
        "`kubectl explain` shows the same. A `*` marks what is required.",
    )
    for definition in crds.definitions():
        spec = definition["spec"]
        names, (version,) = spec["names"], spec["versions"]
        schema = version["schema"]["openAPIV3Schema"]
        yield f"## {names['kind']}"
        yield (
            f"`{spec['group']}/{version['name']}`, scope {spec['scope']}, "
            f"short name `{names['shortNames'][0]}`. {schema['description']}"
        )
        yield _table(
            ["Field", "Type", "Meaning"], (row for row in _fields(schema, "", {}) if row[2])
        )


def _fields(schema: Json, path: str, seen: dict[str, Json]) -> Iterator[tuple[str, str, str]]:
    """An object with all the fields of one in `seen` refers to that, and lists the rest."""
    for name, field in schema.get("properties", {}).items():
        mark = " *" if name in schema.get("required", ()) else ""
        inner, meaning = field.get("items", field), field.get("description", "")
        own = {} if _well_known(inner) else inner.get("properties", {})
        like = next((k for k, fields in seen.items() if fields.items() <= own.items()), None)
        if like:
            meaning += f" It has the fields of `{like}`."
            own = {k: each for k, each in own.items() if k not in seen[like]}
        yield f"`{path}{name}`{mark}", _type(field), meaning
        below = f"{path}{name}{'[]' if 'items' in field else ''}"
        yield from _fields(inner | {"properties": own}, f"{below}.", seen)
        if len(own) > 1 and not like:
            seen[below] = own


def _well_known(schema: Json) -> str:
    return "".join(kind for key, kind in _WELL_KNOWN.items() if key in schema.get("properties", ()))


def _type(schema: Json) -> str:
    if "enum" in schema:
        return ", ".join(f"`{each}`" for each in schema["enum"])
    if "items" in schema:
        return f"list of {_type(schema['items'])}"
    if "additionalProperties" in schema:
        return f"map of {_type(schema['additionalProperties'])}"
    if schema.get("x-kubernetes-int-or-string"):
        return "quantity"
    least, most = schema.get("minimum"), schema.get("maximum", 2**63)
    if least is not None and least >= 0:
        return f"{schema['type']}, " + (f"{least} to {most}" if most < 10**6 else f"from {least}")
    return _well_known(schema) or str(schema.get("format", schema["type"]))


def _commands() -> Iterator[str]:
    yield from (_NOTE, "# Command line", "Each command also works as `kubectl berth ...`.")
    root = click.Context(main, info_name="berth", show_default=True)
    contexts = [click.Context(command, root, name) for name, command in main.commands.items()]
    counts = Counter(row for context in contexts for row in _flags(context).values())
    shared = [row for row, count in counts.items() if count >= _SHARED_BY]
    for context in contexts:
        command, flags = context.command, _flags(context)
        usage = " ".join(p for p in command.collect_usage_pieces(context) if p != "[OPTIONS]")
        yield f"## `{f'berth {context.info_name} {usage}'.strip()}`"
        yield " ".join((command.help or "").split())
        if own := [row for row in flags.values() if row not in shared]:
            yield _table(["Flag", "Does"], own)
        if names := [f"`{name}`" for name, row in flags.items() if row in shared]:
            yield f"[Shared flags](#shared-flags): {', '.join(names)}."
    yield from ("## Shared flags", _table(["Flag", "Does"], shared))


def _flags(context: click.Context) -> dict[str, tuple[str, str]]:
    """Returns the row of each flag, by its first name."""
    return {
        each.opts[0]: (f"`{record[0].replace('|', ', ')}`", " ".join(record[1].split()))
        for each in context.command.params
        if isinstance(each, click.Option) and (record := each.get_help_record(context))
    }


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text)
