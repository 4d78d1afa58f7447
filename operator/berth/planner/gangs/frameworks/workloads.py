"""Keeps what each gang knows of its workload up to date, and says whom a change concerns."""

from berth.cluster.gangs import STAYING, Gang, LateMembers, Obstacle
from berth.cluster.indexes.query_index import discard_from
from berth.cluster.state import Cluster
from berth.model.gangs.membership import GroupRef
from berth.model.gangs.workload import Workload
from berth.model.reasons import Reason
from berth.planner.gangs.frameworks import composition
from berth.planner.gangs.frameworks.allowance import MAX_LATE_MEMBERS, LateAllowance
from berth.planner.gangs.frameworks.late_members import late_members


class WorkloadTracker:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._gangs = cluster.gangs
        self._groups_of_sets: dict[tuple[str, str], set[GroupRef]] = {}
        """The gangs of each set's groups or single Jobs, by its namespace and name."""
        self._allowances: dict[str, LateAllowance] = {}
        self.with_late_members: dict[str, set[GroupRef]] = {}
        """By namespace."""

    def observe(self, ref: GroupRef, workload: Workload | None) -> list[GroupRef]:
        """Takes a workload, and returns the gangs that may depend on it."""
        gangs, old = self._gangs, self._gangs.workloads.get(ref)
        gangs.set_workload(ref, workload)
        self._cluster.workloads.set_job(old, workload)
        concerned: list[GroupRef | None] = [ref]
        for each in filter(None, (old, workload)):
            concerned += [each.names_group, each.place and each.place.gang, *gangs.wrapped_by(each)]
            # The leaders' StatefulSet has the name of its set, and says which groups there are.
            concerned += self._groups_of_sets.get((each.namespace, each.name), ())
        return list(filter(None, concerned))

    def assign(self, gang: Gang, new: Workload | None) -> None:
        old, gang.workload = gang.workload, new
        if old and (old.group_index or old.only_job):
            discard_from(self._groups_of_sets, (old.namespace, old.name), gang.ref)
        if new and (new.group_index or new.only_job):
            self._groups_of_sets.setdefault((new.namespace, new.name), set()).add(gang.ref)

    def find_late_members(self, gang: Gang) -> list[GroupRef]:
        """Returns the other gangs that may now have theirs planned."""
        namespace, gang.late = gang.ref.namespace, LateMembers()
        discard_from(self.with_late_members, namespace, gang.ref)
        found = self._late_members(gang)
        asked = 0 if gang.count(*STAYING) else found.size
        if not found.size and namespace not in self._allowances:
            return []
        allowance = self._allowances.pop(namespace, None) or LateAllowance()
        woken = allowance.ask(gang.ref, asked)
        if allowance:
            self._allowances[namespace] = allowance
        if asked and gang.ref not in allowance:
            message = (
                f"the waiting gangs of its namespace have more than {MAX_LATE_MEMBERS} pods that"
                " come late, which is Berth's limit; it is tried once others have started"
            )
            gang.obstacle = Obstacle(Reason.LIMIT_EXCEEDED, message)
        elif found.size:
            gang.late = found
            self.with_late_members.setdefault(namespace, set()).add(gang.ref)
        return woken

    def _late_members(self, gang: Gang) -> LateMembers:
        """Counts the successes first, since those that have succeeded are not to come."""
        workload, gang.counted_successes = gang.workload, None
        if workload is None or gang.group is None or gang.group.made_for != workload.uid:
            return LateMembers()
        if (successes := composition.successes(gang, workload, self._gangs)) is not None:
            gang.counted_successes = sum(successes.values())
        begun = {key for key, count in (successes or {}).items() if count}
        found = late_members(gang, workload, begun, self._cluster)
        if isinstance(found, str):
            gang.obstacle = Obstacle(Reason.INVALID_SPEC, f"{workload} is unusable: {found}")
            return LateMembers()
        return found
