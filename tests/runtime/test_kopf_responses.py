"""What kopf is given of a list or a watch."""

import json
from types import SimpleNamespace

import pytest

from berth.model.kinds import POD_GROUPS, PODS
from berth.runtime.watch.kopf_responses import trim
from tests.builders import pod
from tests.generator import Generator


async def as_kopf_reads(kind, objects, change="ADDED"):
    """Returns the objects from a list, and the same from a watch that comes in small chunks."""
    watch = "".join(json.dumps({"type": change, "object": each}) + "\n" for each in objects)

    async def read():
        return json.dumps({"items": objects}).encode()

    async def iter_chunked(_):
        for start in range(0, len(watch), 999):
            yield watch[start : start + 999].encode()

    response = SimpleNamespace(read=read, content=SimpleNamespace(iter_chunked=iter_chunked))
    trim(response, kind)
    lines = b"".join([each async for each in response.content.iter_chunked(1)]).splitlines()
    events = list(map(json.loads, lines))
    assert {each["type"] for each in events} == {change}
    return (await response.json())["items"], [each["object"] for each in events]


@pytest.mark.parametrize("change", ["ADDED", "MODIFIED"])
async def test_a_trimmed_pod_means_what_the_whole_one_does(change):
    pods = [Generator(seed).pod("p") for seed in range(200)]
    for trimmed in await as_kopf_reads(PODS, pods, change):
        assert list(map(PODS.parse, trimmed)) == list(map(PODS.parse, pods))


async def test_of_a_pod_that_has_left_only_its_names_remain():
    names = {"name": "p", "namespace": "default", "uid": "u", "resourceVersion": "7"}
    _, (left,) = await as_kopf_reads(PODS, [pod("p", cpu=1, meta=names)], "DELETED")
    assert left == {"metadata": names, "spec": {"schedulerName": "berth"}}


@pytest.mark.parametrize(
    ("change", "found"),
    [
        ("ADDED", pod("p", priority="high")),
        ("BOOKMARK", {"metadata": {"resourceVersion": "7"}}),
        ("ERROR", {"metadata": {}, "code": 410}),
    ],
)
async def test_what_is_no_readable_pod_is_passed_on_whole(change, found):
    assert await as_kopf_reads(PODS, [found], change) == ([found], [found])


async def test_another_kind_keeps_all_but_its_deep_nesting():
    deep = json.loads("[" * 400 + "]" * 400)
    group = {"metadata": {"name": "g"}, "spec": {"minMember": 2}, "status": {"deep": deep}}
    _, (watched,) = await as_kopf_reads(POD_GROUPS, [group])
    assert watched["spec"] == group["spec"]
    assert len(json.dumps(watched["status"])) < len(json.dumps(deep))
