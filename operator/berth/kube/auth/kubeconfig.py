"""Reads kubeconfig files with kubernetes-asyncio's loader, and mends where kubectl differs."""

from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config.kube_config import ConfigNode, KubeConfigLoader

from berth.kube.auth import oidc
from berth.kube.auth.access import Access, credential_in
from berth.kube.auth.credentials import Credential
from berth.kube.auth.exec_plugin import ExecPlugin
from berth.transport.tls import Tls, read_pem

_Fields = dict[str, Any]

_SECTIONS = {"clusters": "cluster", "contexts": "context", "users": "user"}
_CA, _CERTIFICATE, _KEY = "certificate-authority", "client-certificate", "client-key"
_FILES = (_CA, _CERTIFICATE, _KEY, "tokenFile")
# With any of these, kubectl does not ask the user's auth-provider.
_HEADER = {"token", "tokenFile", "username"}
# With any of these, it does not run the user's plugin.
_STATIC = {*_HEADER, "client-certificate", "client-certificate-data"}
_PLUGIN_EXTENSION = "client.authentication.k8s.io/exec"
_TOLD_TO_PLUGINS = (
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "proxy-url",
    "disable-compression",
)


async def from_kubeconfig(paths: Sequence[Path], context_name: str | None) -> Access:
    merged = _merge(paths)
    loader = KubeConfigLoader(merged, active_context=context_name)
    context = (loader.current_context or {})["context"]
    cluster, user = (_entry(merged, kind, context.get(kind)) for kind in ("cluster", "user"))
    server = cluster["server"] = _server(cluster)
    impersonation = tuple(_impersonation(user))
    ca = _take(cluster, _CA)
    if not server.startswith("https:"):
        user.clear()  # as with kubectl, no credential travels in the clear
        ca, loader.provider = b"", None
    uses_oidc = loader.provider == "oidc" and _HEADER.isdisjoint(user)
    if loader.provider == "oidc":
        loader.provider = None  # the loader would send the refresh token to an unverified issuer
    plugin = user.pop("exec", None)  # or the loader would run it
    runs_plugin = plugin and _STATIC.isdisjoint(user)
    if "tokenFile" in user and Path(user["tokenFile"]).exists():
        user.pop("token", None)  # the loader would prefer it, and never see the file's next token
    certificate, key = _take(user, _CERTIFICATE), _take(user, _KEY)
    settings = Configuration()

    async def fetch() -> Credential:
        await loader.load_and_set(settings)
        found = credential_in(settings, _pem(certificate), _pem(key))
        if not uses_oidc:
            return found
        token, expires_at = oidc.id_token(_provider_config(paths, context, server))
        return replace(found, authorization=f"Bearer {token}", expires_at=expires_at)

    await fetch()
    name, insecure = settings.tls_server_name or "", not settings.verify_ssl
    tls = Tls(ca=_pem(ca), server_name=name, insecure=insecure)
    return Access(
        str(settings.host),
        ExecPlugin(plugin, _cluster_info(cluster, tls)).run if runs_plugin else fetch,
        tls,
        cluster.get("proxy-url", ""),
        str(context.get("namespace") or "default"),
        impersonation,
    )


def _server(cluster: _Fields) -> str:
    if not cluster.get("server"):
        raise ValueError("its cluster has no server")
    if not isinstance(cluster.get("insecure-skip-tls-verify", False), bool):
        raise ValueError("its insecure-skip-tls-verify must be true or false, without quotes")
    scheme, has_scheme, rest = cluster["server"].partition("://")
    return f"{scheme.lower()}://{rest}" if has_scheme else f"https://{cluster['server']}"


def _provider_config(paths: Sequence[Path], context: _Fields, server: str) -> _Fields:
    """Reads the files again, since kubectl writes each new token there."""
    merged = _merge(paths)
    cluster, user = (_entry(merged, kind, context.get(kind)) for kind in ("cluster", "user"))
    if _server(cluster) != server:
        raise ValueError("its cluster now has another server")
    return user.get("auth-provider", {}).get("config") or {}


