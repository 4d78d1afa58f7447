"""A world in which time passes: victims use up their grace periods, and replicas come back."""

from collections import Counter

from berth.model.quantity import seconds_of, timestamp_of
from tests.builders import owned_by, pod, status
from tests.queues import of
from tests.world import World

YEAR = 365 * 24 * 3600
START = 1_800_000_000


def replicas(name, count=1, *, kind="ReplicaSet", grace=30, **fields):
    """Pods of one controller, in the namespace that is named by the first letter of its name."""
    fields |= {"meta": owned_by(name, kind), "labels": {"app": name}}
    fields |= {"terminationGracePeriodSeconds": grace}
    return of(name[0], *(pod(f"{name}-{at}", **fields) for at in range(count)))


class Replicas(World):
    def __init__(self, *manifests, **options):
        super().__init__(**options)
        self.notices = []
        self.after(START).apply(*manifests).wait(0)

    def wait(self, seconds):
        until = self.now + seconds
        while True:
            self._obey()
            ends = [seconds_of(p.deletion_due) for p in self.view.placed.values() if p.deletion_due]
            if (due := min([*ends, max(self.scheduler.next_due(), self.now + 1)])) > until:
                return self.after(until - self.now)
            self.after(due - self.now)
            placed = list(self.view.placed.values())
            self.remove(*(p.name for p in placed if "" < p.deletion_due <= timestamp_of(self.now)))

    def add(self, *manifests, then_wait=0):
        made = {"creationTimestamp": timestamp_of(self.now)}
        self.apply(*(each | {"metadata": each["metadata"] | made} for each in manifests))
        return self.wait(then_wait)

    def terminate(self, name, grace=None):
        old = self.pods[name]
        grace = old["spec"].get("terminationGracePeriodSeconds", 30) if grace is None else grace
        due = {"deletionTimestamp": timestamp_of(self.now + grace)}
        return self.apply(old | {"metadata": old["metadata"] | due})

    @property
    def running(self):
        """How many pods of each workload have a node and are not leaving."""
        staying = (p for p in self.view.placed.values() if not p.terminating)
        return Counter(each.name.rpartition("-")[0] for each in staying)

    def _obey(self):
        while True:
            done = len(self.plans)
            self.settle()
            assert len(self.plans) < 50, "the evictions do not end"
            if not self.view.assumed and done == len(self.plans):
                return
            for name in sorted(self.view.assumed):
                self.apply(self.pods[name] | {"status": status(startTime=timestamp_of(self.now))})
            for each in (each for plan in self.plans[done:] for each in plan.evictions):
                old = self.pods[each.pod.name]
                self.terminate(each.pod.name, each.grace)
                if each.pod.controller and not each.pod.terminating:
                    spec = {k: v for k, v in old["spec"].items() if k != "nodeName"}
                    meta = old["metadata"] | {"name": f"{each.pod.name}+"}
                    meta["creationTimestamp"] = timestamp_of(self.now)
                    self.apply({**old, "metadata": meta, "spec": spec, "status": {}})

    def _tell(self, wait):
        super()._tell(wait)
        self.notices += [(each.pod.name, each.until - START) for each in wait.notices]
