"""How the operator was asked to run."""

from dataclasses import dataclass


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

    @property
    def lease_name(self) -> str:
        """Deployments that serve different names must not wait for each other."""
        names = self.scheduler_names
        return "berth" if "berth" in names else f"berth-{min(names)}"
