import asyncio
import gc
import json
import re
import signal
import socket
import sys
from functools import partial
from weakref import WeakSet

import pytest

from berth.overview import survey
from berth.sandbox.objects import queue
from tests.builders import deferred, node, nodes, pod
from tests.commands import berth
from tests.dashboard.served import dashboard_of, fetch, save, words_at
from tests.e2e.stage import eventually
from tests.overview.clusters import busy_cluster, made, running


@pytest.fixture(scope="module")
async def url(tmp_path_factory):
    path = tmp_path_factory.mktemp("dashboard") / "cluster.json"
    save(path, [*busy_cluster(), *(made(11, pod(f"p{i:02}", cpu=99)) for i in range(45))])
    async with dashboard_of(path) as url:
        yield url


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("localhost:8090", 200),
        ("LOCALHOST", 200),
        ("127.0.0.1:1", 200),
        ("[::1]:8090", 200),
        ("example.com", 403),
        ("localhost.example.com:8090", 403),
        ("127.0.0.1.example.com", 403),
        ("192.0.2.1", 403),
        ("[", 403),
    ],
)
async def test_on_loopback_it_answers_only_to_a_loopback_host(url, host, expected):
    for path in ("/", "/node?name=gpu-1", "/static/page.js"):
        assert (await fetch(url + path, headers={"Host": host}))[0] == expected


@pytest.mark.parametrize(
    ("method", "path", "expected"),
    [
        ("POST", "/", 405),
        ("DELETE", "/node?name=gpu-1", 405),
        ("GET", "/node?name=gpu", 404),
        ("GET", "/budget?name=default/none", 404),
        ("GET", "/nodes?find=%00%ff", 200),
        ("GET", "/pods?page=0&q=%ff", 200),
        ("GET", "/explain?kind=Pod&name=default/none", 404),
        ("GET", "/explain?kind=Queue", 404),
        ("GET", "/explain?kind=Secret&name=a/b", 400),
        ("GET", "/?page=-1&q=%00%ff", 200),
        ("GET", "/?page=" + "9" * 5000, 200),
    ],
    ids=lambda value: str(value)[:40],
)
async def test_it_only_reads_and_takes_odd_requests(url, method, path, expected):
    assert (await fetch(url + path, method))[0] == expected


async def test_the_waiting_list_comes_in_pages_and_is_searched_whole(url):
    assert "default/p44" not in await words_at(url)
    assert "default/p44" in await words_at(url, page=3)
    assert "47 default/p44" in await words_at(url, q="INSUFFICIENT p44")
    assert "1 vision/train gang of 2" in await words_at(url, q="train-1")
    assert "No waiter matches" in await words_at(url, q="nobody")


async def test_each_question_gets_what_explain_says_however_often_it_is_asked(url):
    for _ in range(2):
        giant = await words_at(f"{url}/explain", kind="Pod", name="default/giant")
        assert "The nearest, gpu-3, is short of 48 cpu." in giant
        train = await words_at(f"{url}/explain", kind="PodGroup", name="vision/train")
        assert "lower minMember to 1" in train
    assert "Weighted scores" in await words_at(f"{url}/explain", kind="Pod", name="speech/tune")
    assert "It uses 5 gpu" in await words_at(f"{url}/explain", kind="Queue", name="speech")


async def test_details_come_from_the_planner_that_is_loaded(url, monkeypatch):
    await words_at(url)
    monkeypatch.delattr("berth.offline.load.LoadedCluster.__init__")
    monkeypatch.delattr("berth.planner.scheduler.Scheduler.decide")
    assert "short of 83 cpu" in await words_at(f"{url}/explain", kind="Pod", name="default/p07")


async def test_nodes_and_pods_are_found_by_a_part_of_their_name_or_their_state(url):
    assert re.findall(r"\w+-\d", await words_at(f"{url}/nodes", find="CPU-"))[-2:] == [
        "cpu-2",
        "cpu-1",
    ]
    assert "Node in pool gpu gpu-3" in await words_at(f"{url}/nodes", find="gpu-3")
    cordoned = await words_at(f"{url}/nodes", q="cordoned")
    assert ("cpu-2" in cordoned, "cpu-1" in cordoned) == (True, False)
    on_one = await words_at(f"{url}/pods", q="gpu-2")
    assert ("speech/serve" in on_one, "speech/tune" in on_one) == (True, False)


async def test_a_parent_s_limit_leads_to_the_pods_of_all_its_children_on_its_nodes(tmp_path):
    top = queue("top", {"nodeLabels": {"pool": "a"}, "limit": {"cpu": 2}})
    cluster = [node("a", labels={"pool": "a"}), node("b"), top]
    cluster += [queue(name, parent="top") for name in ("red", "blue")]
    cluster += [running("on-a", "a", "blue", cpu=2), running("on-b", "b", "blue", cpu=2)]
    cluster += [made(1, pod("p", cpu=1, nodeSelector={"pool": "a"}), "red")]
    save(tmp_path / "a.json", [*cluster, running("no-cpu", "a", "red", memory="1Gi")])
    async with dashboard_of(tmp_path) as url:
        waiter = await words_at(f"{url}/explain", kind="Pod", name="red/p")
        assert "Pods that use the quota 1 blue/on-a" in waiter
        parent = await words_at(f"{url}/explain", kind="Queue", name="top")
        for words in ("Queues below it 2", "Who waits 1 red/p", "Its pods 3"):
            assert words in parent


