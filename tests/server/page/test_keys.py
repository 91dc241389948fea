"""The chats of different API keys, in one browser."""

import re

import pytest
from playwright.sync_api import expect

from ..harness import CHAT
from .browser import (
    LAN_NAME,
    PHONE,
    answers,
    ask,
    button,
    composer,
    forget_key,
    give_key,
    is_too_wide,
    listed,
    questions,
    send,
    stored,
)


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
        first.get_by_label("Chat name").fill("Secret plans")
        composer(first).fill("half written")
        stored(first)

    page.goto(address)
    expect(page.get_by_label("API key")).to_be_visible()
    assert not re.search("red fox|Secret plans|half written|Be brief|key-of", stored(page))
    give_key(page, "key-of-bob")
    expect(composer(page)).to_have_value("")
    expect(listed(page)).to_have_count(0)
    ask(page, "Repeat this: old boat")
    assert chats.last_said() == ["Repeat this: old boat"]
    page.set_viewport_size(PHONE)
    assert not is_too_wide(page)

    with page.context.new_page() as other:
        other.goto(address)
        give_key(other, "key-of-bob")
        forget_key(page)
        expect(other.get_by_label("API key")).to_be_visible()
    assert not re.search("old boat|key-of", stored(page))
    give_key(page, "key-of-ann")
    expect(questions(page)).to_have_text(["Repeat this: red fox"])
    expect(composer(page)).to_have_value("half written")
    expect(listed(page).first).to_have_text("Secret plans")
    expect(listed(page)).to_have_count(1)


def test_a_chat_does_not_go_on_under_the_key_that_replaces_a_refused_one(page, locked):
    keys = []
    page.on("request", lambda request: keys.append(request.headers["authorization"]) if CHAT in request.url else None)
    page.goto(locked.url("/"))
    give_key(page, "key-of-ann")
    ask(page, "Repeat this: red fox")
    page.route(f"**{CHAT}", lambda route: route.fulfill(status=401), times=1)
    send(page, "Go on")
    expect(page.get_by_text("The server refused that key.")).to_be_visible()
    expect(answers(page).first).to_be_hidden()
    give_key(page, "key-of-bob")
    expect(questions(page)).to_have_count(0)
    assert keys == ["Bearer key-of-ann"] * 2


def test_open_tabs_of_two_keys_do_not_see_each_other(page, locked):
    page.goto(locked.url("/"))
    give_key(page, "key-of-ann")
    ask(page, "Repeat this: red fox")
    other = page.context.new_page()
    other.goto(page.url)
    give_key(other, "key-of-bob")
    ask(other, "Repeat this: old boat")
    ask(page, "Repeat this: green apple")
    assert not re.search("red fox|green apple", stored(other))
    assert "old boat" not in stored(page)
