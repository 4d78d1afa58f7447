"""Keeps one ProvisioningRequest for each gang that lacks nodes, and decides when to ask anew.

    asked --> provisioned --> the gang starts, and the request is deleted
      |            |
      +--> failed <+ --> the next domain at once, or the next round after a backoff

A request that has failed stays until its successor is due, since it is the record of the backoff.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from berth.cluster.gangs import STAYING, Gang, Stage
from berth.cluster.indexes.rows import Mask
from berth.cluster.node_matching import matching
from berth.model.gangs.membership import GroupRef
from berth.model.kinds import Key
from berth.model.provisioning import (
    MAX_CAUSE_CHARACTERS,
    MAX_DOMAINS_TRIED,
    MAX_POD_SETS,
    Attempt,
    Domain,
    Owner,
    Request,
    StoredRequest,
    Verdict,
    request_name,
)
from berth.model.reasons import Reason
from berth.model.selectors import from_labels
from berth.planner.diagnosis.causes import PastLimit
from berth.planner.diagnosis.diagnosis import Diagnosis
from berth.planner.diagnosis.provisioning import Provisioning
from berth.planner.feasibility import prefilter
from berth.planner.provisioning.order import Order
from berth.planner.queue.scheduling_queue import SchedulingQueue
from berth.planner.unit import SchedulingUnit
from berth.text import printable

# cluster-autoscaler takes one request in each of its loops, for all namespaces.
MAX_REQUESTS_OF_A_NAMESPACE = 32
FIRST_BACKOFF_SECONDS = 15
MAX_BACKOFF_SECONDS = 600
# A node may take 15 minutes to come, and a little longer to offer its devices.
TIMEOUT_SECONDS = 1200
_UNANSWERED_SECONDS = 60
_REWRITE_SECONDS = 5
_NO_ANSWER = (
    "has had no answer. Only an autoscaler that serves its class gives one, such as"
    " cluster-autoscaler with --enable-provisioning-requests"
)


class RequestWrite(NamedTuple):
    """A PodGroup is to have this request and no other. It recurs until the watch shows that."""

    owner: Owner
    request: Request | None


class _Failure(NamedTuple):
    words: str
    at: float
    is_of_the_domain: bool = False
    """Whether another domain might do."""
    may_yet_come: bool = False
    """Whether nodes may still be on their way to the same domain."""


@dataclass(slots=True)
class _Asking:
    attempt: Attempt
    unsent: Request | None = None
    """The request, until the watch has shown it."""
    failure: _Failure | None = None
    """One that no stored request shows."""


class Provisioner:
    """Knows the stored requests, and which one each gang should have."""

    def __init__(self, queue: SchedulingQueue, names: Collection[str]) -> None:
        self._queue = queue
        self._cluster = queue.holds.cluster
        self._names = names
        self._owner_of: dict[tuple[str, str], Owner] = {}
        self._stored: dict[Owner, dict[str, StoredRequest]] = {}
        self._asking: dict[str, dict[Owner, _Asking]] = {}
        """By namespace."""
        self._written: dict[Owner, tuple[str, float]] = {}
        """The name that each PodGroup's last write was for, and when that was."""

    def observe(self, key: Key, stored: StoredRequest | None) -> None:
        if owner := self._owner_of.pop((key.namespace, key.name), None):
            del self._stored[owner][key.name]
            if not self._stored[owner]:
                del self._stored[owner]
            self._wake(owner.ref)
        if stored and stored.attempt.scheduler_name in self._names:
            self._owner_of[key.namespace, key.name] = stored.owner
            self._stored.setdefault(stored.owner, {})[key.name] = stored
            asking = self._asking_of(stored.owner)
            if asking and asking.unsent and asking.unsent.name == key.name:
                asking.unsent = None  # The gang's next attempt may be long in coming.
            self._wake(stored.owner.ref)

    def refused(self, request: Request, cause: str, now: float) -> None:
        asking = self._asking_of(request.owner)
        if asking and asking.unsent is request:
            words = f"could not be made: {printable(cause, MAX_CAUSE_CHARACTERS)}"
            asking.unsent, asking.failure = None, _Failure(words, now)
            self._wake(request.owner.ref)

    def is_provisioned(self, gang: Gang) -> bool:
        stored = self._latest(_owner(gang)) if self._stored else None
        return bool(stored and stored.verdict is Verdict.PROVISIONED and not self._failure(stored))

    def granted(self) -> list[GroupRef]:
        """Returns the gangs whose nodes may be on their way."""
        latest = filter(None, map(self._latest, self._stored))
        return [each.owner.ref for each in latest if each.verdict is Verdict.PROVISIONED]

    def nodes_to_hold(self, gang: Gang, arrived: Mask) -> Mask:
        """Returns the nodes whose free room the gang should hold, given those that are new."""
        if (stored := self._latest(_owner(gang))) is None:
            return arrived
        if stored.verdict is Verdict.REFUSED:
            return arrived & False  # they have come for somebody else
        keys = gang.group.required if gang.group else ()
        labels = {key: value for key, value in stored.attempt.domain if key in keys}
        domain, is_known = matching(self._cluster.nodes, from_labels(labels)), labels or not keys
        # The autoscaler has counted on the room that was free there.
        return domain if is_known and self.is_provisioned(gang) else arrived

    def ask(
        self,
        unit: SchedulingUnit,
        why: Diagnosis,
        limits: Sequence[PastLimit],
        closed: Sequence[str],
    ) -> Diagnosis:
        """Asks for the nodes of a gang that is within its quota. Returns why it waits meanwhile."""
        cluster, gang = self._cluster, unit.gang
        kind = cluster.policies.effective(unit.lead.identity).provisioning
        if gang is None or kind is None or why.reason is not Reason.UNSCHEDULABLE or why.nominated:
            return why
        order = Order(self._queue.holds, gang, unit, kind, limits, closed)
        if not self._could_be_helped(order, gang):
            return why
        owner, others = _owner(gang), self._asking.get(gang.ref.namespace, {})
        if (count := len(order.shapes)) > MAX_POD_SETS:
            problem = f"its members differ in {count} ways, and a request can have {MAX_POD_SETS}"
        elif owner in others or owner in self._stored or len(others) < MAX_REQUESTS_OF_A_NAMESPACE:
            return why._replace(provisioning=self._follow(owner, order, unit.lead.scheduler_name))
        else:
            problem = f"{MAX_REQUESTS_OF_A_NAMESPACE} other gangs of its namespace are asking"
        return why._replace(provisioning=Provisioning("", problem))

    def take_writes(self, now: float) -> list[RequestWrite]:
        owners = [owner for each in self._asking.values() for owner in each]
        writes, written = [], {}
        for owner in dict.fromkeys([*owners, *self._stored, *self._written]):
            is_wanted = self._is_wanted(owner)
            if not is_wanted:
                self._forget(owner)
            asking, last = self._asking_of(owner), self._written.get(owner)
            request = asking.unsent if asking else None
            # A request that the watch has yet to show may have been made all the same.
            is_left = not is_wanted and (owner in self._stored or bool(last and last[0]))
            if request or is_left:
                name = request.name if request else ""
                if last is None or last[0] != name or abs(now - last[1]) >= _REWRITE_SECONDS:
                    writes.append(RequestWrite(owner, request))
                    last = name, now
                written[owner] = last
        self._written = written
        return writes

    def _could_be_helped(self, order: Order, gang: Gang) -> bool:
        cluster, queue = self._cluster, self._cluster.quotas.of(gang.ref.namespace)
        if cluster.nodes:
            return not any(prefilter(each.example, cluster) for each in order.shapes)
        return gang.ref.namespace in cluster.namespaces and not (queue and queue.problem)

    def _follow(self, owner: Owner, order: Order, scheduler_name: str) -> Provisioning:
        """Goes on to the gang's next request if that is due, and says how things stand."""
        now, asking, stored = self._cluster.timers.now, self._asking_of(owner), self._latest(owner)
        if stored and (asking is None or stored.attempt.number >= asking.attempt.number):
            asking = _Asking(stored.attempt)
        else:
            stored = None
        if asking and not (stored or asking.unsent or asking.failure):
            asking.failure = _Failure("was deleted", now)
        failure = self._failure(stored) if stored else asking and asking.failure
        due, attempt = math.inf, None
        if asking is None or asking.attempt.digest != order.digest:
            number = asking.attempt.number + 1 if asking else 0
            attempt = Attempt(scheduler_name, number, order.digest, tried=(order.domains[0],))
        elif failure:
            attempt, due = _successor(asking.attempt, failure, order.domains)
        if attempt and (due == math.inf or due <= now):
            asking, stored, failure = _Asking(attempt, order.request(owner, attempt)), None, None
        assert asking is not None
        self._asking.setdefault(owner.ref.namespace, {})[owner] = asking
        state, due = (failure.words, due) if failure else self._state(stored)
        self._cluster.timers.set(("provisioning", owner), due, partial(self._look_again, owner))
        attempt = asking.attempt
        name, where = request_name(owner, attempt), _words(attempt.domain, order.keys)
        return Provisioning(name, state, where, due if failure else None, attempt.last_failure)

    def _state(self, stored: StoredRequest | None) -> tuple[str, float]:
        """Words a request that has not failed, and returns when that may change by itself."""
        now = self._cluster.timers.now
        if stored is None:
            return "asks for its nodes", now + TIMEOUT_SECONDS
        if stored.verdict is Verdict.UNANSWERED and now < stored.since + _UNANSWERED_SECONDS:
            return "asks for its nodes", stored.since + _UNANSWERED_SECONDS
        if stored.verdict is Verdict.QUEUED:
            return f"waits in the cloud's queue ({stored.cause})", now + TIMEOUT_SECONDS
        words = {
            Verdict.UNANSWERED: _NO_ANSWER,
            Verdict.ACCEPTED: "has been accepted",
            Verdict.PROVISIONED: "has been granted, and the nodes are on their way",
        }
        return words[stored.verdict], stored.since + TIMEOUT_SECONDS

    def _failure(self, stored: StoredRequest) -> _Failure | None:
        verdict, now = stored.verdict, self._cluster.timers.now
        if verdict is Verdict.REFUSED:
            return _Failure(f"failed ({stored.cause})", stored.since, is_of_the_domain=True)
        if verdict is Verdict.EXPIRED:
            return _Failure(f"expired ({stored.cause})", stored.since, True, may_yet_come=True)
        if verdict is Verdict.QUEUED or now < (end := stored.since + TIMEOUT_SECONDS):
            return None
        words = f"brought no room for the gang within {TIMEOUT_SECONDS // 60} minutes"
        return _Failure(words, end, is_of_the_domain=verdict is not Verdict.UNANSWERED)

    def _is_wanted(self, owner: Owner) -> bool:
        """After a restart a request stays until its gang has been tried."""
        gang = self._cluster.gangs.by_ref.get(owner.ref)
        if gang is None or _owner(gang) != owner or not gang.count(Stage.PENDING):
            return False
        entry = self._queue.entries.get(owner.ref)
        if entry is None or entry.diagnosis is None:
            is_tried = (not pod.gated for pod in gang.pending)
            return not gang.need(*STAYING).is_met and any(is_tried)
        return bool(entry.diagnosis.provisioning and entry.diagnosis.provisioning.request)

    def _look_again(self, owner: Owner) -> None:
        if self._is_wanted(owner):
            self._wake(owner.ref)
        else:
            self._forget(owner)

    def _forget(self, owner: Owner) -> None:
        namespace = owner.ref.namespace
        if self._asking.get(namespace, {}).pop(owner, None) is None:
            return
        self._cluster.timers.cancel(("provisioning", owner))
        if len(self._asking[namespace]) >= MAX_REQUESTS_OF_A_NAMESPACE - 1:
            self._queue.activate_all()  # another of its gangs may ask now
        elif not self._asking[namespace]:
            del self._asking[namespace]

    def _asking_of(self, owner: Owner) -> _Asking | None:
        return self._asking.get(owner.ref.namespace, {}).get(owner)

    def _latest(self, owner: Owner) -> StoredRequest | None:
        stored = self._stored.get(owner, {}).values()
        return max(stored, key=lambda each: each.attempt.number, default=None)

    def _wake(self, gang: GroupRef) -> None:
        if entry := self._queue.entries.get(gang):
            self._queue.activate([entry])


