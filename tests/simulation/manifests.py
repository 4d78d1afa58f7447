"""The manifests of a history's values."""

from berth.model.gangs.membership import GANG, GROUP_LABEL, REQUIRED_TOPOLOGY
from berth.model.protection import RECLAIMABLE
from berth.sandbox import device_objects, objects
from berth.sandbox.objects import GPU
from tests import builders, devices, storage
from tests.queues import of, quota
from tests.simulation import late_members, sub_groups

_UNREACHABLE = "node.kubernetes.io/unreachable"
_STRATEGIES = {
    "overloaded": {"above": {"cpu": 70}, "target": {"cpu": 60}},
    "defragment": {"enabled": True, "afterSeconds": 30},
    "repair": ["Taints", "NodeAffinity", "PodAntiAffinity"],
    "improve": ["Duplicates"],
    "consolidate": {"below": {"cpu": 40}},
}
STRATEGIES = tuple(_STRATEGIES)
ALWAYS = device_objects.device_class(), storage.LOCAL


def of_node(node):
    taints = [builders.taint("repairs")] * node.is_tainted
    taints += [builders.taint(_UNREACHABLE, e) for e in ("NoSchedule", "NoExecute")] * node.is_dead
    labels = {"model": node.model, "rack": node.rack}
    made = builders.node(node.name, cpu=node.cpu, gpu=node.gpus, labels=labels, taints=taints)
    made["status"]["conditions"][0]["status"] = "Unknown" if node.is_dead else "True"
    yield made
    if node.devices:
        yield device_objects.resource_slice(
            node.name, devices.gpus(node.devices), nodeName=node.name
        )


def volumes_of(node):
    return [storage.volume(f"{node.name}-v{at}", node.name) for at in range(node.volumes)]


def of_namespace(space):
    return builders.namespace(space.name, queue=space.queue, note=space.note, own=space.name)


def of_queue(queue):
    quotas = [
        quota(q.guaranteed or None, q.limit, resource=q.resource, **_set(model=q.model or None))
        for q in queue.quotas
    ]
    return objects.queue(
        queue.name,
        *quotas,
        namespaceSelector=builders.matching(queue=queue.name),
        reclaim=queue.reclaim,
        weight=queue.weight,
        minRunSeconds=queue.min_run,
        **_set(parent=queue.parent or None, usageHalfLifeSeconds=queue.half_life),
    )


def of_policy(policy):
    if policy.protects:
        selector = builders.matching(own=policy.protects)
        preemption = {"reclaimable": False}
        return objects.policy(policy.name, namespaceSelector=selector, preemption=preemption)
    strategies = {name: _STRATEGIES[name] for name in policy.strategies}
    rebalance = {"mode": "Active", "cooldownSeconds": policy.cooldown, **strategies}
    return objects.policy(
        policy.name,
        preemption={"disruptionBudgets": "Strict" if policy.is_strict else "BestEffort"},
        scoring={"strategy": "MostAllocated" if policy.packs else "LeastAllocated"},
        **_set(rebalance=rebalance if strategies else None),
    )


def replicas_of(work):
    """Yields the name and the role's index of each pod that the workload wants."""
    roles = (at for at, role in enumerate(work.roles) for _ in range(role.count))
    return ((f"{work.name}-{serial}", at) for serial, at in enumerate(roles))


def of_pod(work, name, at, cpu=None):
    """A replica as it would be on a node, since only then is all of a pod read."""
    role, gang = work.roles[at], work.gang
    labels = {"app": work.name, "role": str(at)} | ({"shy": "yes"} if work.is_shy else {})
    meta = {} if work.kind == "Pod" else builders.owned_by(work.name, work.kind)
    if gang and gang.is_annotated:
        meta["annotations"] = _annotations(gang)
    elif gang:
        labels[GROUP_LABEL] = work.name
        meta |= sub_groups.metadata_of(gang, at)
    if work.is_protected:
        meta["annotations"] = meta.get("annotations", {}) | {RECLAIMABLE: "false"}
    shy = {"labelSelector": builders.matching(shy="yes"), "topologyKey": builders.HOSTNAME}
    claims = device_objects.claiming(
        *[f"{work.name}-shared"] * bool(work.shared_devices),
        templates=[f"{work.name}-role{at}"] * bool(role.devices),
    )
    made = builders.pod(
        name,
        cpu=cpu or role.cpu or None,
        gpu=role.gpus or None,
        labels=labels,
        meta=meta | {"namespace": work.namespace},
        nodeName="any",
        priority=work.priority,
        schedulerName="other" if work.is_foreign else "berth",
        restartPolicy="Always" if work.is_service else "Never",
        terminationGracePeriodSeconds=work.grace,
        preemptionPolicy="PreemptLowerPriority" if work.may_preempt else "Never",
        nodeSelector=_set(model=work.model or None),
        affinity=builders.away_from(shy) if work.is_shy else {},
        **claims,
        **storage.mounting(*[name] * work.has_volumes),
        **_set(activeDeadlineSeconds=work.seconds + 1 if work.has_deadline else None),
    )
    return late_members.as_of_a_group(made, work) if work.kind == late_members.KIND else made


def around(work):
    """All of a workload's objects, apart from its pods and its budget."""
    made = [_controller(work)] if work.kind in ("Job", "ReplicaSet", "StatefulSet") else []
    if work.kind == late_members.KIND:
        made += late_members.around(work, *(of_pod(work, f"{work.name}-{at}", at) for at in (0, 1)))
    if work.gang and not work.gang.is_annotated:
        made.append(_pod_group(work))
    if work.shared_devices:
        asked = device_objects.request(work.shared_devices)
        made.append(device_objects.resource_claim(f"{work.name}-shared", asked))
    made += [
        device_objects.claim_template(f"{work.name}-role{at}", device_objects.request(role.devices))
        for at, role in enumerate(work.roles)
        if role.devices
    ]
    made += [storage.claim(name) for name, _ in replicas_of(work) if work.has_volumes]
    return of(work.namespace, *made)


def budget_of(work):
    return of(work.namespace, builders.budget(work.name, minAvailable=work.min_available))[0]


def _controller(work):
    template = of_pod(work, work.name, 0)
    del template["spec"]["nodeName"], template["metadata"]["labels"]["role"]
    made = (objects.job if work.kind == "Job" else objects.deployment)(work.size, template)
    annotations = template["metadata"].get("annotations", {})
    made["spec"]["template"]["metadata"]["annotations"] = annotations
    if work.kind == "Job":
        made["spec"]["backoffLimit"] = work.backoff_limit
    if work.kind == "StatefulSet":
        made["spec"]["podManagementPolicy"] = "Parallel"
    return made | {"kind": work.kind}


def _annotations(gang):
    return {GANG: "true"} | ({REQUIRED_TOPOLOGY: "rack"} if gang.in_one_rack else {})


def _pod_group(work):
    gang = work.gang
    roles = [
        {"name": f"r{at}", "selector": builders.matching(role=str(at)), "minMember": role.minimum}
        for at, role in enumerate(work.roles)
        if role.minimum
    ]
    return objects.pod_group(
        work.name,
        gang.minimum,
        roles=roles,
        subGroups=sub_groups.spec_of(gang),
        topology={"required": ["rack"] * gang.in_one_rack},
        **_set(
            minResources={GPU: gang.min_gpus} if gang.min_gpus else None,
            reserveAfterSeconds=gang.reserve_after,
            partialBindTimeoutSeconds=gang.timeout,
        ),
    )


def _set(**fields):
    return {name: value for name, value in fields.items() if value is not None}
