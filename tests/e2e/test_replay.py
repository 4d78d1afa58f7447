"""A recording of the real control plane, and whether its replay tells the truth.

The comparison goes by the clock and needs an idle machine, so `make soak` runs it, and CI does not.
BERTH_REPLAY_PACE stretches its story: at 12 it takes over three minutes.
"""

import asyncio
import json
import os
import signal
import sys
import time
from contextlib import asynccontextmanager

import pytest

from berth.kube import timestamps
from berth.kube.client import MERGE_PATCH
from berth.kube.informer import Informer
from berth.model import wire
from berth.model.kinds import PODS
from berth.model.quantity import seconds_of
from berth.offline.input.recording import GONE_AT, Mark
from berth.sandbox.objects import queue
from tests.builders import node, nodes, pod
from tests.commands import answer
from tests.e2e.stage import eventually
from tests.jobs import job, needs_resumable_jobs
from tests.queues import of, quota

PACE = float(os.environ.get("BERTH_REPLAY_PACE", "0"))
# Each Job's namespace, name, size, arrival and length. Two nodes have two GPUs each. Red borrows
# all four, blue takes its share back twice, and a small Job passes the one that waits.
STORY = [
    ("red", "wide", 4, 0, 4),
    ("blue", "owed", 2, 2, 3),
    ("blue", "late", 1, 7, 3),
    ("red", "small", 1, 8.5, 3),
    ("red", "last", 3, 13, 1),
]


class Witness:
    """Ends each pod once it has run for its Job's length, and notes what happens by itself."""

    def __init__(self, api):
        self._api, self._made, self._bound, self._ending = api, {}, set(), []
        self.starts, self.evicted, self.waits, self.done = [], {}, {}, 0
        self.informer = Informer(api, PODS, wire.Pod, self._observe)

    def _observe(self, key, pod):
        if pod is None or key.namespace not in ("red", "blue"):
            return
        name, made = pod.metadata.labels["app"], self._made.setdefault(key.uid, time.time())
        if pod.spec.node_name and key.uid not in self._bound:
            self._bound.add(key.uid)
            self.starts.append(name)
            self.waits[key.namespace] = max(self.waits.get(key.namespace, 0), time.time() - made)
            self._ending.append(asyncio.create_task(self._end(key, name)))
        if pod.metadata.deletion_timestamp and pod.status.phase != "Succeeded":
            self.evicted[key.uid] = name

    async def _end(self, key, name):
        await asyncio.sleep(PACE * next(each[4] for each in STORY if each[1] == name))
        if key.uid not in self.evicted:
            state = {"terminated": {"exitCode": 0, "finishedAt": timestamps.now()}}
            container = {"name": "main", "image": "pause", "imageID": "", "state": state}
            container |= {"ready": False, "restartCount": 0}
            patch = {"status": {"phase": "Succeeded", "containerStatuses": [container]}}
            path = PODS.path(key.namespace, key.name, "status")
            await self._api.send("PATCH", path, patch, content_type=MERGE_PATCH)
            self.done += 1


@asynccontextmanager
async def recording(stage, path, *options):
    kubeconfig = stage.sandbox.write_kubeconfig("recorder", stage.sandbox.token, stage.server)
    command = "-m", "berth", "snapshot", "--follow", f"--kubeconfig={kubeconfig}", *options
    with path.open("wb") as out, path.with_suffix(".err").open("wb") as err:
        child = await asyncio.create_subprocess_exec(
            sys.executable, *command, stdout=out, stderr=err
        )
    try:
        await eventually(lambda: path.stat().st_size > 100)
        yield
        child.send_signal(signal.SIGINT)
        assert await child.wait() == 0
    finally:
        if child.returncode is None:
            child.kill()


@pytest.mark.skipif(not PACE, reason="set BERTH_REPLAY_PACE, on an idle machine")
async def test_an_unchanged_replay_agrees_with_what_happened(stage, tmp_path):
    await needs_resumable_jobs(stage)
    await stage.use_namespaces("red", "blue")
    await stage.create(*nodes(2, gpu=2), queue("red", quota(2)), queue("blue", quota(2)))
    await stage.start()
    witness, history, log = Witness(stage.api), tmp_path / "history.gz", tmp_path / "log"
    watching = asyncio.create_task(witness.informer.run())
    async with recording(stage, history, "--gzip"):
        began = time.monotonic()
        for space, name, size, arrival, _ in STORY:
            await asyncio.sleep(began + PACE * arrival - time.monotonic())
            await stage.create(*of(space, job(name, size, gpu=1)))
        total = sum(each[2] for each in STORY)
        await eventually(lambda: witness.done, total, patience=60 + 20 * PACE)
        await stage.catch_up()
    watching.cancel()

    result = answer("replay", "-f", history, f"--log={log}")
    events = [json.loads(each) for each in log.read_text().splitlines() if "berth-" not in each]

    def jobs_with(event):
        return [e["pod"].split("/")[1].split("-")[0] for e in events if e["event"] == event]

    assert jobs_with("Started") == witness.starts
    assert jobs_with("Evicted") == list(witness.evicted.values())
    assert "wide" in jobs_with("Evicted")
    waits = {e["name"]: e["waitSeconds"]["max"] for e in result["teams"] if e["kind"] == "Queue"}
    print(waits, witness.waits, seconds_of(result["to"]) - seconds_of(result["from"]))
    assert waits == pytest.approx(witness.waits, abs=2)


async def test_a_recording_outlasts_a_lost_connection_and_notes_the_gap(stage, proxy, tmp_path):
    history = tmp_path / "history.jsonl"
    await stage.create(node("n"), pod("before", nodeName="n"), pod("goes"))
    async with recording(stage, history, "--output=json"):
        await eventually(history.read_text, lambda text: "goes" in text)
        await eventually(lambda: proxy.is_watched("/api/v1/pods"))
        answers = proxy.hold("/api/v1/pods")
        await proxy.expire_watches()
        secretive = {"name": "main", "image": "pause", "env": [{"name": "K", "value": "hush"}]}
        await stage.create(pod("meanwhile", nodeName="n", containers=[secretive]))
        await stage.delete("Pod", "goes")
        answers.set()
        await eventually(history.read_text, lambda text: "meanwhile" in text and GONE_AT in text)
        await eventually(history.read_text, lambda text: Mark.RESUMED in text)

    assert "hush" not in history.read_text()
    manifests = list(map(json.loads, history.read_text().splitlines()))
    marks = [each["reason"] for each in manifests if each["kind"] == "Event"]
    assert marks == [Mark.STARTED, Mark.INTERRUPTED, Mark.RESUMED, Mark.STOPPED]
    assert sum(each["metadata"]["name"] == "before" for each in manifests) == 1
    assert "the recording has a gap" in history.with_suffix(".err").read_text()
    result = answer("replay", "-f", history)
    assert "The recording has 1 gap(s)" in result["warnings"][0]
    assert [each["started"] for each in result["teams"] if each["name"] == "default"] == [3]
