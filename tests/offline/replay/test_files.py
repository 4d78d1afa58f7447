"""The forms that a history's file can have, and the forms of the answer."""

import gc
import gzip
import json
import re
import sys
from contextlib import closing
from functools import lru_cache
from itertools import count

import pytest
import yaml

from berth.model.gangs.membership import GANG
from berth.offline.history import streams
from berth.offline.history.index import History
from berth.offline.history.reading import Reader
from berth.offline.input.recording import Mark
from berth.offline.replay.player import Player, Settings
from berth.offline.replay.scenario import Scenario
from berth.sandbox.objects import queue
from tests.builders import node, owned_by, pod
from tests.checkout import MANIFESTS, ROOT
from tests.commands import answer, berth, stored
from tests.offline.replay.histories import (
    START,
    at,
    gist,
    gone,
    lines,
    mark,
    ran,
    replayed,
    seen,
    waited,
)
from tests.queues import quota

HISTORY = [node("n", gpu=1), *(ran(f"a{i}", i, 100) for i in range(3))]
LISTED = {"apiVersion": "v1", "items": HISTORY[::-1], "kind": "List"}
RECORDING = [mark(0), seen(0, HISTORY[0]), *(seen(100 + i, e) for i, e in enumerate(HISTORY[1:]))]
FORMS = {
    "a list": json.dumps(LISTED, indent=4).encode(),
    "a list on one line": json.dumps(LISTED).encode(),
    "an array": json.dumps(HISTORY).encode(),
    "a list in YAML": yaml.safe_dump(LISTED).encode(),
    "as kubectl prints YAML": yaml.safe_dump(json.loads(json.dumps(LISTED))).encode(),
    "documents": yaml.safe_dump_all(HISTORY).encode(),
    "lines": lines(HISTORY).encode(),
    "a recording": lines(RECORDING, "---\n").encode(),
    "from PowerShell": lines(RECORDING).replace("\n", "\r\n").encode("utf-16"),
}


@pytest.fixture
def small_window(monkeypatch):
    monkeypatch.setattr(streams, "_CHUNK", 64)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_the_same_from_a_file_a_pipe_and_gzip(tmp_path, small_window, form):
    (tmp_path / "plain").write_bytes(FORMS[form])
    (tmp_path / "h.gz").write_bytes(packed := gzip.compress(FORMS[form]))
    results = [answer("replay", "-f", each) for each in (tmp_path / "plain", tmp_path)]
    results += [answer("replay", given=each) for each in (FORMS[form], packed)]
    assert [(gist(e), e["warnings"]) for e in results] == [({"a": (3, 0, 0, 198)}, [])] * 4


@pytest.mark.parametrize("separator", ["", "---\n"])
def test_a_recording_that_is_cut_off_reads_up_to_there(separator):
    whole, last = lines(RECORDING[:-1], separator), lines(RECORDING[-1:], separator)
    for length in (1, 2, 5, 6, *range(7, len(last) - 2, 61), len(last) - 2):
        result = answer("replay", given=whole + last[:length])
        assert gist(result) == {"a": (2, 0, 0, 99)}
        assert ["is cut off" in each for each in result["warnings"]] == [True]


def test_gzip_that_is_cut_off_reads_up_to_there():
    result = answer("replay", given=gzip.compress(lines(RECORDING).encode())[:-8])
    assert gist(result) == {"a": (3, 0, 0, 198)}
    assert "is cut off" in result["warnings"][0]


@pytest.mark.parametrize("separator", ["", "---\n"])
def test_a_recorder_that_was_killed_and_started_again_leaves_a_gap(separator):
    first = [mark(0), seen(0, node("n", gpu=1)), seen(10, ran("a", 10)), seen(20, ran("c", 20))]
    second = [mark(3610), seen(3610, node("n", gpu=1)), seen(3800, ran("b", 3700, 100))]
    result = answer("replay", given=lines(first, separator)[:-40] + lines(second, separator))
    assert gist(result) == {"a": (1, 0, 0, 0), "b": (1, 0, 0, 0)}
    assert "1 gap(s) of 3,600 s" in result["warnings"][1]


def test_a_lost_connection_is_a_warning(tmp_path):
    history = [*RECORDING, mark(200, Mark.INTERRUPTED), mark(245, Mark.RESUMED)]
    (warning,) = replayed(tmp_path, history)["warnings"]
    assert "1 gap(s) of 45 s in all, the longest from 2026-01-01T00:03:20Z" in warning


def test_stored_nodes_in_a_file_of_their_own_are_history_and_a_copy_is_a_change(tmp_path):
    files = {"nodes": [stored(node("n", gpu=1))], "pods": HISTORY[1:]}
    for name, manifests in (files | {"z-copy": [stored(node("n", gpu=3))]}).items():
        (tmp_path / f"{name}.json").write_text(json.dumps(manifests))
    result = answer("replay", "-f", tmp_path)
    assert (gist(result["before"])["a"][3], gist(result)["a"][3]) == (198, 0)


def test_simulate_takes_a_recording_as_the_cluster_at_its_end():
    pods = [stored(waited(name, 0)) for name in ("a", "b")]
    history = [mark(0), *(seen(0, e) for e in [stored(node("n", gpu=1)), *pods]), gone(5, pods[0])]
    result = answer("simulate", given=lines(history))
    assert (result["bindings"], result["pending"]) == ([{"pod": "b/b", "node": "n"}], [])


