"""The web page, in a real browser against the real server."""

import json
import re
import shlex
import signal
import urllib.request

import pytest
from playwright.sync_api import expect

from tools.models.make_projector import write_projector
from tools.replay.server import Server

from ..harness import (
    CHAT,
    CHEAP_SPLITS,
    PICO,
    PROGRAM,
    chat,
    fetch,
    logged_requests,
    sent,
    serve,
    system,
    user,
    wait_until,
    words,
)
from ..pictures import data_url, picture
from .browser import LAN_NAME, answers, ask, button, composer, is_too_wide, send, visit

GREEDY = ("--temp", 0)
PHONE = {"width": 340, "height": 640}
HTML = '<script>window.ran = 1</script><img src="nowhere.png" onerror="window.ran = 1"><b>raw</b>'
MARKDOWN = f"""# Title

Some **bold** text, `a < b &amp; c`, 1 &lt; 2 and é€.

- [x] done
- plain
  1. nested

| name | size |
|---|--:|
| fox | 3 |

```html
{HTML}
```

{HTML}

Inline {HTML} too.

![a cat](https://pictures.invalid/cat.png) ![own](icon.svg) [site](https://site.invalid/?a=1&amp;b=2)
[run](javascript:window.ran=1) [near](v1/models)
"""


@pytest.fixture(scope="module")
def server():
    with serve(PICO, *GREEDY, "-b", 256, "-ub", 256) as running:
        yield running


@pytest.fixture
def chats(page):
    """The bodies of the chat requests that the page sends."""
    bodies = []
    page.on("request", lambda request: bodies.append(request.post_data_json) if request.url.endswith(CHAT) else None)
    return bodies


def said(body):
    return [message["content"] for message in body["messages"]]


# Serving


def test_the_page_has_a_strict_policy_and_its_libraries_licences(server):
    with urllib.request.urlopen(server.url("/")) as response:
        policy = response.headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none';")
    assert {source for rule in policy.split(";") for source in rule.split()[1:]} == {"'none'", "'self'", "data:"}
    for library, words_of_licence in (("marked", b"Permission is hereby granted"), ("nacl", b"public domain")):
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
    flags = ("-m", PICO, "-t", 1, "-c", 4096, *GREEDY, "--api-prefix", "/my/llm", "--api-key", "sésame")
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
        expect(page.get_by_role("combobox")).to_be_visible()
        assert page.url == server.url("/")

        visit(page, server.url("/index.html"))
        expect(ask(page, "Repeat this: green apple")).to_contain_text("green apple")
        page.get_by_role("link", name="Cache").click()
        expect(page.locator("#requests > li")).to_have_count(1)
        for path, body in (("/my/llm/props", None), ("/my/llm/other.js", None), ("/my/llm/main.js", {})):
            with sent(server, path, body) as connection:
                assert connection.getresponse().status == 401


# Other sites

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


# Keys

STORED = """async () => {
    const done = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
    const store = (await done(indexedDB.open("reprise /"))).transaction("values").objectStore("values");
    const all = await Promise.all([done(store.getAllKeys()), done(store.getAll())]);
    const spell = (_, value) => (value instanceof Uint8Array ? new TextDecoder().decode(value) : value);
    return JSON.stringify([all, {...localStorage}, {...sessionStorage}, document.body.textContent], spell);
}"""
STORE_IN_THE_CLEAR = """(values) => new Promise((resolve) => {
    const request = indexedDB.open("reprise /");
    request.onupgradeneeded = () => {
        const store = request.result.createObjectStore("values");
        for (const [name, value] of Object.entries(values)) store.put(value, name);
    };
    request.onsuccess = () => resolve(request.result.close());
})"""


def give_key(page, key):
    page.get_by_label("API key").fill(key)
    page.get_by_label("API key").press("Enter")
    expect(page.get_by_role("combobox", name="Model")).to_be_visible()


def forget_key(page):
    button(page, "Forget key").click()
    expect(page.get_by_label("API key")).to_be_visible()


@pytest.fixture(scope="module")
def locked():
    with serve(PICO, *GREEDY, "--api-key", "key-of-ann,key-of-bob") as running:
        yield running


