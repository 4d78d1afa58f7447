"""Brings a workload's pods to the number that it asks for."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import msgspec
from msgspec import structs

from berth.model.gangs.membership import VOLCANO, GroupRef
from berth.model.pod import Pod
from berth.offline.admission.refusal import Denial
from berth.offline.controllers.pods import LoadedPods, successor
from berth.offline.controllers.templates import Templates
from berth.offline.controllers.workloads import Workload


class Growth(NamedTuple):
    """The pods that a workload has gained, and those that it could not make."""

    made: list[Pod]
    refused: int = 0
    refusal: Denial | None = None


def scale_down(workload: Workload, pods: LoadedPods) -> list[Pod]:
    """Removes the pods that are too many. Returns those that count towards its number."""
    ranked = sorted(workload.pods, key=_by_age)
    strays = [pod for pod in ranked if _is_out_of_range(workload, pod)]
    kept = [pod for pod in ranked if not _is_out_of_range(workload, pod)] if strays else ranked
    if not workload.is_change:
        return kept
    for pod in strays + kept[workload.wanted :]:
        if pod.uid not in pods.asked_for or not pod.controller:
            pods.remove(pod)
    return kept[: workload.wanted]


def scale_up(workload: Workload, templates: Templates, pods: LoadedPods) -> Growth:
    missing = workload.wanted - len(workload.pods)
    if missing <= 0:
        return Growth([])
    sample = templates.sample(workload, workload.spec.template).pod
    has_volumes = len(sample.claims) > len(sample.resource_claims)
    are_alike = not (workload.has_ordinals or workload.hosts or has_volumes or sample.node_name)
    size = len(msgspec.json.encode([workload.spec.template, workload.spec.volume_claim_templates]))
    templates.allowance.spend(workload, missing, size * (not are_alike))
    made: list[Pod] = []
    model = None
    for name in islice(_names(workload, pods), missing):
        if model is None:
            pod, _, refusal = templates.new_pod(workload, name)
            if workload.is_child and pod.group and (joined := _group_of_siblings(workload)):
                pod = structs.replace(pod, group=joined)
            model = (_sibling_like(pod, workload) or pod) if are_alike else None
        if model:
            pod = successor(model, name, f"{workload.namespace}/{name}", pods.now)
        if refusal := refusal or _make_way(pod, pods) or pods.ledger.admit_pod(pod):
            return Growth(made, missing - len(made), refusal)
        pods.add(pod)
        made.append(pod)
    return Growth(made)


def _sibling_like(pod: Pod, workload: Workload) -> Pod | None:
    """A sibling has what webhooks add. It will not do if a new LimitRange makes pods larger."""
    sibling = next((each for each in workload.pods if each.controller), None)
    if sibling is None or sibling.claims or pod.claims:
        return None
    is_as_large = all(sibling.demand.of(name) >= amount for name, amount in pod.demand.requests)
    return sibling if is_as_large else None


def _group_of_siblings(workload: Workload) -> GroupRef | None:
    """The name of a running Volcano Job's PodGroup ends in a UID that its manifest lacks."""
    groups = (pod.group for pod in workload.pods if pod.group)
    return next((each for each in groups if each.api_group == VOLCANO), None)


def _names(workload: Workload, pods: LoadedPods) -> Iterator[str]:
    if not workload.has_ordinals:
        return pods.free_names(workload.namespace, workload.name)
    taken = {pod.name for pod in workload.pods}
    names = (f"{workload.name}-{ordinal}" for ordinal in _ordinals(workload))
    return (name for name in names if name not in taken)


def _make_way(pod: Pod, pods: LoadedPods) -> Denial | None:
    """Removes the pod's predecessor of the same name, if that one has ended or is ending."""
    holder = pods.by_name.get((pod.namespace, pod.name))
    if holder and not (holder.finished or holder.terminating):
        return Denial(f"another pod has the name {pod.name}")
    if holder:
        pods.remove(holder, is_replaced=False)
    return None


def _ordinals(workload: Workload) -> range:
    return range(workload.spec.ordinals.start, workload.spec.ordinals.start + workload.wanted)


def _is_out_of_range(workload: Workload, pod: Pod) -> bool:
    ordinal = workload.ordinal_of(pod.name) if workload.has_ordinals else None
    return ordinal is not None and ordinal not in _ordinals(workload)


def _by_age(pod: Pod) -> tuple[int, str, str]:
    return not pod.node_name, pod.created, pod.name
