"""The counters in Open vSwitch's database, read with one request of RFC 7047."""

import asyncio
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from berth.agent.counters import Counters, Octets

# ovs-vswitchd writes its statistics every 5 seconds by default.
UPDATE_SECONDS = 6.0
_TIMEOUT_SECONDS = 3.0
_COLUMNS = ["name", "type", "link_state", "link_speed", "statistics", "external_ids"]
_SELECT = {"op": "select", "table": "Interface", "where": [], "columns": _COLUMNS}
# The others are internal ports, patches and tunnels, whose traffic an uplink carries too.
_WIRED = ("", "system", "dpdk", "afxdp")


async def read_counters(socket: Path, interfaces: Sequence[str] = ()) -> Counters:
    """Raises OSError or ValueError."""
    uplinks, speeds, pods = {}, [], {}
    for row in await _interfaces(socket):
        counts, ids = dict(row["statistics"][1]), dict(row["external_ids"][1])
        octets = Octets(counts.get("rx_bytes", 0), counts.get("tx_bytes", 0))
        is_wired = row["type"] in _WIRED and row["link_state"] == "up"
        if row["name"] in interfaces or (is_wired and not interfaces and "iface-id" not in ids):
            uplinks[row["name"]] = octets
            speeds.append(row["link_speed"] if isinstance(row["link_speed"], int) else 0)
        elif is_wired and (pod := _pod(ids)):
            pods[pod] = Octets(octets.transmitted, octets.received)  # seen from the other end
    return Counters(uplinks, sum(speeds) // 8 if all(speeds) else 0, pods)


def _pod(ids: dict[str, str]) -> str:
    """Kube-OVN names the pod outright. OVN-Kubernetes has NAMESPACE_NAME as the iface-id."""
    if "pod_namespace" in ids and "pod_name" in ids:
        return f"{ids['pod_namespace']}/{ids['pod_name']}"
    parts = ids.get("iface-id", "").split("_")
    return "/".join(parts) if len(parts) == 2 else ""


async def _interfaces(socket: Path) -> list[dict[str, Any]]:
    async with asyncio.timeout(_TIMEOUT_SECONDS):
        reader, writer = await asyncio.open_unix_connection(socket)
        try:
            request = {"id": 0, "method": "transact", "params": ["Open_vSwitch", _SELECT]}
            writer.write(json.dumps(request).encode())
            reply = await _one_message(reader)
        finally:
            writer.close()
    result = (reply.get("result") or [{}])[0]
    if "rows" not in result:
        raise ValueError(f"the database answered {reply.get('error') or result}")
    rows: list[dict[str, Any]] = result["rows"]
    return rows


async def _one_message(reader: asyncio.StreamReader) -> dict[str, Any]:
    """The protocol has no framing: a message ends where its JSON does."""
    received = b""
    while chunk := await reader.read(2**20):
        received += chunk
        try:
            message: dict[str, Any] = json.JSONDecoder().raw_decode(received.decode())[0]
        except ValueError:
            continue
        return message
    raise ValueError("the database closed the connection")
