"""Kubernetes' CompositePodGroups. A tree of them is one gang, whose parts are its sub-groups."""

from collections.abc import Iterator

from msgspec import structs

from berth.cluster.indexes.query_index import discard_from
from berth.model.gangs.membership import COMPOSITE, GroupRef
from berth.model.gangs.pod_group import Disruption, Group, SubGroupRule
from berth.model.schemas.base import MAX_INT32

# Kubernetes allows no deeper tree either.
MAX_DEPTH = 4
MAX_PARTS = 1024


class Composites:
    """The CompositePodGroups, and the PodGroups that are parts of them."""

    def __init__(self) -> None:
        self._groups: dict[GroupRef, Group] = {}
        self._parts: dict[GroupRef, set[GroupRef]] = {}
        self.changed: dict[GroupRef, bool] = {}
        """True if it or a composite above has changed, and False if only a part has."""

    def observe(self, ref: GroupRef, uid: str, group: Group | None) -> None:
        old = self._groups.get(ref)
        if group and not group.parent and ref.api_group != COMPOSITE:
            group, uid = None, old.uid if old else uid
        if old == group or (old and group is None and old.uid != uid):
            return
        self._mark(ref)
        if old and old.parent:
            discard_from(self._parts, old.parent, ref)
        self._groups.pop(ref, None)
        if group:
            self._groups[ref] = group
        if group and group.parent:
            self._parts.setdefault(group.parent, set()).add(ref)
        self._mark(ref)

    def gang_of(self, ref: GroupRef) -> GroupRef:
        """Returns the outermost group around this one that asks for anything, or is missing."""
        return next((each for each in reversed(self._above(ref)) if self._binds(each)), ref)

    def take_changed(self) -> Iterator[tuple[GroupRef, Group | None, list[GroupRef]]]:
        """Yields the composites that may have changed: each as a gang, if it is one.

        With each come those of its parts whose pods may now be in another gang.
        """
        changed, self.changed = self.changed, {}
        waiting = list(changed)
        while waiting:
            ref = waiting.pop()
            parts = sorted(self._parts.get(ref, ()), key=str) if changed[ref] else []
            below = [
                each for each in parts if each.api_group == COMPOSITE and not changed.get(each)
            ]
            changed.update(dict.fromkeys(below, True))
            waiting += below
            # The parts of a tree that is too deep stop short of its root, and wait there.
            is_outermost = self.gang_of(ref) == ref or self._is_overgrown(ref)
            is_gang = ref in self._groups and self._binds(ref) and is_outermost
            yield ref, self._composed(self._groups[ref]) if is_gang else None, parts

    def _mark(self, ref: GroupRef) -> None:
        for each in self._above(ref):
            self.changed.setdefault(each, False)
        if ref.api_group == COMPOSITE:
            self.changed[ref] = True

    def _above(self, ref: GroupRef) -> list[GroupRef]:
        found: list[GroupRef] = []
        while len(found) < MAX_DEPTH and (group := self._groups.get(ref)) and group.parent:
            found.append(ref := group.parent)
        return found

    def _is_overgrown(self, ref: GroupRef) -> bool:
        """Whether it has more levels below it than a root may."""
        level = {ref}
        for _ in range(MAX_DEPTH):
            level = {part for each in level for part in self._parts.get(each, ())}
        return bool(level)

    def _binds(self, ref: GroupRef) -> bool:
        group = self._groups.get(ref)
        if group is None or not group.is_basic:
            return True
        return bool(group.required) or group.disruption is Disruption.WHOLE

    def _composed(self, root: Group) -> Group:
        leaves: list[SubGroupRule] = []
        seen = [root]

        def least_pods(group: Group, parent: SubGroupRule | None, depth: int) -> int:
            """Also makes the rules. The root's topology is that of the gang."""
            is_leaf, name = group.ref.api_group != COMPOSITE, group.ref.name
            rule = SubGroupRule(
                name,
                required=group.required if parent else (),
                task=name if is_leaf else "",
                parent=parent,
                minimum=group.min_member,
            )
            if is_leaf:
                leaves.append(rule)
                return group.min_member
            parts = self._parts.get(group.ref, set())
            if len(seen) + len(parts) > MAX_PARTS:
                raise ValueError(f"it has more than {MAX_PARTS} parts")
            if parts and depth == MAX_DEPTH:
                raise ValueError(f"its parts are nested more than {MAX_DEPTH} deep, or in a circle")
            found = [self._groups[each] for each in sorted(parts, key=str)]
            seen.extend(found)
            return sum(sorted(least_pods(e, rule, depth + 1) for e in found)[: group.min_member])

        try:
            least = least_pods(root, None, 1)
        except ValueError as error:
            return structs.replace(root, problem=str(error))
        broken = next((each for each in seen[1:] if each.problem), None)
        goes_whole = any(each.disruption is Disruption.WHOLE for each in seen)
        return structs.replace(
            root,
            min_member=min(max(least, 1), MAX_INT32),
            sub_groups=tuple(leaves),
            disruption=Disruption.WHOLE if goes_whole else root.disruption,
            problem=root.problem or (f"{broken.ref}: {broken.problem}" if broken else ""),
        )
