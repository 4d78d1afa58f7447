"""Asks the API server whether a caller's token may get a path, as kube-scheduler does."""

import asyncio
import hashlib
import logging
import time
from http import HTTPStatus
from weakref import WeakValueDictionary

import msgspec

from berth.kube.client import Api, ApiError, Json
from berth.model.kinds import ACCESS_REVIEWS, TOKEN_REVIEWS, Kind

log = logging.getLogger(__name__)

# As long as kube-scheduler keeps its answers.
_CACHE_SECONDS = 10.0
# Anyone can send tokens, and each new one costs the API server a review.
_SECONDS_APART = 0.1
# Less than Prometheus gives a scrape by default.
_PATIENCE_SECONDS = 8.0


class Reviewer:
    """Reviews one token at a time. Callers' addresses take turns, so that none starves the rest."""

    def __init__(self, api: Api, path: str) -> None:
        self._api = api
        self._path = path
        self._verdicts: dict[bytes, tuple[HTTPStatus, float]] = {}
        """By each token's digest, with when it expires. The pace of reviews bounds their number."""
        self._turn = asyncio.Lock()
        self._turn_of_address: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._next_at = 0.0
        self._problem = ""

    async def verdict(self, token: str, address: str) -> HTTPStatus:
        """Returns OK, UNAUTHORIZED or FORBIDDEN, or SERVICE_UNAVAILABLE if it cannot be known."""
        if not (token and token.isascii()):
            return HTTPStatus.UNAUTHORIZED
        digest = hashlib.sha256(token.encode()).digest()
        if known := self._cached(digest):
            return known
        own_turn = self._turn_of_address.setdefault(address, asyncio.Lock())
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS), own_turn, self._turn:
                return self._cached(digest) or await self._review_and_cache(token, digest)
        except TimeoutError:
            return HTTPStatus.SERVICE_UNAVAILABLE
        except ApiError as error:
            if str(error) != self._problem:
                log.warning("cannot review a token, so %s is not served: %s", self._path, error)
            self._problem = str(error)
            return HTTPStatus.SERVICE_UNAVAILABLE

    def _cached(self, digest: bytes) -> HTTPStatus | None:
        verdict, expires_at = self._verdicts.get(digest, (None, 0.0))
        return verdict if time.monotonic() < expires_at else None

    async def _review_and_cache(self, token: str, digest: bytes) -> HTTPStatus:
        await asyncio.sleep(max(self._next_at - time.monotonic(), 0))
        self._next_at = time.monotonic() + _SECONDS_APART
        verdict, self._problem = await self._review(token), ""
        self._verdicts = {key: each for key, each in self._verdicts.items() if self._cached(key)}
        self._verdicts[digest] = verdict, time.monotonic() + _CACHE_SECONDS
        return verdict

    async def _review(self, token: str) -> HTTPStatus:
        who = await self._ask(TOKEN_REVIEWS, {"token": token})
        if not who.get("authenticated"):
            return HTTPStatus.UNAUTHORIZED
        user = who["user"]
        subject = {name: user.get(name) for name in ("uid", "groups", "extra")}
        asked = {
            "user": user["username"],
            "nonResourceAttributes": {"verb": "get", "path": self._path},
        }
        may = await self._ask(ACCESS_REVIEWS, subject | asked)
        return HTTPStatus.OK if may.get("allowed") else HTTPStatus.FORBIDDEN

    async def _ask(self, kind: Kind, spec: Json) -> Json:
        """A review stores nothing, so a standby may ask for one too."""
        reply = await self._api.send("POST", kind.path(), {"spec": spec}, attempts=1, fenced=False)
        status: Json = msgspec.json.decode(reply).get("status", {})
        return status
