"""The cache view, in a real browser against the real server."""

import re
import shlex
import signal

import pytest
from playwright.sync_api import expect

from tools.replay.server import Server

from ..harness import (
    CHAT,
    CHEAP_SPLITS,
    NO_THINKING,
    PICO,
    PROGRAM,
    assistant,
    await_progress,
    chat,
    fetch,
    serve,
    state_files,
    streaming,
    system,
    user,
    wait_until,
    words,
    worked_ahead,
)
from .browser import button, is_too_wide, visit
from .cache_view import conversations, look_again, requests, tile

PHONE = {"width": 340, "height": 640}
RULES = "You are a careful assistant. Answer in plain words, and say so when you do not know. " * 12
NOTES = "The old painter hurried around the quiet garden, and the small fox carried a bright rope to the river. " * 8


class Restarting(Server):
    """It keeps its port over a restart, so that an open page finds it again."""

    def __setattr__(self, name, value):
        if name != "port" or not hasattr(self, "port"):
            super().__setattr__(name, value)


def several(preset, *flags):
    line = (PROGRAM, "--models-preset", preset, "-t", 1, "-c", 8192, *CHEAP_SPLITS, "--pin-read-ms", 0, *flags)
    return Restarting(shlex.join(map(str, line)))


def size(count):
    """As the page writes a number of bytes."""
    unit, name = (1 << 20, "MiB") if count >= 1 << 20 else (1 << 10, "KiB")
    return f"{round(count / unit, 1):g} {name}"


def status_of(server, model):
    return fetch(server, f"/v1/models/{model}")[1]["status"]["value"]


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
        page.get_by_label("Newest").check()
        latest, deferred = (requests(page).nth(row) for row in (0, 1))
        expect(deferred).to_contain_text(re.compile(r"Deferred: changed system text\. The exact prompt would .* \d+"))
        expect(latest).to_contain_text(f"{worked_ahead(server)[0]} computed ahead")
        expect(latest).not_to_contain_text("Deferred")
        expect(page.locator("#totals")).to_contain_text(f"{worked_ahead(server)[0]} more were computed ahead")


def test_the_cache_view_draws_what_the_server_reports(page):
    flags = (*CHEAP_SPLITS, "--pin-read-ms", 0, "-np", 1, "--spec-draft-n-max", 3, "--no-work-ahead", "--alias", "pico")
    with serve(PICO, *flags) as server:
        visit(page, server.url("/#cache"))
        expect(page.get_by_text("Nothing is cached")).to_be_visible()
        page.goto("about:blank")
        play_sessions(server)
        visit(page, server.url("/#cache"))

        page.get_by_label("Newest").check()
        button(page, "Show more requests").click()
        page.get_by_label("All branches").check()

        rows = requests(page)
        expect(rows).to_have_count(7)
        records = fetch(server, "/cache/requests")[1]["requests"]
        scale = rows.first.locator(".bar").bounding_box()["width"] / max(request["prompt"] for request in records)
        for row, request in zip(rows.all(), reversed(records), strict=True):
            for kinds, tokens in ((".reused", request["reused"]), (".computed, .wasted", request["computed"])):
                width = sum(piece.bounding_box()["width"] for piece in row.locator(kinds).all())
                assert width == pytest.approx(scale * tokens, abs=4)
            explanation = request["explanation"] or {"summary": "", "advice": ""}
            assert explanation["summary"] in row.inner_text() and explanation["advice"] in row.text_content()
        changed = rows.filter(has_text="The system text changed").first
        expect(changed).to_contain_text(re.compile(r"It cost \d.*messages\[0\] \(system\)"))
        expect(changed.locator("dd")).to_contain_text(["09:14", "09:21"])

        heights = page.locator("#drafts circle").evaluate_all("dots => dots.map((dot) => dot.getAttribute('cy'))")
        shares = [request["accepted"] / request["drafted"] for request in records if request["drafted"]]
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

        stored = conversations(page).filter(has_text="Write a Python function that sorts")
        expect(stored).to_contain_text(re.compile(r"from earlier[\d,]+ tokens on disk"))
        memory = fetch(server, "/props")[1]["memory"]["devices"]["RAM"]
        expect(page.locator("#memory")).to_contain_text(f"weights {size(memory['weights'])}")
        saved = sum(record["saved_seconds"] for record in records)
        figure, unit = tile(page, "Time saved").locator("b").inner_text().split()[:2]
        assert float(figure) / {"s": 1, "ms": 1000}[unit] == pytest.approx(saved, rel=0.06)

        page.locator(".run").first.focus()
        page.keyboard.press("ArrowRight")
        expect(page.locator("#tree-detail")).to_have_text(page.locator(".run").nth(1).get_attribute("aria-label"))
        # Playwright cannot give Firefox a dark system, so the scheme that the page would follow is set directly.
        card = page.locator("#tree-card")
        expect(card).to_have_css("color-scheme", "light dark")
        light = card.evaluate("card => getComputedStyle(card).backgroundColor")
        page.evaluate("document.documentElement.style.colorScheme = 'dark'")
        expect(card).not_to_have_css("background-color", light)
        page.set_viewport_size(PHONE)
        assert not is_too_wide(page)

        converse(server, [], "Hello")
        expect(rows).to_have_count(8)
        server.stop(signal.SIGKILL)
        expect(page.get_by_role("alert")).to_contain_text("The server cannot be reached")
        server.start()