@pytest.mark.parametrize("host", ["127.0.0.1", LAN_NAME])
def test_each_key_has_its_chat_which_is_unreadable_without_it(page, locked, chats, host):
    address = f"http://{host}:{locked.port}/"
    with page.context.new_page() as first:
        first.goto(address)
        assert first.evaluate("isSecureContext") == (host != LAN_NAME)
        give_key(first, "key-of-ann")
        button(first, "Settings").click()
        first.get_by_label("System text").fill("Be brief.")
        button(first, "Save").click()
        ask(first, "Repeat this: red fox")
        composer(first).fill("half written")
        first.evaluate(STORED)  # It waits for the writes before it.

    page.goto(address)
    expect(page.get_by_label("API key")).to_be_visible()
    assert not re.search("red fox|half written|Be brief|key-of", page.evaluate(STORED))
    give_key(page, "key-of-bob")
    expect(composer(page)).to_have_value("")
    ask(page, "Repeat this: old boat")
    assert said(chats[-1]) == ["Repeat this: old boat"]
    page.set_viewport_size(PHONE)
    assert not is_too_wide(page)

    with page.context.new_page() as other:
        other.goto(address)
        give_key(other, "key-of-bob")
        forget_key(page)
        expect(other.get_by_label("API key")).to_be_visible()
    assert not re.search("old boat|key-of", page.evaluate(STORED))
    give_key(page, "key-of-ann")
    expect(page.locator(".bubble")).to_have_text(["Repeat this: red fox"])
    expect(composer(page)).to_have_value("half written")


def test_a_chat_does_not_go_on_under_the_key_that_replaces_a_refused_one(page, locked, chats):
    page.goto(locked.url("/"))
    give_key(page, "key-of-ann")
    ask(page, "Repeat this: red fox")
    page.route(f"**{CHAT}", lambda route: route.fulfill(status=401), times=1)
    send(page, "Go on")
    expect(page.get_by_text("The server refused that key.")).to_be_visible()
    expect(answers(page).first).to_be_hidden()
    give_key(page, "key-of-bob")
    expect(page.locator(".bubble")).to_have_count(0)
    assert len(chats) == 2


@pytest.mark.parametrize("key", [None, "key-of-ann"])
def test_what_was_stored_in_the_clear_is_kept_and_passes_to_the_first_key(page, server, locked, chats, key):
    def turns(text, images):
        reply = {"role": "assistant", "model": "pico", "text": text, "reasoning": "", "ending": "stop"}
        return [{"role": "user", "text": f"Repeat this: {text}", "images": images}, reply]

    image = {"name": "1.png", "url": data_url(picture(1))}
    values = {
        "conversation": {"messages": turns("red fox", [image]), "replaced": turns("old boat", [])},
        "draft": "half written",
        "settings": {"system": "Be brief.", "temperature": "", "limit": "", "hasty": False},
    }
    url = (locked if key else server).url
    page.goto(url("/health"))
    page.evaluate(STORE_IN_THE_CLEAR, values)
    page.goto(url("/"))
    if key:
        page.get_by_label("API key").fill("wrong")
        page.get_by_label("API key").press("Enter")
        expect(page.get_by_text("The server refused that key.")).to_be_visible()
        expect(answers(page)).to_have_count(0)
        give_key(page, key)
        forget_key(page)
        assert not re.search("red fox|half written|Be brief", page.evaluate(STORED))
        give_key(page, key)
    expect(answers(page)).to_have_text(["red fox"])
    expect(page.get_by_role("img", name="1.png")).to_have_js_property("naturalWidth", 192)
    expect(composer(page)).to_have_value("half written")
    button(page, "Undo").click()
    ask(page, "Hello")
    assert said(chats[-1]) == ["Be brief.", "Repeat this: old boat", "old boat", "Hello"]


# The chat


def test_a_conversation_by_keyboard_survives_a_reload(page, server, chats):
    visit(page, server.url("/"))
    page.keyboard.type("My name is Ann.\n")
    expect(button(page, "Regenerate")).to_be_visible()
    page.keyboard.type("half")
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("written")
    first = answers(page).inner_text()

    page.reload()
    expect(composer(page)).to_have_value("half\nwritten")
    expect(answers(page)).to_have_text([first])
    reply = ask(page, "What is my name?")
    expect(answers(page).last).to_have_text("Your name is Ann.")
    assert said(chats[-1]) == ["My name is Ann.", first.strip(), "What is my name?"]
    wait_until(lambda: logged_requests(server)[-1].reused > 0)
    expect(reply.locator("footer")).to_contain_text(f"{logged_requests(server)[-1].reused} reused")

    thoughts = reply.locator("details .markdown")
    expect(thoughts).to_be_hidden()
    for _ in ("Copy", "Regenerate", "Reasoning"):
        page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(thoughts).to_be_visible()
    expected = server.post(CHAT, {"messages": chats[-1]["messages"]})["choices"][0]["message"]
    expect(thoughts).to_have_text(expected["reasoning_content"])


