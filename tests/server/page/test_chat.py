"""One chat on the web page, in a real browser against the real server."""

import re
import signal

import pytest
from playwright.sync_api import expect

from ..harness import CHAT, logged_requests, serve, system, wait_until, words
from ..pictures import data_url, picture
from .browser import (
    LAN_NAME,
    answers,
    ask,
    attach,
    button,
    composer,
    editor,
    is_too_wide,
    listed,
    pasted,
    questions,
    reload,
    send,
    stored,
    visit,
    watched_phone,
)


def choose(page, model):
    page.get_by_role("combobox", name="Model").select_option(model)


def await_words(page):
    expect(page.locator(".reply[aria-busy] details")).to_contain_text(re.compile(r"(\w+ ){3}"))


def test_a_conversation_by_keyboard_survives_a_reload(page, server, chats):
    visit(page, server.url("/"))
    page.keyboard.type("My name is Ann.\n")
    expect(button(page, "Regenerate")).to_be_visible()
    page.keyboard.type("half")
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("written")
    first = answers(page).inner_text()

    reload(page)
    expect(composer(page)).to_have_value("half\nwritten")
    expect(answers(page)).to_have_text([first])
    reply = ask(page, "What is my name?")
    expect(answers(page).last).to_have_text("Your name is Ann.")
    assert chats.last_said() == ["My name is Ann.", first.strip(), "What is my name?"]
    wait_until(lambda: logged_requests(server)[-1].reused > 0)
    expect(reply.locator("footer")).to_contain_text(f"{logged_requests(server)[-1].reused} reused")

    thoughts = reply.locator("details .markdown")
    expect(thoughts).to_be_hidden()
    for _ in ("Copy", "Regenerate", "Reasoning"):
        page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(thoughts).to_be_visible()
    expected = server.post(CHAT, {"messages": chats.bodies()[-1]["messages"]})["choices"][0]["message"]
    expect(thoughts).to_have_text(expected["reasoning_content"])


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
    (body,) = chats.bodies()
    assert (body["messages"][0], body["temperature"]) == (system("Be brief."), 0)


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
            await_words(page)
            stop()
            expect(page.locator(".reply footer").nth(number - 1)).to_contain_text("Stopped")
            wait_until(lambda number=number: len(logged_requests(server)) == number)
            assert logged_requests(server)[-1].generated < 30000

        send(page, "Hello")
        await_words(page)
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
    expect(editor(page)).to_have_value(words(5000))
    editor(page).fill("Repeat this: red fox")
    button(page, "Save and send").click()
    expect(answers(page)).to_have_text(["red fox"])


def test_the_chosen_model_answers_and_may_take_images(page, chats, several):
    visit(page, several.url("/"))
    choose(page, "pico")
    expect(button(page, "Add image")).to_be_hidden()
    expect(ask(page, "Repeat this: red fox").locator("footer")).to_contain_text("pico")

    choose(page, "seeing")
    files = [{"name": f"{seed}.png", "mimeType": "image/png", "buffer": picture(seed)} for seed in (1, 2)]
    with page.expect_file_chooser() as chooser:
        button(page, "Add image").click()
    chooser.value.set_files([{"name": "notes.txt", "mimeType": "text/plain", "buffer": b"notes"}, *files])
    expect(page.get_by_role("alert")).to_contain_text("notes.txt is not a PNG")
    expect(button(page, "Remove 2.png")).to_be_visible()
    button(page, "Remove 1.png").click()
    expect(ask(page, "What is this?").locator("footer")).to_contain_text(re.compile("seeing .* 4 tokens"))
    image, text = chats.last_said()[-1]
    assert (image["image_url"]["url"], text["text"]) == (data_url(picture(2)), "What is this?")
    assert " encoded, " in several.log_text()

    reload(page)
    expect(page.get_by_role("combobox", name="Model")).to_have_value("seeing")
    expect(page.get_by_role("img", name="2.png")).to_have_js_property("naturalWidth", 192)


def test_edits_regenerations_and_new_chats_keep_what_was_there(page, server, chats):
    visit(page, server.url("/"))
    ask(page, "Repeat this: red fox")
    ask(page, "Repeat this: old boat")
    button(page, "New chat").click()
    expect(page.get_by_role("article")).to_have_count(0)
    ask(page, "Repeat this: small house")
    button(page, "Regenerate").click()
    expect(page.locator(".reply .versions")).to_contain_text("2 / 2")
    expect(button(page, "Regenerate")).to_be_visible()
    assert chats.bodies()[-1] == chats.bodies()[-2]

    listed(page).last.click()
    expect(answers(page)).to_have_text(["red fox", "old boat"])
    button(page, "Edit").first.click()
    editor(page).fill("never sent")
    editor(page).press("Escape")
    expect(editor(page)).to_have_value("never sent")
    button(page, "Cancel").press("Enter")
    expect(button(page, "Edit").first).to_be_focused()
    page.keyboard.press("Enter")
    editor(page).press("Escape")
    expect(button(page, "Edit").first).to_be_focused()
    page.keyboard.press("Enter")
    expect(editor(page)).to_have_value("Repeat this: red fox")
    editor(page).fill("Repeat this: green apple")
    editor(page).press("Enter")
    expect(answers(page)).to_have_text(["green apple"])
    assert chats.last_said() == ["Repeat this: green apple"]
    button(page, "Regenerate").click()
    expect(page.locator(".reply .versions")).to_contain_text("2 / 2")

    reload(page)
    expect(questions(page)).to_have_text(["Repeat this: green apple"])
    button(page.locator(".question"), "Previous version").click()
    expect(button(page, "Next version")).to_be_focused()
    reload(page)
    expect(answers(page)).to_have_text(["red fox", "old boat"])
    ask(page, "Hello")
    assert chats.last_said() == ["Repeat this: red fox", "red fox", "Repeat this: old boat", "old boat", "Hello"]
    listed(page).last.click()
    expect(answers(page)).to_have_text(["small house"])


