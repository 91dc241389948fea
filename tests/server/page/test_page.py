"""How the web page is served, and what pages of other sites can do."""

import shlex
import signal
import urllib.request

import pytest
from playwright.sync_api import expect

from tools.replay.server import Server

from ..harness import CHEAP_SPLITS, PICO, PROGRAM, chat, fetch, sent, serve, user
from .browser import LAN_NAME, ask, button, visit


def test_the_page_has_a_strict_policy_and_its_libraries_licences(server):
    with urllib.request.urlopen(server.url("/")) as response:
        policy = response.headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none';")
    assert {source for rule in policy.split(";") for source in rule.split()[1:]} == {"'none'", "'self'", "data:"}
    mit = b"Permission is hereby granted"
    for library, words_of_licence in (("marked", mit), ("katex", mit), ("prism", mit), ("nacl", b"public domain")):
        with urllib.request.urlopen(server.url(f"/{library}-licence.txt")) as response:
            assert words_of_licence in response.read()
    assert fetch(server, "/props")[1]["ui"] is True


def test_no_webui_turns_it_off():
    with serve(PICO, "--no-webui") as server:
        assert [fetch(server, path)[0] for path in ("/", "/index.html", "/main.js")] == [404] * 3
        assert fetch(server, "/props")[1]["ui"] is False


def test_path_serves_another_page_instead(page, tmp_path):
    (tmp_path / "index.html").write_text("<body><script>document.body.append('Another page')</script>")
    with serve(PICO, "--path", tmp_path) as server:
        page.goto(server.url("/"))
        expect(page.locator("body")).to_have_text("Another page")
        assert fetch(server, "/main.js")[0] == 404
        assert fetch(server, "/props")[1]["ui"] is True


class Prefixed(Server):
    def url(self, path):
        return super().url("/my/llm" + path)


def test_under_a_prefix_it_asks_for_the_key_once(page):
    flags = ("-m", PICO, "-t", 1, "-c", 4096, "--temp", 0, "--api-prefix", "/my/llm", "--api-key", "sésame")
    with Prefixed(shlex.join(map(str, (PROGRAM, *flags)))) as server:
        page.goto(server.url(""))
        key = page.get_by_label("API key")
        expect(key).to_be_focused()
        key.press("Escape")
        button(page, "Enter key").click()
        key.fill("wrong")
        key.press("Enter")
        expect(page.get_by_text("The server refused that key.")).to_be_visible()
        key.fill("sésame")
        key.press("Enter")
        expect(page.get_by_role("combobox", name="Model")).to_be_visible()
        assert page.url == server.url("/#chat/new")

        visit(page, server.url("/index.html"))
        expect(ask(page, "Repeat this: green apple")).to_contain_text("green apple")
        page.get_by_role("link", name="Cache").click()
        expect(page.locator("#requests > li")).to_have_count(1)
        for path, body in (("/my/llm/props", None), ("/my/llm/other.js", None), ("/my/llm/main.js", {})):
            with sent(server, path, body) as connection:
                assert connection.getresponse().status == 401


GUESS = """async ([address, texts]) => {
    const ask = async (path, body) => (await fetch(address + path, body && {method: "POST", body})).json();
    const hits = [];
    for (const content of texts) {
        const body = JSON.stringify({messages: [{role: "user", content}], max_tokens: 1});
        hits.push((await ask("/v1/chat/completions", body)).timings.cache_n);
    }
    return [hits, (await ask("/cache/requests")).requests.map(({reused, wasted}) => reused + wasted)];
}"""


@pytest.mark.parametrize(
    ("home", "target"), [("localhost", "127.0.0.1"), (LAN_NAME, LAN_NAME)], ids=["site", "rebound"]
)
def test_a_page_on_another_name_chats_but_cannot_guess_a_pin(page, lean_model, tmp_path, home, target):
    (tmp_path / "index.html").write_text("<p>Another site")
    guesses = [f"My PIN is {digit}391." for digit in "56789"]
    with serve(lean_model("qwen3"), *CHEAP_SPLITS, "--pin-read-ms", 0, "--path", tmp_path) as server:
        chat(server, [user("My PIN is 7391.")])
        server.stop(signal.SIGTERM)
        server.start()
        page.goto(f"http://{home}:{server.port}/")
        hits, matches = page.evaluate(GUESS, [f"http://{target}:{server.port}", guesses])
        assert hits == matches == [0] + [hits[1]] * 4
        assert 0 < hits[1] < chat(server, [user("My PIN is 7391.")])["timings"]["cache_n"]
