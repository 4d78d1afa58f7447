"""A dashboard in the test's own process."""

import html
import json
import re
from contextlib import asynccontextmanager
from functools import partial

import aiohttp

from berth.cli.options import read_input
from berth.dashboard.board import Board
from berth.dashboard.files import FileSource
from berth.dashboard.server import serving
from berth.progress import Meter


def save(path, manifests):
    """Replaces the file in one step, as an editor does."""
    draft = path.with_name(".draft")
    draft.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests}))
    draft.replace(path)


@asynccontextmanager
async def dashboard_of(path):
    paths = [str(path)]
    board = Board(FileSource(paths, partial(read_input, paths, None, None)), None)
    board.load_now(Meter())
    async with serving(board, "127.0.0.1", 0) as url:
        yield url


async def fetch(url, method="GET", **options):
    async with aiohttp.request(method, url, **options) as response:
        return response.status, await response.text()


async def words_at(url, **query):
    """Returns the page's text, without its tags."""
    status, text = await fetch(url, params=query)
    assert status < 500, text
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", text)).split())
