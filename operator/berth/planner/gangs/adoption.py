"""Gives each pod what its workload or its PodGroup says about it: a gang, a deadline, a priority.

Those can be seen after the pod, or change. So the pods are kept as they were observed.
"""

from collections.abc import Collection, Iterator
from typing import Any

from msgspec import structs

from berth.cluster.state import Cluster
from berth.model.gangs.membership import KUBERNETES, VOLCANO, GroupRef
from berth.model.gangs.workload import Workload, group_of_controller
from berth.model.pod import Pod


class Adoption:
    """Completes pods as they are observed, and says which must be completed anew."""

    def __init__(self, cluster: Cluster, names: Collection[str]) -> None:
        self._cluster = cluster
        self._gangs = cluster.gangs
        self._names = names
        self._observed: dict[str, Pod] = {}
        self._by_source = cluster.gangs.pods_by_source
        self._outdated: dict[str, None] = {}

    def observe(self, uid: str, pod: Pod | None) -> Pod | None:
        if old := self._observed.pop(uid, None):
            for ref in self._sources(old):
                del self._by_source[ref][uid]
                if not self._by_source[ref]:
                    del self._by_source[ref]
        if pod is None or not (sources := self._sources(pod)):
            return pod
        self._observed[uid] = pod
        for ref in sources:
            self._by_source.setdefault(ref, {})[uid] = pod
        return self.completed(pod)

    def owner_of(self, uid: str) -> str:
        """Returns the UID of the pod's Job, if it has one."""
        return self._observed[uid].owner_uid if uid in self._observed else ""

    def observe_not_pending(self, uid: str) -> None:
        if uid in self._observed and not self._observed[uid].node_name:
            self.observe(uid, None)

    def completed(self, pod: Pod) -> Pod:
        changes = self._from_group(pod) if pod.group else {}
        if (ref := group_of_controller(pod)) is not None:
            workload = self._gangs.workload_of(pod)
            if workload and workload.ends_by:
                changes["ends_by"] = workload.ends_by
            if not pod.group and not pod.gang_problem and self._may_join(pod, workload):
                if workload:
                    changes |= {"group": ref, "wants_gang": True}
                elif not pod.node_name:
                    changes["awaits_workload"] = True
        return structs.replace(pod, **changes) if changes else pod

    def source_changed(self, ref: GroupRef) -> None:
        self._outdated.update(dict.fromkeys(self._by_source.get(ref, ())))

    def all_changed(self) -> None:
        self._outdated = dict.fromkeys(self._observed)

    def take_outdated(self) -> Iterator[Pod]:
        """Yields the pods that may have to be completed differently now, as they now are."""
        outdated, self._outdated = self._outdated, {}
        for uid in self._cluster.pacer.paced(outdated):
            if pod := self._observed.get(uid):
                yield self.completed(pod)

    def _sources(self, pod: Pod) -> list[GroupRef]:
        is_ours = pod.scheduler_name in self._names
        if pod.finished and not is_ours and not pod.wants_gang:
            return []
        workload = group_of_controller(pod) if pod.wants_gang or not pod.is_stateful else None
        has_priority = is_ours and pod.group and pod.group.api_group in (VOLCANO, KUBERNETES)
        return [ref for ref in (workload, pod.group if has_priority else None) if ref]

    def _may_join(self, pod: Pod, workload: Workload | None) -> bool:
        if pod.wants_gang is not None:
            return pod.wants_gang
        return (
            not pod.is_stateful
            and pod.scheduler_name in self._names
            and (workload is None or workload.at_once > 1)
            and self._cluster.policies.effective(pod.identity).automatic_gangs
        )

    def _from_group(self, pod: Pod) -> dict[str, Any]:
        gang = self._gangs.by_ref.get(pod.group) if pod.group else None
        if gang is None or gang.group is None or pod.scheduler_name not in self._names:
            return {}
        found = self._gangs.priority_of(gang.group)
        changes: dict[str, Any] = {}
        if isinstance(found, tuple):
            changes = {"priority": found[0], "may_preempt": pod.may_preempt and found[1]}
        return changes if gang.group.may_preempt else changes | {"may_preempt": False}
