"""Finds the members that a controller makes only once others are bound or ready.

Stand-ins for them are made from the workload's templates, so that the whole gang can be planned.
"""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from functools import cache, partial
from itertools import groupby
from typing import NamedTuple
from weakref import WeakKeyDictionary

import msgspec
from msgspec import structs

from berth.allocators.devices.allocator import devices_of
from berth.cluster.gangs import LIVE, STAYING, Gang, LateMembers, Stage
from berth.cluster.state import Cluster
from berth.model.frameworks.additions import JOB_KEY, one_to_a_domain
from berth.model.frameworks.parts import Part, filled_in
from berth.model.frameworks.reading import UNREADABLE
from berth.model.frameworks.section import Json
from berth.model.frameworks.sub_groups import SUB_GROUP_INDEX, SUB_GROUP_KEY
from berth.model.frameworks.table import JOB, JOB_INDEX
from berth.model.frameworks.templates import pod_from
from berth.model.gangs.workload import Workload, place_of
from berth.model.limits import past_limit
from berth.model.pod import RESOURCE_CLAIM, Pod
from berth.model.schemas.pod_group import MAX_HELD_MEMBERS
from berth.model.selectors import identity
from berth.text import printable

_PROBLEMS = WeakKeyDictionary[Part, str]()
"""Why each template cannot be read, so that it is not read again at every review."""


class _Missing(NamedTuple):
    """The pods of one Job or StatefulSet that are yet to come."""

    part: Part
    copy: str
    indexes: Sequence[int]
    sub_group: str = ""


def late_members(
    gang: Gang, workload: Workload, succeeded: Container[tuple[str, str]], cluster: Cluster
) -> LateMembers | str:
    """Returns those that the gang needs, or why they cannot be planned.

    Pods that have begun to come are waited for, so a gang is not planned again for each of them.
    """
    wanted = gang.need(*STAYING).members - gang.count(Stage.PENDING)
    parts = [part for part in workload.parts if part.is_late or part.first_goes_alone]
    if not parts or wanted <= 0 or not gang.count(*LIVE):
        return LateMembers()
    most = sum(part.copies * (part.count - (not part.is_late)) for part in parts)
    copies = sum(part.copies for part in parts if part.is_late or part.count > 1)
    if problem := past_limit("it", max(most, copies), "pods that come late", MAX_HELD_MEMBERS):
        return problem
    there: Counter[tuple[str, str]] = Counter()
    for (stage, role, copy), count in gang.by_place.items():
        there[role, copy] += count * (stage in LIVE or stage is Stage.SUCCEEDED)
    missing, left = [], wanted
    for part in (each for each in parts if each.is_late or each.count > 1):
        for copy in _copies(workload, part):
            count = there[part.name, copy]
            is_due = part.is_late if count == 0 else part.first_goes_alone and count == 1
            if is_due and (part.name, copy) not in succeeded:
                missing.append(_Missing(part, copy, range(count, part.count)[:left]))
                left -= len(missing[-1].indexes)
    for part in {each.part for each in missing}:
        if problem := _problem_of(part):
            return problem
    known = gang, workload, missing, cluster
    return LateMembers(wanted - left, partial(_stand_ins, *known), cache(partial(_shapes, *known)))


def _copies(workload: Workload, part: Part) -> list[str]:
    if workload.only_job:
        return [workload.only_job.copy]
    if workload.framework and workload.framework.copy_label:
        return list(map(str, range(part.copies)))
    return [workload.group_index]


def _problem_of(part: Part) -> str:
    if part not in _PROBLEMS:
        try:
            _PROBLEMS[part] = pod_from(msgspec.json.decode(part.template), "", {}).over_limit
        except UNREADABLE as error:
            _PROBLEMS[part] = printable(str(error), 256)
    problem = _PROBLEMS[part]
    return problem and f"the template of {printable(part.name, 64)} cannot be read: {problem}"


def _stand_ins(
    gang: Gang, workload: Workload, missing: Sequence[_Missing], cluster: Cluster
) -> list[Pod]:
    live = sorted(gang.at(*LIVE), key=lambda pod: (pod.created, pod.name))
    places = ((place_of(pod), pod) for pod in cluster.pacer.paced(live))
    siblings = {(place.role, place.copy): pod for place, pod in places if place}
    found: list[Pod] = []
    for each in cluster.pacer.paced(_by_sub_group(workload, missing) if live else ()):
        own = siblings.get((each.part.name, each.copy))
        model = _model(workload, each, own, live[0], cluster)
        found += cluster.pacer.paced(_numbered(workload, each, model))
    return found


def _shapes(
    gang: Gang, workload: Workload, missing: Sequence[_Missing], cluster: Cluster
) -> list[tuple[Pod, int]]:
    counts: Counter[Part] = Counter()
    for each in missing:
        counts[each.part] += len(each.indexes)
    examples = {each.part: each for each in missing if each.indexes}
    return [
        (_model(workload, each, None, sibling, cluster), counts[part])
        for sibling in gang.at(*LIVE)[:1]
        for part, each in examples.items()
    ]


