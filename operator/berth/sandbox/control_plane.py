"""Starts etcd, kube-apiserver and the rest of a control plane on loopback."""

import asyncio
import json
import secrets
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from berth.errors import UserError
from berth.kube.client import Api, ApiError, Json, open_api
from berth.model.kinds import NAMESPACES
from berth.model.schemas import crds
from berth.sandbox.binaries import find_binaries
from berth.sandbox.kubelets import Kubelets
from berth.sandbox.processes import LOOPBACK, Process, Processes, free_ports
from berth.transport.certificates import as_pem, new_key

KUBE_SCHEDULER = "kube-scheduler"
_PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl")
# Not the node lifecycle controller: simulated nodes send no heartbeats, and it would evict.
_CONTROLLERS = (
    "cronjob,daemonset,deployment,disruption,ephemeral-volume,garbagecollector,job,namespace,"
    "persistentvolume-binder,pv-protection,pvc-protection,replicaset,replicationcontroller,"
    "serviceaccount,statefulset,resourcequota,clusterrole-aggregation,resource-claim-controller"
)
# What Kubernetes turns on by default from 1.36. Before 1.34 it has no resource.k8s.io/v1.
DEVICE_GATES = (
    "DRAConsumableCapacity=true,DRADeviceTaints=true,DRAExtendedResource=true,"
    "DRAPartitionableDevices=true"
)
_FIRST_WITH_DEVICES, _FIRST_WITH_GATES_ON = 34, 36
_START_SECONDS = 120
_POLL_SECONDS = 0.1


