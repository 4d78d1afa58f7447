"""What a waiter's Queue lets it take from others."""

from dataclasses import dataclass
from enum import Enum


class Rule(Enum):
    WITHIN_GUARANTEE = "It waits within the guarantee of Queue {}."
    WITHIN_AN_ANCESTOR = (
        "It waits within the guarantee of Queue {}, which holds only against Queues outside that."
    )
    NEVER_RECLAIMS = "Queue {} has reclaim: Never, so it takes no room back from other Queues."
    UNDER_OVERPROMISED = (
        "The children of Queue {} are guaranteed more than it is, so none of them takes room back"
        " from other Queues."
    )
    BORROWS = "It is beyond the guarantee of Queue {}, so it takes no room from other Queues."
    BORROWS_BY_SHARE = (
        "It is beyond the guarantee of Queue {}, so it takes room only from Queues with a higher"
        " share."
    )
    NO_QUEUE = "Its namespace has no Queue, so it takes no room that is within a guarantee."


@dataclass(frozen=True)
class QueueStanding:
    rule: Rule
    queue: str

    def words(self, reveals: bool) -> str:
        return self.rule.value.format(self.queue)
