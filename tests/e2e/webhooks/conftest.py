import pytest

from berth.sandbox.binaries import find_binaries
from berth.sandbox.control_plane import KUBE_SCHEDULER


@pytest.fixture
async def kube_scheduler(sandbox):
    sandbox.binaries |= await find_binaries([KUBE_SCHEDULER], print)
    process = sandbox.start_kube_scheduler()
    yield process
    process.kill()
