"""CustomResourceDefinitions, generated from the pydantic models."""

from copy import deepcopy
from typing import Any

import yaml

from berth.model.schemas.base import GROUP, VERSION, Model, cel
from berth.model.schemas.node_load import NodeLoad
from berth.model.schemas.pod_group import PodGroup
from berth.model.schemas.policy import SchedulingPolicy
from berth.model.schemas.queue import Queue

Json = dict[str, Any]


def definitions() -> list[Json]:
    ready = '.status.conditions[?(@.type=="Ready")]'
    effective = '.status.conditions[?(@.type=="Effective")]'
    scheduled = '.status.conditions[?(@.type=="Scheduled")]'
    guaranteed = '.status.conditions[?(@.type=="Guaranteed")]'
    return [
        _definition(
            SchedulingPolicy,
            plural="schedulingpolicies",
            short_name="bsp",
            scope="Cluster",
            columns=[
                _column("Precedence", "integer", ".spec.precedence"),
                _column("Strategy", "string", ".spec.scoring.strategy"),
                _column("Rebalance", "string", ".spec.rebalance.mode"),
                _column("Ready", "string", f"{ready}.status"),
                _column("Effect", "string", f"{effective}.reason"),
                _column("Message", "string", f"{ready}.message") | {"priority": 1},
            ],
        ),
        _definition(
            PodGroup,
            plural="podgroups",
            short_name="bpg",
            scope="Namespaced",
            columns=[
                _column("Phase", "string", ".status.phase"),
                _column("Minimum", "integer", ".spec.minMember"),
                _column("Bound", "integer", ".status.bound"),
                _column("Running", "integer", ".status.running"),
                _column("Reason", "string", f"{scheduled}.reason"),
                _column("Standing", "string", ".status.turn.standing"),
                _column("Ahead", "integer", ".status.turn.ahead"),
                _column("Earliest start", "string", ".status.turn.earliestStart"),
                _column("Queue", "string", ".status.turn.queue") | {"priority": 1},
                _column("Message", "string", f"{scheduled}.message") | {"priority": 1},
            ],
            root=cel(
                "size(self.metadata.name) <= 63",
                "the name must be at most 63 characters, since pods give it as a label's value",
            ),
        ),
        _definition(
            NodeLoad,
            plural="nodeloads",
            short_name="bnl",
            scope="Cluster",
            columns=[
                _column("CPU", "string", ".report.usage.cpu"),
                _column("Memory", "string", ".report.usage.memory"),
                _column("Receive", "integer", ".report.network.receiveBytesPerSecond"),
                _column("Transmit", "integer", ".report.network.transmitBytesPerSecond"),
                _column("Capacity", "integer", ".report.network.capacityBytesPerSecond"),
                _column("Reported", "date", ".report.time"),
            ],
        ),
        _definition(
            Queue,
            plural="queues",
            short_name="bq",
            scope="Cluster",
            columns=[
                *(
                    _column(figure.title(), "string", f".status.summary.{figure}")
                    for figure in ("guaranteed", "used", "borrowed", "waiting")
                ),
                _column("Share", "string", ".status.share"),
                _column("Ready", "string", f"{ready}.status"),
                _column("Recent", "string", ".status.recentShare"),
                _column("Parent", "string", ".spec.parent"),
                _column("Kept", "string", f"{guaranteed}.status") | {"priority": 1},
                _column("Path", "string", ".status.path") | {"priority": 1},
            ],
        ),
    ]


def as_yaml(documents: list[Json]) -> str:
    return yaml.safe_dump_all(documents, sort_keys=False, explicit_start=True, width=100)


def _definition(
    model: type[Model],
    *,
    plural: str,
    short_name: str,
    scope: str,
    columns: list[Json],
    root: Json | None = None,
) -> Json:
    generated = model.model_json_schema()
    schema = _structural(generated, generated["$defs"]) | (root or {})
    schema["properties"] = {
        "apiVersion": {"type": "string"},
        "kind": {"type": "string"},
        "metadata": {"type": "object"},
        **schema["properties"],
    }
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}} if "status" in model.model_fields else {},
        "additionalPrinterColumns": [
            *columns,
            _column("Age", "date", ".metadata.creationTimestamp"),
        ],
        "schema": {"openAPIV3Schema": schema},
    }
    names = {
        "kind": model.__name__,
        "plural": plural,
        "singular": model.__name__.lower(),
        "shortNames": [short_name],
        "categories": ["berth"],
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": {"group": GROUP, "scope": scope, "names": names, "versions": [version]},
    }


def _column(name: str, kind: str, path: str) -> Json:
    return {"name": name, "type": kind, "jsonPath": path}


def _structural(schema: Json, shared: Json) -> Json:
    """The schema as the API server wants it: no references and no null.

    Defaults go too, since the server would write them into specs and GitOps tools would see drift.
    """
    own = {k: v for k, v in schema.items() if k not in ("$defs", "title", "default")}
    if reference := own.pop("$ref", None):
        # A copy, or YAML would print what is shared as anchors.
        return _structural(deepcopy(shared[reference.rpartition("/")[2]]) | own, shared)
    if choices := own.pop("anyOf", None):
        (only,) = (choice for choice in choices if choice != {"type": "null"})
        return _structural(only | own, shared)
    if own.get("additionalProperties") is False:
        del own["additionalProperties"]
    for key in ("items", "additionalProperties"):
        if key in own:
            own[key] = _structural(own[key], shared)
    if "properties" in own:
        own["properties"] = {k: _structural(v, shared) for k, v in own["properties"].items()}
    if "description" in own:
        own["description"] = " ".join(own["description"].split())
    first = {key: own[key] for key in ("description", "type") if key in own}
    return first | own
