"""The manual holds together: its links lead somewhere, the README leads to every page, and its examples run."""

import functools
import re
import subprocess
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.anchors import anchors_plugin

from .harness import PICO, PROGRAM, ROOT, sent, serve

MARKDOWN = MarkdownIt().enable("table").use(anchors_plugin, max_level=6)  # Headings get GitHub's anchors.
PAGES = [ROOT / "README.md", ROOT / "tools/README.md", *sorted((ROOT / "docs").glob("*.md"))]
FLAG = re.compile(r"(?<![\w-])--?[A-Za-z][\w-]*")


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


def resolves(file: Path, anchor: str) -> bool:
    return file.exists() and (not anchor or file.suffix != ".md" or anchor in anchors(file))


def broken_links(page: Path) -> list[str]:
    return [address for address, target in relative_links(page).items() if not resolves(*target)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_and_anchors_resolve(page):
    assert broken_links(page) == []


def test_the_readme_links_to_every_page():
    linked = {file for file, _ in relative_links(ROOT / "README.md").values()}
    assert set(PAGES) - linked == {ROOT / "README.md"}


def test_the_pages_and_anchors_that_code_names_exist():
    folders = ("bench", "packaging", "scripts", "src", "tests", "tools", "web")
    files = [file for folder in folders for file in (ROOT / folder).rglob("*") if file.is_file()]
    text = b"\n".join(file.read_bytes() for file in files if file.suffix not in (".gguf", ".pyc"))
    named = set(re.findall(r"(docs/[\w-]+\.md)#?([\w-]*)", text.decode(errors="replace")))
    assert named
    assert [(page, anchor) for page, anchor in named if not resolves(ROOT / page, anchor)] == []


def test_the_example_commands_have_only_flags_that_reprise_knows():
    blocks = [block.content for page in PAGES for block in parsed(page) if block.type in ("code_block", "fence")]
    commands = re.findall(r"^(?:build/)?reprise +(-[^#|>\n]*)", "".join(blocks).replace("\\\n", ""), re.MULTILINE)
    assert commands
    usage = subprocess.run([PROGRAM, "--help-all"], capture_output=True, text=True, check=True).stdout
    assert set(FLAG.findall(" ".join(commands))) - set(FLAG.findall(usage)) == set()


def test_the_listed_routes_exist():
    table = (ROOT / "docs/api.md").read_text(encoding="utf-8").partition("## Routes")[2].partition("\n## ")[0]
    routes = []
    for method, path in re.findall(r"`(GET|POST|) ?(/[^`]*)`", " ".join(re.findall(r"(?m)^\|[^|]*", table))):
        routes.append((method or routes[-1][0], path))  # A path without a method has that of the one before it.
    assert routes

    def is_missing(method: str, path: str) -> bool:
        with sent(server, path, {} if method == "POST" else None) as connection:
            return b"there is no route" in connection.getresponse().read()

    with serve(PICO) as server:
        assert [route for route in [*routes, ("GET", "/gone")] if is_missing(*route)] == [("GET", "/gone")]


def test_the_sdk_examples_print_a_reply_and_its_cached_tokens(pico):
    printed = []
    for block in parsed(ROOT / "docs/clients.md"):
        if block.info == "python":
            assert "http://127.0.0.1:8080" in block.content
            example = block.content.replace("http://127.0.0.1:8080", pico.url(""))
            exec(example, {"print": lambda *values: printed.append(values)})
    assert all(reply for reply, _ in printed)
    assert [cached > 0 for _, cached in printed] == [False, True, True]  # The three APIs share the cache.


def test_broken_links_are_found(tmp_path):
    (tmp_path / "other.md").write_text("## The `-c` flag\n\n    # Code\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n\n[a](#top) [b](other.md#the--c-flag) [c](https://example.org/x) `[d](code.md)`\n"
        "[over two\nlines](gone.md) ![e](gone.png) [f](#bottom)\n\n| g |\n|---|\n| [h](other.md#code) |\n"
    )
    assert broken_links(page) == ["gone.md", "gone.png", "#bottom", "other.md#code"]
