"""Reads a framework's workload by its row in the table."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import field, structs

from berth.model import wire
from berth.model.frameworks import additions
from berth.model.frameworks.kept import POD_TEMPLATE
from berth.model.frameworks.parts import Part
from berth.model.frameworks.section import Json, Section
from berth.model.frameworks.sub_groups import read_sub_groups
from berth.model.frameworks.table import Framework, Role
from berth.model.gangs.membership import (
    GANG,
    PREFERRED_TOPOLOGY,
    REQUIRED_TOPOLOGY,
    asks_for_gang,
    named_group,
)
from berth.model.gangs.suspension import suspended_by
from berth.model.gangs.topology import why_it_has_no_gang
from berth.model.gangs.workload import Workload, read_annotations
from berth.model.interning import bounded
from berth.model.limits import past_limit
from berth.model.schemas.base import MAX_INT32
from berth.model.snapshot import reduced
from berth.text import printable

MAX_PARTS = 128

_OURS = GANG, REQUIRED_TOPOLOGY, PREFERRED_TOPOLOGY
_ENDED = ("Complete", "Completed", "Succeeded", "Failed", "Aborted", "Terminated")
_SUSPENDING = ("Suspended", "Suspending", "RayClusterSuspended", "RayClusterSuspending")
_MULTIKUEUE = "kueue.x-k8s.io/multikueue"
# A foreign schema may allow anything.
UNREADABLE = ValueError, TypeError, AttributeError, OverflowError, KeyError, RecursionError


class _OwnedSpec(wire.OwnedSpec, frozen=True):
    run_policy: wire.OwnedSpec = field(default=wire.OwnedSpec(), name="f:runPolicy")


class _OwnedFields(wire.Wire, frozen=True):
    spec: _OwnedSpec = field(default=_OwnedSpec(), name="f:spec")


class _Managed(wire.Wire, frozen=True):
    manager: str = ""
    fields_v1: _OwnedFields = _OwnedFields()


class _Metadata(wire.Metadata, frozen=True):
    managed_fields: Sequence[_Managed] = ()


class Stored(wire.CustomResource, frozen=True):
    metadata: _Metadata


def read_framework(framework: Framework, found: Stored) -> Workload:
    """What cannot be read becomes its problem, which matters only if its pods are a gang."""
    meta = found.metadata
    owner = next((each for each in meta.owner_references if each.controller), None)
    asks = asks_for_gang(meta.annotations)
    workload = Workload(
        *(framework.api_version, framework.kind, meta.namespace, meta.name, meta.uid),
        at_once=0,
        names_group=None,
        is_annotated=bool(asks),
        opts_out=asks is False,
        makes_pods=meta.deletion_timestamp is None,
        generation=meta.generation,
        owner=owner,
        **read_annotations(meta.annotations),
    )
    if asks is False and (problem := why_it_has_no_gang(meta.annotations)):
        workload = structs.replace(workload, is_annotated=True, problem=problem)
    metadata = {"name": meta.name, "annotations": meta.annotations}
    root = Section.of({"metadata": metadata, "spec": found.spec, "status": found.status})
    try:
        workload = _with_state(workload, framework, root, meta)
        return workload if framework.wraps else _with_parts(workload, framework, root.at("spec"))
    except UNREADABLE as error:
        return structs.replace(workload, problem=printable(str(error), 256))


def has_ended(workload: Section) -> bool:
    return not _status_words(workload).isdisjoint(_ENDED)


def _status_words(workload: Section) -> set[str]:
    status = workload.at("status")
    conditions = status.each("conditions.*")
    words = {each.get("type", "") for each in conditions if each.get("status", "") == "True"}
    words.add(status.get("jobDeploymentStatus", ""))
    if isinstance(status.value.get("state"), dict):
        words.add(status.at("state").get("phase", ""))
    return words


def _with_state(
    workload: Workload, framework: Framework, root: Section, meta: _Metadata
) -> Workload:
    is_live = workload.makes_pods and not has_ended(root)
    workload = structs.replace(workload, has_failed="Failed" in _status_words(root))
    if not framework.suspend:
        return structs.replace(workload, makes_pods=is_live)
    above, _, name = f"spec.{framework.suspend}".rpartition(".")
    holder, suspended = root.at(above), None
    if holder.get(name, False):
        owned = ((each.manager, each.fields_v1.spec) for each in meta.managed_fields)
        managers = {who for who, spec in owned if spec.suspend or spec.run_policy.suspend}
        is_seen = not _status_words(root).isdisjoint(_SUSPENDING)
        suspended = suspended_by(managers, meta.resource_version, is_acknowledged=is_seen)
    runs_here = holder.get("managedBy", "") != _MULTIKUEUE
    return structs.replace(
        workload,
        makes_pods=is_live and not suspended,
        suspended=suspended,
        can_be_suspended=is_live and runs_here and framework.may_be_suspended(root.at("spec")),
    )


def _with_parts(workload: Workload, framework: Framework, spec: Section) -> Workload:
    rows = [
        (row, role, each) for row, role in enumerate(framework.roles) for each in spec.each(role.at)
    ]
    problem = workload.problem or past_limit("spec", len(rows), "pod templates", MAX_PARTS)
    rows, parts, is_annotated = rows[:MAX_PARTS], list[Part](), workload.is_annotated
    has_late = any(r.is_late(each, spec) or r.first_goes_alone(each, spec) for _, r, each in rows)
    for row, role, found in rows:
        template = next(filter(None, (found.at(path).value for path in role.templates)), {})
        annotations, is_member = _asked_in(role, found, template)
        domain = role.exclusive_domain(found, spec)
        is_annotated |= is_member and bool(asks_for_gang(annotations))
        asked = read_annotations(annotations, also_required=domain)
        problem = problem or asked.pop("problem", "")
        asked.pop("problem", None)
        part = _part(row, role, found, spec, framework)
        stored = _encoded(template) if has_late else b""
        parts.append(structs.replace(part, is_member=is_member, template=stored, **asked))
    is_annotated &= any(part.is_member for part in parts) or not parts
    at_once = sum(part.least * part.copies for part in parts if part.is_member)
    return structs.replace(
        workload,
        at_once=min(at_once, MAX_INT32),
        # A launcher that comes last waits for all the workers.
        stated_minimum=0 if has_late else framework.minimum(spec),
        parts=tuple(parts),
        is_annotated=is_annotated,
        **({} if workload.opts_out else _unasked_gangs(framework, parts)),
        problem=problem,
        groups=spec.number("replicas", 1) if framework.group_label else 0,
        restarts_whole=framework.restarts_whole(spec),
        exclusive_sub_groups=read_sub_groups(spec),
    )


def _unasked_gangs(framework: Framework, parts: Sequence[Part]) -> dict[str, Any]:
    """Placed alone, the first pod of a group or Job would take a domain that the rest may not fit.

    One gang of several Jobs would keep them all waiting where some could run, so each is its own.
    """
    exclusive = [part for part in parts if part.is_member and part.exclusive_domain]
    if framework.group_label:
        return {"needs_gang": bool(exclusive)}
    led = tuple(part.name for part in exclusive if part.first_goes_alone and part.count > 1)
    is_one_job = sum(part.copies for part in parts) == 1
    return {"needs_gang": bool(led)} if is_one_job else {"gang_per_job": led}


def _asked_in(role: Role, found: Section, template: Json) -> tuple[dict[str, str], bool]:
    """Returns Berth's annotations on a role's template, and whether its pods may be in the gang."""
    pod = Section(template, f"{found.path}.{role.templates[0]}", found.root)
    meta, group = pod.at("metadata"), pod.at("spec.schedulingGroup").get("podGroupName", "")
    of_job = found.at("template.metadata.annotations").value if role.pods is None else {}
    annotations = msgspec.convert(of_job | meta.at("annotations").value, dict[str, str])
    labels = msgspec.convert(meta.at("labels").value, dict[str, str])
    own = wire.Metadata(labels=labels, annotations=annotations)
    named = named_group(wire.Pod(own, wire.PodSpec(scheduling_group=wire.SchedulingGroup(group))))
    ours = {key: annotations[key] for key in _OURS if key in annotations}
    return ours, named is None and asks_for_gang(ours) is not False


def _part(row: int, role: Role, found: Section, spec: Section, framework: Framework) -> Part:
    later = 0
    if role.pods is None:
        job = found.at("template.spec")
        parallelism = job.number("parallelism", 1)
        count = min(parallelism, job.number("completions", parallelism))
        later = job.number("completions", parallelism) - count
    else:
        count = role.pods(found, spec)
    least = role.least(found, spec) if role.least else count
    waits: dict[str, list[str]] = {"Complete": [], "Ready": []}
    for each in found.each("dependsOn.*"):
        waits.get(each.get("status", ""), []).append(bounded(each.get("name", "")))
    return Part(
        name=bounded(role.called.format(role=additions.role_name(found))),
        row=row,
        count=least if framework.group_label else count,
        copies=1 if framework.group_label else role.copies(found, spec),
        least=least,
        split_by=role.split_by(found),
        exclusive_domain=bounded(role.exclusive_domain(found, spec)),
        later_completions=later,
        is_late=role.is_late(found, spec),
        first_goes_alone=role.first_goes_alone(found, spec),
        after=tuple(waits["Complete"][:MAX_PARTS]),
        beside=tuple(waits["Ready"][:MAX_PARTS]),
    )


def _encoded(template: Json) -> bytes:
    kept: dict[str, Any] = reduced(template, POD_TEMPLATE)
    return msgspec.json.encode(kept, order="sorted")
