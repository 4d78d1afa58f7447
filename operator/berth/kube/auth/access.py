"""What it takes to talk to one API server, and how a pod's ServiceAccount gives it."""

import time
from pathlib import Path
from typing import NamedTuple

from kubernetes_asyncio import config
from kubernetes_asyncio.client import Configuration

from berth.kube.auth.credentials import Credential, Fetch
from berth.transport.tls import Tls, read_pem

# As often as client-go reads a token's file.
_RELOAD_SECONDS = 60.0
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class Access(NamedTuple):
    server: str
    fetch: Fetch
    tls: Tls = Tls()
    """Without the client certificate, which is the credential's."""
    proxy_url: str = ""
    namespace: str = "default"
    """The one that kubectl would use without -n."""
    impersonation: tuple[tuple[str, str], ...] = ()
    """The headers that name another user to act as."""


def own_namespace() -> str | None:
    """Returns None outside a pod."""
    return _OWN_NAMESPACE.read_text().strip() if _OWN_NAMESPACE.exists() else None


def from_service_account() -> Access:
    settings = Configuration()

    def load() -> None:
        config.load_incluster_config(settings, try_refresh_token=False)

    async def fetch() -> Credential:
        load()
        return credential_in(settings)

    load()
    tls = Tls(ca=read_pem(settings.ssl_ca_cert))
    return Access(str(settings.host), fetch, tls, namespace=own_namespace() or "default")


def credential_in(
    settings: Configuration, certificate: bytes = b"", key: bytes = b""
) -> Credential:
    authorization = settings.api_key.get("BearerToken", "").strip()
    return Credential(authorization, certificate, key, reload_at=time.time() + _RELOAD_SECONDS)
