"""Turns a workload of the table into the Jobs, StatefulSets and pods that its controller makes."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

from berth.model import kinds
from berth.model.frameworks import additions, reading
from berth.model.frameworks.parts import Part, filled_in, stages
from berth.model.frameworks.table import JOB, JOB_SET, RAY_REPLICA, STATEFUL_SET, Framework, Role
from berth.model.frameworks.templates import pod_from
from berth.model.kinds import Kind
from berth.model.quantity import CPU, PODS, is_extended
from berth.offline.controllers.table import LAYOUTS, VOLCANO_JOBS, volcano_group
from berth.offline.input import api_schema
from berth.offline.input.document import FieldError, Json
from berth.offline.input.fields import Field
from berth.offline.input.normalize import Checks, normalize, read_as
from berth.offline.input.other_kinds import pod_templates

MAX_CHILDREN = 20_000

_KUEUE_LABEL = "kueue.x-k8s.io/queue-name"
_MADE_AS: dict[tuple[str, str] | None, Kind] = {JOB: kinds.JOBS, STATEFUL_SET: kinds.STATEFUL_SETS}


class Child(NamedTuple):
    """A Job or StatefulSet that a workload makes, or pods that it makes itself."""

    kind: Kind
    name: str
    spec: Json
    path: str
    """Where its template is in the workload's manifest."""
    labels: Mapping[str, str]
    indexed_labels: Mapping[str, str]
    has_ordinals: bool
    hosts: int
    """How many of its pods make one replica of a Ray worker group."""
    role: str
    exclusive_domain: str
    """The node label by which its controller pins its pods to their leader's domain, if any."""


class Expansion(NamedTuple):
    children: list[Child]
    pod_group: Json | None
    doubts: list[str]
    """Why its pods may not be all that it makes, or not as it makes them."""
    other_stages: list[str]
    """The roles that are left out, since they do not run at the same time as the others."""


def expand(kind: Kind, manifest: Json, has_begun: Callable[[Child], bool]) -> Expansion:
    layout, spec = LAYOUTS[kind], Field.of(manifest).at("spec")
    children: list[Child] = []
    templates: dict[str, Json] = {}
    for role in layout.roles:
        for found in spec.each(role.at):
            template = _template_of(role, found)
            templates[template.path] = template.value
            copies = role.copies(found, spec)
            if len(children) + copies > MAX_CHILDREN:
                cause = f"would make more than {MAX_CHILDREN:,} Jobs or StatefulSets"
                raise FieldError(found.path, cause)
            children += _copies(kind, role, found, spec, template, copies)
    group = volcano_group(spec) if kind is VOLCANO_JOBS else None
    doubts = list(_doubts(spec, templates)) if kind.optional else []
    if not layout.roles:
        doubts = ["its pods come from a training runtime, which Berth does not read"]
    elif not templates:
        doubts.append(f"it makes no pods, since it has no spec.{layout.roles[0].at.strip('.*')}")
    planned = _one_stage(kind, manifest, children, has_begun) if layout is JOB_SET else children
    left_out = {each.role for each in children} - {each.role for each in planned}
    return Expansion(planned, group, doubts, sorted(left_out))


def _one_stage(
    kind: Kind, manifest: Json, children: list[Child], has_begun: Callable[[Child], bool]
) -> list[Child]:
    """Returns the Jobs of the last stage that has begun, or else of the one that asks for most."""
    every = [{part.name: part for part in each} for each in stages(read_as(kind, manifest).parts)]
    if len(every) < 2:
        return children
    begun = {child.role for child in children if has_begun(child)}
    templates = {child.role: child.spec["template"] for child in children}

    def size(stage: dict[str, Part]) -> tuple[int, int, int]:
        total: Counter[str] = Counter()
        for name in stage.keys() & templates.keys():
            demand = pod_from(deepcopy(templates[name]), "", {}).demand
            total.update(
                {k: v * stage[name].count * stage[name].copies for k, v in demand.requests}
            )
        return sum(v for k, v in total.items() if is_extended(k)), total[CPU], total[PODS]

    seen: set[str] = set()
    chosen = max(every, key=size)
    for stage in every:
        chosen = stage if begun & (stage.keys() - seen) else chosen
        seen.update(stage)
    return [child for child in children if child.role in chosen]


