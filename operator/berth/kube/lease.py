"""Leader election on a Lease, with kube-scheduler's timings."""

import asyncio
import logging
import socket
import time
import uuid
from http import HTTPStatus

import msgspec

from berth.errors import UserError
from berth.kube import timestamps
from berth.kube.api import Api, ApiError, Json
from berth.kube.resources import LEASES

log = logging.getLogger(__name__)

_DURATION_SECONDS = 15
_RENEW_DEADLINE_SECONDS = 10.0
_RETRY_SECONDS = 2.0


class Lease:
    def __init__(self, api: Api, namespace: str, name: str) -> None:
        self._api = api
        self._namespace = namespace
        self.name = name
        self._identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self._seen: Json = {}
        self._seen_at = 0.0
        self._held_until = 0.0

    @property
    def held(self) -> bool:
        return time.monotonic() < self._held_until

    async def acquire(self) -> None:
        if not await self._try_to_hold():
            log.info("standing by for the Lease %s/%s", self._namespace, self.name)
            while not await self._try_to_hold():
                await asyncio.sleep(_RETRY_SECONDS)

    async def keep(self) -> None:
        """Renews until that fails for too long, and then raises."""
        while self.held:
            await asyncio.sleep(min(_RETRY_SECONDS, self._held_until - time.monotonic()))
            if self.held:
                await self._try_to_hold()
        raise UserError(
            f"lost the Lease {self._namespace}/{self.name}, so another replica may lead; "
            "start again to stand by"
        )

    async def release(self) -> None:
        """Lets the next leader in without waiting for the Lease to expire."""
        if not self.held:
            return
        self._held_until = 0.0
        try:
            async with asyncio.timeout(_RETRY_SECONDS):
                await self._read()
                if self._holder == self._identity:
                    await self._write({"holderIdentity": ""})
        except (ApiError, TimeoutError) as error:
            log.warning("cannot release the Lease, so it must expire: %r", error)

    @property
    def _spec(self) -> Json:
        return dict(self._seen.get("spec", {}))

    @property
    def _holder(self) -> str:
        return str(self._spec.get("holderIdentity", ""))

    async def _try_to_hold(self) -> bool:
        started = time.monotonic()
        patience = self._held_until - started if self.held else _RENEW_DEADLINE_SECONDS
        try:
            async with asyncio.timeout(patience):
                await self._read()
                if self._is_anothers():
                    self._held_until = 0.0
                    return False
                await self._write(self._claim())
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND and not self._seen:
                raise UserError(
                    f"cannot create the Lease: {error}; "
                    "create that namespace, or pass another as --lease-namespace"
                ) from error
            if error.status != HTTPStatus.CONFLICT:
                log.warning("cannot write the Lease, will retry: %s", error)
            return False
        except TimeoutError:
            log.warning("cannot write the Lease, will retry: no reply in time")
            return False
        self._held_until = started + _RENEW_DEADLINE_SECONDS
        return True

    def _is_anothers(self) -> bool:
        # Timed from when we saw it change: the holder's clock may be wrong.
        age = time.monotonic() - self._seen_at
        duration = self._spec.get("leaseDurationSeconds", _DURATION_SECONDS)
        return self._holder not in ("", self._identity) and bool(age < duration)

    def _claim(self) -> Json:
        now = timestamps.now_in_microseconds()
        claim: Json = {"leaseDurationSeconds": _DURATION_SECONDS, "renewTime": now}
        if self._holder != self._identity:
            transitions = self._spec.get("leaseTransitions", -1) + 1
            claim.update(
                holderIdentity=self._identity, acquireTime=now, leaseTransitions=transitions
            )
        return claim

    async def _read(self) -> None:
        try:
            found = await self._api.get(LEASES.path(self._namespace, self.name))
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            found = {}
        if found.get("spec") != self._seen.get("spec"):
            self._seen_at = time.monotonic()
        self._seen = found

    async def _write(self, change: Json) -> None:
        lease = {"metadata": {"name": self.name}, **self._seen, "spec": self._spec | change}
        method, name = ("PUT", self.name) if self._seen else ("POST", "")
        reply = await self._api.send(method, LEASES.path(self._namespace, name), lease)
        self._seen = msgspec.json.decode(reply)
