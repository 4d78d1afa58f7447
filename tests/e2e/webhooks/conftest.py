import pytest

from berth.kube.client import MERGE_PATCH
from berth.kube.webhook_state import MUTATING, VALIDATING
from berth.sandbox.binaries import find_binaries
from berth.sandbox.control_plane import KUBE_SCHEDULER


@pytest.fixture
async def kube_scheduler(sandbox):
    sandbox.binaries |= await find_binaries([KUBE_SCHEDULER], print)
    process = sandbox.start_kube_scheduler()
    yield process
    process.kill()


@pytest.fixture
async def stage(stage):
    """An operator that is killed leaves its webhooks registered."""
    yield stage
    stage.stop_operators()
    emptied = {"metadata": {"annotations": None}, "webhooks": None}
    for kind in (MUTATING, VALIDATING):
        path = kind.path(name="berth-webhooks")
        await stage.api.send("PATCH", path, emptied, content_type=MERGE_PATCH)
