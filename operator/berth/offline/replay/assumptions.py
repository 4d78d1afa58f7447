"""Counts what a replay has to take for granted, with one example of each."""

from collections import Counter
from enum import Enum

from berth.text import abridged


class Assumption(Enum):
    """Each value follows "N pod(s) such as NAME"."""

    NOT_ENDED = "had not ended: each is taken to run as long as it had, and to the history's end"
    NEVER_RAN = "never started: each is taken to need {median}, and to give up when it did"
    CUT_SHORT = "were evicted for good: each is taken to need {median}, or more than it had run"
    NO_END_TIME = "have ended without a finishedAt: each is taken to need {median}"
    NO_WORKLOAD = "lack their Job or StatefulSet: the gang is taken to be all that it had at once"
    NO_FRAMEWORK = "lack their framework's workload: it is taken not to ask for a gang"
    NO_POD_GROUP = (
        "lack their PodGroup or its workload: the gang is taken to be all that it had at once"
    )
    NO_VOLUME = "have a volume that is missing or ephemeral: it is taken to suit any node"
    NO_CLAIM = "lack a ResourceClaim or its template: they are played without its devices"
    UNREADABLE = "cannot be read, and are left out"
    FAULT = "ended in an error of the planner, and count as never started"


class Remark(Enum):
    """The same for what casts no doubt on the answer."""

    OVER_BEFORE = "had ended before the start, and are left out."
    RUNNING_AT_START = "were running at the start. They begin where they were, and have no wait."
    REPLACED = "were evicted and replaced in the history. Each is one pod with its replacements."
    OTHER_SCHEDULER = "were for another scheduler, and are planned by Berth like the rest."
    WHOLE_GRACE = "are evicted, and are taken to use their whole grace period."


class Assumptions:
    def __init__(self) -> None:
        self._counts: Counter[Assumption | Remark] = Counter()
        self._examples: dict[Assumption | Remark, str] = {}

    def add(self, assumption: Assumption | Remark, example: str) -> None:
        self._counts[assumption] += 1
        self._examples.setdefault(assumption, example)

    def said(self, kind: type[Assumption] | type[Remark], median: str = "") -> list[str]:
        return [
            abridged(
                f"{self._counts[each]:,} pod(s) such as {self._examples[each]}"
                f" {each.value.format(median=median)}"
            )
            for each in kind
            if each in self._counts
        ]
