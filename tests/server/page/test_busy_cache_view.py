"""The cache view after a day's work. REPRISE_SCREENSHOTS names a folder for the README's picture, and
REPRISE_SCREENSHOT_MODEL the model for it."""

import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from ..harness import CHEAP_SPLITS, chat, fetch, serve, user
from .browser import button, is_too_wide, visit
from .cache_view import conversations, ids_in, look_again, requests
from .traffic import REQUESTS, SLOW_TASK, play_day


@pytest.fixture(scope="module")
def day(lean_model):
    model = os.environ.get("REPRISE_SCREENSHOT_MODEL")
    flags = ("--alias", Path(model).stem) if model else CHEAP_SPLITS
    with serve(model or lean_model("qwen3"), "-c", 16384, *flags) as server:
        yield server, play_day(server)


def records(server):
    return fetch(server, "/cache/requests")[1]["requests"]


def delay_of(record):
    return record["load_seconds"] + record["wait_seconds"] + record["prompt_seconds"]


def test_conversations_have_names_and_the_costly_request_is_in_view(page, day):
    server, sessions = day
    page.set_viewport_size({"width": 1280, "height": 1800})
    visit(page, server.url("/#cache"))
    expect(page.locator("#requests-foot")).to_contain_text(f"of {len(records(server))}")
    assert len(records(server)) >= REQUESTS
    if folder := os.environ.get("REPRISE_SCREENSHOTS"):
        tree = page.locator("#tree-card").bounding_box()
        area = {"x": 0, "y": 0, "width": 1280, "height": tree["y"] + tree["height"] + 10}
        assert len(page.screenshot(path=Path(folder) / "cache-view.png", clip=area)) < 300_000

    page.set_viewport_size({"width": 1200, "height": 800})
    slowest = max(records(server), key=delay_of)
    assert ids_in(requests(page))[0] == slowest["id"]
    page.get_by_label("Cache misses").check()
    page.get_by_role("searchbox").fill("system TEXT")
    expect(requests(page)).to_have_count(1)
    expect(requests(page)).to_contain_text(re.compile(f"{re.escape(SLOW_TASK)}Claude Code.*The system text changed"))
    expect(requests(page).locator("dd")).to_contain_text(["09:14", "09:21"])
    expect(requests(page)).to_be_in_viewport(ratio=1)
    expect(conversations(page)).to_contain_text([SLOW_TASK])

    page.get_by_label("All", exact=True).check()
    page.get_by_role("searchbox").fill("")
    button(page, "Show more conversations").click()
    shown = {row.locator("button").inner_text(): row.inner_text() for row in conversations(page).all()}
    for session in sessions:
        assert f"{session.client} · {len(session.messages) // 2} request" in shown[session.name]
    assert sorted(page.locator(".lane .conversation-link").all_inner_texts()) == sorted(shown)
    assert not re.search(r"<\|im_|system-reminder", page.locator("#tree").inner_text() + "".join(shown.values()))
    expect(page.locator("#cache .conversation-link b")).to_have_count(0)

    page.set_viewport_size({"width": 340, "height": 640})
    assert not is_too_wide(page)


def test_requests_sort_and_lead_to_their_conversation(page, day):
    server, _ = day
    visit(page, server.url("/#cache"))
    button(page, "Show more requests").click()
    measures = {
        "Most lost": lambda record: (record["explanation"] or {"seconds": 0})["seconds"],
        "Longest": lambda record: delay_of(record) + record["reply_seconds"],
        "Newest": lambda record: record["time"],
    }
    for order, measure in measures.items():
        page.get_by_label(order).check()
        ranked = sorted(records(server), key=lambda record, by=measure: (by(record), record["time"]), reverse=True)
        assert ids_in(requests(page)) == [record["id"] for record in ranked[:56]]

    link = requests(page).nth(20).get_by_role("button")
    name, number = link.inner_text(), ranked[20]["conversation"]
    link.click()
    own = [record["id"] for record in ranked if record["conversation"] == number]
    assert ids_in(requests(page)) == own[:6]
    expect(page.locator("#requests-foot")).to_contain_text(f"of {len(own)}")
    expect(conversations(page).get_by_role("button", pressed=True)).to_have_text(name)
    assert set(page.locator(".lane .conversation-link").all_inner_texts()) == {name}
    button(page, "Show all").click()
    expect(page.locator("#requests-foot")).to_contain_text(f"of {len(ranked)}")
    page.get_by_role("searchbox").fill("#12")
    expect(requests(page)).to_have_count(1)
    assert ids_in(requests(page)) == [12]


def test_a_new_request_leaves_scroll_position_focus_and_selection_alone(page, day):
    server, sessions = day
    visit(page, server.url("/#cache"))
    page.get_by_label("Newest").check()
    button(page, "Show more requests").click()

    def arrives(send):
        send()
        look_again(page)
        expect(requests(page).first).to_contain_text(f"#{records(server)[-1]['id']} ")

    def scroll_to(row):
        row.evaluate("row => row.scrollIntoView()")
        return row.bounding_box()["y"]

    # The lane is that of the last listed conversation, which a new one pushes off the list.
    oldest = conversations(page).last.get_by_role("button").inner_text()
    run = page.locator(".lane", has_text=oldest).locator(".run").last.element_handle()
    run.focus()
    row = requests(page).nth(25).element_handle()
    place = scroll_to(row)
    arrives(lambda: chat(server, [user("Is anybody there?")]))
    assert row.bounding_box()["y"] == pytest.approx(place, abs=1)
    assert run.evaluate("run => run === document.activeElement")
    expect(page.locator("#tree-detail")).to_have_text(run.get_attribute("aria-label"))

    # This conversation moves to the top of its list.
    name = conversations(page).nth(5).get_by_role("button").inner_text()
    link = button(conversations(page), name)
    link.focus()
    row.query_selector(".figures").evaluate("figures => getSelection().selectAllChildren(figures)")
    selected, place = page.evaluate("String(getSelection())"), scroll_to(row)
    arrives(lambda: next(session for session in sessions if session.name == name).say(server, "One more thing."))
    expect(conversations(page).first).to_contain_text(name)
    assert row.bounding_box()["y"] == pytest.approx(place, abs=1)
    assert "reused" in selected
    assert page.evaluate("String(getSelection())") == selected
    expect(link).to_be_focused()
