"""The page in Chromium. A script error, or a request to anywhere else, fails any of these."""

import threading
from contextlib import AsyncExitStack

import pytest
from playwright.async_api import expect

from berth.cli.options import read_input
from berth.dashboard.board import Board
from berth.dashboard.files import FileSource
from berth.dashboard.server import serving
from berth.model.node import ZONE
from berth.sandbox.objects import GPU, policy, queue
from tests.builders import budget, node, nodes, owned_by, pod, taint
from tests.dashboard.browser import PATIENCE_MS, chromium, needs_chromium
from tests.dashboard.served import dashboard_of, save
from tests.overview.clusters import at, busy_cluster, made, move, running, waiting_gang, with_moves

pytestmark = needs_chromium


@pytest.fixture(scope="module")
async def browser():
    async with chromium() as browser:
        yield browser


@pytest.fixture
async def server():
    """Closing it stops the dashboard."""
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
async def show(browser, server, tmp_path):
    page, errors, requests, urls = await browser.new_page(), [], [], []
    page.set_default_timeout(PATIENCE_MS)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
    page.on("request", lambda request: requests.append(request.url))

    async def show(manifests):
        """Opens the page the first time, and only changes its file after that."""
        save(tmp_path / "cluster.json", manifests)
        if not urls:
            urls.append(await server.enter_async_context(dashboard_of(tmp_path / "cluster.json")))
            await page.goto(urls[0])
        return page

    yield show
    await page.close()
    assert errors + [each for each in requests if not each.startswith(f"{urls[0]}/")] == []


def colours(locator):
    return locator.evaluate_all("all => all.map(each => getComputedStyle(each).backgroundColor)")


async def test_the_map_has_each_gpu_by_pool_and_zone(show):
    page = await show(busy_cluster())
    await expect(page.locator(".pool h3")).to_have_text(["gpu", "other"])
    await expect(page.locator(".pool").first.locator("h4")).to_have_text(["a", "b"])
    for name, states in {
        "gpu-1": {"used": 3, "held": 5},
        "gpu-2": {"used": 2, "stranded": 6},
        "gpu-3": {"free": 2},
    }.items():
        tile = page.locator(".node", has_text=name)
        await expect(tile.locator(".gpu")).to_have_count(sum(states.values()))
        for state, count in states.items():
            await expect(tile.locator(f".gpu.{state}")).to_have_count(count)
    assert len(set(await colours(page.locator(".node .gpu")))) >= 3


async def test_it_is_coloured_by_use_or_by_team_in_light_or_dark(show):
    teams = running("a", "n", "vision", gpu=1), running("b", "n", "speech", gpu=1)
    page = await show([node("n", gpu=2), *teams])
    assert len(set(await colours(page.locator(".node .gpu")))) == 1
    await page.get_by_label("By team").check()
    assert len(set(await colours(page.locator(".node .gpu")))) == 2
    await expect(page.get_by_text("vision 1 GPU")).to_be_visible()
    light = await colours(page.locator("body"))
    await page.emulate_media(color_scheme="dark")
    assert await colours(page.locator("body")) != light


async def test_a_queue_s_bar_is_drawn_against_its_guarantee(show):
    bar = (await show(busy_cluster())).locator(".queue", has_text="speech").locator(".bar")
    own, borrowed, mark = [await bar.locator(k).bounding_box() for k in (".used", ".borrowed", "b")]
    assert borrowed["width"] / own["width"] == pytest.approx(3 / 2, rel=0.02)
    assert mark["x"] == pytest.approx(borrowed["x"], abs=2)


async def test_clicks_lead_to_explain_and_to_a_node_s_pods(show):
    page = await show(busy_cluster())
    drawer = page.locator("#drawer")
    await page.locator(".waiters").get_by_text("vision/train", exact=True).click()
    await expect(drawer).to_contain_text("lower minMember to 1")
    await drawer.get_by_role("link", name="gpu-1").first.click()
    await expect(drawer).to_contain_text("Room is held for")
    await drawer.get_by_role("link", name="speech/tune").click()
    await expect(drawer).to_contain_text("is placed")
    await page.keyboard.press("Escape")
    await expect(drawer).to_be_hidden()
    await page.locator(".node", has_text="gpu-2").click()
    await expect(drawer).to_contain_text("speech/serve")


