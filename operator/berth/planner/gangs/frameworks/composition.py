"""Works out what a framework's workload asks of one gang now: its minimums and its topology."""

from collections.abc import Iterator, Sequence

from msgspec import structs

from berth.cluster.gangs import LIVE, Gang, Gangs, Stage
from berth.model.frameworks.parts import Part, running_together
from berth.model.frameworks.sub_groups import SUB_GROUP_INDEX
from berth.model.frameworks.table import LEADER, Framework, Scope
from berth.model.gangs.pod_group import Role, SubGroupRule
from berth.model.gangs.workload import Workload
from berth.model.schemas.base import MAX_INT32
from berth.model.schemas.pod_group import MAX_ROLES
from berth.model.selectors import Requirement, Selector

_Keys = tuple[str, ...]


def workload_for(gang: Gang, gangs: Gangs) -> Workload | None:
    """Returns the workload that has the gang's name, with just the parts that run now."""
    found = _job_of_a_set(gang, gangs) or gangs.workloads.get(gang.ref)
    if found is None or not found.is_one_gang:
        found = _group_of_a_set(gang, gangs)
    if found is None or (framework := found.framework) is None:
        return found
    found = gangs.with_wrapper(found)
    started = {role for stage, role, _ in gang.by_place if stage in (*LIVE, Stage.SUCCEEDED)}
    stage = running_together(found.parts, started)
    parts = [part for part in stage if part.is_member and part.count and part.copies]
    least = sum(part.least * part.copies for part in parts) - _failed_indexes(gang, parts, gangs)
    minimum = min(found.stated_minimum or least, sum(p.count * p.copies for p in parts), MAX_INT32)
    required, preferred, sub_groups = _topology(framework, parts)
    return structs.replace(
        found,
        parts=tuple(parts),
        at_once=minimum,
        roles=_roles(framework, parts, minimum, is_stated=bool(found.stated_minimum)),
        required=_joined(found.required, required),
        preferred=_joined(found.preferred, preferred),
        sub_groups=(*sub_groups, *_exclusive_sub_groups(found)),
    )


def successes(gang: Gang, workload: Workload, gangs: Gangs) -> dict[tuple[str, str], int] | None:
    """Returns by role and copy the successes that no other pod follows. None but for a JobSet.

    Those of an earlier stage must not count toward the minimum of a later one.
    """
    if workload.framework is None or not workload.framework.copy_label:
        return None
    found = {key[1:]: count for key, count in gang.by_place.items() if key[0] is Stage.SUCCEEDED}
    for key, job in _children(gang, gangs):
        found[key] = max(found.get(key, 0), job.succeeded)
    later = {part.name: part.later_completions for part in workload.parts}
    return {key: max(count - later[key[0]], 0) for key, count in found.items() if key[0] in later}


def _children(gang: Gang, gangs: Gangs) -> Iterator[tuple[tuple[str, str], Workload]]:
    """Yields the Jobs or StatefulSets of the gang's present start, by role and copy."""
    own = gangs.workloads.get(gang.ref)
    for child in [own] if own and own.place else gangs.children.get(gang.ref, {}).values():
        place = child.place
        if place and (place.attempt in gang.attempts or not (place.attempt and gang.attempts)):
            yield (place.role, place.copy), child


def _failed_indexes(gang: Gang, parts: Sequence[Part], gangs: Gangs) -> int:
    counts = {part.name: part.count for part in parts}
    jobs = ((role, job) for (role, _), job in _children(gang, gangs) if job.kind == "Job")
    return sum(max(counts.get(role, 0) - job.at_once, 0) for role, job in jobs)


def _job_of_a_set(gang: Gang, gangs: Gangs) -> Workload | None:
    """The JobSet owns such a Job's PodGroup, so that the room is kept while the set restarts."""
    place = job.place if (job := gangs.workloads.get(gang.ref)) else gang.place
    if place is None or not place.framework.copy_label or place.gang == gang.ref:
        return None
    whole = gangs.workloads.get(place.parent)
    if whole is None or not (gang.size or (gang.group and gang.group.made_for == whole.uid)):
        return None
    # Its pods exist only once the Jobs that it depends on have let it start.
    parts = tuple(
        structs.replace(part, copies=1, is_late=False, after=(), beside=())
        for part in whole.parts
        if part.name == place.role
    )
    return structs.replace(whole, parts=parts, only_job=place._replace(gang=gang.ref))