def test_edit_regenerate_and_new_chat_can_be_undone(page, server, chats):
    visit(page, server.url("/"))
    ask(page, "Repeat this: red fox")
    ask(page, "Repeat this: old boat")
    button(page, "Regenerate").last.click()
    expect(button(page, "Regenerate")).to_have_count(2)
    assert (len(chats), chats[2]) == (3, chats[1])
    expect(answers(page)).to_have_text(["red fox", "old boat"])

    editor = page.get_by_label("Edited message")
    button(page, "Edit").first.click()
    editor.fill("never sent")
    editor.press("Escape")
    expect(button(page, "Edit").first).to_be_focused()
    page.keyboard.press("Enter")
    expect(editor).to_have_value("Repeat this: red fox")
    editor.fill("Repeat this: green apple")
    editor.press("Enter")
    expect(answers(page)).to_have_text(["green apple"])
    assert said(chats[-1]) == ["Repeat this: green apple"]

    button(page, "Undo").click()
    expect(answers(page)).to_have_text(["red fox", "old boat"])
    button(page, "New chat").click()
    expect(page.get_by_role("article")).to_have_count(0)
    page.reload()
    button(page, "Undo").click()
    expect(answers(page)).to_have_text(["red fox", "old boat"])


def test_settings_go_with_each_request(page, server, chats):
    visit(page, server.url("/"))
    button(page, "Settings").click()
    page.get_by_label("System text").fill("Be brief.")
    page.get_by_label("Temperature").fill("0")
    page.get_by_label("Most tokens").fill("5")
    page.get_by_label("without reasoning").check()
    button(page, "Save").click()
    visit(page, server.url("/index.html"))
    reply = ask(page, "Write a story about a fox")
    expect(reply.locator("footer")).to_contain_text(re.compile("Cut off .* 5 tokens"))
    expect(reply.locator("details")).to_be_hidden()
    assert (chats[0]["messages"][0], chats[0]["temperature"]) == (system("Be brief."), 0)


def test_markdown_is_drawn_but_html_stays_text_and_nothing_is_fetched(page, tmp_path):
    grammar = tmp_path / "reply.gbnf"
    grammar.write_text(f"root ::= {json.dumps(MARKDOWN, ensure_ascii=False)}")
    with serve(PICO, *GREEDY, "--reasoning", "off", "--grammar-file", grammar) as server:
        visit(page, server.url("/"))
        ask(page, HTML)
        answer = answers(page)
        expect(answer.get_by_role("heading")).to_have_text("Title")
        expect(answer.locator("strong")).to_have_text("bold")
        expect(answer.locator("p").first).to_have_text("Some bold text, a < b &amp; c, 1 < 2 and é€.")
        expect(answer.get_by_role("checkbox")).to_be_checked()
        expect(answer.locator("ul ol li")).to_have_text("nested")
        expect(answer.get_by_role("cell", name="3")).to_have_css("text-align", "right")
        expect(answer.locator("pre")).to_have_text(HTML)
        page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        button(answer, "Copy").click()
        expect(button(answer, "Copied")).to_be_visible()
        assert page.evaluate("navigator.clipboard.readText()") == HTML

        expect(page.locator(".bubble")).to_have_text(HTML)
        assert answer.inner_text().count(HTML) == 3
        expect(page.locator("#messages :is(script, img, b)")).to_have_count(0)
        links = answer.get_by_role("link").evaluate_all("links => links.map((link) => link.href)")
        assert links == ["https://pictures.invalid/cat.png", "https://site.invalid/?a=1&b=2"]
        page.set_viewport_size(PHONE)
        assert not is_too_wide(page)

        page.get_by_role("link", name="Cache").click()
        expect(page.locator("#requests > li")).to_have_count(1)
        chat(server, [user(HTML.replace("script", "b"))])
        expect(page.locator("#requests > li")).to_have_count(2)
        expect(page.locator("#tree")).to_contain_text("script>")
        expect(page.locator("#cache :is(script, img)")).to_have_count(0)
        assert page.evaluate("window.ran") is None


def test_a_late_link_definition_and_endless_nesting_are_drawn(page, server):
    visit(page, server.url("/"))
    draw = """async (texts) => {
        const view = new (await import("./markdown.js")).MarkdownView();
        for (const text of texts) view.show(text);
        return [view.element.querySelectorAll("a").length, view.element.textContent];
    }"""
    begun = "See [docs][1].\n\n"
    assert page.evaluate(draw, [begun, begun + "[1]: https://site.invalid"]) == [1, "See docs."]
    assert page.evaluate(draw, ["> a", ">" * 20000]) == [0, ">" * 20000]


def test_a_question_without_an_answer_joins_the_next(page, server, chats):
    visit(page, server.url("/"))
    page.route(f"**{CHAT}", lambda route: route.abort(), times=1)
    expect(ask(page, "My name is Ann.")).to_contain_text("The server cannot be reached")
    ask(page, "What is my name?")
    assert said(chats[-1]) == ["My name is Ann.\n\nWhat is my name?"]