async def test_it_stays_current_and_keeps_the_search_the_focus_and_the_colouring(show, server):
    page = await show(busy_cluster())
    search, names = page.get_by_label("Search the waiting list"), page.locator(".who a")
    await page.get_by_label("By team").check()
    await search.press_sequentially("giant")
    await expect(names).to_have_text(["default/giant"])
    await show([*busy_cluster(), node("new"), made(11, pod("giant-2", cpu=99))])
    await expect(names).to_have_text(["default/giant", "default/giant-2"])
    await expect(page.locator(".node")).to_have_count(6)
    await expect(search).to_be_focused()
    await expect(search).to_have_value("giant")
    await expect(page.get_by_label("By team")).to_be_checked()
    await server.aclose()
    await expect(page.get_by_role("alert")).to_contain_text("does not answer")
    await expect(page.locator(".node")).to_have_count(6)


async def test_names_that_hold_markup_stay_text(show):
    odd = """"'><img class=planted src=x onerror=alert(1)>&amp;#?"""
    labels = {"pool": odd, ZONE: odd, odd: odd}
    cluster = [
        node(odd, cpu=8, gpu=2, labels=labels, taints=[taint(odd, "PreferNoSchedule")]),
        queue("all", {"guaranteed": {"cpu": 1}}, namespaceSelector={}),
        running(f"placed{odd}", odd, odd, gpu=1),
        pod(f"waits{odd}", cpu=1, nodeSelector={odd: "other"}),
        with_moves(recent=[move(odd, to=odd, detail=odd, outcome="landed", time=at(0))]),
    ]
    page = await show(
        [made(0, each) if each["kind"] != "SchedulingPolicy" else each for each in cluster]
    )
    await expect(page.locator(".pool h3, .zone h4, .node .name")).to_have_text([odd] * 3)
    await page.get_by_label("Search the waiting list").fill(odd)
    await page.wait_for_url("**/?q=*")
    await page.reload()
    await expect(page.get_by_label("Search the waiting list")).to_have_value(odd)
    for link, kind, name in [
        (".who a", "Pod", f"default/waits{odd}"),
        (".queue a", "Queue", "all"),
        (".node", f"Node in pool {odd}", odd),
    ]:
        await page.locator(link).click()
        await expect(page.locator("#detail .kind, #detail h1")).to_have_text([kind, name])
        await expect(page.locator("#detail")).to_contain_text(odd)
        assert await page.locator(".planted").count() == 0
        await page.get_by_label("Close").click()


async def test_5000_nodes_fit_on_two_screens_and_each_can_be_found(show):
    page = await show([*nodes(4500, "cpu-"), *nodes(500, "gpu-", gpu=8, labels={"pool": "gpu"})])
    await page.set_viewport_size({"width": 1440, "height": 900})
    await expect(page.locator(".node")).to_have_count(5000)
    await expect(page.locator(".node .gpu.free")).to_have_count(4000)
    assert (await page.locator("#map").bounding_box())["height"] < 2 * 900
    await page.set_viewport_size({"width": 390, "height": 800})
    await page.locator("#jumps").get_by_text("Nodes").click()
    await expect(page.locator("#totals")).not_to_be_in_viewport()
    await page.locator(".node").last.scroll_into_view_if_needed()
    await page.locator("#jumps").get_by_text("Waiting").click()
    await expect(page.get_by_text("Nothing waits")).to_be_in_viewport()
    await page.get_by_label("Find a node").fill("cpu-4321")
    await page.keyboard.press("Enter")
    await expect(page.locator("#detail .kind, #detail h1")).to_have_text(
        ["Node in pool other", "cpu-4321"]
    )


def link(within, name):
    return within.get_by_role("link", name=name, exact=True).first