def test_a_model_that_sleeps_or_is_unloaded_shows_what_it_has_stored_and_is_not_woken(page, lean_model, tmp_path):
    preset = tmp_path / "models.ini"
    preset.write_text(f"[dozy]\nmodel = {lean_model('qwen35')}\nsleep-idle-seconds = 1\n[old]\nmodel = {PICO}\n")
    messages = [system(words(600)), user("Why is the sky blue?")]
    with several(preset) as server:
        chat(server, messages, model="dozy")
        visit(page, server.url("/#cache"))
        wait_until(lambda: 'unloaded "dozy"' in server.log_text())
        look_again(page)
        expect(page.locator("#model-status")).to_contain_text("dozy is asleep")
        expect(requests(page)).to_contain_text(["Why is the sky blue?"])
        expect(conversations(page)).to_contain_text([re.compile(r"Why is the sky blue\?.*6\d\d tokens on disk")])
        stored = size(sum(file.stat().st_size for file in state_files(server)))
        expect(tile(page, "Disk")).to_contain_text(f"{stored}of")
        expect(page.locator("#memory")).to_contain_text(re.compile(f"dozyasleep · {stored} on disk.*8,192 tokens"))
        assert status_of(server, "dozy") == "sleeping"

        chat(server, [*messages, assistant("It scatters."), user("Go on.")], model="dozy")
        look_again(page)
        expect(conversations(page)).to_contain_text(["2 requests"])
        assert [record["id"] for record in fetch(server, "/cache/requests?model=dozy")[1]["requests"]] == [1, 2]

        server.stop(signal.SIGTERM)
        preset.write_text(preset.read_text().replace("[old]", "[new]"))
        server.start()
        look_again(page)
        expect(page.locator("#model option")).to_have_text(["dozy", "new"])
        expect(page.locator("#model-status")).to_contain_text("dozy is not loaded")
        expect(requests(page)).to_have_count(0)
        expect(conversations(page)).to_contain_text(["tokens on disk"])
        expect(page.locator(".run.disk").first).to_be_visible()
        assert status_of(server, "dozy") == "unloaded"

        page.get_by_role("link", name="Chat", exact=True).click()
        server.stop(signal.SIGTERM)
        preset.write_text(f"[only]\nmodel = {PICO}\n")
        server.start()
        page.evaluate("dispatchEvent(new Event('focus'))")
        expect(page.locator("#model option")).to_have_text(["only"])


