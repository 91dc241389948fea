"""The cache view, in a real browser against the real server. REPRISE_SCREENSHOTS names a folder for its pictures."""

import os
import re
import signal
from pathlib import Path

import pytest
from playwright.sync_api import expect

from ..harness import (
    CHEAP_SPLITS,
    NO_THINKING,
    PICO,
    assistant,
    chat,
    fetch,
    serve,
    system,
    user,
    wait_until,
    words,
    worked_ahead,
)
from .browser import is_too_wide, visit

GREEDY = ("--temp", 0)
PHONE = {"width": 340, "height": 640}
RULES = "You are a careful assistant. Answer in plain words, and say so when you do not know. " * 12
NOTES = "The old painter hurried around the quiet garden, and the small fox carried a bright rope to the river. " * 8


def converse(server, messages, *questions):
    for question in questions:
        messages = [*messages, user(question)]
        reply = chat(server, messages, max_tokens=120, **NO_THINKING)["choices"][0]["message"]
        messages = [*messages, assistant(reply["content"])]
    return messages


def play_sessions(server):
    """One session is left on disk by a restart. The next has an edited message, and a time in its system text."""
    converse(server, [system(f"You write Python. {RULES}")], f"{NOTES}Write a Python function that sorts")
    server.stop(signal.SIGTERM)
    server.start()
    opening = system(f"{RULES}The time is 09:14. Keep to the notes below.")
    questions = (f"My name is Ann. {NOTES}", "Write a story about a fox", "Repeat this: the fox ran to the river")
    session = converse(server, [opening], *questions, "Write a story about a boat")
    converse(server, [*session[:3], user("Write a story about a painter"), *session[4:7]], "What is my name?")
    converse(server, [system(opening["content"].replace("09:14", "09:21")), *session[1:]], "Write a story about rain")
    converse(server, session, "Write a Python function that adds")


def test_the_cache_view_says_what_was_deferred_and_what_was_computed_ahead(page):
    with serve(PICO, *CHEAP_SPLITS, "--defer-edits", "-c", 16384) as server:
        for time in ("09:14", "09:21"):
            messages = [system(f"The time is {time}.\n{words(600)}"), user("Hello")]
            chat(server, messages)
        wait_until(lambda: worked_ahead(server))
        chat(server, messages)
        visit(page, server.url("/#cache"))
        latest, deferred = (page.locator("#requests > li").nth(row) for row in (0, 1))
        expect(deferred).to_contain_text(re.compile(r"Deferred: changed system text\. The exact prompt would .* \d+"))
        expect(latest).to_contain_text(f"{worked_ahead(server)[0]} computed ahead")
        expect(latest).not_to_contain_text("Deferred")
        expect(page.locator("#totals")).to_contain_text(f"{worked_ahead(server)[0]} more were computed ahead")


def test_the_cache_view_draws_what_the_server_reports(page, tmp_path):
    flags = (*CHEAP_SPLITS, "--pin-read-ms", 0, "-np", 1, "--spec-draft-n-max", 3, "--no-work-ahead", "--alias", "pico")
    with serve(PICO, *flags) as server:
        visit(page, server.url("/#cache"))
        expect(page.get_by_text("Nothing is cached")).to_be_visible()
        page.goto("about:blank")
        play_sessions(server)
        visit(page, server.url("/#cache"))

        rows = page.locator("#requests > li")
        expect(rows).to_have_count(7)
        requests = fetch(server, "/cache/requests")[1]["requests"]
        scale = rows.first.locator(".bar").bounding_box()["width"] / max(request["prompt"] for request in requests)
        for row, request in zip(rows.all(), reversed(requests), strict=True):
            for kinds, tokens in ((".reused", request["reused"]), (".computed, .wasted", request["computed"])):
                width = sum(piece.bounding_box()["width"] for piece in row.locator(kinds).all())
                assert width == pytest.approx(scale * tokens, abs=4)
            explanation = request["explanation"] or {"summary": "", "advice": ""}
            assert explanation["summary"] in row.inner_text() and explanation["advice"] in row.inner_text()
        changed = rows.filter(has_text="The system text changed").first
        expect(changed).to_contain_text(re.compile(r"messages\[0\] \(system\).*It cost \d"))
        expect(changed.locator("dd")).to_contain_text(["09:14", "09:21"])

        heights = page.locator("#drafts circle").evaluate_all("dots => dots.map((dot) => dot.getAttribute('cy'))")
        shares = [request["accepted"] / request["drafted"] for request in requests if request["drafted"]]
        assert len(shares) > 3
        assert [1 - float(height.removesuffix("%")) / 100 for height in heights] == pytest.approx(shares)

        def drawn():
            runs = page.locator(".run").evaluate_all("runs => runs.map((run) => [run.ariaLabel, run.classList[1]])")
            return sorted((label.partition(":")[0], tier) for label, tier in runs)

        def listed():
            nodes = fetch(server, "/cache/tree")[1]["nodes"]
            return sorted((f"Tokens {node['begin']:,} to {node['end']:,}", node["rows"]) for node in nodes)

        wait_until(lambda: drawn() == listed())
        assert {tier for _, tier in drawn()} >= {"live", "ram", "disk"}
        boxes = page.locator(".run").evaluate_all("runs => runs.map((run) => run.getBoundingClientRect().toJSON())")
        overlaps = [(a, b) for a in boxes for b in boxes if a["y"] == b["y"] and a["x"] <= b["x"] < a["right"] - 3]
        assert [(a, b) for a, b in overlaps if a is not b and b["width"] > 3] == []

        screenshot = Path(os.environ.get("REPRISE_SCREENSHOTS", tmp_path)) / "cache-view.png"
        page.set_viewport_size({"width": 1200, "height": 900})
        page.screenshot(path=screenshot)
        assert screenshot.stat().st_size < 200_000

        page.get_by_label("Zoom").press("Tab")
        page.keyboard.press("ArrowRight")
        expect(page.locator("#tree-detail")).to_have_text(page.locator(".run").nth(1).get_attribute("aria-label"))
        light = page.locator("body").evaluate("body => getComputedStyle(body).backgroundColor")
        page.emulate_media(color_scheme="dark")
        expect(page.locator("body")).not_to_have_css("background-color", light)
        page.set_viewport_size(PHONE)
        assert not is_too_wide(page)

        converse(server, [], "Hello")
        expect(rows).to_have_count(8)
        server.stop(signal.SIGKILL)
        expect(page.get_by_role("alert")).to_contain_text("The server cannot be reached")
        server.start()
