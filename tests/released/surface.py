"""Describes the public surface as sets of lines. A release keeps every line of an earlier one."""

import click
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from berth.cli.main import main
from tests.checkout import ROOT

# Two releases called themselves 0.1.0, so a record's name has the commit too.
RELEASES = sorted((ROOT / "tests" / "released").glob("[0-9]*"))
LAST_0_1_0 = ROOT / "tests" / "released" / "0.1.0-f2674a5"
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
_JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}


def recorded(release, name):
    return set((release / name).read_text().splitlines())


def stored_by(release):
    return yaml.safe_load((release / "stored.yaml").read_text())["items"]


def commands():
    """Each command, and each option's spellings, default, choices and variable."""
    for name, command in main.commands.items():
        yield name
        for param in command.params:
            info = param.to_info_dict()
            form = "flag" if info.get("is_flag") else f"takes {param.nargs}"
            for spelling in param.opts if isinstance(param, click.Option) else ["ARGUMENT"]:
                lead = f"{name} {spelling}"
                yield f"{lead} {form}"
                yield from [f"{lead} is optional"] * (not param.required)
                yield from [f"{lead} repeats"] * param.multiple
                yield from [f"{lead} from ${param.envvar}"] * bool(param.envvar)
                yield from (f"{lead} accepts {each}" for each in info["type"].get("choices", ()))
                if isinstance(param.default, str | int | list):
                    yield f"{lead} defaults to {param.default}"


def custom_resources():
    """Each CRD's names, columns, fields and allowed words."""
    for crd in yaml.safe_load_all((ROOT / "crds" / "berth.yaml").read_text()):
        spec, names = crd["spec"], crd["spec"]["names"]
        for version in spec["versions"]:
            lead = f"{spec['group']}/{version['name']} {names['kind']}"
            yield f"{lead} is {spec['scope']}, served: {version['served']}"
            for name in (names["plural"], *names["shortNames"], *names["categories"]):
                yield f"{lead} is called {name}"
            for column in version["additionalPrinterColumns"]:
                yield f"{lead} prints {column['name']}"
            yield from _schema(version["schema"]["openAPIV3Schema"], f"{lead} ")


def _schema(schema, path):
    yield f"{path}: {schema.get('type', 'int or string')}"
    yield from (f"{path} accepts {each}" for each in schema.get("enum", ()))
    for name, field in schema.get("properties", {}).items():
        yield from [f"{path}.{name} is optional"] * (name not in schema.get("required", ()))
        yield from _schema(field, f"{path}.{name}")
    for key in ("items", "additionalProperties"):
        if key in schema:
            yield from _schema(schema[key], f"{path}[]")


def fields(value, path=""):
    """The path and type of everything in a JSON value."""
    yield f"{path}: {_JSON_TYPES.get(type(value), 'number')}"
    if isinstance(value, dict):
        for key, each in value.items():
            yield from fields(each, f"{path}.{key}")
    elif isinstance(value, list):
        for each in value:
            yield from fields(each, f"{path}[]")


def metrics(text):
    """Each family of Berth's own, and the labels of its samples."""
    for family in text_string_to_metric_families(text):
        if not family.name.startswith("process_") and not family.name.endswith("_created"):
            yield f"{family.name}: {family.type}"
            for sample in family.samples:
                yield f"{sample.name} by {', '.join(sorted(sample.labels)) or 'nothing'}"
                for label in {"queue", "type", "kind", "resource"} & sample.labels.keys():
                    yield f"{sample.name} has {label}={sample.labels[label]}"
