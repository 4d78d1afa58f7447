"""Rounded figures and short phrases, the same in the terminal and on the page."""

from berth.model.devices.slices import class_resource
from berth.model.pod import Pod
from berth.model.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, is_extended
from berth.model.queue import Quota
from berth.model.requests import Amounts
from berth.overview.gpus import as_asked
from berth.overview.waiting import Waiter
from berth.text import printable

_MAX_RESOURCES = 4
_UNITS_OF_TIME = ("d", 86400), ("h", 3600), ("m", 60), ("s", 1)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def short_name(resource: str) -> str:
    """Returns gpu for nvidia.com/gpu, and the DeviceClass for the devices of one."""
    return resource.removesuffix(class_resource("")).rpartition("/")[2]


def long_name(resource: str) -> str:
    return resource.replace(class_resource(""), " devices")


def amount(resource: str, value: float) -> str:
    """Rounds an amount in the planner's units to what is read at a glance."""
    suffix = ""
    if resource == CPU:
        value /= 1000
    elif resource in (MEMORY, EPHEMERAL_STORAGE) or resource.startswith("hugepages-"):
        for each in ("Ki", "Mi", "Gi", "Ti", "Pi"):
            if value >= 1024:
                value, suffix = value / 1024, each
    return f"{value:,.0f}{suffix}" if value >= 100 else f"{value:.3g}{suffix}"


def amounts(requests: Amounts) -> str:
    """Lists the first few requests, with devices ahead of CPU and memory."""
    ordered = sorted(requests, key=lambda each: not is_extended(each[0]))[:_MAX_RESOURCES]
    return ", ".join(f"{amount(name, value)} {short_name(name)}" for name, value in ordered)


def requests_of(pod: Pod) -> str:
    return amounts(as_asked(pod.demand.requests + pod.demand.devices, [pod]))


def on_nodes(quota: Quota) -> str:
    return f"({','.join(value for _, value in quota.nodes)})" if quota.nodes else ""


def duration(seconds: float) -> str:
    """Gives the two largest units, as in 3d4h or 5m."""
    left, parts = max(round(seconds), 0), list[str]()
    for unit, size in _UNITS_OF_TIME:
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2]) or "0s"


def cause(waiter: Waiter) -> str:
    return printable(waiter.why.headline)
