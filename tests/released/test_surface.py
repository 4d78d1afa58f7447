"""What worked with a release still works. Each release wrote its own record; never edit one."""

import json

import pytest
import yaml

from berth.model.kinds import OURS, kind_of
from berth.model.schemas import crds
from berth.model.snapshot import reduced
from berth.sandbox.objects import policy
from tests.builders import node, pod
from tests.commands import answer, berth, bindings, pending, simulated
from tests.e2e.tools import CHART
from tests.plugins import installed_as_my_rules
from tests.released import surface
from tests.released.surface import RELEASES, each_release, fields, recorded, stored_by

ANSWERS = {
    release: [json.loads(line) for line in (release / "answers.jsonl").read_text().splitlines()]
    for release in RELEASES
}
ENTRY_POINTS = "[berth.filters]\nown = my_rules:certified\n[berth.scores]\nown = my_rules:cheap\n"


@each_release
@pytest.mark.parametrize(
    ("record", "describe"),
    [
        ("commands.txt", surface.commands),
        ("custom-resources.txt", surface.custom_resources),
    ],
)
def test_nothing_is_taken_away(release, record, describe):
    assert sorted(recorded(release, record) - set(describe())) == []


@each_release
def test_the_chart_keeps_its_values(release):
    then, now = (yaml.safe_load((at / "values.yaml").read_text()) for at in (release, CHART))
    assert sorted(set(fields(then)) - set(fields(now))) == []


@pytest.mark.parametrize(
    ("release", "then"),
    [
        pytest.param(release, then, id=f"{release.name} {then['command']}")
        for release in RELEASES
        for then in ANSWERS[release]
    ],
)
def test_an_answer_keeps_its_fields_and_its_exit_code(release, then, monkeypatch):
    monkeypatch.chdir(release)
    now = berth(*then["command"].split(), "-o", "json")
    assert now.exit_code == then["exit"]
    assert sorted(set(fields(then["answer"])) - set(fields(json.loads(now.stdout)))) == []


@each_release
@pytest.mark.parametrize("name", ["snapshot.yaml", "snapshot.json"])
def test_a_snapshot_opens_whole(release, name):
    then, now = ANSWERS[release][0]["answer"], answer("simulate", "-f", release / name)
    assert now["passedOver"] == {}
    assert pending(now).keys() == pending(then).keys()
    assert [pool["before"] for pool in now["pools"]] == [pool["before"] for pool in then["pools"]]
    assert "in their workload's cooldown" in now["blocked"][0]["message"]


@each_release
def test_a_new_snapshot_keeps_every_field_that_the_old_one_kept(release):
    objects = json.loads((release / "snapshot.json").read_text())["items"]
    assert [reduced(each, kind_of(each).kept) for each in objects] == objects


@each_release
def test_stored_objects_are_read_with_their_status(release):
    ours = crds.SchedulingPolicy, crds.PodGroup, crds.Queue, crds.NodeLoad
    models = {each.__name__: each for each in ours}
    for stored in (each for each in stored_by(release) if kind_of(each) in OURS):
        content = {k: v for k, v in stored.items() if k not in ("apiVersion", "kind", "metadata")}
        read = models[stored["kind"]].model_validate(content)
        assert read.model_dump(by_alias=True, exclude_unset=True) == content


@each_release
def test_a_plugin_still_filters_and_scores(release, tmp_path):
    nodes = [
        node("dear", cpu=8, labels={"certified": "yes", "price": "9"}),
        node("cheap", cpu=4, labels={"certified": "yes", "price": "2"}),
        node("tight", cpu=1, labels={"certified": "yes", "price": "0"}),
        node("uncertified", cpu=8, labels={"price": "0"}),
    ]
    pods = [pod("p", cpu=1, labels={"needs": "yes"}), pod("q", cpu=1, labels={"needs": "more"})]
    with installed_as_my_rules(tmp_path, (release / "plugin.py").read_text(), ENTRY_POINTS):
        result = simulated(*nodes, *pods, policy("own", plugins=[{"name": "own"}]))
    assert bindings(result) == {"p": "cheap"}
    assert "4 node(s) were not certified" in pending(result)["q"]
