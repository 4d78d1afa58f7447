"""Nothing that a tenant can read names an object of another namespace."""

import asyncio
import json
import re
from functools import partial

import pytest

from berth.model.node import HOSTNAME
from berth.sandbox.objects import deployment, policy, queue
from tests.builders import budget, gang, matching, node, nodes, pod
from tests.commands import berth
from tests.e2e.stage import KINDS, eventually
from tests.jobs import job
from tests.queues import of, quota
from tests.rebalancing import preferring, rebalancing

# Each is a namespace, and a part of the name of all that is in it and of its Queue.
TENANTS = WALRUS, QUOKKA, IBEX = "walrus", "quokka", "ibex"
HIGH = {"priorityClassName": "high"}
FPGA = "example.com/fpga"
STRICT = {"budgets": "strict"}


class Reader:
    """Every version of every pod, PodGroup, Job and event, since messages are overwritten."""

    def __init__(self, stage):
        self.stage = stage
        self.texts = {tenant: [] for tenant in TENANTS}

    async def watch(self, kind):
        query = {"watch": "true", "resourceVersion": "0"}
        async for lines in self.stage.api.stream(KINDS[kind].path(), query, silence=600):
            for line in lines:
                found = json.loads(line)["object"]
                self.texts.get(found["metadata"]["namespace"], []).append(line.decode())

    async def reads(self, tenant, *phrases):
        """Waits for one object that has all the phrases."""
        await eventually(lambda: any(all(p in t for p in phrases) for t in self.texts[tenant]))

    async def explains(self, tenant, target, *, naming):
        """An administrator still gets the name."""
        access = f"--kubeconfig={self.stage.sandbox.kubeconfig}"
        ask = partial(asyncio.to_thread, berth, "explain", target, f"--namespace={tenant}", access)

        async def words():
            return (await ask()).stdout

        await eventually(words, lambda found: naming in found)

    def leaks(self):
        return {
            (tenant, found)
            for tenant, texts in self.texts.items()
            for other in set(TENANTS) - {tenant}
            for text in texts
            for found in re.findall(f'[^"]*{other}[^"]*', text)
        }


@pytest.fixture
async def reader(stage):
    await stage.use_namespaces(*TENANTS)
    await stage.start()
    reader = Reader(stage)
    watches = [asyncio.create_task(reader.watch(k)) for k in ("Pod", "PodGroup", "Job", "Event")]
    yield reader
    for each in watches:
        assert each.cancel(), each.result()


def on(name):
    return {"nodeSelector": {HOSTNAME: name}}


def app(name, count, *, labels=None, **fields):
    return deployment(count, pod(name, labels={"app": name, **(labels or {})}, **fields))


async def start(stage, tenant, *manifests, running):
    """Returns once so many of their pods run."""
    names = tuple(each["metadata"]["name"] for each in manifests)

    async def count():
        found = await stage.list("Pod", tenant, fieldSelector="status.phase=Running")
        return sum(each["metadata"]["name"].startswith(names) for each in found)

    await stage.create(*of(tenant, *manifests))
    await eventually(count, running)


async def preempt_a_job(stage, reader):
    await stage.create(node("busy", cpu=2))
    await start(stage, IBEX, job("ibex-train", 2, cpu=1, **on("busy")), running=2)
    await stage.create(*of(WALRUS, pod("walrus-urgent", cpu=1, **HIGH, **on("busy"))))
    await reader.reads(IBEX, "Suspended until its pods have gone. Preempted by another namespace")
    await reader.reads(WALRUS, "walrus-urgent", '"phase":"Running"')
    await reader.reads(IBEX, "1 of 2 fit")


async def reclaim(stage, reader):
    await stage.create(node("lent", gpu=2))
    kept = budget("quokka-loan", minAvailable=2)
    await start(stage, QUOKKA, kept, app("quokka-loan", 2, gpu=1), running=2)
    await stage.create(*of(WALRUS, *gang("walrus-owed", 2, gpu=1)))
    await reader.reads(QUOKKA, "ReclaimPending")
    await reader.reads(WALRUS, "put off by a PodDisruptionBudget of another namespace")
    await reader.explains(WALRUS, "podgroup/walrus-owed", naming="quokka/quokka-loan")
    await stage.kubectl("delete", "pdb/quokka-loan", f"--namespace={QUOKKA}")
    await reader.reads(QUOKKA, "Reclaimed for another namespace's PodGroup")
    await reader.reads(WALRUS, "walrus-owed-1", '"phase":"Running"')


