import re

import pytest

from docs.generate import pages
from tests.checkout import PAGES, ROOT
from tests.commands import berth

EXAMPLES = ROOT / "docs/examples"
MANUAL = "".join(page.read_text() for page in PAGES)


def test_the_generated_pages_are_current():
    stale = [page.name for page, text in pages().items() if page.read_text() != text]
    assert stale == [], "run `make reference`"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_the_files_that_the_architecture_names_exist():
    named = re.findall(
        r"\b[a-z]+/[a-z_/]*(?:\.py|/(?=`))", (ROOT / "docs/architecture.md").read_text()
    )
    assert len(named) > 20
    assert [path for path in named if not (ROOT / "operator/berth" / path).exists()] == []


def test_the_example_files_are_shown_as_they_are():
    shown = dict(re.findall(r"```yaml[ \w]*\n# (\S+\.yaml)\n(.*?)```", MANUAL, re.DOTALL))
    assert shown
    assert shown == {name: (EXAMPLES / name).read_text() for name in shown}


def test_the_examples_print_what_the_manual_shows(monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    used = set()
    for command, shown in re.findall(r"^\$ berth (.*)\n((?:(?!```).*\n)+)", MANUAL, re.MULTILINE):
        if files := set(re.findall(r"-f ([\w-]+\.yaml)", command)):
            printed = berth(*command.split()).stdout
            start = shown.removesuffix("...\n")
            assert (printed if start == shown else printed[: len(start)]) == start, command
            used |= files
    assert used == {each.name for each in EXAMPLES.iterdir()}
