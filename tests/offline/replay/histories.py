"""Histories in few words. Times are seconds from their start."""

import json

from berth.model.quantity import seconds_of, timestamp_of
from berth.offline.input.recording import GONE_AT, SEEN_AT, Mark, event, stamped
from berth.sandbox.objects import GPU
from tests.builders import pod
from tests.commands import answer

START = seconds_of("2026-01-01T00:00:00Z")
HOUR = 3600


def at(seconds):
    return timestamp_of(START + seconds)


def ran(name, created, length=None, *, started=None, meta=None, **fields):
    """A job's pod, in the namespace that its first letter names. It may not have ended."""
    started = created if started is None else started
    status = {"phase": "Running", "startTime": at(started)}
    if length is not None:
        state = {"terminated": {"finishedAt": at(started + length)}}
        status |= {"phase": "Succeeded", "containerStatuses": [{"name": "main", "state": state}]}
    own = {"namespace": name[0], "uid": name, "creationTimestamp": at(created), **(meta or {})}
    usual = {"gpu": 1, "restartPolicy": "Never", "nodeName": "n", "status": status}
    return pod(name, meta=own, **usual | fields)


def waited(name, created, **fields):
    return ran(name, created, nodeName="", status={"phase": "Pending"}, **fields)


def seen(time, manifest):
    return stamped(manifest, SEEN_AT, START + time)


def gone(time, manifest):
    return stamped(manifest, GONE_AT, START + time)


def mark(time, which=Mark.STARTED):
    return event(which, START + time)


def lines(manifests, separator=""):
    return "".join(f"{separator}{json.dumps(e, separators=(',', ':'))}\n" for e in manifests)


def replayed(folder, history, change=(), options=()):
    files = {"history.jsonl": history} | ({"change.yaml": change} if change else {})
    for name, manifests in files.items():
        (folder / name).write_text(lines(manifests, "---\n" * name.endswith("yaml")))
    return answer("replay", *(f"-f{folder / name}" for name in files), *options)


def teams(result):
    return {each["name"]: each for each in result["teams"]}


def gist(result):
    """By team: how many started, how many never did, the evictions, and the longest wait."""
    return {
        name: (each["started"], each["neverStarted"], each["evictions"], each["waitSeconds"]["max"])
        for name, each in teams(result).items()
    }


def gpu_hours(result):
    return {
        name: tuple(round(each[key].get(GPU, 0), 2) for key in ("hours", "lostHours"))
        for name, each in teams(result).items()
    }
