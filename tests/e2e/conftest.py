import asyncio
import json
import ssl
from contextlib import asynccontextmanager, suppress

import pytest
from yarl import URL

from benchmarks.peer import KUBE_SCHEDULER
from berth.kube.client import ApiError, open_api
from berth.sandbox.binaries import KUBERNETES_VERSION, installed
from berth.sandbox.control_plane import start_sandbox
from berth.sandbox.objects import priority_class
from berth.sandbox.processes import LOOPBACK
from tests import commands
from tests.checkout import MANIFESTS
from tests.connecting.servers import start_tunnel
from tests.e2e.baseline import take_baseline
from tests.e2e.checker import start_checker
from tests.e2e.differential.oracle import Oracle
from tests.e2e.extender import start_extender
from tests.e2e.proxy import start_proxy
from tests.e2e.stage import Stage, eventually, path_of
from tests.e2e.tools import KEEP, Tools

_TOOLS = ["kubernetes-helm==4.2.0", "kustomize==5.8.1"]


@asynccontextmanager
async def sandbox_with_berth_installed():
    async with start_sandbox(print) as sandbox:
        await sandbox.kubectl("apply", "--server-side", f"--kustomize={MANIFESTS}")
        await sandbox.kubectl("apply", "--server-side", f"--kustomize={MANIFESTS / 'agent'}")
        await sandbox.kubectl("wait", "--for=condition=Established", "crd", "--all")
        await sandbox.kubectl("label", "crd", "--all", f"{KEEP}-")  # some tests delete them
        await sandbox.apply(priority_class("high", 1000), priority_class("highest", 2000))
        # The tests start their own operators, and this one's pod would wait among theirs.
        await sandbox.kubectl("scale", "--namespace=berth-system", "deploy/berth", "--replicas=0")
        for space, name in ("berth-system", "deploy/berth"), ("berth-agent", "ds/berth-agent"):
            await sandbox.kubectl("rollout", "status", f"--namespace={space}", name)
        yield sandbox


@pytest.fixture(scope="session")
async def tools():
    return Tools(await installed("helm-4.2.0-kustomize-5.8.1", _TOOLS, print))


@pytest.fixture(scope="session")
async def control_plane():
    async with sandbox_with_berth_installed() as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def baselines():
    """Each control plane's state before its first test. Some files start their own."""
    return {}


@pytest.fixture
async def baseline(control_plane, baselines):
    if control_plane not in baselines:
        baselines[control_plane] = await take_baseline(control_plane.api)
    return baselines[control_plane]


@pytest.fixture
async def sandbox(control_plane, baseline):
    yield control_plane
    await baseline.restore()


@pytest.fixture
async def token(sandbox):
    """That of the shipped ServiceAccount, so that a right missing from it fails a test."""
    path = "/api/v1/namespaces/berth-system/serviceaccounts/berth/token"
    return json.loads(await sandbox.api.send("POST", path, {"spec": {}}))["status"]["token"]


@pytest.fixture
async def stage(sandbox, token):
    stage = Stage(sandbox, token)
    yield stage
    stage.close()


@pytest.fixture
def with_devices(sandbox):
    if not sandbox.has_devices:
        pytest.skip("resource.k8s.io/v1 needs Kubernetes 1.34")


@pytest.fixture
async def checker(stage):
    async with start_checker(stage) as checker:
        yield checker


@pytest.fixture
async def proxy(stage):
    """Operators started after this reach the API server through the proxy."""
    # Berth sends no token over plain HTTP, so the proxy gets the API server's own certificate.
    tls, certificate = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), stage.sandbox.certificate
    tls.load_cert_chain(certificate, certificate.with_suffix(".key"))
    async with (
        start_proxy(stage.sandbox) as proxy,
        start_tunnel("", URL(proxy.url).port, tls) as front,
    ):
        stage.server = proxy.url = f"https://{LOOPBACK}:{front.port}"
        yield proxy
        stage.stop_operators()


@pytest.fixture(scope="module")
async def bare_sandbox():
    """Whatever version the others run, Berth's decisions are to match this kube-scheduler's."""
    peer = {"also_find": [KUBE_SCHEDULER], "version": KUBERNETES_VERSION}
    async with start_sandbox(print, controllers=False, **peer) as sandbox:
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


@pytest.fixture
async def ask_as(stage):
    """Asks as a user who may only get and list these resources."""
    made = []

    async def ask_as(role, resources, *arguments, run=commands.answer):
        name = f"{role}-{len(resources)}"
        if (role, name) not in made:
            made.append((role, name))
            rights = "--verb=get,list", f"--resource={','.join(resources)}"
            binding = f"--{role}={name}", f"--serviceaccount=default:{name}"
            await stage.kubectl("create", "serviceaccount", name)
            await stage.kubectl("create", role, name, *rights)
            await stage.kubectl("create", f"{role}binding", name, *binding)
        token = (await stage.kubectl("create", "token", name)).strip()
        access = stage.sandbox.write_kubeconfig(name, token)
        async with open_api(str(access)) as api:
            await eventually(lambda: may_list_pods(api))
        return await asyncio.to_thread(run, *arguments, f"--kubeconfig={access}")

    async def may_list_pods(api):
        with suppress(ApiError):
            return bool(await api.get(path_of("Pod")))

    yield ask_as
    for role, name in made:
        await stage.kubectl("delete", f"serviceaccount,{role},{role}binding", name)