async def meet_a_strict_budget(stage, reader):
    await stage.create(node("kept", cpu=1))
    kept = app("quokka-db", 1, cpu=1, labels=STRICT, **on("kept"))
    await start(stage, QUOKKA, budget("quokka-db", minAvailable=1), kept, running=1)
    await stage.create(*of(WALRUS, pod("walrus-blocked", cpu=1, **HIGH, **on("kept"))))
    await reader.reads(WALRUS, "blocked by a PodDisruptionBudget of another namespace")
    await reader.explains(WALRUS, "pod/walrus-blocked", naming="quokka/quokka-db")


async def wait_behind_a_reservation(stage, reader):
    await stage.create(node("held", cpu=4), node("taken", cpu=2))
    at_once = {"cpu": 2, "spec": {"reserveAfterSeconds": 0}}
    service, task = app("ibex-web", 1, cpu=1, **on("taken")), pod("ibex-task", cpu=2, **on("held"))
    await start(stage, IBEX, service, task, running=2)
    await stage.create(*of(QUOKKA, *gang("quokka-hopeless", 1, **at_once, **on("taken"))))
    await reader.reads(QUOKKA, "keep for ever, such as a pod of another namespace")
    await reader.explains(QUOKKA, "podgroup/quokka-hopeless", naming="ibex/ibex-web")
    await stage.create(*of(QUOKKA, *gang("quokka-large", 2, **at_once, **on("held"))))
    await reader.reads(QUOKKA, "quokka-large", '"reason":"Reserved"')
    await stage.create(*of(WALRUS, pod("walrus-small", cpu=1, **on("held"))))
    await reader.reads(WALRUS, "walrus-small", "held for a gang of another namespace")


async def wait_behind_a_promise(stage, reader):
    await stage.create(node("promised", other={FPGA: 4}))
    driver = gang("ibex-spark", 1, other={FPGA: 1}, spec={"minResources": {FPGA: "4"}})
    await start(stage, IBEX, *driver, running=1)
    await stage.create(*of(WALRUS, *gang("walrus-late", 1, other={FPGA: 1})))
    await reader.reads(WALRUS, "walrus-late", "minResources", "a gang of another namespace")
    await reader.explains(WALRUS, "podgroup/walrus-late", naming="ibex/ibex-spark")


async def move_for_another(stage, reader):
    await stage.create(*nodes(2, "pool", cpu=2, labels={"pool": "split"}))
    pool = {"nodeSelector": {"pool": "split"}}
    halves = (
        app(f"ibex-half{at}", 1, cpu=1, **pool, **preferring(HOSTNAME, **{f"pool{at}": 100}))
        for at in range(2)
    )
    await start(stage, IBEX, *halves, running=2)
    policy = rebalancing(intervalSeconds=1, defragment={"enabled": True, "afterSeconds": 1})
    await stage.create(*of(WALRUS, pod("walrus-whole", cpu=2, **pool)), policy)
    await reader.reads(IBEX, '"reason":"Moved"', "makes room for another namespace's pod")
    await reader.reads(WALRUS, "walrus-whole", '"phase":"Running"')


async def be_refused(stage, reader, proxy):
    """Berth has not seen the budget, so the API server refuses, and names it."""
    await stage.create(node("refusing", cpu=1))
    kept = app("ibex-db", 1, cpu=1, labels=STRICT, **on("refusing"))
    proxy.hold("/poddisruptionbudgets")
    await start(stage, IBEX, budget("ibex-db", minAvailable=1), kept, running=1)
    await stage.create(*of(WALRUS, pod("walrus-refused", cpu=1, **HIGH, **on("refusing"))))
    await reader.reads(IBEX, "EvictionRefused", "disruption budget")
    await reader.reads(WALRUS, "the eviction of a pod of another namespace was refused")


async def test_after_a_busy_run_no_tenant_has_read_a_name_of_another(stage, proxy, reader):
    strict = {"podSelector": matching(**STRICT), "preemption": {"disruptionBudgets": "Strict"}}
    await stage.create(queue(WALRUS, quota(2)), queue(QUOKKA, quota(0)), policy("strict", **strict))
    await stage.kubectl("wait", "--for=condition=Ready", "bq", "--all")
    await preempt_a_job(stage, reader)
    await reclaim(stage, reader)
    await meet_a_strict_budget(stage, reader)
    await wait_behind_a_reservation(stage, reader)
    await wait_behind_a_promise(stage, reader)
    await move_for_another(stage, reader)
    await be_refused(stage, reader, proxy)
    await stage.catch_up()
    assert reader.leaks() == set()
