"""Room kept for pods that are not there yet. Whether a hold counts depends on who is asking."""

from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import NamedTuple

from berth.cluster.query_index import discard_from
from berth.cluster.state import Cluster
from berth.model.membership import GroupRef
from berth.model.pod import Pod


class Purpose(Enum):
    NOMINATION = auto()
    """Victims are leaving for the pod."""
    VACANCY = auto()
    """A gang has just lost the pod, and its replacement is about to come."""
    RESERVATION = auto()
    """The pod's gang has waited too long."""
    MOVE = auto()
    """The pod stands in for the replacement of one that is being moved."""


Key = tuple[Purpose, str]


class Hold(NamedTuple):
    pod: Pod
    """On the node where the room is."""
    priority: int


class Claimant(NamedTuple):
    priority: int
    owner: GroupRef | str
    """A gang, or a pod's UID. Its own holds do not count against it."""
    borrows: bool
    """Whether it may use reserved room."""


EVERY_HOLD_BINDS = Claimant(-(2**31), "", borrows=False)


class Holds:
    """The cluster counts the holds that bind the last claimant. Most change nothing in that."""

    def __init__(self, cluster: Cluster, on_change: Callable[[Pod, bool], None]) -> None:
        self._cluster = cluster
        self._on_change = on_change
        """Told of each held pod, and whether its hold begins or ends."""
        self._holds: dict[Key, Hold] = {}
        self._by_node: dict[str, set[Key]] = {}
        self._in_force: set[Key] = set()
        self._enforced_on: Claimant | None = None

    def __len__(self) -> int:
        return len(self._holds)

    def add(self, purpose: Purpose, pod: Pod, priority: int) -> None:
        key, old = (purpose, pod.uid), self._holds.get((purpose, pod.uid))
        if old and old.priority == priority and old.pod.counts_like(pod):
            return
        self.drop(purpose, pod.uid)
        self._holds[key] = Hold(self._cluster.with_picks(pod), priority)
        self._by_node.setdefault(pod.node_name, set()).add(key)
        self._enforced_on = None
        self._on_change(pod, True)

    def drop(self, purpose: Purpose, uid: str) -> None:
        key = (purpose, uid)
        if key in self._holds:
            self._set_in_force(key, False)
            pod = self._holds.pop(key).pod
            discard_from(self._by_node, pod.node_name, key)
            self._on_change(pod, False)

    def enforce(self, claimant: Claimant) -> None:
        if isinstance(claimant.owner, str) and not self.nominated_node(claimant.owner):
            claimant = claimant._replace(owner="")
        if claimant != self._enforced_on:
            for key, hold in self._holds.items():
                self._set_in_force(key, _binds(key[0], hold, claimant))
            self._enforced_on = claimant

    def nominated_node(self, uid: str) -> str:
        hold = self._holds.get((Purpose.NOMINATION, uid))
        return hold.pod.node_name if hold else ""

    def nominees(self, pods: Iterable[Pod]) -> list[Pod]:
        """Those of the pods that are nominated, on their nodes, in the order they were planned."""
        found = {pod.uid: pod.on(node) for pod in pods if (node := self.nominated_node(pod.uid))}
        if len(found) < 2:
            return list(found.values())
        return [found[u] for why, u in self._holds if why is Purpose.NOMINATION and u in found]

    def nominations_on(self, node_name: str) -> list[Hold]:
        keys = self._by_node.get(node_name, ())
        return [self._holds[key] for key in keys if key[0] is Purpose.NOMINATION]

    def _set_in_force(self, key: Key, in_force: bool) -> None:
        if in_force != (key in self._in_force):
            self._in_force ^= {key}
            self._cluster.count_hold(self._holds[key].pod, +1 if in_force else -1)


def _binds(purpose: Purpose, hold: Hold, claimant: Claimant) -> bool:
    return (
        hold.priority >= claimant.priority
        and claimant.owner not in (hold.pod.uid, hold.pod.group)
        and not (claimant.borrows and purpose is Purpose.RESERVATION)
    )