async def test_a_deferred_resize_waits_on_a_node_that_is_not_overcommitted(tmp_path):
    grows = made(0, deferred(pod("grows", cpu=3, nodeName="n"), cpu=1))
    save(tmp_path / "a.json", [node("n", cpu=4), grows, running("other", "n", cpu=2)])
    async with dashboard_of(tmp_path) as url:
        page = await words_at(url)
        assert "default/grows resize 2s ResizeDeferred 2 cpu more on n" in page
        assert "overcommitted" not in page
        details = await words_at(f"{url}/explain", kind="Pod", name="default/grows")
        assert "waits to grow on n" in details
        assert "default/grows resize deferred" in await words_at(f"{url}/node", name="n")


async def test_a_folder_is_followed_and_a_broken_file_leaves_the_last_state(tmp_path):
    save(tmp_path / "a.json", nodes(2))
    async with dashboard_of(tmp_path) as url:
        assert "Nothing waits" in await words_at(url)
        # Written in place, it could be read while it is still empty, which is no error.
        (tmp_path / ".draft").write_text("apiVersion: v1\nkind: Node\nmetadata: {name: [")
        (tmp_path / ".draft").rename(tmp_path / "b.yaml")
        broken = await eventually(lambda: words_at(url), lambda text: "b.yaml" in text)
        assert "This is the last known state. Pods waiting 0 Nodes 2" in broken
        save(tmp_path / "b.yaml", [node("third")])
        assert "last known" not in await eventually(lambda: words_at(url), lambda t: "Nodes 3" in t)


async def test_the_planner_of_an_old_state_is_freed(tmp_path, monkeypatch):
    planners = WeakSet()

    def load(*arguments):
        planners.add((loaded := survey.load(*arguments)).cluster)
        return loaded

    monkeypatch.setattr("berth.dashboard.board.load", load)
    save(tmp_path / "a.json", nodes(2))
    async with dashboard_of(tmp_path) as url:
        thresholds = gc.get_threshold()
        gc.set_threshold(0)  # Only the dashboard's own collections then free anything.
        try:
            for count in (3, 4, 5):
                save(tmp_path / "a.json", nodes(count))
                await eventually(partial(words_at, url), re.compile(f"Nodes {count}").search)
            # A request that was under way may have kept the last but one.
            await eventually(lambda: len(planners) <= 2)
        finally:
            gc.set_threshold(*thresholds)


async def test_a_source_that_fails_does_not_pass_for_current(tmp_path, monkeypatch):
    async def fail(_):
        raise KeyError

    monkeypatch.setattr("berth.dashboard.files.FileSource.run", fail)
    save(tmp_path / "a.json", nodes(2))
    async with dashboard_of(tmp_path) as url:
        await eventually(lambda: words_at(url), lambda text: "restart berth dashboard" in text)


async def test_the_command_prints_its_address_first_and_ends_at_ctrl_c():
    command = sys.executable, "-m", "berth", "dashboard", "-f-", "--listen=127.0.0.1:0"
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, stderr=pipe)
    try:
        child.stdin.write(json.dumps(node("only")).encode())
        child.stdin.close()
        url = (await child.stdout.readline()).decode().split()[-1]
        assert "only cpu 0%" in await words_at(url)
    finally:
        child.send_signal(signal.SIGINT)
    assert (await child.stderr.read(), await child.wait()) == (b"", 0)


def test_what_keeps_it_from_starting_is_one_line_and_exit_code_2(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"--listen=127.0.0.1:{taken.getsockname()[1]}"
        for options, given, words in [
            ([], [node("n")], "pass another --listen"),
            ([], [pod("p")], "no Nodes"),
            (["--listen=127.0.0.1:0", f"-f{tmp_path / 'none'}"], None, "none"),
            ([f"--kubeconfig={tmp_path / 'none'}"], None, "no kubeconfig at"),
        ]:
            done = berth("dashboard", listen, *options, given=given)
            assert (done.exit_code, done.stdout, words in done.stderr) == (2, "", True)


def test_a_mistake_that_is_found_after_the_address_still_ends_the_command(tmp_path, monkeypatch):
    monkeypatch.setattr("berth.cli.dashboard._FIRST_STATE_SECONDS", 0)
    save(tmp_path / "a.json", [pod("p")])
    done = berth("dashboard", "--listen=127.0.0.1:0", f"-f{tmp_path}")
    assert done.stdout.startswith("The dashboard is at http://127.0.0.1:")
    assert (done.exit_code, "no Nodes" in done.stderr) == (2, True)
