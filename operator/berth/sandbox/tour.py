"""The steps of `berth demo`."""

from collections.abc import Callable

from berth.model.gangs.membership import GANG
from berth.model.node import HOSTNAME, ZONE
from berth.sandbox.device_objects import DRIVER, claim_template, claiming, request
from berth.sandbox.example import example_cluster
from berth.sandbox.narrator import Narrator
from berth.sandbox.objects import (
    GPU,
    deployment,
    job,
    node,
    pod,
    policy,
    priority_class,
    queue,
)

_SMALL = {"cpu": "500m", "memory": "1Gi"}
_ON_GPUS = [{"key": GPU, "operator": "Exists"}]
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


async def take_tour(say: Callable[[str], None]) -> None:
    async with example_cluster(say) as sandbox:
        narrator = Narrator(sandbox, say)
        say("The control plane is real and the kubelets are simulated. kube-scheduler runs too.\n")
        await narrator.show("get", "nodes", "-L", f"{ZONE},disk,tier,pool")
        for step in (
            _selector,
            _affinity,
            _taint,
            _policy_change,
            _no_fit,
            _gang,
            _preemption,
            *([_devices] if sandbox.has_devices else []),
            _queues,
            _beside_kube_scheduler,
            _rebalancing,
        ):
            await step(narrator)
    say("\nEvery step came out as told. `berth sandbox` gives you this cluster to try yourself.")


async def _selector(narrator: Narrator) -> None:
    narrator.step("A node selector", "db asks for disk=ssd, which only a-1 has.")
    await narrator.sandbox.apply(pod("db", _SMALL, {"app": "db"}, nodeSelector={"disk": "ssd"}))
    await narrator.expect_running("db", 1, lambda nodes: nodes == ["a-1"])


async def _affinity(narrator: Narrator) -> None:
    narrator.step("Pod affinity", "Two cache replicas must be in db's zone, and not share a node.")
    near_db = {"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": ZONE}
    apart = {"labelSelector": {"matchLabels": {"app": "cache"}}, "topologyKey": HOSTNAME}
    affinity = {"podAffinity": {_REQUIRED: [near_db]}, "podAntiAffinity": {_REQUIRED: [apart]}}
    cache = pod("cache", _SMALL, {"app": "cache"}, affinity=affinity)
    await narrator.sandbox.apply(deployment(2, cache))
    await narrator.expect_running("cache", 2, lambda nodes: nodes == ["a-1", "a-2"])


async def _taint(narrator: Narrator) -> None:
    narrator.step("A taint", "infer needs a GPU, but does not tolerate the taint on gpu-1.")
    requests, labels = _SMALL | {GPU: "1"}, {"app": "infer"}
    await narrator.sandbox.apply(pod("infer", requests, labels))
    await narrator.expect_waiting("infer", "node(s) had untolerated taint(s)")
    narrator.tell("Give it the toleration, and it is tried again at once.")
    await narrator.sandbox.apply(pod("infer", requests, labels, tolerations=_ON_GPUS))
    await narrator.expect_running("infer", 1, lambda nodes: nodes == ["gpu-1"])


async def _policy_change(narrator: Narrator) -> None:
    sandbox = narrator.sandbox
    narrator.step("A live policy change", "A policy keeps batch pods on tier=reserved: no node.")

    async def keep_batch_on(tier: str) -> None:
        pods, nodes = {"matchLabels": {"app": "batch"}}, {"matchLabels": {"tier": tier}}
        await sandbox.apply(policy("batch", podSelector=pods, nodeLabelSelector=nodes))
        await sandbox.kubectl("wait", "--for=condition=Ready", "schedulingpolicy/batch")

    await keep_batch_on("reserved")
    await narrator.show("get", "schedulingpolicies")
    await sandbox.apply(deployment(3, pod("batch", _SMALL, {"app": "batch"})))
    await narrator.expect_waiting("batch", "nodeLabelSelector of SchedulingPolicy batch")
    narrator.tell("Change it to tier=spot, which b-2 has. Nothing restarts.")
    await keep_batch_on("spot")
    await narrator.expect_running("batch", 3, lambda nodes: set(nodes) == {"b-2"})


