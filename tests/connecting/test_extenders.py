"""Entries of kube-scheduler's, against an extender that serves TLS."""

import json

import pytest

from berth.cli.configuration import read_configuration
from berth.errors import UserError
from berth.extensions.extender_client import ExtenderClient, ExtenderError
from tests.connecting.certificates import CA, STRANGER, Pair, as_data
from tests.connecting.servers import NAME, start_server, start_tunnel

TRUSTING = {"caData": as_data(CA.certificate), "serverName": NAME}
DISTRUSTING = TRUSTING | {"caData": as_data(STRANGER.certificate)}
BERTH = Pair("berth", CA)


@pytest.fixture
def call(server, tmp_path):
    async def call(**fields):
        """Returns who the extender took Berth for."""
        entry = {"urlPrefix": server.cluster()["server"], "filterVerb": "filter"} | fields
        (tmp_path / "config").write_text(json.dumps({"extenders": [entry]}))
        client = ExtenderClient(read_configuration(tmp_path / "config").extenders[0], {})
        async with client.connected():
            await client.refusals(b"{}", [])
        return server.callers.pop()

    return call


@pytest.mark.parametrize("fields", [{}, {"enableHTTPS": True}, {"tlsConfig": DISTRUSTING}])
async def test_the_extender_is_verified_unless_its_entry_says_insecure(call, fields):
    with pytest.raises(ExtenderError, match="certificate verify failed"):
        await call(**fields)
    assert await call(**fields | {"tlsConfig": {"insecure": True}}) == ""


async def test_an_error_does_not_have_the_password_of_the_url(call, server):
    url = server.cluster()["server"]
    with pytest.raises(ExtenderError, match=f"^extender {url}: ") as raised:
        await call(urlPrefix=url.replace("://", "://me:secret@"))
    assert "secret" not in str(raised.value)


async def test_a_pod_is_not_sent_where_a_redirect_points(call, server):
    async with start_server() as other:
        server.redirects["/filter"] = other.cluster()["server"]
        with pytest.raises(ExtenderError, match="refused a redirect"):
            await call(tlsConfig=TRUSTING)
    assert other.callers == []


async def test_certificates_come_as_data_or_else_from_files(call, tmp_path):
    pems = {"ca": CA.certificate, "cert": BERTH.certificate, "key": BERTH.key}
    data = {f"{name}Data": as_data(pem) for name, pem in pems.items()}
    files = {f"{name}File": str(tmp_path / name) for name in pems}
    assert await call(tlsConfig=data | files | {"serverName": NAME}) == "berth"
    with pytest.raises(UserError, match=r"cannot use extender https://.*No such file"):
        await call(tlsConfig=files)
    for name, pem in pems.items():
        (tmp_path / name).write_text(pem)
    assert await call(tlsConfig=files | {"serverName": NAME}) == "berth"


async def test_the_environment_s_proxy_is_used(call, server, monkeypatch):
    async with start_tunnel("http", server.port) as tunnel:
        monkeypatch.setenv("HTTPS_PROXY", tunnel.url)
        await call(urlPrefix=f"https://{NAME}", tlsConfig=TRUSTING)
        assert tunnel.asked_for == {NAME}