def _by_sub_group(workload: Workload, missing: Sequence[_Missing]) -> Iterator[_Missing]:
    if (policy := workload.exclusive_sub_groups) is None:
        yield from missing
        return
    for each in missing:
        for at, own in groupby(each.indexes, lambda i: policy.index_of(i + 1, workload.at_once)):
            yield each._replace(indexes=list(own), sub_group=str(at))


def _model(
    workload: Workload, missing: _Missing, own: Pod | None, eldest: Pod, cluster: Cluster
) -> Pod:
    """Returns a pod of the part. `own` is one of the same Job, and `eldest` any of the gang."""
    framework, part, sibling = workload.framework, missing.part, own or eldest
    assert framework is not None
    labels = filled_in(framework.roles[part.row].labels, workload.name, part.name, missing.copy)
    labels |= framework.labels_from(sibling.identity.labels, is_of_its_job=own is not None)
    template = msgspec.json.decode(part.template)
    # Where a Job has its first pod, that one's anti-affinity keeps the domain for all.
    if part.exclusive_domain and own is None:
        template = one_to_a_domain(template, JOB_KEY, part.exclusive_domain, namespaceSelector={})
    if policy := workload.exclusive_sub_groups:
        template = one_to_a_domain(template, SUB_GROUP_KEY, policy.domain)
        labels[SUB_GROUP_INDEX] = missing.sub_group
        labels[SUB_GROUP_KEY] = f"{workload.name}.{missing.copy}.{missing.sub_group}"
        if sibling.identity.labels.get(SUB_GROUP_INDEX) == missing.sub_group:
            labels[SUB_GROUP_KEY] = sibling.identity.labels.get(SUB_GROUP_KEY, "")
    pod = structs.replace(
        pod_from(template, workload.namespace, labels),
        scheduler_name=sibling.scheduler_name,
        created=sibling.created,
        controller=sibling.controller,
        owner_uid=sibling.owner_uid,
        lifetime=sibling.lifetime,
        ends_by=sibling.ends_by,
        group=sibling.group,
        gang_problem="",
        gated=False,
        is_late=True,
    )
    pod = _as_admitted(pod, template, part, sibling, workload, cluster)
    # An ephemeral volume's claim does not exist before its pod does.
    named = tuple(c for c in pod.claims if c.kind == RESOURCE_CLAIM or not c.is_generated)
    pod = structs.replace(pod, claims=named)
    return devices_of(cluster).completion.before_it_exists(pod, cluster.gangs.claim_templates)


def _as_admitted(
    pod: Pod, template: Json, part: Part, sibling: Pod, workload: Workload, cluster: Cluster
) -> Pod:
    """Adds what admission has added to a pod that exists, such as a sidecar or a toleration."""
    place = place_of(sibling)
    made_from = next((p for p in workload.parts if place and p.name == place.role), None)
    if made_from is None or _problem_of(made_from):
        return structs.replace(pod, priority=sibling.priority)
    its_template = msgspec.json.decode(made_from.template)
    written = pod_from(its_template, workload.namespace, {}).node_rules.tolerations
    added = (each for each in sibling.node_rules.tolerations if each not in written)
    tolerations = tuple(dict.fromkeys((*pod.node_rules.tolerations, *added)))
    own_class, its_class = (
        str(each.get("spec", {}).get("priorityClassName", "")) for each in (template, its_template)
    )
    priority, may_preempt = sibling.priority, sibling.may_preempt
    if own_class != its_class:
        priority, may_preempt = cluster.gangs.priority_classes.get(own_class, (0, True))
    return structs.replace(
        pod,
        node_rules=structs.replace(pod.node_rules, tolerations=tolerations),
        demand=sibling.demand if made_from.template == part.template else pod.demand,
        # No ResourceQuota has passed its class yet, so that may not raise the gang.
        priority=min(priority, sibling.priority),
        may_preempt=may_preempt,
    )


def _numbered(workload: Workload, missing: _Missing, model: Pod) -> Iterator[Pod]:
    assert workload.framework is not None
    role = workload.framework.roles[missing.part.row]
    start = role.name.format(name=workload.name, role=missing.part.name, copy=missing.copy)
    keys = [JOB_INDEX] if role.made_as == JOB else role.indexed_labels
    for index in missing.indexes:
        ordinal = str(index + (role.first_ordinal or 0))
        labels = {**model.identity.labels, **dict.fromkeys(keys, ordinal)}
        yield structs.replace(
            model,
            name=f"{start}-{ordinal}",
            uid=f"late:{workload.namespace}/{workload.kind}/{start}-{ordinal}",
            identity=identity(workload.namespace, labels, False),
        )
