"""A cluster in which evicted pods come back, so that a loop shows."""

from collections import Counter

from berth.planner.queue.scheduling_queue import REFRESH_SECONDS
from tests.world import World


class Resubmitting(World):
    """Each victim comes back, as under a controller."""

    def evict(self, name):
        old = self.pods[name]
        spec = {k: v for k, v in old["spec"].items() if k != "nodeName"}
        again = old | {"metadata": old["metadata"] | {"name": f"{name}+"}, "spec": spec}
        again.pop("status", None)
        assert not name.endswith("+++"), "it is being evicted in a loop"
        self.remove(name).apply(again)

    def running(self):
        self.run()
        self.after(REFRESH_SECONDS).run()
        return Counter(pod.name.partition("-")[0] for pod in self.view.placed.values())


def started(*manifests):
    world = Resubmitting(*manifests)
    world.run()
    return world
