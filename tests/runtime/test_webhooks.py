import asyncio
import os
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from click.testing import CliRunner

from berth.cli.run import run
from berth.kube.faults import Faults
from berth.model.gangs.membership import GROUP_LABEL
from berth.runtime.inbox import Inbox
from berth.runtime.webhooks import certificate, reviews
from berth.runtime.webhooks.certificate import LIFETIME, ServingCertificate
from berth.runtime.webhooks.configurations import Hook
from berth.transport.certificates import split_bundle
from berth.transport.tls import Tls
from tests.builders import gang, nodes, pod
from tests.world import World


def served_by(replica, bundle):
    """Shakes hands in memory, and returns the certificate that the client has verified."""
    one, other = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = Tls(ca=bundle, server_name="berth.example").context().wrap_bio(one, other)
    server = replica.context.wrap_bio(other, one, server_side=True)
    for end in (client, server) * 3:
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()
    return ssl.DER_cert_to_PEM_cert(client.getpeercert(binary_form=True)).encode()


def test_a_new_certificate_is_served_only_once_it_has_been_trusted_for_a_while(monkeypatch):
    monkeypatch.setattr(certificate, "_RENEWED_WITH", LIFETIME)
    replica, now = ServingCertificate("berth.example"), datetime.now(UTC)
    old = replica.added_to(b"")
    for minutes in (1, 2):
        replica.renew(old, now + timedelta(minutes=minutes))
    both = replica.added_to(old)
    replica.renew(both, now + timedelta(minutes=3))
    assert served_by(replica, both) == old
    replica.renew(both, now + timedelta(minutes=4))
    assert served_by(replica, both) == both.removeprefix(old)


def test_the_bundle_stays_small_however_often_replicas_start():
    bundle, replicas = b"not PEM", [ServingCertificate("berth.example") for _ in range(30)]
    for each in replicas:
        bundle = each.added_to(bundle)
    assert len(split_bundle(bundle)) == 24
    assert served_by(replicas[-5], bundle) in bundle
    later = datetime.now(UTC) + LIFETIME
    assert len(split_bundle(replicas[0].added_to(bundle, later))) == 1


@pytest.mark.parametrize(("goes_on", "result"), [(True, "Allowed"), (False, "Unchecked")])
async def test_a_review_in_mid_decision_is_answered_and_counted(monkeypatch, goes_on, result):
    monkeypatch.setattr(reviews, "_DEADLINE_SECONDS", 60 if goes_on else 0)
    theirs = pod("theirs", cpu=1, schedulerName="other")
    world = World(*nodes(30), *gang("g", 60, cpu=1), theirs, tick=0.01)
    while not world.scheduler.is_mid_decision:
        world.scheduler.decide(0)
    inbox = Inbox(world.scheduler, Faults(), lambda: None)
    binding = {"metadata": {"name": "theirs", "uid": "theirs"}, "target": {"name": "n0"}}
    request = reviews.Request("1", "default", object=msgspec.Raw(msgspec.json.encode(binding)))
    asking = reviews.Reviews(None, world.scheduler, inbox, "berth").as_leader(
        Hook.BINDINGS, request
    )
    answer = asyncio.create_task(asking)
    await (asyncio.sleep(0) if goes_on else answer)
    while world.scheduler.is_mid_decision:
        world.scheduler.decide(0)
    await inbox.deliver()
    assert ((await answer).result, world.view.placed["theirs"].node_name) == (result, "n0")
    assert not world.view.assumed  # The plan has only given way.


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--webhook-url=http://127.0.0.1:9443", "must be https://HOST:PORT"),
        ("--webhook-url=https://127.0.0.1:9443/path", "with no path"),
        ("--webhook-url=https://127.0.0.1:0", "must be https://HOST:PORT"),
        ("--webhook-url=https://[1:2]:9443", "must be https://HOST:PORT"),
        ("--webhook-url=https://127.0.0.1:9443 --dry-run", "cannot register webhooks"),
        ("--webhook-url=https://127.0.0.1:9443 --webhook-service=s", "pass either"),
        ("--webhook-listen=127.0.0.1:9443", "needs --webhook-url"),
        ("--webhook-service=../s", "the name of a Service"),
    ],
)
def test_bad_options_are_refused_by_name(options, words):
    result = CliRunner().invoke(run, [*options.split(), f"--kubeconfig={os.devnull}"])
    assert (result.exit_code, words in result.output) == (2, True), result.output


@pytest.mark.parametrize(
    ("hook", "labels", "name"),
    [
        (Hook.OPT_IN, {}, "batch"),
        (Hook.ROUTING, {GROUP_LABEL: "g"}, "batch"),
        (Hook.ROUTING, {}, None),
    ],
)
async def test_a_standby_routes_what_it_can_and_leaves_the_rest_to_the_leader(hook, labels, name):
    new = msgspec.json.encode(pod("p", labels=labels, schedulerName="default-scheduler"))
    request = reviews.Request("1", "default", object=msgspec.Raw(new))
    answer = await reviews.Reviews(None, World().scheduler, None, "batch").as_standby(hook, request)
    assert (answer and answer.scheduler_name) == name
