from pathlib import Path

import pytest

from benchmarks.peer import KUBE_SCHEDULER
from berth.sandbox.control_plane import start_sandbox
from berth.sandbox.objects import priority_class
from tests.e2e.extender import start_extender
from tests.e2e.oracle import Oracle
from tests.e2e.proxy import start_proxy
from tests.e2e.stage import Stage

MANIFESTS = Path(__file__).parents[2] / "manifests"


@pytest.fixture(scope="session")
async def sandbox():
    async with start_sandbox(print) as sandbox:
        await sandbox.kubectl("apply", "--server-side", f"--kustomize={MANIFESTS}")
        await sandbox.kubectl("apply", "--server-side", f"--kustomize={MANIFESTS / 'agent'}")
        await sandbox.kubectl("wait", "--for=condition=Established", "crd", "--all")
        await sandbox.apply(priority_class("high", 1000))
        yield sandbox


@pytest.fixture(scope="session")
async def token(sandbox):
    """That of the shipped ServiceAccount, so that a right missing from it fails a test."""
    return (await sandbox.kubectl("create", "token", "berth", "--namespace=berth-system")).strip()


@pytest.fixture
async def stage(sandbox, token):
    stage = Stage(sandbox, token)
    yield stage
    await stage.clear()


@pytest.fixture
async def proxy(stage):
    """Operators started after this reach the API server through the proxy."""
    async with start_proxy(stage.sandbox) as proxy:
        stage.server = proxy.url
        yield proxy
        stage.stop_operators()


@pytest.fixture(scope="module")
async def bare_sandbox():
    async with start_sandbox(print, controllers=False, also_find=[KUBE_SCHEDULER]) as sandbox:
        yield sandbox


@pytest.fixture
async def oracle(bare_sandbox):
    oracle = Oracle(bare_sandbox)
    yield oracle
    await oracle.clear()


@pytest.fixture
async def extender():
    async with start_extender() as extender:
        yield extender
