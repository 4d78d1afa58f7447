"""Finds the Kubernetes programs, and installs them once if need be."""

import fcntl
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import rattler

from berth.errors import UserError, one_line

# Exact, since kube-scheduler's messages differ between patch releases.
KUBERNETES_VERSION = "1.34.3"
_PACKAGES = [
    f"kubernetes-server=={KUBERNETES_VERSION}",
    f"kubernetes-client=={KUBERNETES_VERSION}",
    "etcd>=3.4.16,<4",
]


async def find_binaries(names: Sequence[str], say: Callable[[str], None]) -> dict[str, Path]:
    """Takes each from $KUBEBUILDER_ASSETS if it is there, else from conda-forge."""
    assets = os.environ.get("KUBEBUILDER_ASSETS", "")
    if assets and not Path(assets).is_dir():
        raise UserError(f"$KUBEBUILDER_ASSETS is {assets}, which is no folder; fix or unset it")
    found = {
        name: Path(path).absolute()
        for name in names
        if assets and (path := shutil.which(name, path=assets))
    }
    if len(found) < len(names):
        installed = await _installed(say)
        found = {name: installed / name for name in names} | found
    return found


async def _installed(say: Callable[[str], None]) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "berth"
    prefix = cache / f"kubernetes-{KUBERNETES_VERSION}"
    complete = prefix / "complete"
    if complete.exists():
        return prefix / "bin"
    say(f"Installing Kubernetes {KUBERNETES_VERSION} and etcd from conda-forge into {prefix} ...")
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted install left
                host = rattler.VirtualPackage.detect()
                records = await rattler.solve(["conda-forge"], _PACKAGES, virtual_packages=host)
                megabytes = sum(record.size or 0 for record in records) // 10**6
                say(f"Fetching {len(records)} packages, {megabytes} MB. This happens once.")
                await rattler.install(records, target_prefix=prefix, show_progress=True)
                complete.touch()
    except Exception as error:  # rattler's errors share no base class
        raise UserError(
            f"cannot install Kubernetes from conda-forge ({one_line(error)}); check the network, "
            "or put etcd, kube-apiserver, kube-controller-manager and kubectl in a folder "
            "and name it in $KUBEBUILDER_ASSETS"
        ) from error
    return prefix / "bin"
