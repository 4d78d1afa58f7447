"""Random histories of a cluster, for property tests."""

from hypothesis import strategies as st

from tests.builders import TERMINATING
from tests.generator import SPACES, Generator
from tests.world import placed

NODES = 6

seeds = st.integers(0, 2**32)
changes = st.tuples(
    st.sampled_from(["node"] * 2 + ["pod"] * 5 + ["namespace", "policy"]),
    st.integers(0, 11),
    st.sampled_from([True, True, True, False]),
    seeds,
)
histories = st.lists(changes, min_size=15, max_size=50)


class Churn:
    """Applies changes to a world, and remembers what exists."""

    def __init__(self, world, seed):
        self.world = world
        generator = Generator(seed, NODES)
        first = [*generator.surroundings(), *map(generator.node, generator.node_names[:3])]
        self.existing = {(each["kind"], each["metadata"]["name"]): each for each in first}
        world.apply(*first)

    def change(self, kind, slot, exists, seed):
        manifest = self._manifest(kind, slot, Generator(seed, NODES))
        key = (manifest["kind"], manifest["metadata"]["name"])
        if exists or kind == "namespace":
            self.existing[key] = manifest
            self.world.apply(manifest)
        elif key in self.existing:
            self.world.delete(self.existing.pop(key))

    @staticmethod
    def _manifest(kind, slot, generator):
        if kind == "node":
            return generator.node(generator.node_names[slot % NODES])
        if kind == "namespace":
            return generator.namespace(SPACES[slot % len(SPACES)])
        if kind == "policy":
            return generator.policy(f"policy-{slot % 2}")
        made = generator.pod(f"placed-{slot}")
        made["metadata"] |= TERMINATING if generator.chance(15) else {}
        return placed(made, generator.pick(generator.node_names))