async def test_use_within_a_guarantee_on_one_pool_is_not_borrowed_on_all(show):
    quotas = {"nodeLabels": {"pool": "a"}, "guaranteed": {GPU: 16}}, {"limit": {GPU: 32}}
    machine = node("n", gpu=16, labels={"pool": "a"})
    page = await show([machine, queue("red", *quotas), running("p", "n", "red", gpu=4)])
    await expect(page.locator(".queue .bar .used")).to_have_count(2)
    await expect(page.locator(".queue .bar .borrowed")).to_have_count(0)


async def test_each_move_can_be_reached_and_its_node_is_not_taken_for_another(show):
    moves = [move(f"shop/p{at:02}", to="web-1") for at in range(18)]
    page = await show([node("web-10"), with_moves("Disabled", moves=moves)])
    card = page.locator("#moves")
    await expect(card.locator(".tag")).to_have_text(["dry run"] * 12)
    await link(card, "Next").click()
    await expect(card.locator("li")).to_have_count(6)
    await page.reload()
    await expect(card.locator("li").last).to_contain_text("shop/p17")
    await page.get_by_label("Search the moves").fill("P03")
    await expect(card.locator("li")).to_contain_text(["shop/p03"])
    await link(card, "web-1").click()
    await expect(page.locator("#detail")).to_contain_text("This node is gone")
    await link(page, "Look for nodes with a like name").click()
    await expect(page.locator("#detail .subject")).to_have_text(["web-10"])


async def test_two_clicks_lead_from_a_waiter_to_whoever_is_in_its_way(show):
    only = {"nodeSelector": {"kubernetes.io/hostname": "guarded"}}
    page = await show(
        [
            *busy_cluster(),
            *waiting_gang("limited", 2, 11, "speech", gpu=1),
            *waiting_gang("behind", 2, 11, "other", cpu=1, gpu=2),
            node("guarded", cpu=1),
            running("db", "guarded", cpu=1, labels={"app": "db"}),
            budget("db", 0),
            policy("strict", preemption={"disruptionBudgets": "Strict"}),
            made(11, pod("urgent", cpu=1, priority=9, **only)),
        ]
    )
    details = page.locator("#detail")
    for waiter, section, kind, name, words in [
        ("speech/limited", "way", "Queue", "speech", "speech/serve"),
        ("speech/limited", "quota", "Pod", "speech/tune", "is placed"),
        ("other/behind", "way", "PodGroup", "vision/train", "other/behind"),
        ("default/urgent", "way", "PodDisruptionBudget", "default/db", "allows 0 disruptions"),
    ]:
        await link(page.locator(".who"), waiter).click()
        await link(details.locator(f"[data-name={section}]"), name).click()
        await expect(details.locator(".kind, h1")).to_have_text([kind, name])
        await expect(details).to_contain_text(words)


async def test_a_full_node_that_is_cordoned_is_hatched_and_an_overcommitted_one_is_marked(show):
    full = [running(f"p{at}", name, gpu=8) for at, name in enumerate(["out", "in", "over", "over"])]
    ours = node("out", gpu=8, unschedulable=True), node("in", gpu=8), node("over", gpu=8)
    page = await show([*nodes(50), *ours, *full])
    # The three are alike but for their state, so only that can tell their pictures apart.
    tiles = [page.locator(f".node[href$='={name}']") for name in ("out", "in", "over")]
    hatching = "each => getComputedStyle(each, '::after').backgroundImage.includes('repeating')"
    assert [await each.evaluate(hatching) for each in tiles] == [True, False, False]
    assert await tiles[0].screenshot() != await tiles[1].screenshot()
    await expect(tiles[2]).not_to_have_css("box-shadow", "none")
    await expect(page.locator("#totals")).to_contain_text("32 of 24 0 free, 8 overcommitted")
    await link(page.locator("#problems"), "Show the node").click()
    await expect(page.locator("#detail")).to_contain_text("request 16 of 8 nvidia.com/gpu")


# Returns the words of up to 20 letters that are broken over two lines.
_BROKEN_WORDS = """() => {
  const broken = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    for (const word of texts.currentNode.data.matchAll(/\\b[a-zA-Z]{2,20}\\b/g)) {
      const range = new Range();
      range.setStart(texts.currentNode, word.index);
      range.setEnd(texts.currentNode, word.index + word[0].length);
      const lines = new Set([...range.getClientRects()].map((each) => each.top));
      if (lines.size > 1) broken.push(word[0]);
    }
  }
  return broken;
}"""


