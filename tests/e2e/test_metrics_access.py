"""Who may read /metrics. Berth listens in a network namespace, on an address that only that has."""

import asyncio
import os
import shutil
import socket

import aiohttp
import pytest

from benchmarks.namespaces import hosts
from berth.kube import reviews
from berth.kube.client import open_api
from berth.kube.reviews import Reviewer
from berth.sandbox.processes import LOOPBACK
from tests.e2e.stage import eventually

POD_IP = "192.0.2.1"


@pytest.fixture
async def tokens(stage):
    """Those of a ServiceAccount that may get /metrics, and of one that may not."""
    await stage.kubectl(
        "create", "clusterrole", "scraper", "--verb=get", "--non-resource-url=/metrics"
    )
    grant = "--clusterrole=scraper", "--serviceaccount=berth-system:default"
    await stage.kubectl("create", "clusterrolebinding", "scraper", *grant)
    spaces = "berth-system", "default"
    yield [(await stage.kubectl("create", "token", "default", "-n", n)).strip() for n in spaces]
    await stage.kubectl("delete", "clusterrole,clusterrolebinding", "scraper")


@pytest.fixture
async def api(stage):
    async with open_api(str(stage.sandbox.write_kubeconfig("berth", stage.token))) as api:
        yield api


@pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("ip"), reason="network namespaces need root and iproute2"
)
async def test_off_loopback_a_standby_takes_tls_and_a_token_that_may_read(stage, tokens):
    async def status(scheme, address, route="/metrics", token=None, source=None):
        inside = aiohttp.TCPConnector(
            socket_factory=lambda _: host.new_socket(socket.SOCK_STREAM),
            local_addr=source and (source, 0),
            ssl=False,
        )
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        async with aiohttp.ClientSession(connector=inside, headers=headers) as session:
            response = await session.get(f"{scheme}://{address}:8080{route}")
            has_figures = "scheduler_pending_pods" in await response.text()
        assert has_figures == (response.ok and route == "/metrics")
        return response.status

    scraper, tenant = tokens
    await stage.start_replica("scheduling as")
    async with hosts(stage.sandbox, 1) as (host,):
        host.run(f"ip address add {POD_IP}/32 dev lo")
        kubeconfig = stage.sandbox.write_kubeconfig("pod", stage.token)
        options = "--listen=:8080", "--lease-namespace=berth-system"
        operator = stage.adopt(await host.start_berth("run", kubeconfig, *options))
        await operator.says("standing by")

        for scheme in ("http", "https"):
            assert await status(scheme, LOOPBACK) == 200
            assert [await status(scheme, POD_IP, r) for r in ("/healthz", "/readyz")] == [200] * 2
        assert await status("http", POD_IP) == 403
        assert await status("http", POD_IP, token=scraper) == 403
        assert await status("http", POD_IP, source="127.0.0.6") == 403  # as a sidecar would
        answers = {None: 401, "made-up": 401, tenant: 403, scraper: 200}
        assert {each: await status("https", POD_IP, token=each) for each in answers} == answers

        operator.process.child.terminate()
        assert await operator.exit_code() == 0
        assert scraper not in operator.process.output


async def test_a_verdict_is_cached_and_then_asked_for_again(stage, api, tokens, monkeypatch):
    monkeypatch.setattr(reviews, "_CACHE_SECONDS", 2)
    reviewer = Reviewer(api, "/metrics")
    verdicts = await asyncio.gather(*(reviewer.verdict(tokens[0], f"{at}") for at in range(20)))
    assert (set(verdicts), api.requests.total()) == ({200}, 2)
    await stage.kubectl("patch", "clusterrolebinding", "scraper", '--patch={"subjects": []}')
    await eventually(lambda: reviewer.verdict(tokens[0], "any"), 403)


async def test_many_tokens_from_one_address_do_not_keep_another_waiting(api, tokens):
    reviewer = Reviewer(api, "/metrics")
    many = [asyncio.create_task(reviewer.verdict(f"token-{at}", "tenant")) for at in range(500)]
    await asyncio.sleep(0)
    assert await reviewer.verdict(tokens[0], "prometheus") == 200
    assert api.requests.total() <= 4
    for task in many:
        task.cancel()
    await asyncio.wait(many)


async def test_without_the_right_to_review_nobody_is_let_in(stage, tokens, caplog):
    async with open_api(str(stage.sandbox.write_kubeconfig("tenant", tokens[1]))) as api:
        assert await Reviewer(api, "/metrics").verdict(tokens[0], "prometheus") == 503
    assert "tokenreviews" in caplog.text
