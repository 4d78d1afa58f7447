"""Answers the API server's reviews over HTTPS. A standby passes them on to the leader.

Anybody may be able to connect, so a request is not read unless its path has the secret.
"""

import hmac
import ssl
from base64 import b64encode
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from http import HTTPStatus

import aiohttp
import msgspec
from aiohttp import web

from berth.kube import nesting
from berth.kube.client import Json
from berth.kube.faults import Faults, Step
from berth.runtime.webhooks.certificate import REPLICA
from berth.runtime.webhooks.configurations import Hook
from berth.runtime.webhooks.registration import Registration
from berth.runtime.webhooks.reviews import UNCHECKED, Answer, Request, Reviews
from berth.transport.tls import Tls

# The API server takes objects of 3 MB, and a review may have two.
_MAX_BYTES = 8 * 2**20
_FORWARD_SECONDS = 1.8
_FORWARDED = "Berth-Forwarded"
_JSON = "application/json"


class _Review(msgspec.Struct):
    request: Request


_decode_review = msgspec.json.Decoder(_Review).decode


class Endpoint:
    def __init__(
        self,
        reviews: Reviews,
        registration: Registration,
        session: aiohttp.ClientSession,
        faults: Faults,
        *,
        is_current: Callable[[], bool],
        answers: Counter[tuple[str, str]],
    ) -> None:
        """`is_current` says whether this replica leads, and its watches are alive."""
        self._reviews = reviews
        self._registration = registration
        self._session = session
        self._faults = faults
        self._is_current = is_current
        self._answers = answers
        self.app = web.Application(client_max_size=_MAX_BYTES)
        self.app.router.add_post("/{secret}/{hook}", self._serve)

    async def _serve(self, call: web.Request) -> web.Response:
        secret, given = self._registration.secret, call.match_info["secret"]
        is_known = secret and given.isascii() and hmac.compare_digest(secret, given)
        if not is_known or call.match_info["hook"] not in list(Hook):
            raise web.HTTPNotFound
        hook, body = Hook(call.match_info["hook"]), await call.read()
        try:
            request = nesting.decoded(_decode_review, body).request
        except (msgspec.DecodeError, UnicodeError) as error:
            raise web.HTTPBadRequest(text="this is no AdmissionReview\n") from error
        answer: Answer | None = UNCHECKED
        with self._faults.isolating(Step.READ, f"a review for {hook} in {request.namespace}"):
            if self._is_current():
                answer = await self._reviews.as_leader(hook, request)
            else:
                answer = await self._reviews.as_standby(hook, request)
        is_first_hop = _FORWARDED not in call.headers
        if answer is None and is_first_hop and (reply := await self._ask_leader(call.path, body)):
            return web.Response(body=reply, content_type=_JSON)
        answer = answer or UNCHECKED
        self._answers[hook, answer.result] += 1
        return web.Response(body=msgspec.json.encode(_reply(request, answer)), content_type=_JSON)

    async def _ask_leader(self, path: str, body: bytes) -> bytes | None:
        if not (leader := self._registration.leader):
            return None
        try:
            async with self._session.post(
                leader + path,
                data=body,
                headers={_FORWARDED: "true", "Content-Type": _JSON},
                ssl=_trusting(self._registration.bundle),
                timeout=aiohttp.ClientTimeout(total=_FORWARD_SECONDS),
                allow_redirects=False,
            ) as response:
                return await response.read() if response.status == HTTPStatus.OK else None
        except (aiohttp.ClientError, OSError, ValueError):
            return None


@lru_cache(maxsize=1)
def _trusting(bundle: bytes) -> ssl.SSLContext:
    return Tls(ca=bundle, server_name=REPLICA).context()


def _reply(request: Request, answer: Answer) -> Json:
    response: Json = {"uid": request.uid, "allowed": not answer.refusal}
    if answer.refusal:
        response["status"] = {"code": HTTPStatus.FORBIDDEN, "message": answer.refusal}
    if answer.scheduler_name:
        patch = [{"op": "add", "path": "/spec/schedulerName", "value": answer.scheduler_name}]
        response |= {
            "patchType": "JSONPatch",
            "patch": b64encode(msgspec.json.encode(patch)).decode(),
        }
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
