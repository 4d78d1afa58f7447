"""Reports on each SchedulingPolicy whether it is in effect."""

from functools import partial

from berth.kube import timestamps
from berth.kube.api import MERGE_PATCH, Api, Json
from berth.kube.outbox import Outbox
from berth.kube.resources import POLICIES
from berth.model.policy import Policy
from berth.model.policy_resource import PolicyStatus
from berth.model.resource import Condition

_MOST_MESSAGE_CHARACTERS = 4096


class PolicyStatuses:
    def __init__(self, api: Api, outbox: Outbox) -> None:
        self._api = api
        self._outbox = outbox

    def reconcile(self, body: Json, policy: Policy) -> None:
        wanted = _status(body, policy).model_dump(by_alias=True)
        shown = body.get("status", {})
        if any(shown.get(field) != value for field, value in wanted.items()):
            version = body["metadata"]["resourceVersion"]
            patch = {"metadata": {"resourceVersion": version}, "status": wanted}
            self._outbox.put((POLICIES, policy.name), partial(self._write, policy.name, patch))

    async def _write(self, name: str, patch: Json) -> None:
        path = POLICIES.path(name=name, subresource="status")
        await self._api.send("PATCH", path, patch, content_type=MERGE_PATCH)


def _status(body: Json, policy: Policy) -> PolicyStatus:
    generation = body["metadata"]["generation"]
    conditions = body.get("status", {}).get("conditions", [])
    before: Json = next((each for each in conditions if each["type"] == "Ready"), {})
    status = "False" if policy.problem else "True"
    since = before.get("lastTransitionTime") if before.get("status") == status else None
    ready = Condition.model_validate(
        {
            "type": "Ready",
            "status": status,
            "reason": "InvalidSpec" if policy.problem else "InEffect",
            "message": policy.problem[:_MOST_MESSAGE_CHARACTERS] or "the policy is in effect",
            "observedGeneration": generation,
            "lastTransitionTime": since or timestamps.now(),
        }
    )
    return PolicyStatus.model_validate({"observedGeneration": generation, "conditions": [ready]})
