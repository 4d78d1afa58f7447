"""Chromium, for the tests that use the page as people do."""

import shutil
from contextlib import asynccontextmanager

import pytest
from playwright.async_api import async_playwright, expect

_CHROMIUM = shutil.which("chromium")
# Without these, Chromium calls home.
_FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync"
)
PATIENCE_MS = 60_000

needs_chromium = pytest.mark.skipif(not _CHROMIUM, reason="needs chromium on PATH")
expect.set_options(timeout=PATIENCE_MS)


@asynccontextmanager
async def chromium():
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=_CHROMIUM, args=_FLAGS.split())
        async with browser:
            yield browser
