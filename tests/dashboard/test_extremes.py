"""No values that the API server accepts make `status` or one of the pages fail."""

import os

from aiohttp.test_utils import make_mocked_request
from hypothesis import given, settings
from hypothesis import strategies as st
from yarl import URL

from berth.cli.answers.status import as_text
from berth.dashboard.board import Board
from berth.dashboard.files import FileSource
from berth.dashboard.pages import Pages
from berth.offline.input.document import Document
from berth.offline.input.inventory import Inventory
from berth.overview.as_json import as_json
from berth.progress import Meter
from berth.sandbox.objects import GPU, pod_group, queue
from tests.builders import node, pod
from tests.commands import stored
from tests.planner import test_extremes as extremes


def board_of(manifests):
    inventory = Inventory("default")
    for each in manifests:
        inventory.take(Document(stored(each), "the test"))
    board = Board(FileSource(["-"], lambda _: inventory), None)
    board.load_now(Meter())
    return board


@settings(max_examples=extremes.EXAMPLES // 4)
@given(
    nodes=st.lists(extremes.NODES, min_size=2, max_size=3),
    pods=st.lists(extremes.PODS, min_size=3, max_size=7),
    group=extremes.GROUPS,
    shown=extremes.GROUP_STATUSES,
    guaranteed=st.sampled_from([0, 1, str(extremes.INT64)]),
)
async def test_everything_is_shown_and_a_plain_pod_is_among_the_waiting(
    nodes, pods, group, shown, guaranteed
):
    board = board_of(
        [
            *(node(f"n{at}", **each) for at, each in enumerate(nodes)),
            node("roomy", cpu=64, gpu=2),
            queue("default", {"guaranteed": {GPU: guaranteed}, "limit": {"memory": guaranteed}}),
            pod_group("g", **group) | {"status": shown},
            *(extremes.pod_of(f"p{at}", each) for at, each in enumerate(pods)),
            pod("plain"),
        ]
    )
    overview, pages = board.state.overview, Pages(board)
    assert "default/plain" in [each["name"] for each in as_json(overview)["waiting"]]
    assert max(map(len, as_text(overview, os.terminal_size((80, 24))).split("\n"))) < 100
    for pool in overview.pools:
        assert (min(pool.gpus) >= 0, pool.gpus.total) == (True, pool.allocatable.get(GPU, 0))

    async def page(handler, **query):
        response = await handler(make_mocked_request("GET", str(URL("/").with_query(query))))
        assert (response.status, len(response.body) < 2**19) == (200, True)

    await page(pages.overview)
    for name in board.state.node_map.nodes:
        await page(pages.node, name=name)
    for waiter in overview.waiting[:2]:
        await page(pages.explain, kind=waiter.kind, name=waiter.name)
    await page(pages.explain, kind="Queue", name="default")