def _group_of_a_set(gang: Gang, gangs: Gangs) -> Workload | None:
    if gang.place:
        whole, index = gangs.workloads.get(gang.place.parent), gang.place.copy
    else:
        made_for = gang.group.made_for if gang.group else None
        whole, index = gangs.workloads_by_uid.get(made_for or ""), gang.ref.name.rpartition("-")[2]
    if whole is None or not (whole.framework and whole.framework.group_label):
        return None
    parts = whole.parts
    # A group keeps its size until a rollout reaches it.
    for _, workers in _children(gang, gangs):
        size = {"count": workers.at_once, "least": workers.at_once}
        parts = tuple(p if p.name == LEADER else structs.replace(p, **size) for p in parts)
    group = structs.replace(
        whole,
        group_index=index,
        parts=parts,
        is_annotated=False,
        makes_pods=whole.makes_pods and gangs.has_group(whole, index),
    )
    return group if group.ref == gang.ref else None


def _roles(
    framework: Framework, parts: Sequence[Part], minimum: int, *, is_stated: bool
) -> tuple[Role, ...]:
    """Where not all pods are needed, a spare worker must not stand in for a head or a master."""
    may_grow = any(framework.roles[part.row].least for part in parts) and not framework.group_label
    is_all = minimum >= sum(part.count * part.copies for part in parts)
    if len(parts) < 2 or framework.copy_label or (is_all and not may_grow):
        return ()
    needed = [part for part in parts if part.least and (part.count == 1 or not is_stated)]
    return tuple(
        Role(part.name[:63], min(part.least, MAX_INT32), _selecting(framework, [part]))
        for part in needed[:MAX_ROLES]
    )


def _topology(
    framework: Framework, parts: Sequence[Part]
) -> tuple[_Keys, _Keys, tuple[SubGroupRule, ...]]:
    """Returns the keys that the templates require and prefer for all, and those for fewer."""
    if framework.scope is Scope.GANG:
        return _joined(*(p.required for p in parts)), _joined(*(p.preferred for p in parts)), ()
    rules = list((_by_role if framework.scope is Scope.ROLE else _by_key)(framework, parts))
    everyone = _selecting(framework, parts)
    for rule in rules:
        if rule.selector == everyone and not rule.group_by:
            return rule.required, rule.preferred, tuple(each for each in rules if each is not rule)
    return (), (), tuple(rules)


def _exclusive_sub_groups(workload: Workload) -> Iterator[SubGroupRule]:
    if policy := workload.exclusive_sub_groups:
        labelled = Selector((Requirement(SUB_GROUP_INDEX, "Exists"),))
        yield SubGroupRule("subgroup", labelled, (SUB_GROUP_INDEX,), (policy.domain,))


def _by_role(framework: Framework, parts: Sequence[Part]) -> Iterator[SubGroupRule]:
    alike: dict[tuple[_Keys, _Keys, str], list[Part]] = {}
    for part in parts:
        if part.required or part.preferred:
            alike.setdefault((part.required, part.preferred, part.split_by), []).append(part)
    for (required, preferred, split_by), found in alike.items():
        group_by = (framework.role_label,) * (len(found) > 1) + (split_by,) * bool(split_by)
        selector = _selecting(framework, found)
        yield SubGroupRule(found[0].name[:63], selector, group_by, required, preferred)


def _by_key(framework: Framework, parts: Sequence[Part]) -> Iterator[SubGroupRule]:
    keys: dict[tuple[Part, ...], tuple[list[str], list[str]]] = {}
    for side, lists in enumerate(([p.required for p in parts], [p.preferred for p in parts])):
        for key in _joined(*lists):
            having = tuple(part for part, own in zip(parts, lists, strict=True) if key in own)
            keys.setdefault(having, ([], []))[side].append(key)
    for having, (required, preferred) in keys.items():
        name = "-".join(part.name for part in having)[:63]
        yield SubGroupRule(name, _selecting(framework, having), (), (*required,), (*preferred,))


def _selecting(framework: Framework, parts: Sequence[Part]) -> Selector:
    names = frozenset(part.name for part in parts)
    return Selector((Requirement(framework.role_label, "In", names),))


def _joined(*lists: _Keys) -> _Keys:
    return tuple(dict.fromkeys(key for keys in lists for key in keys))
