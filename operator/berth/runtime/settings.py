"""How the operator was asked to run."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlsplit

from berth.model.schemas.config import Extender

DEFAULT_NAME = "berth"


def deployment_name(scheduler_names: Collection[str]) -> str:
    """Tells apart deployments that serve different names."""
    return DEFAULT_NAME if DEFAULT_NAME in scheduler_names else min(scheduler_names)


class WebhookAddress(NamedTuple):
    """Where the API server finds the webhooks: at a URL, or else behind a Service."""

    name: str
    """That of the two configurations, and of the Service."""
    listen: tuple[str, int]
    url: str = ""
    namespace: str = ""
    """Berth's own, if it has one."""

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or f"{self.name}.{self.namespace}.svc"

    def __str__(self) -> str:
        return self.url or f"Service {self.namespace}/{self.name}"


def lease_name(scheduler_names: Collection[str]) -> str:
    """Deployments that serve different names must not wait for each other."""
    name = deployment_name(scheduler_names)
    return name if name == DEFAULT_NAME else f"berth-{name}"


@dataclass(frozen=True, kw_only=True)
class Settings:
    kubeconfig: str | None
    scheduler_names: tuple[str, ...]
    leader_elect: bool
    lease_namespace: str | None
    host: str
    port: int
    dry_run: bool
    seed: int | None
    extenders: Sequence[Extender]
    webhooks: WebhookAddress | None
