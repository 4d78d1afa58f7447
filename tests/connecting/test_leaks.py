"""A credential goes only to the server that it is for, and only over TLS."""

import json
import time
from base64 import urlsafe_b64encode

import pytest

from berth.errors import UserError
from berth.kube.auth import credentials
from berth.kube.client import ApiError, open_api
from berth.sandbox.processes import LOOPBACK
from tests.connecting.plugin import Plugin
from tests.connecting.servers import caller, caller_by, start_server, write_kubeconfig


def id_token(seconds):
    claims = urlsafe_b64encode(json.dumps({"exp": int(time.time()) + seconds}).encode())
    return f"e30.{claims.decode().rstrip('=')}.signature"


def oidc_user(issuer, token):
    config = {
        "idp-issuer-url": issuer.cluster()["server"],
        "client-id": "kubectl",
        "client-secret": "secret",
        "refresh-token": "once",
        "id-token": token,
    }
    return {"auth-provider": {"name": "oidc", "config": config}}


@pytest.fixture
async def other():
    async with start_server() as other:
        yield other


async def test_no_credential_goes_to_a_plain_http_server(kubeconfig, other, tmp_path):
    (tmp_path / "token").write_text("secret")
    plugin = Plugin(tmp_path)
    plugin.gives(token="secret")
    users = [
        {"token": "secret"},
        {"tokenFile": "token"},
        {"username": "me", "password": "secret"},
        {"auth-provider": {"name": "gcp", "config": {"access-token": "secret"}}},
        oidc_user(other, id_token(600)),
        plugin.user(),
    ]
    async with start_server(None) as plain:
        for user in users:
            await caller_by(kubeconfig({"server": f"http://{LOOPBACK}:{plain.port}"}, user))
    assert plain.callers == [""] * len(users)


@pytest.mark.parametrize("token", [id_token(-5), ""], ids=["expired", "missing"])
async def test_an_oidc_refresh_token_is_left_for_kubectl(server, kubeconfig, other, token):
    with pytest.raises(UserError, match="run `kubectl version` to renew it"):
        await caller_by(kubeconfig(server.cluster(), oidc_user(other, token)))
    assert (server.callers, other.callers) == ([], [])


async def test_an_oidc_token_that_kubectl_has_renewed_is_taken_up_for_the_same_server(
    server, kubeconfig, other, monkeypatch
):
    async def caller_after_a_refusal():
        server.revoked.add(await caller(api))
        with pytest.raises(ApiError):
            await caller(api)
        server.revoked.clear()
        return await caller(api)

    monkeypatch.setattr(credentials, "_RETRY_SECONDS", 0)
    first, second, foreign = map(id_token, (600, 700, 800))
    async with open_api(kubeconfig(server.cluster(), oidc_user(other, first))) as api:
        assert await caller(api) == first
        kubeconfig(server.cluster(), oidc_user(other, second))
        assert await caller_after_a_refusal() == second
        kubeconfig(other.cluster(), oidc_user(other, foreign))
        assert await caller_after_a_refusal() == second
    assert other.callers == []


async def test_a_redirect_is_followed_only_on_the_same_server(server, kubeconfig, other):
    path = kubeconfig(server.cluster())
    server.redirects["/"] = f"{server.cluster()['server']}/moved"
    assert await caller_by(path) == "static"
    for target in (other.cluster()["server"], f"http://{LOOPBACK}:{server.port}"):
        server.redirects["/"] = target
        with pytest.raises(ApiError, match=f"refused a redirect to {target}"):
            await caller_by(path)
    assert other.callers == []


async def test_in_a_pod_the_usual_file_comes_before_the_pod_s_cluster(
    server, other, monkeypatch, tmp_path
):
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", LOOPBACK)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(other.port))
    (tmp_path / ".kube").mkdir()
    write_kubeconfig(tmp_path / ".kube" / "config", server.cluster())
    assert await caller_by(None) == "static"
    assert (server.callers, other.callers) == (["static"], [])


async def test_a_quoted_false_does_not_turn_verification_off(server, kubeconfig):
    with pytest.raises(UserError, match="must be true or false"):
        await caller_by(kubeconfig(server.cluster(insecure_skip_tls_verify="false")))


async def test_a_broken_kubeconfig_is_not_quoted(tmp_path):
    (path := tmp_path / "config").write_text("users:\n- user:\n    token: secret: x\n")
    with pytest.raises(UserError, match="not valid YAML at line 3") as raised:
        await caller_by(str(path))
    assert "secret" not in str(raised.value)
