"""What is wrong with the cluster or with Berth. It is shown before all else."""

from collections.abc import Iterator
from typing import NamedTuple

from berth.offline.input.cluster_read import ClusterRead
from berth.offline.situation import Situation


class Problem(NamedTuple):
    reason: str
    message: str
    node: str = ""
    """The node that it is about, if any."""


def of_berth(situation: Situation, read: ClusterRead | None) -> Iterator[Problem]:
    if situation.has_leader is False:
        yield Problem("NoLeader", situation.leader)
    if situation.unread:
        names = ", ".join(situation.unread)
        yield Problem("CouldNotRead", f"These could not be read, and do not count here: {names}.")
    for sentence in read.withdrawn if read else ():
        yield Problem("WebhooksWithdrawn", f"{sentence} Other schedulers' pods go unchecked.")
