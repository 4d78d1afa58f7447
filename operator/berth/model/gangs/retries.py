"""How many of a Job's pods can be evicted before the Job fails for good."""

import math

from berth.model import wire

# The exit codes of a process that SIGKILL or SIGTERM has ended.
_KILLED = {137, 143}
_DEFAULT_BACKOFF_LIMIT = 6


def retries_left(job: wire.Job) -> float:
    spec = job.spec
    for rule in spec.pod_failure_policy.rules:
        is_fatal = rule.action in ("FailJob", "FailIndex")
        if wire.ConditionPattern("DisruptionTarget") in (rule.on_pod_conditions or ()):
            if rule.action == "Ignore":
                return math.inf
            if is_fatal:
                return 0
            break
        if is_fatal and rule.on_exit_codes and _matches_a_kill(rule.on_exit_codes):
            return 0
    if spec.backoff_limit_per_index == 0:
        return 0
    default = _DEFAULT_BACKOFF_LIMIT if spec.backoff_limit_per_index is None else math.inf
    limit = default if spec.backoff_limit is None else spec.backoff_limit
    return limit - job.status.failed - len(job.status.uncounted_terminated_pods.failed)


def _matches_a_kill(codes: wire.ExitCodes) -> bool:
    listed = _KILLED.intersection(codes.values)
    return bool(listed) if codes.operator == "In" else listed != _KILLED
