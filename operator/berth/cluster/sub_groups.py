"""The sub-groups of one gang: who is in each, where they run, and which are whole."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

from berth.cluster.indexes.query_index import add_to
from berth.model.gangs.membership import PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY
from berth.model.gangs.pod_group import SubGroupRule
from berth.model.gangs.topology import Topology
from berth.model.pod import Pod

# A template's annotation binds each Job of a JobSet, and each group or multi-host replica of Ray.
_BOUND_APART = (
    "jobset.sigs.k8s.io/replicatedjob-name",
    "jobset.sigs.k8s.io/job-index",
    "ray.io/group",
    "ray.io/worker-group-replica-name",
)


class SubGroup(NamedTuple):
    """The members of a gang that one rule puts together."""

    rule: SubGroupRule
    values: tuple[str | None, ...] = ()

    @property
    def lineage(self) -> list["SubGroup"]:
        """It and the sub-groups that it is a part of, from the inside out."""
        found = [self]
        while parent := found[-1].rule.parent:
            found.append(SubGroup(parent))
        return found

    def __str__(self) -> str:
        return "/".join([self.rule.name, *filter(None, self.values)])


class SubGroups:
    """Counts a gang's members by sub-group as they come and go."""

    def __init__(self, rules: Sequence[SubGroupRule] = ()) -> None:
        self.rules = frozenset(rules)
        self._by_labels = [rule for rule in rules if not rule.task]
        self._by_task = {rule.task: rule for rule in rules if rule.task}
        self.roots = {SubGroup(rule).lineage[-1] for rule in rules if rule.parent}
        """The gang needs each of these to be whole."""
        self.nodes: dict[SubGroup, Counter[str]] = {}
        """The members that stay on each node."""
        self._stages: dict[SubGroup, Counter[Enum]] = {}
        self._known: dict[str, tuple[Pod, tuple[SubGroup, ...]]] = {}
        self._quorums: dict[tuple[Enum, ...], Quorum] = {}

    def of(self, pod: Pod) -> tuple[SubGroup, ...]:
        """Returns the pod's sub-groups. It need not be a member."""
        if not (self.rules or pod.topology):
            return ()
        if (known := self._known.get(pod.uid)) and known[0].identity is pod.identity:
            return known[1]
        found, is_counted = list[SubGroup](), False
        own = [self._by_task[pod.task]] if pod.task in self._by_task else []
        for rule in (*own, *self._by_labels, *(_rules_of(pod.topology) if pod.topology else ())):
            # A member counts toward one minimum only: that of the first rule that selects it.
            if not (rule.parent and is_counted) and (values := rule.values_of(pod)) is not None:
                found += SubGroup(rule, values).lineage
                is_counted |= rule.parent is not None
        return tuple(found)

    def count(self, pod: Pod, stage: Enum, sign: int, *, is_staying: bool) -> None:
        if not (found := self.of(pod)):
            return
        if sign > 0:
            self._known[pod.uid] = pod, found
        else:
            del self._known[pod.uid]
        self._quorums.clear()
        for each in found:
            add_to(self._stages, each, stage, sign)
            if is_staying:
                add_to(self.nodes, each, pod.node_name, sign)

    def at(self, sub_group: SubGroup, *stages: Enum) -> int:
        counts = self._stages.get(sub_group)
        return sum(counts[stage] for stage in stages) if counts else 0

    def is_of_pods(self, sub_group: SubGroup) -> bool:
        """False for one that is made of other sub-groups."""
        return sub_group.rule in self.rules

    def quorum(self, *counted: Enum) -> "Quorum | None":
        """Returns what members at these stages make whole, if any sub-group has a minimum."""
        if self.roots and counted not in self._quorums:
            have: dict[SubGroup, int] = {}
            for each in self._stages:
                if each.rule.parent and self.is_of_pods(each):
                    _add(have, each.lineage, self.at(each, *counted))
            self._quorums[counted] = Quorum(have, self)
        return self._quorums.get(counted)


@dataclass(frozen=True, slots=True)
class Quorum:
    """How far each sub-group that starts whole or not at all has come."""

    have: Mapping[SubGroup, int]
    """Its members or, if it is made of other sub-groups, those of them that are whole."""
    sub_groups: SubGroups = field(compare=False)

    @property
    def is_met(self) -> bool:
        return all(self.short(each) <= 0 for each in self.sub_groups.roots)

    def short(self, sub_group: SubGroup) -> int:
        return sub_group.rule.minimum - self.have.get(sub_group, 0)

    def lineage(self, pod: Pod) -> list[SubGroup]:
        """Returns the sub-groups toward whose minimums the pod counts, from the inside out."""
        return next((each.lineage for each in self.sub_groups.of(pod) if each.rule.parent), [])

    def wants(self, pod: Pod) -> bool:
        """Whether the pod helps a sub-group that the gang needs, or one that has been begun."""
        for each in (lineage := self.lineage(pod)):
            if self.short(each) <= 0:
                return False
            if each in self.have:
                return True
        return bool(lineage)

    def admits(self, pod: Pod) -> bool:
        """Whether the sub-groups that the pod starts with are whole."""
        return all(self.short(each) <= 0 for each in self.lineage(pod)[:-1])

    def given(self, pods: Iterable[Pod], sign: int = 1) -> "Quorum":
        have = dict(self.have)
        for pod in pods:
            _add(have, self.lineage(pod), sign)
        return Quorum(have, self.sub_groups)

    def startable(self, pods: Collection[Pod]) -> list[Pod]:
        """Returns those of the pods whose sub-groups they would make whole."""
        return list(filter(self.given(pods).admits, pods))


def _add(have: dict[SubGroup, int], lineage: Iterable[SubGroup], change: int) -> None:
    for each in lineage:
        before = have.pop(each, 0)
        if after := before + change:
            have[each] = after
        change = (after >= each.rule.minimum) - (before >= each.rule.minimum)


@lru_cache(maxsize=256)
def _rules_of(topology: Topology) -> list[SubGroupRule]:
    """Members whose annotations require the same key share its value, whatever else they ask."""
    rules = [
        SubGroupRule(_short(REQUIRED_TOPOLOGY), group_by=_BOUND_APART, required=(key,))
        for key in topology.required
    ]
    if keys := topology.preferred:
        rules.append(
            SubGroupRule(_short(PREFERRED_TOPOLOGY), group_by=_BOUND_APART, preferred=keys)
        )
    return rules


def _short(annotation: str) -> str:
    return annotation.partition("/")[2]
