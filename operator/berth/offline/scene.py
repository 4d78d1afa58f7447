"""Sets the operator's own planner up with an inventory, as its watches would."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from random import Random
from typing import NamedTuple

from msgspec import structs
from pydantic import ValidationError

from berth.errors import UserError
from berth.extensions.plugins import find_plugin
from berth.kube import resources
from berth.kube.resources import Resource
from berth.model import wire
from berth.model.group import read_group, read_history
from berth.model.instants import seconds_of, timestamp_of
from berth.model.node import Node
from berth.model.pod import Controller, Pod
from berth.model.policy import Policy, read_policy
from berth.model.rebalance_resource import RebalanceStatus
from berth.model.tenure import Tenure
from berth.model.usage import read_figure, read_report
from berth.offline import kinds, nodes
from berth.offline.admission import Admission
from berth.offline.controllers import daemons, replicas
from berth.offline.controllers.budgets import budget_from
from berth.offline.controllers.templates import Templates
from berth.offline.controllers.volumes import load_storage
from berth.offline.controllers.workloads import Workloads, selector_of
from berth.offline.input.document import FieldError, Json
from berth.offline.inventory import Entry, Inventory, Name
from berth.offline.pod_set import PodSet
from berth.offline.tidying import converted
from berth.offline.validation import with_quoted_quantities
from berth.planner.scheduler import Scheduler

# For input that has no time in it.
_ANY_TIME = "2000-01-01T00:00:00Z"
_SPREAD_BY_DEFAULT = (
    resources.REPLICA_SETS,
    resources.STATEFUL_SETS,
    resources.REPLICATION_CONTROLLERS,
)


class Setting(NamedTuple):
    scheduler_names: Sequence[str] = ("berth",)
    seed: int = 0
    now: float | None = None
    """If None, just after the latest time in the input, so that the result does not age."""
    add_nodes: int = 0
    like: str = ""


class Scene:
    def __init__(self, inventory: Inventory, setting: Setting, tick: Callable[[], None]) -> None:
        self.inventory = inventory
        self.now = setting.now or seconds_of(inventory.latest or _ANY_TIME) + 2
        self.scheduler = scheduler = Scheduler(setting.scheduler_names, Random(setting.seed))
        self.cluster = scheduler.cluster
        self.cluster.readings.now = self.now
        self._own_name = setting.scheduler_names[0]
        self.nodes_before = nodes.read_nodes(inventory)
        if not self.nodes_before:
            raise UserError(
                "the input has no Nodes; add them, as `berth snapshot` does, or use --live"
            )
        admission = Admission(inventory)
        self.pods = PodSet(inventory, admission, timestamp_of(self.now))
        added = self._load_nodes(setting)
        templates = Templates(admission, self.pods)
        self._run_controllers(templates, added)
        load_storage(scheduler, inventory, self.pods, templates.claims)
        self._copy_attach_limits(setting.like, added)
        self._load_namespaces()
        self._each(resources.SERVICES, self._service)
        self._each(resources.POLICIES, self._policy)
        for resource in resources.GROUPS_BY_API_GROUP.values():
            self._each(resource, self._group)
        for pod in self.pods:
            self.submit(pod)
            tick()
        self._each(resources.BUDGETS, self._budget)
        self._load_figures()

    def submit(self, pod: Pod) -> None:
        """A pod without a node is planned whatever its schedulerName."""
        if pod.node_name:
            self.scheduler.pods.observe_placed(pod.uid, pod)
        else:
            self.scheduler.pods.observe_pending(
                pod.uid, structs.replace(pod, scheduler_name=self._own_name)
            )

    def _each(self, resource: Resource, take: Callable[[Name, Entry], None]) -> None:
        for name, entry in self.inventory.of(resource):
            try:
                take(name, entry)
            except FieldError as error:
                if not entry.is_stored or entry.below or resource not in kinds.WORKLOADS:
                    raise entry.document.error(error) from error
                # Its controller is stuck in the same way, and it is not what was asked about.
                self.inventory.notes.append(f"{entry.document} makes no pods: {error}")

    def _load_nodes(self, setting: Setting) -> list[Node]:
        added = []
        if setting.add_nodes:
            model = nodes.named(self.nodes_before, setting.like, "--like")
            added = list(nodes.copies(model, setting.add_nodes, self.nodes_before))
            there = [pod for pod in self.pods if pod.node_name == model.name and not pod.finished]
            for pod in (each for each in there if each.tenure >= Tenure.DAEMON):
                for node in added:
                    self.pods.add(
                        daemons.pinned(pod, f"{pod.name}-{node.name}", node.name, self.pods.now)
                    )
        for node in [*self.nodes_before.values(), *added]:
            self.scheduler.observe_node(node.name, node)
        return added

    def _run_controllers(self, templates: Templates, added: list[Node]) -> None:
        workloads = Workloads(self.inventory, self.pods)
        read = self.inventory.of(resources.NODES)
        new_nodes = [name for (_, name), entry in read if not entry.is_stored and not entry.below]
        new_nodes += (node.name for node in added)

        def run(resource: Resource, name: Name, entry: Entry) -> None:
            if resource in _SPREAD_BY_DEFAULT:
                self._controller(resource, name, entry)
            workload = workloads.read(resource, name, entry)
            if workload and resource is kinds.DAEMON_SETS:
                daemons.cover_nodes(workload, templates, self.pods, self.cluster.nodes, new_nodes)
            elif workload:
                replicas.scale(workload, templates, self.pods)

        for resource in kinds.WORKLOADS:
            self._each(resource, partial(run, resource))
        for (space, owner), selector in templates.replica_sets.items():
            self.cluster.workloads.set_controller(space, owner, selector)

    def _copy_attach_limits(self, like: str, added: list[Node]) -> None:
        disks = self.cluster.storage.disks
        for node in added:
            disks.set_limits(node.name, disks.limits_of.get(like.removeprefix("node/"), {}))

    def _load_namespaces(self) -> None:
        """One that is only named exists too."""
        known = {
            name: entry.body["metadata"].get("labels", {})
            for (_, name), entry in self.inventory.of(resources.NAMESPACES)
        }
        for name in {*known, *(space for space, _ in self.pods.by_name)}:
            self.scheduler.observe_namespace(
                name, known.get(name, {}) | {"kubernetes.io/metadata.name": name}
            )

    def _controller(self, resource: Resource, name: Name, entry: Entry) -> None:
        owner = Controller(resource.api_version, resource.kind, name[1])
        selector = selector_of(resource, entry.body)
        source = entry.body.get("spec", {}).get("template", {})
        template = converted(source, wire.Template, "spec.template")
        self.cluster.workloads.set_controller(name[0], owner, selector, template.spec.node_name)

    def _service(self, name: Name, entry: Entry) -> None:
        self.cluster.workloads.set_service(
            *name, converted(entry.body, wire.SelectsByLabelMap).spec.selector
        )

    def _policy(self, name: Name, entry: Entry) -> None:
        policy = read_policy(name[1], entry.body.get("spec", {}), find_plugin)
        if policy.problem:
            self.inventory.notes.append(
                f"SchedulingPolicy {name[1]} is not Ready: {policy.problem}"
            )
        self.scheduler.observe_policy(name[1], _without_waiting(policy))
        lists = _as_applied(entry).get("status", {}).get("rebalance", {})
        with suppress(ValidationError):
            self.scheduler.rebalancer.resume(name[1], RebalanceStatus.model_validate(lists))

    def _group(self, name: Name, entry: Entry) -> None:
        body = with_quoted_quantities(_as_applied(entry))
        meta = {"uid": "/".join(name), "creationTimestamp": self.pods.now} | body["metadata"]
        self.scheduler.gangs.observe_group(
            read_group(body | {"metadata": meta}), read_history(body)
        )

    def _budget(self, name: Name, entry: Entry) -> None:
        self.scheduler.observe_budget(*name, budget_from(entry.body, self.cluster))

    def _load_figures(self) -> None:
        inventory, readings = self.inventory, self.cluster.readings
        for (_, name), entry in inventory.of(resources.NODE_LOADS):
            self.scheduler.observe_load(
                name, read_report(with_quoted_quantities(entry.body).get("report"))
            )
        for (_, name), metrics in inventory.parsed(resources.NODE_METRICS, wire.Metrics):
            self.cluster.set_figure(readings.metrics, name, read_figure(metrics))
        measured = (
            (self.pods.by_name.get(n), read_figure(m))
            for n, m in inventory.parsed(resources.POD_METRICS, wire.Metrics)
        )
        readings.set_pods({pod.uid: figure for pod, figure in measured if pod and figure})


def _as_applied(entry: Entry) -> Json:
    """Applying a manifest leaves the stored object's status and age."""
    below = entry.below or entry.body
    body = entry.body | {"metadata": below["metadata"], "status": below.get("status", {})}
    return body if entry.is_stored or entry.below else body | {"status": {}}


def _without_waiting(policy: Policy) -> Policy:
    """Takes it that an overload lasts, and that a pod goes on waiting."""
    if rules := policy.rebalancing:
        overloaded = rules.overloaded and structs.replace(rules.overloaded, sustained=0)
        after = None if rules.defragment_after is None else 0
        rules = structs.replace(rules, overloaded=overloaded, defragment_after=after)
    return structs.replace(policy, rebalancing=rules)