async def test_on_a_phone_no_word_breaks_and_all_12_queues_show_by_need(show):
    long = "foundation-models-research-and-evaluation"
    teams = [f"{long}-{at:02}" for at in range(12)]
    moved = move(f"{long}/{long}", to=long, detail="cpu 92% to 71%", outcome="landed", time=at(0))
    page = await show(
        [
            node(long, cpu=16),
            *(queue(each, {"guaranteed": {"cpu": 1}, "limit": {"cpu": 4}}) for each in teams),
            running(long, long, teams[7], cpu=2),
            made(1, pod(long, cpu=8), teams[9]),
            with_moves(recent=[moved]),
        ]
    )
    await page.set_viewport_size({"width": 390, "height": 800})
    rest = [each for each in teams if each not in (teams[9], teams[7])]
    await expect(page.locator(".queue .name")).to_have_text([teams[9], teams[7], *rest])
    await expect(page.locator(".who")).to_be_in_viewport()
    await page.locator(".node").click()
    await expect(page.locator("#detail .subject")).to_have_count(1)
    assert await page.evaluate(_BROKEN_WORDS) == []
    for each in ("html", "#drawer"):
        assert await page.locator(each).evaluate("each => each.scrollWidth") <= 390


async def test_details_have_an_address_and_say_when_they_are_stale(show, server, tmp_path):
    alike = [made(11, pod(f"w{at:02}", cpu=99, meta=owned_by("w"))) for at in range(13)]
    page = await show([*busy_cluster(), *alike])
    home, drawer, title = page.url, page.locator("#drawer"), page.locator("#detail h1")
    stale = drawer.get_by_text("These details are stale")
    await link(page.locator(".who"), "default/w00").click()
    await link(drawer, "Next").click()
    await expect(link(drawer, "default/w12")).to_be_visible()
    await page.reload()
    await link(drawer, "default/w12").click()
    await expect(title).to_have_text("default/w12")
    await page.go_back()
    await expect(title).to_have_text("default/w00")
    await page.go_back()
    await expect(drawer).to_be_hidden()
    assert page.url == home

    await page.go_forward()
    await expect(drawer).to_contain_text("Nearest misses")
    await expect(stale).to_be_hidden()
    (tmp_path / "cluster.json").write_text("{")
    await expect(stale).to_be_visible()
    await server.aclose()
    await expect(page.get_by_role("alert")).to_contain_text("does not answer")
    await expect(drawer).to_contain_text("Nearest misses")
    banner, beside = [await each.bounding_box() for each in (page.get_by_role("alert"), drawer)]
    assert banner["y"] + banner["height"] <= beside["y"] + 1


async def test_a_long_load_shows_its_progress_and_keeps_no_click_waiting(browser, tmp_path):
    paths, is_done = [str(tmp_path / "cluster.json")], threading.Event()

    def read_slowly(meter):
        while not is_done.wait(0.01):
            meter.begin("Objects read", 4)
            meter.tick()
        return read_input(paths, None, None, meter)

    save(tmp_path / "cluster.json", busy_cluster())
    board = Board(FileSource(paths, read_slowly), None)
    async with serving(board, "127.0.0.1", 0) as url, await browser.new_page() as page:
        await page.goto(url)
        await expect(page.get_by_text("Objects read: 1 of 4")).to_be_visible()
        await expect(page.get_by_role("progressbar")).to_have_attribute("value", "0.25")
        is_done.set()
        await expect(page.locator(".node")).to_have_count(5)

        is_done.clear()
        save(tmp_path / "cluster.json", nodes(1))
        await expect(page.locator("#freshness progress")).to_be_visible()
        await link(page.locator(".who"), "vision/train").click()
        await expect(page.locator("#detail")).to_contain_text("lower minMember to 1")
        is_done.set()
        await expect(page.locator("#detail")).to_contain_text("This PodGroup is gone")