def test_a_long_prompt_has_a_progress_bar(page, server):
    visit(page, server.url("/"))
    page.evaluate(
        """() => {
            window.shares = [];
            const note = (changes) => shares.push(...changes.map((change) => change.oldValue / change.target.max));
            const options = {subtree: true, attributeFilter: ["value"], attributeOldValue: true};
            new MutationObserver(note).observe(document.body, options);
        }"""
    )
    ask(page, words(1000))
    shares = page.evaluate("shares")
    assert shares == sorted(shares)
    assert len({share for share in shares if 0 < share < 1}) >= 2
    expect(page.get_by_role("progressbar")).to_have_count(0)


def test_a_reply_streams_until_it_is_stopped_or_the_server_goes(page, tiny_model):
    with serve(tiny_model("qwen35"), "-c", 65536, "--ignore-eos") as server:
        visit(page, server.url("/"))
        for number, stop in enumerate((button(page, "Stop").click, lambda: page.keyboard.press("Escape")), 1):
            send(page, "Hello")
            expect(page.locator(".reply[aria-busy] details")).to_contain_text(re.compile(r"(\w+ ){3}"))
            stop()
            expect(page.locator(".reply footer").nth(number - 1)).to_contain_text("Stopped")
            wait_until(lambda number=number: len(logged_requests(server)) == number)
            assert logged_requests(server)[-1].generated < 30000

        send(page, "Hello")
        expect(page.locator(".reply[aria-busy] details")).to_contain_text(re.compile(r"(\w+ ){3}"))
        server.stop(signal.SIGKILL)
        reply = page.locator(".reply").last
        expect(reply).to_contain_text("The connection was lost")
        expect(reply.locator("details")).to_contain_text(re.compile(r"(\w+ ){3}"))
        button(page, "Try again").click()
        expect(reply).to_contain_text("The server cannot be reached")
        server.start()


def test_a_refusal_names_its_cause_and_the_message_can_be_mended(page, server):
    visit(page, server.url("/"))
    expect(ask(page, words(5000)).locator(".error")).to_contain_text(re.compile("400: .*4096"))
    button(page, "Edit").click()
    expect(page.get_by_label("Edited message")).to_have_value(words(5000))
    page.get_by_label("Edited message").fill("Repeat this: red fox")
    button(page, "Save and send").click()
    expect(answers(page)).to_have_text(["red fox"])


def test_the_chosen_model_answers_and_may_take_images(page, chats, tiny_model, tmp_path):
    write_projector(tiny_model("qwen35"), tmp_path / "projector.gguf", 0)
    preset = tmp_path / "models.ini"
    preset.write_text(
        f"[pico]\nmodel = {PICO}\n"
        f"[seeing]\nmodel = {tiny_model('qwen35')}\nmmproj = {tmp_path}/projector.gguf\nn-predict = 4\n"
    )
    with Server(shlex.join(map(str, (PROGRAM, "--models-preset", preset, "-t", 1, "-c", 4096, *GREEDY)))) as server:
        visit(page, server.url("/"))
        expect(button(page, "Add image")).to_be_hidden()
        expect(ask(page, "Repeat this: red fox").locator("footer")).to_contain_text("pico")

        page.get_by_role("combobox").select_option("seeing")
        files = [{"name": f"{seed}.png", "mimeType": "image/png", "buffer": picture(seed)} for seed in (1, 2)]
        with page.expect_file_chooser() as chooser:
            button(page, "Add image").click()
        chooser.value.set_files([{"name": "notes.txt", "mimeType": "text/plain", "buffer": b"notes"}, *files])
        expect(page.get_by_role("alert")).to_contain_text("notes.txt is not a PNG")
        expect(button(page, "Remove 2.png")).to_be_visible()
        button(page, "Remove 1.png").click()
        expect(ask(page, "What is this?").locator("footer")).to_contain_text(re.compile("seeing .* 4 tokens"))
        image, text = said(chats[-1])[-1]
        assert (image["image_url"]["url"], text["text"]) == (data_url(picture(2)), "What is this?")
        assert " encoded, " in server.log_text()

        page.reload()
        expect(page.get_by_role("combobox")).to_have_value("seeing")
        expect(page.get_by_role("img", name="2.png")).to_have_js_property("naturalWidth", 192)
        page.get_by_role("link", name="Cache").click()
        for model in ("seeing", "pico"):
            page.get_by_role("combobox").select_option(model)
            (request,) = fetch(server, f"/cache/requests?model={model}")[1]["requests"]
            expect(page.locator("#requests > li")).to_contain_text([f" {request['computed']} computed"])
            expect(page.locator("#requests > li")).to_have_count(1)
