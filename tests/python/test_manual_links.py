"""The manual's links lead somewhere, and so do the source's mentions of its pages."""

import re

import pytest
from manual import PAGES, ROOT, prose, read


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    text = re.sub(r"(`+).+?\1(?!`)", "", prose(page))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        yield ((ROOT / page).parent / path).resolve() if path else ROOT / page, anchor


@pytest.mark.parametrize("page", PAGES)
def test_links_and_anchors(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target} has no such heading"


def test_the_readme_links_every_page():
    assert {ROOT / page for page in PAGES[1:]} - {target for target, _ in links("README.md")} == set()


def test_the_pages_that_the_source_names_exist():
    folders = ("src", "include", "python", "bench", "tools", "tests")
    files = [path for name in folders for path in (ROOT / name).rglob("*")]
    sources = [read(path) for path in files if path.suffix in (".cc", ".h", ".py", ".sh")]
    named = {page for text in sources for page in re.findall(r"docs/[\w/-]+\.md", text)}
    assert named
    assert named - set(PAGES) == set()