@pytest.mark.parametrize("mishap", ["too long", "damaged image", "stopped"])
def test_a_message_without_a_reply_blocks_nothing(page, several, chats, mishap):
    visit(page, several.url("/"))
    if mishap == "stopped":
        choose(page, "endless")
        send(page, words(60000))
        expect(page.locator(".waiting")).to_contain_text("Reading the prompt")
        button(page, "Stop").click()
    elif mishap == "damaged image":
        choose(page, "seeing")
        attach(page, {"1.png": picture(1)[:200]})
        expect(ask(page, "What is this?").locator(".error")).to_contain_text("damaged")
    else:
        choose(page, "pico")
        expect(ask(page, words(5000)).locator(".error")).to_contain_text("4096")
    expect(page.locator(".question")).to_contain_text("is not sent with later messages")

    choose(page, "pico")
    ask(page, "Repeat this: red fox")
    expect(answers(page).last).to_have_text("red fox")
    assert chats.last_said() == ["Repeat this: red fox"]
    button(page, "Remove").first.click()
    expect(questions(page).first).to_be_hidden()
    expect(page.locator(".reply footer .note").first).to_be_hidden()


def test_a_removed_question_is_not_sent_until_it_is_put_back(page, server, chats):
    visit(page, server.url("/"))
    ask(page, "Repeat this: red fox")
    ask(page, "Repeat this: old boat")
    button(page, "Remove").first.click()
    reload(page)
    expect(answers(page).first).to_be_hidden()
    ask(page, "Repeat this: green apple")
    assert chats.last_said() == ["Repeat this: old boat", "old boat", "Repeat this: green apple"]
    button(page, "Put back").click()
    ask(page, "Hello")
    assert chats.last_said()[:3] == ["Repeat this: red fox", "red fox", "Repeat this: old boat"]


def double_click(target):
    """The page has time to change between the two clicks."""
    target.dblclick(delay=60)


def test_a_double_click_does_one_thing(page, several, chats):
    visit(page, several.url("/"))
    choose(page, "endless")
    composer(page).fill("Hello")
    double_click(button(page, "Send"))
    await_words(page)
    composer(page).fill("half written")
    double_click(button(page, "Stop"))
    expect(page.locator(".reply footer")).to_contain_text("Stopped")
    expect(composer(page)).to_have_value("half written")
    assert len(chats.bodies()) == 1

    choose(page, "seeing")
    attach(page, {"1.png": picture(1), "2.png": picture(2)})
    double_click(button(page, "Remove 1.png"))
    expect(page.locator("#attachments img")).to_have_attribute("alt", "2.png")


def test_a_reload_keeps_an_open_edit_and_an_added_image(page, several, chats):
    visit(page, several.url("/"))
    choose(page, "seeing")
    attach(page, {"1.png": picture(1)})
    ask(page, "What is this?")
    button(page, "Edit").click()
    editor(page).fill("What colour is this?")
    attach(page, {"2.png": picture(2)})
    composer(page).fill("And this?")

    reload(page)
    expect(editor(page)).to_have_value("What colour is this?")
    expect(composer(page)).to_have_value("And this?")
    button(page, "Save and send").click()
    expect(page.locator(".question .versions")).to_contain_text("2 / 2")
    expect(button(page, "Regenerate")).to_be_visible()
    ask(page, "And this?")
    sent = [(image["image_url"]["url"], text["text"]) for image, text in chats.last_said()[::2]]
    assert sent == [(data_url(picture(1)), "What colour is this?"), (data_url(picture(2)), "And this?")]


def test_a_reply_goes_on_while_another_chat_is_shown_and_survives_a_reload(page, several):
    visit(page, several.url("/"))
    choose(page, "endless")
    send(page, "Hello")
    await_words(page)
    button(page, "New chat").click()
    choose(page, "pico")
    expect(ask(page, "Repeat this: red fox")).to_contain_text("red fox")
    listed(page).last.click()
    expect(button(page, "Stop")).to_be_visible()
    begun = page.locator(".reply details .markdown").text_content()[:10]
    wait_until(lambda: 'reasoning":""' not in stored(page))
    reload(page)
    expect(page.locator(".reply details .markdown")).to_contain_text(begun)


def test_a_phone_on_plain_http_can_copy_and_begin_a_new_line(browser, server):
    with watched_phone(browser) as page:
        visit(page, f"http://{LAN_NAME}:{server.port}/")
        assert page.evaluate("[isSecureContext, navigator.clipboard, navigator.locks, crypto.subtle]") == [
            False,
            *[None] * 3,
        ]
        composer(page).press_sequentially("Hello.\nRepeat this: red fox")
        expect(composer(page)).to_have_value("Hello.\nRepeat this: red fox")
        button(page, "Send").click()
        button(page.locator(".reply"), "Copy").click()
        expect(button(page, "Copied")).to_be_visible()
        assert pasted(page).strip() == answers(page).inner_text().strip()
        button(page.locator(".question"), "Copy").click()
        assert pasted(page) == "Hello.\nRepeat this: red fox"
        assert not is_too_wide(page)

        button(page, "Chats").click()
        button(page, "New chat").click()
        expect(page.get_by_role("article")).to_have_count(0)
        button(page, "Chats").click()
        listed(page).click()
        expect(answers(page)).to_be_visible()
