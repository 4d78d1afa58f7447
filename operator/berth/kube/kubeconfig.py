"""Reads kubeconfig files and merges them as kubectl does: the first to set a value wins.

kubernetes-asyncio's own merger takes the last file's context, and fails on an empty file.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config.kube_config import ConfigNode, KubeConfigLoader

_SECTIONS = ("clusters", "contexts", "users")


async def load(
    paths: Sequence[Path], settings: Configuration, context: str | None
) -> KubeConfigLoader:
    """Fills in the settings, and returns what can refresh their credentials."""
    merged = _merge(paths)
    loader = KubeConfigLoader(merged, active_context=context, config_base_path=None)
    user = _current_user(merged, loader)
    if user.get("as"):
        raise ValueError("its user impersonates another (`as`), which Berth cannot do")
    try:
        await loader.load_and_set(settings)
    except OSError as error:
        if not user.get("exec"):
            raise
        command = user["exec"].get("command")
        raise ValueError(f"cannot run its credential plugin {command}: {error}") from error
    if not settings.host:
        raise ValueError("its cluster has no server")
    return loader


def _merge(paths: Sequence[Path]) -> dict[str, Any]:
    # As bytes, so that the parser itself tells UTF-8 from PowerShell's UTF-16.
    files = {path: content for path in paths if (content := yaml.safe_load(path.read_bytes()))}
    if not files:
        raise ValueError("it is empty")
    context = None
    entries: dict[str, dict[str, ConfigNode]] = {section: {} for section in _SECTIONS}
    for path, content in files.items():
        if not isinstance(content, dict):
            raise ValueError(f"{path.name} is not a kubeconfig")
        context = context or content.get("current-context")
        for section, named in entries.items():
            for entry in content.get(section) or ():
                name = str(ConfigNode(section, entry)["name"])
                named.setdefault(name, ConfigNode(f"{section}/{name}", entry, str(path)))
    return {"current-context": context} | {k: list(v.values()) for k, v in entries.items()}


def _current_user(merged: dict[str, Any], loader: KubeConfigLoader) -> dict[str, Any]:
    name = (loader.current_context or {})["context"].get("user")
    found = (each.value.get("user") or {} for each in merged["users"] if each["name"] == name)
    return next(found, {})
