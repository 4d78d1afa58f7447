"""How far the autoscaler has come with a gang's nodes."""

from dataclasses import dataclass

from berth.model.quantity import timestamp_of


@dataclass(frozen=True)
class Provisioning:
    request: str
    """The name of the gang's ProvisioningRequest. Empty if it can have none."""
    state: str
    """What has become of the request, worded to follow its name, or else why there is none."""
    where: str = ""
    retries_at: float | None = None
    last_failure: str = ""
    """The same words about the attempt before this one."""

    def words(self, reveals: bool) -> str:
        if not self.request:
            return f"No nodes are asked for, since {self.state}."
        where = f" for {self.where}" if self.where else ""
        words = f"ProvisioningRequest {self.request}{where} {self.state}."
        if self.retries_at is not None:
            return f"{words} Berth asks again at {timestamp_of(self.retries_at)}."
        return f"{words} The last one {self.last_failure}." if self.last_failure else words