def is_suspended(manifest: Json, path: str) -> bool:
    """Kueue resumes a workload that is in one of its queues, so such a one is planned."""
    above, _, name = f"spec.{path}".rpartition(".")
    is_queued = _KUEUE_LABEL in manifest["metadata"].get("labels", {})
    return bool(path) and not is_queued and Field.of(manifest).at(above).get(name, False)


def has_ended(manifest: Json) -> bool:
    return reading.has_ended(Field.of(manifest))


def _template_of(role: Role, found: Field) -> Field:
    for path in role.templates:
        if (template := found.at(path)).value:
            return template
    if role.default_template:
        return replace(template, value=role.default_template)
    raise FieldError(template.path, "must be given, as a pod template")


def _copies(
    kind: Kind, role: Role, found: Field, spec: Field, template: Field, copies: int
) -> Iterator[Child]:
    layout, made_as = LAYOUTS[kind], _MADE_AS.get(role.made_as, kind)
    completed = _checked(role.complete(template.value, found, spec), template.path, layout)
    own = _spec_of(role, found, spec, template)
    whole, called = found.root["metadata"]["name"], additions.role_name(found)
    hosts = found.number("numOfHosts", 1) if role.split_by(found) == RAY_REPLICA else 0
    domain = additions.domain_of_groups(found, spec)
    for copy in range(copies):
        labels = filled_in(role.labels, whole, called, copy)
        indexed = filled_in(role.indexed_labels, whole, called, copy)
        labelled = additions.merged(completed, {"metadata": {"labels": labels}})
        child = own | {"template": labelled, "selector": {"matchLabels": labels}}
        has_ordinals = role.first_ordinal is not None and made_as is not kinds.JOBS
        name = role.name.format(name=whole, role=called, copy=copy)
        yield Child(
            made_as,
            name,
            child,
            template.path,
            labels,
            indexed,
            has_ordinals,
            hosts,
            called,
            domain,
        )


def _checked(template: Json, path: str, layout: Framework) -> Json:
    usual = {"spec": {"restartPolicy": "Never"}} if layout.runs_once else {}
    checked: Json = normalize(template, Checks(quantities=True), path)
    return checked | additions.merged(usual, checked)


def _spec_of(role: Role, found: Field, spec: Field, template: Field) -> Json:
    """Returns the child's spec, but for its template."""
    if role.pods is None:
        job = found.at(template.path.removeprefix(found.path).rpartition(".")[0])
        for name in ("parallelism", "completions"):
            job.number(name, 0)
        return job.value | {"suspend": False}  # Something, such as Kueue, is meant to resume it.
    count = int(role.pods(found, spec))
    if role.made_as == JOB:
        return {"parallelism": count}
    claims, path = (
        found.value.get("volumeClaimTemplates", []),
        found.path_to("volumeClaimTemplates"),
    )
    return {
        "volumeClaimTemplates": normalize(claims, Checks(quantities=True), path),
        "replicas": count,
        "ordinals": {"start": role.first_ordinal or 0},
        "podManagementPolicy": "Parallel",
    }


def _doubts(spec: Field, templates: dict[str, Json]) -> Iterator[str]:
    for path, meant in spec.misspelt.items():
        yield f"{path}: Berth does not know this field; did you mean {meant}?"
    for path, template in templates.items():
        yield from api_schema.unknown_fields(template, "V1PodTemplateSpec", path)
    for path in pod_templates(spec.value, "spec", whole_only=True):
        if path.removesuffix(".spec") not in templates:
            yield f"{path} is a pod template whose pods are not planned"
    for key in additions.UNMODELLED_ANNOTATIONS:
        if key in spec.root["metadata"].get("annotations", {}):
            yield f"its pods are planned without the rule that the annotation {key} asks for"