def _owner(gang: Gang) -> Owner:
    return Owner(gang.ref, gang.group.uid if gang.group else "")


def _successor(last: Attempt, failure: _Failure, domains: list[Domain]) -> tuple[Attempt, float]:
    """Returns the attempt that follows a failed one, and when it is due."""
    untried = [each for each in domains if each not in last.tried]
    is_open = len(last.tried) <= 2 * MAX_DOMAINS_TRIED
    backoff = min(FIRST_BACKOFF_SECONDS * 2 ** min(last.rounds, 16), MAX_BACKOFF_SECONDS)
    if failure.may_yet_come and last.tried.count(last.domain) == 1 and is_open:
        # A booking ends sooner than a node may take to come, so its domain gets a second chance.
        rounds, tried = last.rounds + 1, (*last.tried, last.domain)
    elif failure.is_of_the_domain and untried and is_open:
        rounds, tried, backoff = last.rounds, (*last.tried, untried[0]), 0
    else:
        rounds, tried = last.rounds + 1, (domains[0],)
    words = ", ".join(f"{key}={value}" for key, value in last.domain)
    cause = printable(
        f"for {words} {failure.words}" if words else failure.words, 2 * MAX_CAUSE_CHARACTERS
    )
    attempt = Attempt(last.scheduler_name, last.number + 1, last.digest, rounds, tried, cause)
    return attempt, failure.at + backoff if backoff else -math.inf


def _words(domain: Domain, keys: Sequence[str]) -> str:
    if keys and not domain:
        return f"a new domain of {', '.join(keys)}"
    return ", ".join(f"{key}={value}" for key, value in domain)
