"""Tells the pods that a change leaves pending from those that would be pending without it."""

from collections.abc import Callable

from berth.model.pod import Pod
from berth.offline.load import LoadedCluster
from berth.offline.simulation import Simulation


def newly_pending(simulation: Simulation, tick: Callable[[], None]) -> set[str]:
    """Returns their names. The cluster is simulated again without the change only if need be."""
    loaded = simulation.loaded
    pending = [pod for pod, _ in simulation.pending()]
    has_changes = simulation.drained or loaded.options.add_nodes or loaded.inventory.has_changes()
    if not pending or not has_changes:
        return set()
    drained = set(map(str, simulation.drained))
    new = {str(p) for p in pending if p.uid in loaded.pods.brought or str(p) in drained}
    unsure = {str(p) for p in pending if not _has_waited(p, loaded)} - new
    if not unsure:
        return new
    options = loaded.options._replace(add_nodes=(), needs_nodes=False)
    before = Simulation(LoadedCluster(loaded.inventory.without_changes(), options, tick), tick)
    before.run()
    return new | (unsure - {str(pod) for pod, _ in before.pending()})


def _has_waited(pod: Pod, loaded: LoadedCluster) -> bool:
    """Whether its scheduler has already found no node for it, or it is an unchanged CronJob's."""
    stored = loaded.inventory.stored_pods.get((pod.namespace, pod.name))
    mark = stored.scheduled_condition if stored and stored.uid == pod.uid else None
    return bool(mark and mark.status == "False") or pod.uid in loaded.pods.recurring
