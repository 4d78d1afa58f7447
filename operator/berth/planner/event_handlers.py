"""Applies each observed object to the cluster, and activates the pods that it could help."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from msgspec import structs

from berth.allocators.devices.allocator import devices_of
from berth.allocators.protocol import Allocator, allocators_of
from berth.cluster.gangs import Stage
from berth.cluster.state import Cluster
from berth.filters.rejection import RequeueOn
from berth.model import kinds
from berth.model.devices.claims import ClaimSpec
from berth.model.gangs.membership import COMPOSITE, KUBERNETES, GroupRef, group_of_workload
from berth.model.gangs.pod_group import StoredGroup
from berth.model.gangs.workload import Workload
from berth.model.kinds import Key, Kind
from berth.model.node import Node
from berth.model.pdb import Budget
from berth.model.pod import Controller, Pod
from berth.model.policy import Policy
from berth.model.queue import Queue
from berth.model.selectors import ControllerSpec, Labels
from berth.model.usage import UsageSample
from berth.planner.gangs.adoption import Adoption
from berth.planner.gangs.tracker import GangTracker
from berth.planner.pod_states import PodStates
from berth.planner.provisioning.provisioner import Provisioner
from berth.planner.queue.daemon_vacancies import DaemonVacancies
from berth.planner.queue.scheduling_queue import SchedulingQueue
from berth.planner.rebalance.devices import with_devices_claimed
from berth.planner.rebalance.rebalancer import Rebalancer

# What every node is taken to have of a resource that an extender accounts for.
_PLENTY = 2**50
_BY_NAMESPACE_LABELS = RequeueOn.OWN_RULES | RequeueOn.OTHERS_RULES | RequeueOn.QUOTA


class EventHandlers:
    """One handler for each kind that the planner observes. None stands for a deleted object."""

    def __init__(
        self,
        cluster: Cluster,
        queue: SchedulingQueue,
        pods: PodStates,
        gangs: GangTracker,
        rebalancer: Rebalancer,
        provisioner: Provisioner,
        names: Collection[str],
    ) -> None:
        self._names = names
        self.adoption = Adoption(cluster, names)
        self._daemon_vacancies = DaemonVacancies(queue, pods.pending)
        self._cluster = cluster
        self._queue = queue
        self._pods = pods
        self._gangs = gangs
        self._rebalancer = rebalancer
        devices = devices_of(cluster)
        self._offers, self._completion = devices.offers, devices.completion
        self._nodes: dict[str, Node] = {}
        """As they were observed, without what devices and extenders add."""
        self._queue_uids: dict[str, str] = {}
        self._policy_uids: dict[str, str] = {}
        managed = (r for each in cluster.extender_results.extenders for r in each.managed_resources)
        self._unlimited = {each.name: _PLENTY for each in managed if each.ignored_by_scheduler}
        controllers = kinds.REPLICA_SETS, kinds.REPLICATION_CONTROLLERS
        groups = kinds.POD_GROUPS_BY_API_GROUP.items()
        self._handlers: dict[Kind, Callable[[Key, Any], None]] = {
            kinds.NODES: self._node,
            kinds.NAMESPACES: self._namespace,
            kinds.POLICIES: self._policy,
            kinds.QUEUES: self._quota_queue,
            kinds.BUDGETS: self._budget,
            kinds.PROVISIONING_REQUESTS: provisioner.observe,
            kinds.SERVICES: self._service,
            **{kind: partial(self._pod_group, api_group) for api_group, kind in groups},
            kinds.PRIORITY_CLASSES: self._priority_class,
            kinds.JOBS: partial(self._workload, kinds.JOBS),
            **{kind: partial(self._workload, kind) for kind in kinds.FRAMEWORKS.values()},
            kinds.CLAIM_TEMPLATES: self._claim_template,
            kinds.STATEFUL_SETS: self._stateful_set,
            **{kind: partial(self._controller, kind) for kind in controllers},
            **{
                kind: partial(self._for_allocator, allocator, kind)
                for allocator in allocators_of(cluster)
                for kind in allocator.kinds
            },
        }
        self._sample_handlers: dict[Kind, Callable[[str, UsageSample | None, float], None]] = {
            kinds.NODE_LOADS: self._node_load,
            kinds.NODE_METRICS: cluster.usage.metrics.set,
        }

    def observe(self, kind: Kind, key: Key, value: Any, now: float) -> None:
        self._cluster.quotas.advance(now)
        if kind is kinds.PODS:
            self._pod(key.uid, self.adoption.observe(key.uid, value), now)
        elif kind in self._sample_handlers:
            self._sample_handlers[kind](key.name, value, now)
        else:
            self._handlers[kind](key, value)

    def catch_up(self, now: float) -> None:
        """Does what the observed changes and the time call for, which may take long."""
        self._cluster.quotas.catch_up(now)
        self._cluster.timers.run_due(now)
        if self._completion.classes_changed:
            self._complete_anew(now)  # which may show that the nodes' devices are wanted
        if changed := self._offers.take_changed():
            for name in self._cluster.pacer.paced(changed):
                self._node(Key("", name), self._nodes.get(name))
            self._completion.offers_changed()
        if is_recounted := self._cluster.quotas.is_stale:
            self._cluster.quotas.recount()
            self._queue.queues_changed()
        if self._cluster.gangs.composites.changed:
            self._compose_groups()
        for pod in self.adoption.take_outdated():
            self._pod(pod.uid, pod, now)
        if self._completion.outdated:
            self._complete_anew(now)
        if is_recounted:  # The stored past must count in the very first decision.
            self._cluster.quotas.advance(now)

    def completed(self, pod: Pod) -> Pod:
        """Returns a pod that was read directly, as it would be if it had been observed."""
        return self._completion.completed(pod.uid, self.adoption.completed(pod)) or pod

    def _complete_anew(self, now: float) -> None:
        pending, placed = self._pods.pending, self._cluster.pods
        for uid in self._cluster.pacer.paced(self._completion.take_outdated(pending, placed)):
            # An assumed pod counts as it was decided, until the watch shows it.
            if pod := pending.get(uid) or (None if uid in self._pods.assumed else placed.get(uid)):
                self._pod(uid, pod, now)

    def _pod(self, uid: str, pod: Pod | None, now: float) -> None:
        old, pod = self._cluster.pods.get(uid), self._completion.completed(uid, pod)
        if pod and not pod.node_name:
            self._pods.observe_pending(uid, pod)
        else:
            self._pods.observe_placed(uid, pod)
        if pod and pod.ended:
            self._cluster.quotas.accounting.pod_ended(pod)
        is_ours = old is not None and old.scheduler_name in self._names
        if old and pod and pod.is_rejected and old.phase == "Pending" and is_ours:
            self._cluster.rejections.record(pod.node_name, now)
        self._daemon_vacancies.pod_changed(uid, old, pod, now)

    def _node(self, key: Key, node: Node | None) -> None:
        self._nodes.pop(key.name, None)
        if node:
            self._nodes[key.name] = node
        node = self._offers.added_to(key.name, node)
        if node and self._unlimited:
            node = structs.replace(node, allocatable={**node.allocatable, **self._unlimited})
        old = self._cluster.nodes.by_name.get(key.name)
        if old == node:
            return
        self._cluster.set_node(key.name, node)
        if not (old and node and old.admits_like(node) and old.allocatable == node.allocatable):
            self._queue.activate_all()

    def _namespace(self, key: Key, labels: Labels | None) -> None:
        if (old := self._cluster.namespaces.get(key.name)) == labels:
            return
        self._cluster.set_namespace(key.name, labels)
        policies = self._cluster.policies.by_name.values()
        before, after = (
            [each.namespaces.matches(side or {}) for each in policies] for side in (old, labels)
        )
        if before != after and self._cluster.policies.may_protect:
            self._cluster.quotas.outdate()
        waiters = self._queue.entries.values() if old is None else ()
        is_awaited = any(each.example.namespace == key.name for each in waiters)
        if before == after and not is_awaited:  # then only Queues and namespaceSelectors read them
            self._queue.on_cluster_event(_BY_NAMESPACE_LABELS)
            return
        if any(each.automatic_gangs for each in policies):
            self.adoption.all_changed()
        self._queue.activate_all()

    def _policy(self, key: Key, policy: Policy | None) -> None:
        name = key.name
        if not _is_news(self._policy_uids, key, exists=policy is not None):
            return
        if (old := self._cluster.policies.by_name.get(name)) != policy:
            if any(each and each.is_reclaimable is not None for each in (old, policy)):
                self._cluster.quotas.outdate()
            self._cluster.policies.replace(name, policy)
            self._rebalancer.policies_changed(name)
            self.adoption.all_changed()
            self._gangs.review_all()
            self._queue.activate_all()
        self._rebalancer.report_again(name)

    def _quota_queue(self, key: Key, queue: Queue | None) -> None:
        is_news = _is_news(self._queue_uids, key, exists=queue is not None)
        if is_news and self._cluster.quotas.observe(key.name, key.uid, queue):
            self._offers.are_wanted = True

    def _pod_group(self, api_group: str, key: Key, stored: StoredGroup | None) -> None:
        ref = GroupRef(api_group, key.namespace, key.name)
        if stored:
            stored = stored._replace(
                fresh_start=tuple(map(with_devices_claimed, stored.fresh_start)),
                late_members=tuple(map(with_devices_claimed, stored.late_members)),
                vacancies=tuple(map(with_devices_claimed, stored.vacancies)),
            )
        if api_group in (KUBERNETES, COMPOSITE):
            self._cluster.gangs.composites.observe(ref, key.uid, stored and stored.group)
        if api_group != COMPOSITE:
            self._set_group(ref, key.uid, stored)

    def _compose_groups(self) -> None:
        gangs = self._cluster.gangs
        for ref, group, parts in self._cluster.pacer.paced(gangs.composites.take_changed()):
            old = gangs.by_ref[ref].group if ref in gangs.by_ref else None
            self._set_group(ref, old.uid if old else "", StoredGroup(group) if group else None)
            for part in parts:
                self.adoption.source_changed(part)

    def _set_group(self, ref: GroupRef, uid: str, stored: StoredGroup | None) -> None:
        if stored is None:
            self._gangs.group_gone(ref, uid)
        elif self._gangs.observe_group(stored):
            self._pods.retry_now(self._cluster.gangs.by_ref[ref].members[Stage.PENDING])
        else:
            return
        if ref.is_foreign:
            self.adoption.source_changed(ref)

    def _priority_class(self, key: Key, value: tuple[int, bool] | None) -> None:
        classes = self._cluster.gangs.priority_classes
        if classes.pop(key.name, None) != value:
            self.adoption.all_changed()
            self._gangs.review_all()
        if value:
            classes[key.name] = value

    def _stateful_set(self, key: Key, value: tuple[ControllerSpec, Workload] | None) -> None:
        spec, workload = value or (None, None)
        self._controller(kinds.STATEFUL_SETS, key, spec)
        self._workload(kinds.STATEFUL_SETS, key, workload)

    def _workload(self, kind: Kind, key: Key, new: Workload | None) -> None:
        ref = group_of_workload(key.namespace, kind.name, key.name)
        if (old := self._cluster.gangs.workloads.get(ref)) == new:
            return
        self._gangs.observe_workload(ref, new)
        self.adoption.workload_changed(ref, old, new)

    def _claim_template(self, key: Key, spec: ClaimSpec | None) -> None:
        templates = self._cluster.gangs.claim_templates
        if templates.pop(key[:2], None) != spec:
            self._gangs.claim_template_changed(key.namespace)
        if spec:
            templates[key[:2]] = spec

    def _budget(self, key: Key, budget: Budget | None) -> None:
        old = self._cluster.budgets.by_name.get((key.namespace, key.name))
        self._cluster.budgets.replace(key.namespace, key.name, budget)
        if old and _may_let_more_go(old, budget):
            self._queue.on_cluster_event(RequeueOn.PROTECTION)
        self._gangs.budget_changed(key.namespace)

    def _service(self, key: Key, selector: Labels | None) -> None:
        self._cluster.workloads.set_service(key.namespace, key.name, selector)

    def _controller(self, kind: Kind, key: Key, spec: ControllerSpec | None) -> None:
        owner = Controller(kind.api_version, kind.name, key.name)
        self._cluster.workloads.set_controller(key.namespace, owner, spec)

    def _node_load(self, name: str, sample: UsageSample | None, now: float) -> None:
        self._cluster.usage.reports.set(name, sample, now)
        self._queue.on_cluster_event(RequeueOn.LOAD)

    def _for_allocator(self, allocator: Allocator, kind: Kind, key: Key, value: Any) -> None:
        self._queue.on_allocator_event(allocator.observe(kind, key, value))


def _may_let_more_go(old: Budget, new: Budget | None) -> bool:
    """No other change is worth a new search for victims by every preemptor that a budget blocks."""
    if new is None or new.selector != old.selector:
        return True
    return new.allowed > old.allowed or not new.charged <= old.charged


def _is_news(uids: dict[str, str], key: Key, *, exists: bool) -> bool:
    """kopf orders events only by UID, so a newer object may have the name of a deleted one."""
    if exists:
        uids[key.name] = key.uid
        return True
    return uids.get(key.name) == key.uid and uids.pop(key.name) == key.uid
