"""Where the leader records the state of its webhooks, and how `berth status` reads that."""

from berth.kube.client import Api, ApiError
from berth.model.kinds import Kind
from berth.model.schemas.base import GROUP
from berth.text import printable

_API = "admissionregistration.k8s.io", "v1"
MUTATING = Kind(
    *_API, "mutatingwebhookconfigurations", "MutatingWebhookConfiguration", namespaced=False
)
VALIDATING = Kind(
    *_API, "validatingwebhookconfigurations", "ValidatingWebhookConfiguration", namespaced=False
)
LABEL = f"{GROUP}/webhooks"
STATE, MESSAGE = f"{GROUP}/state", f"{GROUP}/message"
REGISTERED, WITHDRAWN = "Registered", "Withdrawn"


async def read_withdrawn(api: Api) -> list[str]:
    """Returns a sentence for each deployment whose webhooks are withdrawn, if that can be read."""
    try:
        listed = await api.get(VALIDATING.path(), labelSelector=LABEL)
    except ApiError:
        return []
    return [
        printable(f"The webhooks {meta['name']} are withdrawn: {marks.get(MESSAGE, '')}.")
        for meta in (each["metadata"] for each in listed["items"])
        if (marks := meta.get("annotations", {})).get(STATE) == WITHDRAWN
    ]
