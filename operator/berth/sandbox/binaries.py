"""Finds the Kubernetes programs, and installs them once if need be."""

import fcntl
import os
import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import rattler

from berth.errors import UserError, one_line

# Exact, since kube-scheduler's messages differ between patch releases.
KUBERNETES_VERSION = "1.34.3"
_VERSION_SETTING = "BERTH_KUBERNETES_VERSION"


async def find_binaries(
    names: Sequence[str], say: Callable[[str], None], version: str = ""
) -> dict[str, Path]:
    """Takes each from $KUBEBUILDER_ASSETS if it is there, else from conda-forge."""
    version = version or os.environ.get(_VERSION_SETTING) or KUBERNETES_VERSION
    if not re.fullmatch(r"1\.\d+(\.\d+)?", version):
        raise UserError(f"${_VERSION_SETTING} is {version!r}; give one such as 1.32 or 1.32.3")
    assets = os.environ.get("KUBEBUILDER_ASSETS", "")
    if assets and not Path(assets).is_dir():
        raise UserError(f"$KUBEBUILDER_ASSETS is {assets}, which is no folder; fix or unset it")
    found = {
        name: Path(path).absolute()
        for name in names
        if assets and (path := shutil.which(name, path=assets))
    }
    if len(found) < len(names):
        packages = [f"kubernetes-{part}={version}" for part in ("server", "client")]
        try:
            folder = await installed(f"kubernetes-{version}", [*packages, "etcd>=3.4.16,<4"], say)
        except Exception as error:  # rattler's errors share no base class
            raise UserError(
                f"cannot install Kubernetes {version} from conda-forge ({one_line(error)}); "
                "check the network, or put etcd, kube-apiserver, kube-controller-manager, "
                "kube-scheduler and kubectl in a folder and name it in $KUBEBUILDER_ASSETS"
            ) from error
        found = {name: folder / name for name in names} | found
    return found


async def installed(name: str, packages: Sequence[str], say: Callable[[str], None]) -> Path:
    """The folder with the programs of these packages, which are kept under this name."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "berth"
    prefix = cache / name
    complete = prefix / "complete"
    if complete.exists():
        return prefix / "bin"
    say(f"Installing {name} from conda-forge into {prefix} ...")
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted install left
            host = rattler.VirtualPackage.detect()
            records = await rattler.solve(["conda-forge"], packages, virtual_packages=host)
            megabytes = sum(record.size or 0 for record in records) // 10**6
            say(f"Fetching {len(records)} packages, {megabytes} MB. This happens once.")
            await rattler.install(records, target_prefix=prefix, show_progress=True)
            complete.touch()
    return prefix / "bin"
