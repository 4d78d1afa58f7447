"""Finds the labels and annotations that are meant for a scheduler, and that Berth does not obey."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches
from typing import Any, NamedTuple

from berth.errors import did_you_mean
from berth.model import kinds
from berth.model.protection import RECLAIMABLE
from berth.model.schemas.base import GROUP
from berth.offline.input.document import Document
from berth.offline.input.harmless_kinds import is_ignored
from berth.text import MAX_NAME_CHARACTERS, abridged

OWN_KEYS = {
    "annotations": (
        *("gang", "required-topology", "preferred-topology", "reclaimable", "max-nodes"),
    ),
    "labels": ("pod-group", "opt-in", "keep"),
}
_ONE = {"annotations": "an annotation", "labels": "a label"}
_MISSPELT_RATIO = 0.8
# Their own annotations reach neither their pods nor Berth.
_NO_GANGS = ("Deployment", "ReplicaSet", "DaemonSet", "CronJob")
# These are asked for a gang, but only a pod or a policy can ask for protection.
_NO_PROTECTION = {each.name for each in (*kinds.WORKLOADS, *kinds.FRAMEWORKS.values())}
_NO_PROTECTION |= {"PodGroup", "Namespace", "Queue"}


class _Foreign(NamedTuple):
    """What another scheduler's key refers to, and what Berth has in its place."""

    project: str
    kind: str
    api_group: str
    advice: str


_QUEUE = "a Queue selects namespaces"
_TOPOLOGY = f"use the annotation {GROUP}/required-topology or preferred-topology"
_KUEUE_TOPOLOGY = _Foreign("Kueue", "Topology", "kueue.x-k8s.io", _TOPOLOGY)
_VOLCANO_TOPOLOGY = _Foreign("Volcano", "HyperNode", "topology.volcano.sh", _TOPOLOGY)
_VOLCANO_QUEUE = _Foreign("Volcano", "Queue", "scheduling.volcano.sh", _QUEUE)
_KAI_TOPOLOGY = _Foreign("KAI", "Topology", "kai.scheduler", _TOPOLOGY)
_FOREIGN_KEYS = {
    "kueue.x-k8s.io/queue-name": _Foreign("Kueue", "LocalQueue", "kueue.x-k8s.io", _QUEUE),
    "kueue.x-k8s.io/podset-required-topology": _KUEUE_TOPOLOGY,
    "kueue.x-k8s.io/podset-preferred-topology": _KUEUE_TOPOLOGY,
    "kueue.x-k8s.io/podset-slice-required-topology": _KUEUE_TOPOLOGY,
    "scheduling.volcano.sh/queue-name": _VOLCANO_QUEUE,
    "volcano.sh/queue-name": _VOLCANO_QUEUE,
    "volcano.sh/network-topology-mode": _VOLCANO_TOPOLOGY,
    "volcano.sh/network-topology-highest-tier": _VOLCANO_TOPOLOGY,
    "kai.scheduler/queue": _Foreign("KAI", "Queue", "scheduling.run.ai", _QUEUE),
    "kai.scheduler/topology-required-placement": _KAI_TOPOLOGY,
    "kai.scheduler/topology-preferred-placement": _KAI_TOPOLOGY,
}


def misspelt_keys(document: Document) -> Iterator[str]:
    """Users may make up labels under Berth's prefix, so of those only a near miss counts."""
    for path, section, key in _keys(document.body, ""):
        prefix, _, name = key.rpartition("/")
        if "berth" not in prefix.lower().split(".") or len(key) > MAX_NAME_CHARACTERS:
            continue
        known, (other,) = OWN_KEYS[section], OWN_KEYS.keys() - {section}
        if prefix == GROUP and name in known:
            is_unread = key == RECLAIMABLE and document.kind in _NO_PROTECTION
            if path == "metadata.annotations" and (is_unread or document.kind in _NO_GANGS):
                yield f"{path}: {key} does nothing here; it is for a pod template"
        elif name in OWN_KEYS[other]:
            yield f"{path}: {GROUP}/{name} does nothing here; it must be {_ONE[other]}"
        elif near := get_close_matches(name, known, 1, _MISSPELT_RATIO):
            yield f"{path}: Berth does not know {key}; did you mean {GROUP}/{near[0]}?"
        elif section == "annotations" and prefix == GROUP:
            yield f"{path}: Berth does not know {key}{did_you_mean(name, known)}"


def foreign_keys(document: Document, ignored_kinds: Collection[str]) -> Iterator[str]:
    found = [(path, key, _FOREIGN_KEYS.get(key)) for path, _, key in _keys(document.body, "")]
    spec = document.body.get("spec")
    is_volcanos = document.api_group.endswith("volcano.sh") and isinstance(spec, dict)
    if is_volcanos and document.body["spec"].get("queue") not in (None, "", "default"):
        found.append(("spec", "queue", _VOLCANO_QUEUE))
    for path, key, foreign in found:
        if foreign and not is_ignored(foreign.kind, foreign.api_group, ignored_kinds):
            yield (
                f"{path}: Berth ignores {key}; {foreign.advice}. If {foreign.project} sees to it,"
                f" use --ignore-kind {foreign.kind}"
            )


def _keys(value: Any, path: str) -> Iterator[tuple[str, str, str]]:
    """Yields the place, the section and the key, also for the templates of any kind."""
    path = abridged(path, MAX_NAME_CHARACTERS)
    if isinstance(value, list):
        for at, each in enumerate(value):
            yield from _keys(each, f"{path}[{at}]")
    for field, each in value.items() if isinstance(value, dict) else ():
        below = f"{path}.{field}".lstrip(".")
        if field in OWN_KEYS and isinstance(each, dict):
            yield from ((below, field, key) for key in each)
        elif isinstance(each, dict | list):
            yield from _keys(each, below)
