"""What `berth sandbox` prints once it is ready: where things are, and what to try."""

import shlex

import yaml

from berth.model.node import ZONE
from berth.sandbox.control_plane import Sandbox
from berth.sandbox.objects import GPU, node
from berth.sandbox.processes import Process

_EXTRA_NODE = node("gpu-2", {"cpu": "32", "memory": "128Gi", GPU: "8"}, {ZONE: "a", "pool": "gpu"})
_SUCCEEDED = '{"status":{"phase":"Succeeded"}}'


async def welcome(sandbox: Sandbox, scheduler: Process | None, page: str) -> str:
    """Writes the manifest of one more node, and waits until the scheduler serves its metrics."""
    manifest = sandbox.folder / "node.yaml"
    manifest.write_text(yaml.safe_dump(_EXTRA_NODE, sort_keys=False))
    places = {"Dashboard": page}
    if scheduler:
        address = await scheduler.says(r"/metrics on (http://\S+)\n")
        await scheduler.says("scheduling as")  # by then it has registered its webhooks
        places |= {"Metrics": f"{address[1]}/metrics", "Berth's log": str(scheduler.log)}
    kubectl = str(sandbox.binaries["kubectl"])
    finish = kubectl, "patch", "pod", "NAME", "--subresource=status", "-p", _SUCCEEDED
    commands = {
        "In another terminal:": [
            f"export KUBECONFIG={shlex.quote(str(sandbox.kubeconfig))}",
            shlex.join([kubectl, "get", "nodes"]),
        ],
        "To add a node (for more, change its name and its hostname label in the file):": [
            shlex.join([kubectl, "apply", "-f", str(manifest)])
        ],
        "Pods run no containers, so none ends by itself. To finish a pod:": [shlex.join(finish)],
    }
    lines = ["", "The sandbox is ready.", ""]
    lines += (f"    {name:<13}{place}" for name, place in places.items())
    for purpose, steps in commands.items():
        lines += ["", purpose, "", *(f"    {each}" for each in steps)]
    return "\n".join([*lines, "", "Ctrl-C stops it and deletes everything in it."])
