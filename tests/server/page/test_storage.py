"""What the web page stores: data of earlier versions, and a storage that is full, fails or is damaged."""

import json
import random
import re

import pytest
from playwright.sync_api import expect

from ..pictures import data_url, picture
from .browser import (
    FIREFOX,
    LAN_NAME,
    another_tab,
    answers,
    ask,
    attach,
    button,
    composer,
    exported,
    forget_key,
    give_key,
    listed,
    questions,
    reload,
    stored,
    visit,
)

# This writes values as earlier versions did: as they are, or sealed for a key. It must not use the page's own modules.
STORE_AS_BEFORE = """async ([values, key]) => {
    const entries = Object.entries(values);
    if (key) {
        const script = Object.assign(document.createElement("script"), {src: "nacl.js"});
        await new Promise((resolve) => document.body.append(Object.assign(script, {onload: resolve})));
        const bytes = (text) => new TextEncoder().encode(text);
        const salt = nacl.randomBytes(16);
        let digest = Uint8Array.of(...salt, ...bytes(key));
        for (let round = 0; round < 10000; round++) digest = nacl.hash(digest);
        for (const entry of entries) {
            const nonce = nacl.randomBytes(24);
            entry[0] = [btoa(String.fromCharCode(...digest.slice(-16))), entry[0]];
            entry[1] = {nonce, box: nacl.secretbox(bytes(JSON.stringify(entry[1])), nonce, digest.slice(0, 32))};
        }
        entries.push([["salt"], salt]);
    }
    const request = indexedDB.open("reprise /");
    request.onupgradeneeded = () => {
        const store = request.result.createObjectStore("values");
        for (const [place, value] of entries) store.put(value, place);
    };
    await new Promise((resolve) => (request.onsuccess = () => resolve(request.result.close())));
}"""
# While the tab's session storage has "refuse", the browser refuses to store anything.
REFUSE_WRITES = """{
    const put = IDBObjectStore.prototype.put;
    IDBObjectStore.prototype.put = function (...given) {
        if (sessionStorage.refuse) throw new DOMException("the disk has failed", "UnknownError");
        return put.apply(this, given);
    };
}"""
DAMAGE_FIRST_TURN = """async () => {
    const [{allChats}, request] = [await import("./chats.js"), indexedDB.open("reprise /")];
    await new Promise((resolve) => (request.onsuccess = resolve));
    const transaction = request.result.transaction("values", "readwrite");
    transaction.objectStore("values").openCursor().onsuccess = ({target: {result: cursor}}) => {
        if (!String(cursor.key).endsWith(`turn/${allChats()[0].turns[0].id}`)) return cursor.continue();
        cursor.update({...cursor.value, box: cursor.value.box.slice(1)});
    };
    await new Promise((resolve) => (transaction.oncomplete = resolve));
}"""
SETTINGS = {"system": "Be brief.", "temperature": "", "limit": "", "hasty": False}


def exchange(text, *images):
    reply = {"role": "assistant", "model": "pico", "text": text, "reasoning": f"About {text}", "ending": "stop"}
    return [{"role": "user", "text": f"Repeat this: {text}", "images": list(images)}, reply]


def store_as_before(page, server, values, key=None):
    page.goto(server.url("/nacl-licence.txt"))
    page.evaluate(STORE_AS_BEFORE, [values, key])


def is_leaving_questioned(page):
    return page.evaluate("!dispatchEvent(new Event('beforeunload', {cancelable: true}))")


@pytest.mark.parametrize(
    ("sealed_for", "key"), [(None, None), (None, "key-of-ann"), ("key-of-ann",) * 2], ids=["plain", "adopted", "sealed"]
)
def test_the_conversation_of_earlier_versions_is_whole(page, server, locked, chats, sealed_for, key):
    image = {"name": "1.png", "url": data_url(picture(1))}
    conversation = {"messages": exchange("red fox", image), "replaced": exchange("old boat")}
    served = locked if key else server
    store_as_before(
        page, served, {"conversation": conversation, "draft": "half written", "settings": SETTINGS}, sealed_for
    )
    page.goto(served.url("/"))
    if key:
        page.get_by_label("API key").fill("wrong")
        page.get_by_label("API key").press("Enter")
        expect(page.get_by_text("The server refused that key.")).to_be_visible()
        expect(answers(page)).to_have_count(0)
        give_key(page, key)
        forget_key(page)
        assert not re.search("red fox|old boat|half written|Be brief|data:image", stored(page))
        give_key(page, key)
    else:
        expect(answers(page)).to_have_count(1)
        reload(page)
    expect(listed(page)).to_have_text(["Repeat this: red fox", "Repeat this: old boat"])
    expect(answers(page)).to_have_text(["red fox"])
    expect(page.locator(".reply details")).to_contain_text("About red fox")
    expect(page.get_by_role("img", name="1.png")).to_have_attribute("src", image["url"])
    expect(composer(page)).to_have_value("half written")
    listed(page).last.click()
    expect(answers(page)).to_have_text(["old boat"])
    ask(page, "Hello")
    assert chats.last_said() == ["Be brief.", "Repeat this: old boat", "old boat", "Hello"]