class Sandbox:
    api: Api
    """An administrator's client."""
    api_server: Process

    def __init__(self, folder: Path, binaries: dict[str, Path]) -> None:
        self.folder = folder
        self.binaries = binaries
        self.processes = Processes(folder)
        self._ports = free_ports(3)
        self.server = f"https://{LOOPBACK}:{self._ports[0]}"
        self.certificate = folder / "certificates" / "apiserver.crt"
        self.token = secrets.token_urlsafe()
        version = subprocess.check_output([binaries["kube-apiserver"], "--version"], text=True)
        self._minor = int(version.split(".")[1])
        self.has_devices = self._minor >= _FIRST_WITH_DEVICES
        self._needs_gates = self.has_devices and self._minor < _FIRST_WITH_GATES_ON
        self.kubeconfig = self.write_kubeconfig("admin", self.token)

    def write_kubeconfig(self, name: str, token: str, server: str = "") -> Path:
        cluster = {"server": server or self.server, "certificate-authority": str(self.certificate)}
        content = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": name}}],
            "current-context": "sandbox",
        }
        path = self.folder / f"{name}.kubeconfig"
        path.write_text(json.dumps(content))
        return path

    async def kubectl(self, *arguments: str, stdin: str = "") -> str:
        own = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder / 'kubectl'}"]
        argv = [str(self.binaries["kubectl"]), *own, *arguments]
        done = await asyncio.to_thread(
            subprocess.run, argv, input=stdin, text=True, capture_output=True, check=False
        )
        if done.returncode:
            raise UserError(f"kubectl {arguments[0]}: {' '.join(done.stderr.split())}")
        return done.stdout

    async def apply(self, *objects: Json) -> None:
        listed = {"apiVersion": "v1", "kind": "List", "items": objects}
        await self.kubectl("apply", "--filename=-", stdin=json.dumps(listed))

    async def install_crds(self) -> None:
        await self.apply(*crds.definitions())
        await self.kubectl("wait", "--for=condition=Established", "crd", "--all")

    def berth_arguments(self, *options: str, kubeconfig: Path | None = None) -> list[str]:
        access = f"--kubeconfig={kubeconfig or self.kubeconfig}"
        return ["run", access, f"--listen={LOOPBACK}:0", *options]

    def start_berth(self, *options: str, kubeconfig: Path | None = None) -> Process:
        arguments = self.berth_arguments(*options, kubeconfig=kubeconfig)
        return self.processes.start("berth", [sys.executable, "-P", "-m", "berth", *arguments])

    async def start_api_server(self, stack: AsyncExitStack) -> None:
        port, etcd_port, peer_port = self._ports
        etcd, peer = f"http://{LOOPBACK}:{etcd_port}", f"http://{LOOPBACK}:{peer_port}"
        tokens, key = self.folder / "tokens.csv", self.folder / "service-accounts.key"
        tokens.write_text(f"{self.token},admin,admin,system:masters\n")
        key.write_bytes(as_pem(new_key()))
        self._start(
            "etcd",
            data_dir=self.folder / "etcd",
            listen_client_urls=etcd,
            advertise_client_urls=etcd,
            listen_peer_urls=peer,
            initial_advertise_peer_urls=peer,
            initial_cluster=f"default={peer}",
            quota_backend_bytes=8 * 2**30,
        )
        gates = {"feature_gates": DEVICE_GATES, "runtime_config": "resource.k8s.io/v1alpha3=true"}
        self.api_server = self._start(
            "kube-apiserver",
            etcd_servers=etcd,
            bind_address=LOOPBACK,
            advertise_address=LOOPBACK,
            endpoint_reconciler_type="none",  # it refuses a loopback address otherwise
            secure_port=port,
            cert_dir=self.certificate.parent,
            token_auth_file=tokens,
            authorization_mode="RBAC",
            service_account_issuer=self.server,
            service_account_key_file=key,
            service_account_signing_key_file=key,
            service_cluster_ip_range="10.96.0.0/16",
            # One makes pods wait for a controller; the other taints nodes until a kubelet reports.
            disable_admission_plugins="ServiceAccount,TaintNodesByCondition",
            **(gates if self._needs_gates else {}),
        )
        await self._wait_for(self._is_listening)
        self.api = await stack.enter_async_context(open_api(str(self.kubeconfig)))
        await self._wait_for(lambda: self.api.send("GET", "/readyz"))
        await self._wait_for(lambda: self.api.send("GET", NAMESPACES.path(name="default")))

    def start_controllers(self) -> None:
        self._start(
            "kube-controller-manager",
            kubeconfig=self.kubeconfig,
            controllers=_CONTROLLERS,
            leader_elect="false",
            secure_port=0,
            kube_api_qps=500,
            kube_api_burst=500,
        )

    def start_kube_scheduler(self) -> Process:
        """It must be among the programs that `start_sandbox` was asked to find."""
        options = {"leader_elect": "false", "secure_port": 0, "kube_api_qps": 500}
        options |= {"feature_gates": DEVICE_GATES} if self._needs_gates else {}
        return self._start(KUBE_SCHEDULER, kubeconfig=self.kubeconfig, **options)

    def _start(self, program: str, **flags: object) -> Process:
        options = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
        return self.processes.start(program, [self.binaries[program], *options])

    async def _is_listening(self) -> None:
        """It writes its certificate first, and a client needs that."""
        _, writer = await asyncio.open_connection(LOOPBACK, self._ports[0])
        writer.close()
        self.certificate.stat()

    async def _wait_for(self, probe: Callable[[], Awaitable[object]]) -> None:
        deadline = asyncio.get_running_loop().time() + _START_SECONDS
        while True:
            self.processes.fail_if_one_exited()
            try:
                await probe()
                return
            except (ApiError, OSError) as error:
                if asyncio.get_running_loop().time() > deadline:
                    raise UserError(f"kube-apiserver did not start in time: {error}") from error
            await asyncio.sleep(_POLL_SECONDS)


def with_webhooks() -> str:
    """Returns the option that has Berth serve them on a free port."""
    return f"--webhook-url=https://{LOOPBACK}:{free_ports(1)[0]}"


@asynccontextmanager
async def start_sandbox(
    say: Callable[[str], None],
    *,
    controllers: bool = True,
    also_find: Sequence[str] = (),
    version: str = "",
) -> AsyncIterator[Sandbox]:
    """Without `controllers` there is only the API server: nothing makes, runs or removes pods."""
    binaries = await find_binaries([*_PROGRAMS, *also_find], say, version)
    async with AsyncExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="berth-sandbox-"))
        sandbox = Sandbox(Path(folder), binaries)
        stack.callback(sandbox.processes.kill_all)
        await sandbox.start_api_server(stack)
        if controllers:
            sandbox.start_controllers()
            kubelets = asyncio.create_task(Kubelets(sandbox.api).run())
            stack.push_async_callback(asyncio.wait, [kubelets])
            stack.callback(kubelets.cancel)
        yield sandbox
