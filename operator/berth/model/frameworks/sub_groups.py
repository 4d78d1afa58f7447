"""A LeaderWorkerSet's subGroupPolicy, where each sub-group is to have a domain to itself."""

from typing import NamedTuple

from berth.model.frameworks.additions import EXCLUSIVE_SUB_GROUPS, LWS, annotation
from berth.model.frameworks.section import Section

SUB_GROUP_INDEX, SUB_GROUP_KEY = f"{LWS}subgroup-index", f"{LWS}subgroup-key"


class ExclusiveSubGroups(NamedTuple):
    size: int
    domain: str

    def index_of(self, worker: int, group_size: int) -> int:
        """Where the workers alone fill the sub-groups, the leader is one more in the first."""
        is_leader_extra = (group_size - 1) % self.size == 0 and group_size % self.size != 0
        return (worker - is_leader_extra) // self.size


def read_sub_groups(spec: Section) -> ExclusiveSubGroups | None:
    if not (domain := annotation(spec, EXCLUSIVE_SUB_GROUPS)):
        return None
    size = spec.at("leaderWorkerTemplate.subGroupPolicy").number("subGroupSize", 0)
    return ExclusiveSubGroups(size, domain) if size else None
