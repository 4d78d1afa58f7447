"""What `validate` and `simulate` make of trees of Queues, and of their past."""

import json

import pytest

from berth.sandbox.objects import GPU, queue
from tests.builders import node
from tests.commands import berth, bindings, simulated, stored
from tests.offline.replay.histories import ran, replayed
from tests.queues import parent, quota, team, work


def test_validate_names_each_fault_of_a_tree_and_doubts_what_may_be_elsewhere():
    cycle = parent("p", parent="q"), parent("q", parent="p")
    too_much = parent("research", quota(1)), queue("y", quota(4), parent="research")
    doubts = queue("x", parent="reserch"), parent("lonely")
    done = berth("validate", "-o", "json", given=[*cycle, *too_much, *doubts])
    errors, warnings = (
        [e["message"] for e in json.loads(done.stdout)[k]] for k in ("errors", "warnings")
    )
    assert done.exit_code == 1
    assert errors == [
        "spec.parent: its parents form a cycle: p -> q -> p",
        "spec.parent: its parents form a cycle: q -> p -> q",
        "the children of Queue research are guaranteed 4 nvidia.com/gpu in all, but it has only 1",
    ]
    assert warnings == [
        "spec.parent: Queue reserch is not in these files; did you mean research?",
        "it has no namespaceSelector, and no child in these files",
    ]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (queue("a", parent="reserch"), "reserch is not in the input; did you mean research?"),
        (queue("a", quota(5), parent="research"), f"5 {GPU} in all, but its limit is 4"),
        (parent("research", parent="a"), "its parents form a cycle"),
        (queue("a", quota(4), parent="research"), ""),
    ],
)
def test_a_change_that_breaks_the_tree_is_a_warning(tmp_path, change, words):
    tree = parent("research", quota(limit=4)), *team("a", parent="research")
    cluster = [stored(each) for each in (node("n", gpu=8), *tree, queue("z", parent="gone"))]
    for each in cluster:
        del each["metadata"]["namespace"]
    history = [*cluster, ran("a", 0, 60, gpu=1)]
    for result in (simulated(*cluster, change), replayed(tmp_path, history, [change])):
        said = "".join(result["warnings"])
        assert words in said and bool(said) == bool(words)
        assert any("Queue gone is not in the input" in each for each in result["notes"])


def test_a_queue_that_is_edited_in_a_simulation_keeps_its_past():
    spent = queue("a", quota(0)) | {"status": {"recentShare": "0.9"}}
    cluster = [stored(each) for each in (node("n", gpu=8), team("a")[0], spent, *team("b"))]
    for each in cluster:
        del each["metadata"]["namespace"]
    waiters = map(stored, [*work("a", 1, gpu=8), *work("b", 1, gpu=8)])
    edited = queue("a", quota(0), minRunSeconds=3)
    assert bindings(simulated(*cluster, *waiters, edited)) == {"b/b-0": "n"}
