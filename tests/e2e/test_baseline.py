"""Whatever one test leaves on the shared control plane, the next one does not see."""

from berth.kube.client import MERGE_PATCH
from berth.kube.webhook_state import VALIDATING
from tests.builders import namespace, node, pod
from tests.e2e.test_writes import TELLS_DRY_RUNS
from tests.frameworks.live import serve_kinds_of
from tests.frameworks.manifests import lws

_SEEN = "namespaces,nodes,pods,serviceaccounts,priorityclasses,crds,validatingadmissionpolicies"


async def test_what_was_made_changed_or_deleted_is_put_back(stage, baseline):
    async def state():
        hooks = await stage.api.get(VALIDATING.path(name="berth-webhooks"))
        names = await stage.kubectl("get", _SEEN, "--all-namespaces", "--output=name")
        labels = (await stage.get("Namespace", "default"))["metadata"]["labels"]
        return names.split(), labels, hooks["metadata"].get("annotations")

    before, slow = await state(), {"finalizers": ["example.com/slow"]}
    await stage.use_namespaces("kept")
    await stage.create(node("n"), namespace("ending") | {"spec": slow})
    await stage.create(*(pod("p", meta=slow | {"namespace": each}) for each in ("kept", "ending")))
    await stage.delete("Namespace", "ending")
    await serve_kinds_of(stage.sandbox, serving := lws("m", 1, 1))
    await stage.sandbox.apply(*TELLS_DRY_RUNS, serving | {"metadata": slow | {"name": "m"}})
    await stage.delete("PriorityClass", "high")
    await stage.patch("Namespace", "default", {"metadata": {"labels": {"left": "behind"}}})
    marked, path = {"metadata": {"annotations": {"a": "b"}}}, VALIDATING.path(name="berth-webhooks")
    await stage.api.send("PATCH", path, marked, content_type=MERGE_PATCH)

    await baseline.restore()
    assert await state() == before
    await stage.use_namespaces("ending")
    await stage.create(pod("p", meta={"namespace": "ending"}))
    await serve_kinds_of(stage.sandbox, serving)
    assert await stage.kubectl("get", "leaderworkersets", "--output=name") == ""
