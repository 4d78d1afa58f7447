"""The bounds that HorizontalPodAutoscalers put on a workload's replicas."""

from typing import NamedTuple

import msgspec

from berth.model import kinds, wire
from berth.model.kinds import Kind
from berth.offline.input.inventory import Inventory, Name


class _Target(wire.Wire, frozen=True):
    kind: str = ""
    name: str = ""


class _Spec(wire.Wire, frozen=True):
    scale_target_ref: _Target = _Target()
    min_replicas: int = 1
    max_replicas: int | None = None
    scales_from_zero: bool = False
    """Only for one that stands for KEDA's ScaledObject."""


class _Autoscaler(wire.Wire, frozen=True):
    spec: _Spec = msgspec.field(default_factory=_Spec)


class Scaled(NamedTuple):
    replicas: int
    is_by_change: bool = False
    """Whether an autoscaler that the user brought has altered the number."""


class Autoscalers:
    def __init__(self, inventory: Inventory) -> None:
        self._by_target: dict[tuple[str, Name], list[tuple[_Spec, bool]]] = {}
        for (space, name), found in inventory.parsed(kinds.AUTOSCALERS, _Autoscaler):
            entry, target = (
                inventory.entries[kinds.AUTOSCALERS][space, name],
                found.spec.scale_target_ref,
            )
            key = target.kind, (space, target.name)
            self._by_target.setdefault(key, []).append((found.spec, entry.is_change))
            entries = (each for kind, each in inventory.entries.items() if kind.name == target.kind)
            if entry.is_change and not any(key[1] in each for each in entries):
                inventory.note(
                    f"{entry.document} scales {target.kind} {target.name}, which is not planned."
                )

    def scaled(self, kind: Kind, name: Name, replicas: int) -> Scaled:
        """An autoscaler leaves a workload alone that has been scaled to zero."""
        result = Scaled(replicas)
        for spec, is_change in self._by_target.get((kind.name, name), ()):
            if not (replicas or spec.scales_from_zero):
                continue
            bounded = max(
                min(result.replicas, spec.max_replicas or result.replicas), spec.min_replicas
            )
            if bounded != result.replicas:
                result = Scaled(bounded, is_change)
        return result