def test_a_tenant_can_neither_hide_a_pod_nor_stretch_the_history(tmp_path):
    year = 365 * 86400
    stopping = {"deletionTimestamp": at(year + 50), "deletionGracePeriodSeconds": year}
    pods = [gone(year, ran("a", 0, 100, priority=0)), ran("b", 0, meta=stopping, priority=0)]
    for each in pods:
        each["metadata"]["resourceVersion"] = "7"
    assert replayed(tmp_path, [node("n", gpu=2), *pods])["to"] == at(100)
    hiding = gone(0, pods[1])
    assert answer("simulate", given=[node("n", gpu=1), hiding, pod("p", gpu=1)])["bindings"] == []


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("", "standard input is empty"),
        (lines(HISTORY[:1]), "has no Pods with a creationTimestamp"),
        (lines(HISTORY[1:]), "has no Nodes"),
        (lines(HISTORY[:2]) + '{"kind": oops}\n' + lines(HISTORY), "line 3: not valid JSON"),
        (lines(HISTORY) + "---\na: b\n c: d\n", "line 7: not valid YAML"),
        (lines(HISTORY).replace("2026-01-01T00:00:02Z", "noon"), "'noon' is not a time"),
        (lines([HISTORY[0], ran("a", 0, -60)]), "finishedAt: is before status.startTime"),
        (lines([HISTORY[0], ran("a", 0, 60, cpu="lots")]), "'lots' is not a quantity"),
        (lines([*HISTORY, queue("q", quota(1), weight="x")]), "spec.weight"),
        (lines(HISTORY)[:-2] + ",}\n", "line 4: not valid JSON"),
        (lines([HISTORY[0], HISTORY[1] | {"kind": "pod"}]), "did you mean Pod"),
        ("apiVersion: v1\nitems:\n- apiVersion: v1\n  kind: Node\n- a: b\n c", "line 6: not valid"),
        (b"\x1f\x8b" + bytes(range(99)), "gzip data is damaged"),
        (bytes(range(128, 255)), "not text in UTF-8"),
        ('{"apiVersion": "v1", "kind": "Po', "cut off before its first manifest"),
    ],
    ids=lambda each: str(each)[-20:],
)
def test_bad_input_exits_with_one_line(given, cause):
    done = berth("replay", given=given)
    assert (done.exit_code, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr


def test_a_log_that_cannot_be_written_is_bad_input(tmp_path):
    done = berth("replay", "--log", str(tmp_path / "absent" / "log"), given=lines(HISTORY))
    assert (done.exit_code, done.stderr.count("\n"), "--log" in done.stderr) == (2, 1, True)


def test_the_other_commands_name_a_compressed_recording():
    done = berth("status", given=gzip.compress(lines(HISTORY).encode()))
    assert (done.exit_code, "is compressed" in done.stderr) == (2, True)


def test_memory_does_not_follow_the_length_of_the_history(tmp_path):
    def job(number):
        meta = owned_by(f"job-{number}", "Job") | {"annotations": {GANG: "true"}}
        return [ran(f"a{number}-{at}", 100 * number, 150, meta=meta) for at in range(2)]

    def measure():
        if next(arrivals) % 250 == 0:
            for cache in (each for each in gc.get_objects() if isinstance(each, bounded_cache)):
                cache.cache_clear()
            gc.collect()
            blocks.append(sys.getallocatedblocks())

    blocks, arrivals, bounded_cache = [], count(1), type(lru_cache(str))
    manifests = [
        node("n", gpu=4),
        queue("a"),
        *(each for number in range(250) for each in job(number)),
    ]
    (path := tmp_path / "h.jsonl").write_text(lines(manifests))
    with closing(History()) as history:
        Reader(history, ()).read([str(path)], lambda: None)
        Player(history, Scenario(history), Settings(START)).play(measure)
    assert blocks[1] - blocks[0] < 4 * 250  # The charts fill up, and a pod takes dozens.


def test_the_manual_shows_what_its_examples_print(monkeypatch):
    monkeypatch.chdir(ROOT)
    page = (ROOT / "docs/replay.md").read_text()
    examples = re.findall(r"^\$ berth (replay .*)\n((?:(?!```).*\n)+)", page, re.MULTILINE)
    assert len(examples) == 2
    for command, shown in examples:
        assert berth(*command.split()).stdout == shown


def test_the_page_needs_nothing_else_and_keeps_text_text(tmp_path):
    (tmp_path / "<b>.jsonl").write_text(lines(HISTORY))
    page = berth("replay", "-ohtml", "-f", tmp_path / "<b>.jsonl").stdout
    assert "&lt;b&gt;.jsonl" in page
    assert not re.search(r"<script|<link|src=|href=|url\(|@import|https?:", page)
    example = [f"-f{MANIFESTS / 'history' / name}" for name in ("two-days.json", "queues.yaml")]
    page = berth("replay", "-ohtml", *example).stdout
    assert page.count("<figure>") == 2 * (3 + 1)
    assert page == berth("replay", "-ohtml", *example).stdout
