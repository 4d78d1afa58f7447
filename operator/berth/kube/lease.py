"""Leader election, with kube-scheduler's timings. A leader holds both Leases of `lease_locks`."""

import asyncio
import logging
import math
import socket
import uuid
from http import HTTPStatus

from berth.errors import UserError
from berth.kube.client import ApiError
from berth.kube.lease_locks import DURATION_SECONDS, DeploymentLock, LeaseLock, NamesLock, now

log = logging.getLogger(__name__)

_RENEW_DEADLINE_SECONDS = 10.0
_RENEW_SECONDS = 2.0
# Also a standby's period, which bounds how long a released Lease lies idle.
_RETRY_SECONDS = 0.5
_WARNING_SECONDS = 10.0
# The server must be done with a write a second before the Lease can expire.
_WRITE_GRACE_SECONDS = DURATION_SECONDS - _RENEW_DEADLINE_SECONDS - 1


class Lease:
    """This replica's side of the election: it acquires, renews and releases the Leases."""

    def __init__(self, own: DeploymentLock, names: NamesLock, *, trusts_own: bool) -> None:
        """Without `trusts_own`, a tenant may be able to write the deployment's Lease."""
        self._own = own
        self._names = names
        self._trusts_own = trusts_own
        self.name = own.name
        self._identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self._held_until = 0.0
        self._has_led = False
        self._taken: LeaseLock | None = None
        """The Lease that another held at the last try."""
        self._warned_at = -math.inf

    @property
    def held(self) -> bool:
        return now() < self._held_until

    def seconds_to_write(self) -> float:
        """Returns how long a write may take, or 0 if none may start. This fences other writes."""
        left = self._held_until - now()
        return left + _WRITE_GRACE_SECONDS if left > 0 else 0

    async def acquire(self) -> None:
        logged = None
        while not await self._try_to_hold():
            if self._taken and self._taken is not logged:
                logged = self._taken
                holders = ", ".join(sorted(logged.holders()))
                log.info("standing by for the Lease %s, held by %s", logged, holders)
            await asyncio.sleep(_RETRY_SECONDS)
        self._has_led = True

    async def keep(self) -> None:
        """Renews until another replica has taken a Lease, and then raises.

        An outage alone does not end it: if nobody else has led meanwhile, no restart is needed.
        """
        is_renewed, has_lapsed = True, False
        while not self._taken:
            await asyncio.sleep(_RENEW_SECONDS if is_renewed else _RETRY_SECONDS)
            is_renewed = await self._try_to_hold()
            if has_lapsed == self.held and not self._taken:
                has_lapsed = not has_lapsed
                state = "not renewed in time: writing nothing" if has_lapsed else "renewed again"
                log.warning("the Lease was %s", state)
        raise UserError(
            f"lost the Lease {self._taken}, so another replica may lead; start again to stand by"
        )

    async def release(self) -> None:
        """Lets the next leader in without waiting for the Leases to expire."""
        if not self.held:
            return
        self._held_until = 0.0
        try:
            async with asyncio.timeout(_RENEW_SECONDS):
                for lock in (self._names, self._own):
                    await self._vacate(lock)
        except (ApiError, TimeoutError) as error:
            log.warning("cannot release the Lease, so it must expire: %r", error)

    async def _vacate(self, lock: LeaseLock) -> None:
        await lock.read()
        while all(term and term.holder == self._identity for term in lock.terms().values()):
            try:
                await lock.write("")
            except ApiError as error:
                if error.status != HTTPStatus.CONFLICT:
                    raise
                await lock.read()  # our last renewal may have landed late

    async def _try_to_hold(self) -> bool:
        started = now()
        try:
            # Short enough for a second try, should the connection be dead.
            async with asyncio.timeout(_RENEW_DEADLINE_SECONDS / 2):
                await self._own.read()
                await self._names.read()
                needed = self._needed()
                self._taken = next(filter(self._is_held_by_another, needed), None)
                if self._taken:
                    self._held_until = 0.0
                    return False
                for lock in (self._own, self._names):
                    await self._write(lock, is_needed=lock in needed)
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                self._warn(str(error))
            return False
        except TimeoutError:
            self._warn("no reply in time")
            return False
        self._held_until = started + _RENEW_DEADLINE_SECONDS
        return True

    def _needed(self) -> list[LeaseLock]:
        """A Lease that a tenant may write counts only until the names have had a first leader.

        Up to then its holder may be a release that knows no other Lease.
        """
        has_had_leader = self._has_led or any(self._names.terms().values())
        return [self._own, self._names] if self._trusts_own or not has_had_leader else [self._names]

    async def _write(self, lock: LeaseLock, *, is_needed: bool) -> None:
        try:
            await lock.write(self._identity)
        except ApiError:
            if is_needed:
                raise

    def _warn(self, cause: str) -> None:
        if now() - self._warned_at > _WARNING_SECONDS:
            self._warned_at = now()
            log.warning("cannot write the Lease, will retry: %s", cause)

    def _is_held_by_another(self, lock: LeaseLock) -> bool:
        if not self._has_led:
            return bool(lock.holders() - {self._identity})
        # A term that is gone may have had other holders, unless ours is fresh.
        terms = lock.terms().values()
        return any(term.holder != self._identity if term else not self.held for term in terms)
