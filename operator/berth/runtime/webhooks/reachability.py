"""The leader's check that the API server can reach the webhooks, which it withdraws if not."""

import asyncio
import logging
from collections.abc import Callable

import msgspec

from berth.kube.client import Api, ApiError
from berth.model.kinds import POD_GROUPS, Kind
from berth.runtime import clock
from berth.runtime.settings import WebhookAddress
from berth.runtime.webhooks.configurations import PROBE_LABEL, Matching
from berth.runtime.webhooks.registration import Registration
from berth.runtime.webhooks.reviews import PROBE_ANSWER

log = logging.getLogger(__name__)

_SELF_REVIEWS = Kind("authentication.k8s.io", "v1", "selfsubjectreviews", "SelfSubjectReview")
_EVERY_SECONDS = 5.0
# An API server takes a moment to read a new configuration, and a standby to enrol.
_PATIENCE_SECONDS = 5.0
_FIRST_RETRY_SECONDS = 0.02
_POLL_SECONDS = 0.1
_NOT_CHECKED = "the leader has yet to see that the API server can reach them"


class Reachability:
    """The webhooks fail open, so only the answer to a dry run shows that they are asked."""

    def __init__(
        self,
        api: Api,
        address: WebhookAddress,
        registration: Registration,
        matching: Callable[[str], Matching],
        on_change: Callable[[bool], None],
    ) -> None:
        """`matching` takes Berth's username. `on_change` learns whether they are in force."""
        self._api = api
        self._address = address
        self._registration = registration
        self._matching = matching
        self._on_change = on_change
        self._username = ""
        self._problem = _NOT_CHECKED
        self._logged: str | None = None
        self._written: Matching | None = None
        self.is_settled = asyncio.Event()
        """Set once the first check is over."""

    async def run(self, own_url: str) -> None:
        while True:
            try:
                await self._check(own_url)
            except ApiError as error:
                # What is registered stays so through an outage of the API server.
                if self._problem or not error.transient:
                    self._tell(f"cannot write the configurations {self._address.name}: {error}")
            self.is_settled.set()
            until = clock.stopwatch() + _EVERY_SECONDS
            while clock.stopwatch() < until and self._written in (None, self._wanted()):
                await asyncio.sleep(_POLL_SECONDS)

    def _wanted(self) -> Matching:
        return self._matching(self._username)

    async def _check(self, own_url: str) -> None:
        self._written = None
        if not self._username:
            await self._registration.follow()
            self._problem = "" if self._registration.was_registered else _NOT_CHECKED
            reply = await self._api.send("POST", _SELF_REVIEWS.path(), {})
            self._username = msgspec.json.decode(reply)["status"]["userInfo"]["username"]
        before = self._problem
        self._problem = await self._probe(await self._write(own_url))
        if self._problem != before:
            version = await self._write(own_url)
            self._problem = self._problem or await self._probe(version)
        self._tell(self._problem)

    async def _write(self, own_url: str) -> str:
        matching = wanted = self._wanted()
        if self._problem:
            matching = wanted._replace(routes=False, checks_room=False)
        version = await self._registration.write(matching, own_url, self._problem)
        self._written = wanted
        return version

    async def _probe(self, version: str) -> str:
        """Returns why the webhooks are not reached, or ""."""
        address, deadline = self._address, clock.stopwatch() + _PATIENCE_SECONDS
        _, port = address.listen
        metadata = {"name": "berth-probe", "labels": {PROBE_LABEL: version}}
        kind = {"apiVersion": POD_GROUPS.api_version, "kind": POD_GROUPS.name}
        probe = kind | {"metadata": metadata, "spec": {"minMember": 1}}
        path, delay = POD_GROUPS.path(address.namespace or "kube-system"), _FIRST_RETRY_SECONDS
        while True:
            try:
                await self._api.send("POST", path, probe, query={"dryRun": "All"})
                problem = f"the API server gets no answer from {address}; open port {port} to it"
            except ApiError as error:
                if PROBE_ANSWER in str(error):
                    return ""
                # That says nothing about the webhooks, so they stay as they are.
                return self._problem and f"the dry run of a PodGroup has failed: {error}"
            if clock.stopwatch() > deadline:
                return problem
            await asyncio.sleep(delay)
            delay = min(2 * delay, 1.0)

    def _tell(self, problem: str) -> None:
        self._on_change(not problem)
        if problem != self._logged:
            if problem:
                log.warning("the webhooks are withdrawn: %s", problem)
            else:
                log.info("the webhooks are registered, and reached at %s", self._address)
        self._logged = problem