def _take(fields: _Fields, name: str) -> bytes | str:
    """Removes a certificate or key from the fields, and returns its content or else its path.

    The loader would copy it to a temporary file. A pod can write none, and a kill leaves it behind.
    """
    path, data = fields.pop(name, ""), fields.pop(f"{name}-data", "")
    try:
        return b64decode(data) if data else str(path)
    except (TypeError, ValueError) as error:
        raise ValueError(f"its {name}-data is not base64") from error


def _pem(source: bytes | str) -> bytes:
    return source if isinstance(source, bytes) else read_pem(source)


def _impersonation(user: _Fields) -> Iterator[tuple[str, str]]:
    if "as" not in user:
        if any(user.get(each) for each in ("as-uid", "as-groups", "as-user-extra")):
            raise ValueError("its user has `as-uid`, `as-groups` or `as-user-extra` without `as`")
        return
    yield "Impersonate-User", str(user["as"])
    if "as-uid" in user:
        yield "Impersonate-Uid", str(user["as-uid"])
    yield from (("Impersonate-Group", str(each)) for each in user.get("as-groups", ()))
    for name, values in user.get("as-user-extra", {}).items():
        yield from ((f"Impersonate-Extra-{quote(name, safe='')}", str(each)) for each in values)


def _merge(paths: Sequence[Path]) -> dict[str, Any]:
    """Merges kubeconfig files as kubectl does: the first to set a value wins.

    kubernetes-asyncio's own merger takes the last file's context, and fails on an empty file.
    """
    files = {path: content for path in paths if (content := _parse(path))}
    if not files:
        raise ValueError("it is empty")
    context = None
    entries: dict[str, dict[str, _Fields]] = {section: {} for section in _SECTIONS}
    for path, content in files.items():
        if not isinstance(content, dict):
            raise ValueError(f"{path.name} is not a kubeconfig")
        context = context or content.get("current-context")
        for section, kind in _SECTIONS.items():
            for entry in content.get(section) or ():
                name = str(ConfigNode(section, entry)["name"])
                fields = _anchored(entry.get(kind) or {}, path.absolute().parent)
                entries[section].setdefault(name, entry | {kind: fields})
    return {"current-context": context} | {k: list(v.values()) for k, v in entries.items()}


def _parse(path: Path) -> Any:
    try:
        # As bytes, so that the parser itself tells UTF-8 from PowerShell's UTF-16.
        return yaml.safe_load(path.read_bytes())
    except yaml.MarkedYAMLError as error:
        # The parser's own words would quote the line, which may hold a token.
        where = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(f"{path.name} is not valid YAML{where}") from None


def _anchored(fields: _Fields, folder: Path) -> _Fields:
    """Drops the empty fields, and makes each path start from the folder of the file that has it."""
    fields = _filled(fields)
    fields |= {name: str(folder / fields[name]) for name in _FILES if name in fields}
    if "exec" in fields:
        fields["exec"] = plugin = _filled(fields["exec"])
        if "/" in plugin.get("command", ""):  # a bare name is looked for on $PATH
            plugin["command"] = str(folder / plugin["command"])
    return fields


def _filled(fields: _Fields) -> _Fields:
    return {name: value for name, value in fields.items() if value not in (None, "")}


def _entry(merged: dict[str, Any], kind: str, name: str | None) -> _Fields:
    return next((each[kind] for each in merged[f"{kind}s"] if each["name"] == name), {})


def _cluster_info(cluster: _Fields, tls: Tls) -> _Fields:
    info = {name: cluster[name] for name in _TOLD_TO_PLUGINS if cluster.get(name)}
    if tls.ca:
        info["certificate-authority-data"] = b64encode(tls.ca).decode()
    extensions = {each["name"]: each.get("extension") for each in cluster.get("extensions", ())}
    return info | {"config": extensions.get(_PLUGIN_EXTENSION)}