async def _no_fit(narrator: Narrator) -> None:
    narrator.step("A pod that cannot fit", "giant asks for 12 CPUs, and each node has 8.")
    await narrator.sandbox.apply(pod("giant", {"cpu": "12"}, {"app": "giant"}))
    await narrator.expect_waiting("giant", "4 Insufficient cpu")
    narrator.tell("Add a node with 16, as an autoscaler would.")
    await narrator.sandbox.apply(node("big-1", {"cpu": "16", "memory": "64Gi"}))
    await narrator.expect_running("giant", 1, lambda nodes: nodes == ["big-1"])


async def _gang(narrator: Narrator) -> None:
    sandbox = narrator.sandbox
    narrator.step("A gang", "A Job of four pods needs a GPU for each, and three are free.")
    worker = pod("train", {GPU: "1"}, {"app": "train"}, tolerations=_ON_GPUS)
    train = job(4, worker)
    train["spec"]["template"]["metadata"]["annotations"] = {GANG: "true"}
    await sandbox.apply(train)
    await narrator.expect_waiting("train", f"3 of 4 fit; short of 1 {GPU}")
    narrator.tell("It holds none of them. Delete infer, and all four start.")
    await sandbox.kubectl("delete", "pod/infer")
    await narrator.expect_running("train", 4, lambda nodes: set(nodes) == {"gpu-1"})
    await sandbox.kubectl("wait", "--for=jsonpath={.status.phase}=Running", "bpg/job-train")
    await narrator.show("get", "bpg")


async def _preemption(narrator: Narrator) -> None:
    story = "urgent has a high priority and needs a GPU. train cannot run with three, so all go."
    narrator.step("Preemption", story)
    fields = {"priorityClassName": "high", "tolerations": _ON_GPUS}
    urgent = pod("urgent", {GPU: "1"}, {"app": "urgent"}, **fields)
    await narrator.sandbox.apply(priority_class("high", 1000))
    await narrator.sandbox.apply(urgent)
    await narrator.expect_running("urgent", 1, lambda nodes: nodes == ["gpu-1"])
    await narrator.expect_gone("train")
    narrator.tell("train is not lost. Its Job makes new pods, which wait for a fourth GPU.")
    await narrator.expect_waiting("train", f"3 of 4 fit; short of 1 {GPU}")
    narrator.tell("Delete urgent, and train starts again.")
    await narrator.sandbox.kubectl("delete", "pod/urgent")
    await narrator.expect_running("train", 4, lambda nodes: set(nodes) == {"gpu-1"})


async def _devices(narrator: Narrator) -> None:
    sandbox = narrator.sandbox
    story = (
        "Two replicas each claim a GPU with over 40Gi. dra-1 has three GPUs, and one is so large."
    )
    narrator.step("Devices", story)
    is_large = f"device.capacity['{DRIVER}'].memory.isGreaterThan(quantity('40Gi'))"
    fields = {"tolerations": _ON_GPUS, **claiming(templates=["large"])}
    await sandbox.apply(claim_template("large", request(1, is_large)))
    await sandbox.apply(deployment(2, pod("tune", _SMALL, {"app": "tune"}, **fields)))
    await narrator.expect_running("tune", 1, lambda nodes: nodes == ["dra-1"], waiting=1)
    await narrator.expect_waiting("tune", "rules out 2", running=1)
    narrator.tell("A pod of high priority claims the same, and takes the GPU from its holder.")
    await sandbox.apply(pod("serve", _SMALL, {"app": "serve"}, priorityClassName="high", **fields))
    await narrator.expect_running("serve", 1, lambda nodes: nodes == ["dra-1"])
    await narrator.show("get", "resourceclaims")


