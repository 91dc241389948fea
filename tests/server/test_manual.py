"""The manual holds together: its links lead somewhere, and the README leads to every page."""

import functools
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.anchors import anchors_plugin

from .harness import ROOT

MARKDOWN = MarkdownIt().enable("table").use(anchors_plugin, max_level=6)  # Headings get GitHub's anchors.
PAGES = sorted(
    page
    for entry in ROOT.iterdir()
    if entry.name != "build" and not entry.name.startswith(".")
    for page in (entry, *entry.rglob("*.md"))
    if page.suffix == ".md"
)


@functools.cache
def parsed(page: Path) -> list[Token]:
    return MARKDOWN.parse(page.read_text(encoding="utf-8"))


def anchors(page: Path) -> set[str]:
    return {token.attrGet("id") for token in parsed(page) if token.type == "heading_open"}


def relative_links(page: Path) -> dict[str, tuple[Path, str]]:
    """The file and anchor of each link and image, by its address."""
    links = {}
    for token in (child for block in parsed(page) for child in block.children or []):
        address = token.attrGet("href") or token.attrGet("src")
        if address and not (url := urlsplit(address)).scheme:
            file = page.parent / unquote(url.path) if url.path else page
            links[address] = (file.resolve(), unquote(url.fragment))
    return links


def broken_links(page: Path) -> list[str]:
    return [
        address
        for address, (file, anchor) in relative_links(page).items()
        if not file.exists() or (anchor and file.suffix == ".md" and anchor not in anchors(file))
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_and_anchors_resolve(page):
    assert broken_links(page) == []


def test_the_readme_links_to_every_page():
    linked = {file for file, _ in relative_links(ROOT / "README.md").values()}
    assert set(PAGES) - linked == {ROOT / "README.md"}


def test_broken_links_are_found(tmp_path):
    (tmp_path / "other.md").write_text("## The `-c` flag\n\n    # Code\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n\n[a](#top) [b](other.md#the--c-flag) [c](https://example.org/x) `[d](code.md)`\n"
        "[over two\nlines](gone.md) ![e](gone.png) [f](#bottom)\n\n| g |\n|---|\n| [h](other.md#code) |\n"
    )
    assert broken_links(page) == ["gone.md", "gone.png", "#bottom", "other.md#code"]
