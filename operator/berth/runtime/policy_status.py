"""What a SchedulingPolicy's status says."""

from berth.kube.api import Json
from berth.kube.statuses import condition
from berth.model.policy import Policy
from berth.model.policy_resource import PolicyStatus


def policy_status(policy: Policy, generation: int, shown: Json) -> PolicyStatus:
    ready = condition(
        shown,
        "Ready",
        holds=not policy.problem,
        reason="InvalidSpec" if policy.problem else "InEffect",
        message=policy.problem or "the policy is in effect",
        generation=generation,
    )
    return PolicyStatus.model_validate({"observedGeneration": generation, "conditions": [ready]})