def test_a_request_that_waited_for_its_model_says_so(page, tmp_path):
    preset = tmp_path / "models.ini"
    preset.write_text(f"[next]\nmodel = {PICO}\n")
    with several(preset) as server:
        chat(server, [user("Hello")], model="next")
        chat(server, [user("Hello again")], model="next")
        first, second = fetch(server, "/cache/requests?model=next")[1]["requests"]
        assert first["load_seconds"] > second["load_seconds"] >= 0

        # A real model takes longer to load than these.
        def slowly(route):
            listing = route.fetch().json()
            for request in listing["requests"]:
                request["load_seconds"] = 12 if request["id"] == first["id"] else 0
            route.fulfill(json=listing)

        page.route("**/cache/requests*", slowly)
        visit(page, server.url("/#cache"))
        expect(requests(page).first).to_contain_text(re.compile(r"^12.*The model was not loaded: that took 12"))
        page.unroute_all(behavior="wait")


def test_the_disk_counts_all_models_and_a_cancelled_request_says_so(page, lean_model, tiny_model, tmp_path):
    preset = tmp_path / "models.ini"
    preset.write_text(
        f"[slow]\nmodel = {tiny_model('qwen3')}\nbatch-size = 64\n[other]\nmodel = {lean_model('qwen35')}\n"
    )
    with several(preset, "--cache-disk", 1024) as server:
        chat(server, [user(words(600))], model="other")
        body = {"model": "slow", "messages": [user(words(8000))], "return_progress": True}
        with streaming(server, CHAT, body) as events:
            await_progress(events, 300)
        wait_until(lambda: fetch(server, "/cache/requests?model=slow")[1]["requests"])
        for model in ("slow", "other"):
            fetch(server, "/models/unload", {"model": model})
            wait_until(lambda name=model: f'unloaded "{name}"' in server.log_text())
        (record,) = fetch(server, "/cache/requests?model=slow")[1]["requests"]
        visit(page, server.url("/#cache"))
        page.get_by_role("combobox", name="Model").select_option("slow")

        page.get_by_label("Unfinished").check()
        expect(requests(page)).to_contain_text(
            [f"Cancelled after {record['computed']:,} of {record['prompt']:,} tokens"]
        )
        expect(requests(page).locator(".bar .unread")).to_be_visible()
        expect(tile(page, "Reused")).to_contain_text(f"0 of {record['computed']:,} tokens")
        folders = {}
        for file in state_files(server):
            is_slow = tiny_model("qwen3").as_posix() in (file.parent / "about").read_text()
            folders[is_slow] = folders.get(is_slow, 0) + file.stat().st_size
        figures = f"{size(sum(folders.values()))}of 960 MiB; {size(folders[True])} is this model's"
        expect(tile(page, "Disk")).to_have_text(figures)
        page.get_by_role("combobox", name="Model").select_option("other")
        expect(page.locator("#requests-foot")).to_have_text("No request matches.")


def test_a_key_keeps_its_requests_however_many_another_sends(page, lean_model):
    ann, bob = ({"Authorization": f"Bearer {key}"} for key in ("ann", "bob"))
    with serve(lean_model("qwen3"), "--api-key", "ann,bob", "-np", 64) as server:
        server.post(CHAT, {"messages": [user("Why is the sky blue?")], "max_tokens": 1}, ann)
        for _ in range(10):
            server.post(CHAT, {"messages": [user("My PIN is 7391.")], "max_tokens": 1, "n": 103}, bob)
        page.goto(server.url("/#cache"))
        page.get_by_label("API key").fill("ann")
        page.get_by_label("API key").press("Enter")
        expect(requests(page)).to_contain_text(["Why is the sky blue?"])
        expect(tile(page, "Time saved")).to_contain_text("in 1 request")
        expect(conversations(page)).to_have_count(1)
        assert "PIN" not in page.locator("#cache").text_content()
