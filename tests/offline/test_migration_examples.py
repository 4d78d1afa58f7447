"""The manual's Queues for Kueue and Volcano say what the originals do, and behave so."""

import re

import yaml

from berth.sandbox.objects import GPU
from tests.builders import namespace, nodes, pods
from tests.checkout import ROOT
from tests.commands import answer
from tests.queues import of
from tests.resubmitting import started

PAGE = (ROOT / "docs/migrating.md").read_text()


def example(project):
    found = re.search(rf"```yaml {project}\n(.*?)```.*?```yaml\n(.*?)```", PAGE, re.DOTALL)
    theirs, ours = (list(yaml.safe_load_all(text)) for text in found.groups())
    checked = answer("validate", given=ours)
    assert (checked["errors"], checked["warnings"]) == ([], [])
    return {each["metadata"]["name"]: each["spec"] for each in theirs}, ours


def written(queues):
    """Returns each Queue's parent, guarantee and limit."""
    return {
        each["metadata"]["name"]: (
            each["spec"].get("parent"),
            *(each["spec"]["quotas"][0].get(k, {}).get(GPU) for k in ("guaranteed", "limit")),
        )
        for each in queues
        if each["kind"] == "Queue"
    }


def played(queues, *teams):
    """Each team in turn asks for all 32 GPUs. Returns what runs after each."""
    spaces = (namespace(team, team=team) for team in teams)
    world = started(*nodes(4, gpu=8, labels={"gpu-model": "h100"}), *spaces, *queues)
    return [world.apply(*of(k, *pods(k, 16, gpu=2))).running() for k in teams]


def test_kueue_s_cohort():
    theirs, ours = example("kueue")
    del theirs["h100"]
    quota = {k: v["resourceGroups"][0]["flavors"][0]["resources"][0] for k, v in theirs.items()}
    total, vision = sum(each["nominalQuota"] for each in quota.values()), quota["vision"]
    assert written(ours) == {
        "research": (None, total, total),
        "vision": ("research", 8, vision["nominalQuota"] + vision["borrowingLimit"]),
        "speech": (theirs["speech"]["cohortName"], quota["speech"]["nominalQuota"], None),
    }
    assert played(ours, "speech", "vision") == [{"speech": 12}, {"speech": 8, "vision": 4}]
    assert played(ours, "vision", "speech") == [{"vision": 6}, {"vision": 6, "speech": 6}]


def test_volcano_s_tree():
    theirs, ours = example("volcano")
    assert written(ours) == {
        name: (
            None if spec["parent"] == "root" else spec["parent"],
            spec["deserved"][GPU],
            spec.get("capability", {}).get(GPU),
        )
        for name, spec in theirs.items()
    }
    assert played(ours, "batch", "serving") == [{"batch": 12}, {"batch": 6, "serving": 6}]
    assert played(ours, "serving", "batch") == [{"serving": 6}, {"batch": 6, "serving": 6}]