async def _queues(narrator: Narrator) -> None:
    sandbox, model = narrator.sandbox, {"gpu-model": "h100"}
    story = (
        "speech and vision are guaranteed 4 of 8 new GPUs each. vision is idle, so speech gets all."
    )
    narrator.step("Queues", story)
    await sandbox.apply(node("h100-1", {"cpu": "32", "memory": "256Gi", GPU: "8"}, model))

    async def submit(team: str, count: int) -> None:
        work = deployment(count, pod(team, {GPU: "1"}, {"app": team}, nodeSelector=model))
        await sandbox.apply(work | {"metadata": {"name": team, "namespace": team}})

    for team in ("speech", "vision"):
        await sandbox.kubectl("create", "namespace", team)
        await sandbox.apply(queue(team, {"nodeLabels": model, "guaranteed": {GPU: 4}}))
    await sandbox.kubectl("wait", "--for=condition=Ready", "bq", "--all")
    await submit("speech", 8)
    await narrator.expect_running("speech", 8, lambda nodes: set(nodes) == {"h100-1"})
    narrator.tell("vision asks for its 4, and takes them back.")
    await submit("vision", 4)
    await narrator.expect_running("vision", 4, lambda nodes: set(nodes) == {"h100-1"})
    await sandbox.kubectl(
        "wait", "--for=jsonpath={.status.summary.waiting}=4 gpu (h100)", "bq/speech"
    )
    await narrator.show("get", "bq")


async def _beside_kube_scheduler(narrator: Narrator) -> None:
    sandbox, model = narrator.sandbox, {"gpu-model": "l4"}
    story = "research may use 2 of 4 new GPUs. It asks for all 4, and leaves out schedulerName."
    narrator.step("Beside kube-scheduler", story)
    await sandbox.apply(node("l4-1", {"cpu": "8", "memory": "32Gi", GPU: "4"}, model))
    await sandbox.kubectl("create", "namespace", "research")
    await sandbox.apply(queue("research", {"limit": {GPU: 2}}))
    await sandbox.kubectl("wait", "--for=condition=Ready", "bq/research")

    async def submit(name: str, namespace: str, count: int) -> None:
        fields = {"schedulerName": "default-scheduler", "nodeSelector": model}
        work = deployment(count, pod(name, {GPU: "1"}, {"app": name}, **fields))
        await sandbox.apply(work | {"metadata": {"name": name, "namespace": namespace}})

    await submit("sweep", "research", 4)
    await narrator.expect_running("sweep", 2, lambda nodes: set(nodes) == {"l4-1"}, waiting=2)
    await narrator.expect_waiting("sweep", "Queue research", running=2)
    narrator.tell(
        "Routing gave those pods to Berth. render has no Queue, so kube-scheduler places it."
    )
    await submit("render", "default", 2)
    await narrator.expect_running("render", 2, lambda nodes: set(nodes) == {"l4-1"})
    columns = "custom-columns=APP:.metadata.labels.app,BY:.spec.schedulerName,NODE:.spec.nodeName"
    await narrator.show("get", "pods", "-A", "-l", "app in (sweep,render)", "-o", columns)


async def _rebalancing(narrator: Narrator) -> None:
    sandbox = narrator.sandbox
    narrator.step("Rebalancing", "Three replicas of api fill a node of their own pool to 90%.")
    room, in_pool = {"cpu": "10", "memory": "32Gi"}, {"pool": "api"}
    await sandbox.apply(node("api-1", room, in_pool))
    await sandbox.apply(
        deployment(3, pod("api", {"cpu": "3"}, {"app": "api"}, nodeSelector=in_pool))
    )
    await narrator.expect_running("api", 3, lambda nodes: set(nodes) == {"api-1"})
    narrator.tell("Add a second node, and a policy that drains the pool's nodes past 80% to 70%.")
    overloaded = {"above": {"cpu": 80}, "target": {"cpu": 70}}
    rebalance = {"mode": "Active", "overloaded": overloaded}
    selectors = {
        "podSelector": {"matchLabels": {"app": "api"}},
        "nodeLabelSelector": {"matchLabels": in_pool},
    }
    await sandbox.apply(node("api-2", room, in_pool))
    await sandbox.apply(policy("api", rebalance=rebalance, **selectors))
    await narrator.expect_running("api", 3, lambda nodes: nodes == ["api-1", "api-1", "api-2"])
    await narrator.show("get", "bsp/api", "-o", "jsonpath={.status.rebalance.moves}")
