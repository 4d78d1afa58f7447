"""Feeds manifests to the planner, with no API server."""

from collections.abc import Iterable
from random import Random

import msgspec

from berth.extensions.plugins import find_plugin
from berth.kube.api import Json
from berth.model import wire
from berth.model.group import History, read_group
from berth.model.node import read_node
from berth.model.pod import read_pod
from berth.model.policy import read_policy
from berth.planner.scheduler import Scheduler


def new_scheduler() -> Scheduler:
    scheduler = Scheduler(["berth"], Random(0))
    scheduler.observe_namespace("default", {})
    return scheduler


def observe(scheduler: Scheduler, manifests: Iterable[Json]) -> None:
    for manifest in manifests:
        name = manifest["metadata"]["name"]
        stored = manifest | {
            "metadata": {"namespace": "default", "uid": name} | manifest["metadata"]
        }
        match manifest["kind"]:
            case "Node":
                scheduler.observe_node(name, read_node(msgspec.convert(stored, wire.Node)))
            case "PodGroup":
                scheduler.gangs.observe_group(read_group(stored), History())
            case "SchedulingPolicy":
                scheduler.observe_policy(name, read_policy(name, stored["spec"], find_plugin))
            case "Pod":
                pod, pods = read_pod(msgspec.convert(stored, wire.Pod)), scheduler.pods
                (pods.observe_placed if pod.node_name else pods.observe_pending)(name, pod)
            case kind:
                raise ValueError(f"cannot observe a {kind}")