def test_what_undo_held_becomes_a_version_even_if_the_first_try_to_store_it_fails(page, server):
    shared = exchange("red fox")
    conversation = {"messages": shared + exchange("green apple"), "replaced": shared + exchange("old boat")}
    store_as_before(page, server, {"conversation": conversation})
    page.evaluate("sessionStorage.refuse = 1")
    page.add_init_script(REFUSE_WRITES)
    visit(page, server.url("/"))
    expect(page.get_by_role("alert")).to_contain_text("has not stored")
    expect(answers(page)).to_have_text(["red fox", "green apple"])

    other = another_tab(page)
    page.evaluate("delete sessionStorage.refuse")
    expect(page.get_by_role("alert")).to_be_empty()
    reload(other)
    expect(listed(other)).to_have_count(1)
    button(other, "Previous version").click()
    expect(answers(other)).to_have_text(["red fox", "old boat"])


def test_a_failing_storage_is_reported_and_loses_nothing_once_it_works(page, server):
    page.add_init_script(REFUSE_WRITES)
    visit(page, server.url("/"))
    ask(page, "Repeat this: red fox")
    page.evaluate("sessionStorage.refuse = 1")
    ask(page, "Repeat this: old boat")
    button(page, "New chat").click()
    ask(page, "Repeat this: green apple")
    expect(page.get_by_role("alert")).to_contain_text("the disk has failed")
    assert is_leaving_questioned(page)
    saved = json.loads(exported(page, "Export all")[1])
    assert [chat["turns"][-1]["text"] for chat in saved] == ["green apple", "old boat"]

    page.evaluate("delete sessionStorage.refuse")
    expect(page.get_by_role("alert")).to_be_empty()
    assert not is_leaving_questioned(page)
    reload(page)
    expect(answers(page)).to_have_text(["green apple"])
    listed(page).last.click()
    expect(answers(page)).to_have_text(["red fox", "old boat"])


@pytest.mark.skipif(bool(FIREFOX), reason="only Chromium lets a test set the quota")
def test_a_full_storage_is_reported_and_chats_can_still_be_erased(page, several):
    def set_quota(size):
        tools.send("Storage.overrideQuotaForOrigin", {"origin": several.url(""), "quotaSize": size})

    tools = page.context.new_cdp_session(page)
    set_quota(300_000)
    visit(page, several.url("/"))
    page.get_by_role("combobox", name="Model").select_option("seeing")
    ask(page, "To erase")
    button(page, "Delete").click()
    large = picture(1) + random.Random(1).randbytes(500_000)
    attach(page, {"1.png": large})
    ask(page, "What is this?")
    expect(page.get_by_role("alert")).to_contain_text("its storage is full")

    page.get_by_text("Deleted (1)").click()
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Erase deleted chats").click()
    assert "To erase" not in stored(page)
    expect(page.get_by_role("alert")).to_contain_text("its storage is full")
    set_quota(10_000_000)
    expect(page.get_by_role("alert")).to_be_empty()
    reload(page)
    expect(page.get_by_role("img", name="1.png")).to_have_attribute("src", data_url(large))


def test_without_any_storage_the_chat_works_and_says_so(page, server):
    page.add_init_script("indexedDB.open = () => { throw new DOMException('access is denied', 'SecurityError') }")
    visit(page, server.url("/"))
    expect(ask(page, "Repeat this: red fox")).to_contain_text("red fox")
    expect(page.get_by_role("alert")).to_contain_text("has not stored your latest changes (access is denied)")


def test_a_damaged_turn_is_reported_and_costs_no_other(page, locked):
    page.goto(f"http://{LAN_NAME}:{locked.port}/")
    give_key(page, "key-of-ann")
    ask(page, "Repeat this: red fox")
    ask(page, "Repeat this: old boat")
    page.evaluate(DAMAGE_FIRST_TURN)
    reload(page)
    expect(answers(page)).to_have_text(["red fox", "old boat"])
    ask(page, "Hello")
    expect(questions(page)).to_have_text(["Repeat this: old boat", "Hello"])
    expect(page.get_by_role("alert")).to_contain_text("damaged")
