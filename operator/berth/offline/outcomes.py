"""What became of each pending pod, collected from the planner's decisions."""

from collections.abc import Iterator

from berth.model.pod import Pod
from berth.model.reasons import Reason
from berth.offline.load import LoadedCluster
from berth.planner.decisions import Decision, Fault, binds_of, wait_of
from berth.planner.diagnosis.diagnosis import GATED, UNTRIED, Diagnosis, stated


class Outcomes:
    """Every offline command runs the queue through this, so that all give the same causes."""

    def __init__(self, loaded: LoadedCluster) -> None:
        self._loaded = loaded
        self.by_uid: dict[str, tuple[Pod, Diagnosis]] = {}
        """Each pod that has had a decision, in the order of their first."""

    def run_queue(self, now: float) -> Iterator[Decision]:
        """Yields the decisions until nothing is worth trying."""
        while decision := self._loaded.decide(now):
            if isinstance(decision, Fault):
                self._loaded.record_fault(decision.pod, decision.error)
            elif wait := wait_of(decision):
                self.by_uid |= {pod.uid: (pod, wait.diagnosis) for pod in wait.pods_to_update}
            self.by_uid |= {each.pod.uid: (each.pod, _FITS) for each in binds_of(decision)}
            yield decision

    def of(self, pod: Pod) -> Diagnosis:
        found = self._loaded.faults.get(pod.uid) or self.by_uid.get(pod.uid)
        return GATED if pod.gated else found[1] if found else UNTRIED


_FITS = stated(Reason.WOULD_BE_PLACED, "it fits now")
