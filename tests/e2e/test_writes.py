"""How the API server's admission sees Berth's writes."""

import asyncio

from berth.kube import pods
from berth.kube.client import ApiError
from berth.kube.events import FAILED_SCHEDULING, Events
from berth.kube.workqueue.write_queue import WriteQueue, WriteThrottle
from berth.model.kinds import PODS
from tests.builders import namespace, pod
from tests.e2e.stage import eventually

_HEAD = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "tells-dry-runs"}}
_RULE = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
# It gets the request that a webhook gets, and tells what it saw by refusing.
TELLS_DRY_RUNS = [
    _HEAD
    | {
        "kind": "ValidatingAdmissionPolicy",
        "spec": {
            "matchConstraints": {"resourceRules": [_RULE | {"resources": ["pods/eviction"]}]},
            "matchConditions": [{"name": "ours", "expression": "request.name == 'observed'"}],
            "validations": [
                {"expression": "false", "messageExpression": "'dry ' + string(request.dryRun)"}
            ],
        },
    },
    _HEAD
    | {
        "kind": "ValidatingAdmissionPolicyBinding",
        "spec": {"policyName": "tells-dry-runs", "validationActions": ["Deny"]},
    },
]


async def test_admission_knows_an_eviction_s_dry_run_for_one(stage):
    async def refusal(dry_run):
        try:
            await pods.evict(stage.api, victim, None, dry_run=dry_run)
        except ApiError as error:
            return str(error)

    await stage.sandbox.apply(*TELLS_DRY_RUNS)
    (victim,) = map(PODS.parse, await stage.create(pod("observed")))
    assert "dry true" in await eventually(lambda: refusal(True), bool)
    assert "dry false" in await refusal(False)


async def test_an_event_in_a_terminating_namespace_is_no_dropped_write(stage):
    def refused():
        return stage.api.requests["POST", 403]

    ending = namespace("ending") | {"spec": {"finalizers": ["example.com/slow"]}}
    _, stored = await stage.create(ending, pod("p", meta={"namespace": "ending"}))
    await stage.delete("Namespace", "ending")
    writes, before = WriteQueue(WriteThrottle(), workers=1), refused()
    working = asyncio.create_task(writes.run())

    def record():
        Events(stage.api, writes).record(PODS.parse(stored), FAILED_SCHEDULING, "no room")
        return refused()

    await eventually(record, lambda count: count > before)
    await eventually(lambda: len(writes), 0)
    working.cancel()
    assert writes.dropped == 0
