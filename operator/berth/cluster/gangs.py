"""All gangs. Trials do not change them."""

from berth.cluster.gang import Gang, Stage
from berth.model.membership import GroupRef
from berth.model.pod import Pod


class Gangs:
    def __init__(self) -> None:
        self.by_ref: dict[GroupRef, Gang] = {}
        self.by_member: dict[str, Gang] = {}

    def named(self, ref: GroupRef) -> Gang:
        if ref not in self.by_ref:
            self.by_ref[ref] = Gang(ref)
        return self.by_ref[ref]

    def set_member(self, uid: str, member: tuple[Pod, Stage] | None) -> list[Gang]:
        """Returns the gangs that this changes: two, if the pod was relabelled."""
        changed = []
        if uid in self.by_member:
            changed.append(self.by_member.pop(uid))
            changed[0].remove(uid)
        if member and (ref := member[0].group):
            self.by_member[uid] = self.named(ref)
            self.by_member[uid].add(*member)
            changed.append(self.by_member[uid])
        return changed
