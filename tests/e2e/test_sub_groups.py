from tests.builders import node
from tests.checkout import MANIFESTS
from tests.e2e.stage import eventually

RACK, BLOCK = "example.com/rack", "example.com/block"


def rack(name, size):
    labels = {RACK: name, BLOCK: name[0]}
    return [node(f"{name}-{index}", gpu=8, labels=labels) for index in range(size)]


async def test_the_example_waits_for_two_racks_in_one_block_across_a_restart(stage):
    await stage.create(*rack("a1", 3), *rack("a2", 1), *rack("b1", 2))
    await stage.start()
    await stage.kubectl("apply", f"--filename={MANIFESTS / 'examples' / 'sub-groups.yaml'}")

    async def nodes_by_rank():
        return {name[: name.rindex("-")]: on for name, on in (await stage.bound()).items()}

    async def message():
        conditions = await stage.status("PodGroup", "llm", "conditions")
        return str(conditions)

    await eventually(message, lambda said: f"outside the {RACK} domain of sub-group" in said)
    assert await stage.bound() == {}

    stage.stop_operators()
    await stage.create(*rack("b2", 2))
    await stage.start()
    found = await eventually(nodes_by_rank, lambda found: len(found) == 4)
    assert found == {
        "decode-0": "b1-0",
        "decode-1": "b1-1",
        "prefill-0": "b2-0",
        "prefill-1": "b2-1",
    }
