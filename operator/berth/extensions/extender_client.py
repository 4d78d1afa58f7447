"""Speaks kube-scheduler's protocol with one HTTP extender."""

import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from berth.errors import UserError, one_line
from berth.model.quantity import duration_of
from berth.model.schemas.config import Extender, TlsConfig
from berth.transport.pool import ConnectionPool
from berth.transport.proxies import proxy_for
from berth.transport.tls import Tls, read_pem

# Extenders score from 0 to 10, and the other scores to 100.
_SCALE = 10
_MAX_REPLY_CHARACTERS = 200
_USER = re.compile(r"://.*@")


class ExtenderError(Exception):
    """An extender could not be reached, reported an error, or gave a malformed reply."""


class ExtenderClient:
    def __init__(self, extender: Extender, manifests: Mapping[str, bytes]) -> None:
        """`manifests` has each node's JSON, for an extender that keeps no cache of its own."""
        self.extender = extender
        self._manifests = manifests
        try:
            server = URL(extender.url_prefix)
            self._route = server, _tls(extender).context(), proxy_for(server)
        except (OSError, ValueError) as error:
            raise UserError(f"cannot use {self}: {one_line(error)}") from error

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        """The verbs can be called only inside this block."""
        pool = ConnectionPool(*self._route)
        async with pool, pool.new_session() as self._session:
            yield

    async def refusals(self, pod: bytes, nodes: Sequence[str]) -> dict[str, str]:
        """Calls the filter verb, and returns the reason for each node that it refuses."""
        reply = await self._call(self.extender.filter_verb, pod, nodes)
        try:
            result = _lowered(reply)
            if error := result.get("error"):
                raise ExtenderError(f"{self}: {error}")
            if self.extender.node_cache_capable and result.get("nodenames") is not None:
                passed = set(result["nodenames"])
            else:
                items = _lowered(result.get("nodes") or {}).get("items") or ()
                passed = {each["metadata"]["name"] for each in items}
            reasons = (result.get("failednodes") or {}) | (
                result.get("failedandunresolvablenodes") or {}
            )
        except (AttributeError, KeyError, TypeError) as error:
            raise ExtenderError(f"{self} gave a malformed filter result") from error
        usual = "node(s) were refused by an extender"
        return {name: str(reasons.get(name) or usual) for name in nodes if name not in passed}

    async def points(self, pod: bytes, nodes: Sequence[str]) -> dict[str, float]:
        """Calls the prioritize verb, and returns each node's weighted score."""
        reply = await self._call(self.extender.prioritize_verb, pod, nodes)
        factor = _SCALE * self.extender.weight
        try:
            scores = map(_lowered, reply or ())
            return {each["host"]: factor * float(each.get("score", 0)) for each in scores}
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ExtenderError(f"{self} gave a malformed list of priorities") from error

    def __str__(self) -> str:
        """Leaves out the URL's user and password, since errors go into pods' conditions."""
        return f"extender {_USER.sub('://', self.extender.url_prefix)}"

    async def _call(self, verb: str, pod: bytes, nodes: Sequence[str]) -> Any:
        extender = self.extender
        arguments: dict[str, Any] = {"Pod": msgspec.Raw(pod), "Nodes": None, "NodeNames": None}
        if extender.node_cache_capable:
            arguments["NodeNames"] = nodes
        else:
            items = [msgspec.Raw(self._manifests[n]) for n in nodes if n in self._manifests]
            arguments["Nodes"] = {"metadata": {}, "items": items}
        try:
            async with self._session.post(
                f"{extender.url_prefix.rstrip('/')}/{verb}",
                data=msgspec.json.encode(arguments),
                headers={"Content-Type": "application/json"},
                timeout=aiohttp.ClientTimeout(total=duration_of(extender.http_timeout)),
            ) as response:
                reply = await response.read()
            if not response.ok:
                text = " ".join(reply[:_MAX_REPLY_CHARACTERS].decode(errors="replace").split())
                raise ExtenderError(f"{self} answered {response.status} {text}")
            return msgspec.json.decode(reply)
        except TimeoutError as error:
            raise ExtenderError(f"{self} did not answer within {extender.http_timeout}") from error
        except (aiohttp.ClientError, OSError, msgspec.DecodeError) as error:
            raise ExtenderError(f"{self}: {one_line(error)}") from error


def _lowered(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Lowercases field names, since Go reads them in any case and extenders rely on that."""
    return {name.lower(): value for name, value in fields.items()}


def _tls(extender: Extender) -> Tls:
    """As in kube-scheduler, data comes before a file."""
    config = extender.tls_config or TlsConfig()
    return Tls(
        ca=config.ca_data or read_pem(config.ca_file),
        certificate=config.cert_data or read_pem(config.cert_file),
        key=config.key_data or read_pem(config.key_file),
        server_name=config.server_name,
        insecure=config.insecure,
    )
