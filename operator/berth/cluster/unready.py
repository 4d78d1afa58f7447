"""Each workload's replicas that do not serve. Trials do not change this."""

from berth.cluster.query_index import discard_from
from berth.model.pod import Pod


class Unready:
    def __init__(self) -> None:
        self.by_owner: dict[str, set[str]] = {}
        self._owner_of: dict[str, str] = {}

    def set_pod(self, uid: str, pod: Pod | None) -> None:
        if owner := self._owner_of.pop(uid, None):
            discard_from(self.by_owner, owner, uid)
        if pod and pod.owner_uid and _is_missed(pod):
            self._owner_of[uid] = pod.owner_uid
            self.by_owner.setdefault(pod.owner_uid, set()).add(uid)


def _is_missed(pod: Pod) -> bool:
    """A terminating pod's replacement speaks for it, unless that must wait for it to be gone."""
    if pod.terminating:
        return pod.is_stateful
    return not pod.ready
