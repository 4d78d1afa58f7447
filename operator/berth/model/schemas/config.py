"""The operator's configuration file: HTTP extenders, in kube-scheduler's own format."""

from base64 import b64decode
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from berth.model.pod import Pod
from berth.model.quantity import duration_of, is_extended
from berth.model.schemas.base import Model

_UNSUPPORTED = ("bindVerb", "preemptVerb")
_DEFAULT_TIMEOUT = "5s"


def _check_extended(name: str) -> str:
    if not is_extended(name):
        raise ValueError("must be an extended resource, such as example.com/fpga")
    return name


def _timeout_or_default(text: str) -> str:
    """To kube-scheduler, a timeout of 0 is one that is not set."""
    return _DEFAULT_TIMEOUT if text == "0" or not duration_of(text) else text


def _from_base64(text: object) -> object:
    try:
        return b64decode("".join(text.split()), validate=True) if isinstance(text, str) else text
    except ValueError:
        raise ValueError("must be PEM in base64, as in a kubeconfig") from None


_Pem = Annotated[bytes, BeforeValidator(_from_base64), Field(repr=False)]


class ManagedResource(Model):
    name: Annotated[str, AfterValidator(_check_extended)]
    ignored_by_scheduler: bool = False


class TlsConfig(Model):
    insecure: bool = False
    server_name: str = ""
    ca_file: str = ""
    cert_file: str = ""
    key_file: str = ""
    ca_data: _Pem = b""
    cert_data: _Pem = b""
    key_data: _Pem = b""


class Extender(Model):
    url_prefix: Annotated[str, Field(pattern=r"^https?://[^/]")]
    filter_verb: str = ""
    prioritize_verb: str = ""
    weight: int = 0
    node_cache_capable: bool = False
    managed_resources: list[ManagedResource] = []
    ignorable: bool = False
    http_timeout: Annotated[str, AfterValidator(_timeout_or_default)] = _DEFAULT_TIMEOUT
    tls_config: TlsConfig | None = None

    @model_validator(mode="before")
    @classmethod
    def _drop_what_changes_nothing(cls, fields: Any) -> Any:
        """So that an entry can be taken over from kube-scheduler as it is."""
        if not isinstance(fields, dict):
            return fields
        for verb in _UNSUPPORTED:
            if fields.get(verb):
                raise ValueError(f"{verb} is not supported; only filterVerb and prioritizeVerb are")
        # All that enableHTTPS does in kube-scheduler is to turn verification off if there is no CA.
        return {k: v for k, v in fields.items() if k not in (*_UNSUPPORTED, "enableHTTPS")}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.filter_verb and not self.prioritize_verb:
            raise ValueError("needs a filterVerb or a prioritizeVerb")
        if self.prioritize_verb and self.weight <= 0:
            raise ValueError("needs a weight above 0 for its prioritizeVerb")
        return self

    def is_about(self, pod: Pod) -> bool:
        managed = self.managed_resources
        return not managed or any(pod.demand.takes(each.name) for each in managed)


class Configuration(Model):
    extenders: list[Extender] = []
