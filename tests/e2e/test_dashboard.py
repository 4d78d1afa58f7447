"""status, the dashboard and the sandbox's hints, beside a real API server."""

import asyncio
import re
import shlex
from contextlib import asynccontextmanager

import pytest
from playwright.async_api import expect

from berth.dashboard.board import Board
from berth.dashboard.live import LiveSource
from berth.dashboard.server import serving
from berth.kube.client import open_api
from berth.kube.webhook_state import LABEL, MESSAGE, STATE, VALIDATING, WITHDRAWN
from berth.sandbox.objects import pod_group
from berth.sandbox.welcome import welcome
from tests import commands
from tests.builders import container, members, node, pod
from tests.dashboard.browser import chromium, needs_chromium
from tests.dashboard.served import fetch, words_at
from tests.e2e.stage import eventually


@asynccontextmanager
async def dashboard(kubeconfig):
    async with (
        open_api(str(kubeconfig)) as api,
        serving(Board(LiveSource(api), None), "127.0.0.1", 0) as url,
    ):

        async def shows(words, *, without="\0"):
            return await eventually(
                lambda: words_at(url), lambda text: words in text and without not in text
            )

        shows.url = url
        yield shows


async def test_status_shows_the_operator_s_reservation_and_the_start_that_follows(stage):
    await stage.start()
    await stage.create(node("n", gpu=4), pod("timed", gpu=1, activeDeadlineSeconds=1800))
    await eventually(lambda: stage.status("Pod", "timed", "phase"), "Running")
    await stage.create(pod_group("g", 2, reserveAfterSeconds=0), *members("g", 2, gpu=2))
    access = f"--kubeconfig={stage.sandbox.kubeconfig}"

    async def recorded_and_shown():
        recorded = await stage.status("PodGroup", "g", "reservation") or {}
        found = await asyncio.to_thread(commands.answer, "status", access)
        starts = [(each["nodes"], each["earliestStart"]) for each in found["reservations"]]
        return starts == [(["n"], recorded.get("lentUntil"))] and found["pools"][0]["gpus"]

    gpus = {"total": 4, "used": 1, "held": 3, "stranded": 0, "free": 0}
    await eventually(recorded_and_shown, gpus)


async def test_the_page_follows_the_cluster_through_an_outage_and_writes_nothing(stage, proxy):
    sandbox = stage.sandbox
    async with dashboard(sandbox.write_kubeconfig("viewer", sandbox.token, proxy.url)) as shows:
        await shows("The cluster has no nodes")
        await stage.create(node("first"), pod("giant", cpu=64))
        await shows("The nearest, first, is short of")

        proxy.fail("GET", "", 503, times=100_000)
        proxy.cut_watches()
        await stage.create(node("second"))
        await stage.delete("Pod", "giant")
        assert "first cpu 0%" in await shows("cannot be reached: injected fault")

        proxy._faults.clear()
        await shows("second cpu 0%", without="default/giant")
        await shows("Live, as of", without="cannot be reached")
    assert proxy.writes == []


@needs_chromium
async def test_the_page_first_says_who_leads_and_that_its_details_are_stale(stage, proxy):
    sandbox = stage.sandbox
    await stage.create(node("n"), pod("typo", schedulerName="bearth"))
    viewer = sandbox.write_kubeconfig("viewer", sandbox.token, proxy.url)
    async with dashboard(viewer) as shows, chromium() as browser:
        page = await browser.new_page()
        await page.goto(shows.url)
        await expect(page.locator("#problems")).to_contain_text("Berth has no leader")
        row = page.locator(".waiters li", has_text="default/typo")
        await expect(row.locator(".reason.bad")).to_have_text("NotTried")
        await page.get_by_role("link", name="default/typo").click()
        await expect(page.locator("#detail .summary")).to_contain_text("No scheduler has tried it")
        assert await page.locator(".good").count() == 0

        await stage.start_replica("scheduling as")
        await expect(page.locator("#totals")).to_contain_text("Berth has a leader")
        await expect(page.locator("#detail")).to_contain_text("bearth, which Berth does not serve")
        text = (await asyncio.to_thread(commands.berth, "status", f"--kubeconfig={viewer}")).stdout
        assert text.splitlines()[1] == "Berth has a leader, which serves berth."
        assert re.search("default/typo .* No scheduler has tried it", text)

        marks = {STATE: WITHDRAWN, MESSAGE: "the API server cannot reach Berth"}
        meta = {"name": "withdrawn", "labels": {LABEL: "other"}, "annotations": marks}
        await stage.api.send("POST", VALIDATING.path(), {"metadata": meta})
        try:
            await expect(page.locator("#problems")).to_contain_text(marks[MESSAGE])
            found = await asyncio.to_thread(commands.answer, "status", f"--kubeconfig={viewer}")
        finally:
            await stage.api.send("DELETE", VALIDATING.path(name="withdrawn"))
        assert [each["reason"] for each in found["problems"]] == ["WebhooksWithdrawn"]

        proxy.fail("GET", "", 503, times=100_000)
        await expect(page.locator("#freshness")).to_contain_text("Last known")
        await expect(page.locator("#drawer")).to_contain_text("These details are stale")
        await page.get_by_role("alert").get_by_text("cannot be reached").click()  # if not hidden


@pytest.fixture
async def guest(stage):
    """The kubeconfig of an account that may list, but not watch, what the test names."""
    await stage.kubectl("create", "serviceaccount", "guest")

    async def with_rights(resources):
        await stage.kubectl(
            "create", "clusterrole", "guest", "--verb=list", f"--resource={resources}"
        )
        binding = "--clusterrole=guest", "--serviceaccount=default:guest"
        await stage.kubectl("create", "clusterrolebinding", "guest", *binding)
        token = await stage.kubectl("create", "token", "guest")
        return stage.sandbox.write_kubeconfig("guest", token.strip())

    yield with_rights
    await stage.kubectl("delete", "clusterrolebinding,clusterrole,serviceaccount", "guest")


async def test_a_user_with_few_rights_is_told_what_is_missing(stage, guest, monkeypatch):
    monkeypatch.setattr("berth.dashboard.live._POLL_SECONDS", 0.5)
    monkeypatch.setattr("berth.dashboard.live._RETRY_SECONDS", 0.5)
    async with dashboard(await guest("pods")) as shows:
        await shows("The cluster's nodes cannot be listed")
        rule = '[{"op": "add", "path": "/rules/0/resources/-", "value": "nodes"}]'
        await stage.kubectl("patch", "clusterrole", "guest", "--type=json", f"--patch={rule}")
        await shows("could not be listed", without="nodes cannot be listed")
        await stage.create(node("polled"))
        await shows("polled cpu 0%")


async def test_the_sandbox_s_hints_work_as_printed(stage):
    operator = await stage.start()
    text = await welcome(stage.sandbox, operator.process, "http://page")
    assert str(operator.process.log) in text
    assert (await fetch(re.search(r"http://\S+/metrics", text)[0]))[0] == 200
    _, add_node, finish = (shlex.split(each)[1:] for each in re.findall(r"  \S+kubectl .*", text))

    async def ready_and_status():
        return (await stage.kubectl("get", "pod", "name", "--no-headers")).split()[1:3]

    helpers = [container("setup"), container("sidecar", restartPolicy="Always")]
    await stage.create(pod("name", gpu=8, restartPolicy="Never", initContainers=helpers))
    await stage.kubectl(*add_node)
    await eventually(ready_and_status, ["2/2", "Running"])
    await stage.kubectl(*(each.replace("NAME", "name") for each in finish))
    await eventually(ready_and_status, ["0/2", "Completed"])
