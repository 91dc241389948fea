"""The web page in several tabs at once, over plain HTTP, where a browser offers neither locks nor crypto.subtle."""

import os
import random

import pytest
from playwright.sync_api import expect

from ..harness import PICO, serve
from .browser import (
    LAN_NAME,
    another_tab,
    answers,
    ask,
    button,
    composer,
    editor,
    give_key,
    listed,
    questions,
    reload,
    send,
    stored,
    visit,
)

STEPS = 40
LEAST_QUESTIONS = 8
MOST_TABS = 3
# A tab with this script hears nothing from the others, as if it had been frozen in the background.
DEAF = "Object.defineProperty(BroadcastChannel.prototype, 'onmessage', {set() {}})"
# Presses the arrows of every turn, and gives the questions of each branch that they lead to.
WALK_VERSIONS = """() => {
    const branches = [];
    const walk = (depth) => {
        const turn = () => document.querySelectorAll("article")[depth];
        if (!turn()) return branches.push([...document.querySelectorAll(".bubble")].map((each) => each.textContent));
        const arrow = (name) => turn().querySelector(`:not([hidden]) > [aria-label="${name} version"]:enabled`);
        while (arrow("Previous")) arrow("Previous").click();
        for (walk(depth + 1); arrow("Next"); walk(depth + 1)) arrow("Next").click();
    };
    walk(0);
    return branches;
}"""


def reachable(page):
    """Every question that the list and the arrows lead to, each with the questions before it."""
    found = set()
    for link in listed(page).all():
        link.click()
        expect(link).to_have_attribute("aria-current", "true")
        for branch in page.evaluate(WALK_VERSIONS):
            found |= {tuple(branch[: end + 1]) for end in range(len(branch))}
    return found


def test_tabs_follow_each_other(page, server, chats):
    visit(page, f"http://{LAN_NAME}:{server.port}/")
    ask(page, "Repeat this: red fox")
    other = another_tab(page)
    button(other, "Settings").click()
    other.get_by_label("System text").fill("Be brief.")
    button(other, "Save").click()
    ask(other, "Repeat this: old boat")
    composer(other).fill("half written")
    expect(composer(page)).to_have_value("half written")
    expect(answers(page)).to_have_text(["red fox", "old boat"])

    button(other, "Delete").click()
    expect(page.get_by_text("This chat is deleted.")).to_be_visible()
    ask(page, "Hello")
    assert chats.last_said() == [
        "Be brief.",
        "Repeat this: red fox",
        "red fox",
        "Repeat this: old boat",
        "old boat",
        "Hello",
    ]
    expect(listed(other)).to_have_text(["Repeat this: red fox"])


def test_tabs_that_do_not_hear_of_each_other_overwrite_nothing(page, server):
    page.context.add_init_script(DEAF)
    visit(page, f"http://{LAN_NAME}:{server.port}/")
    ask(page, "First")
    other = another_tab(page)
    ask(page, "From one tab")
    ask(other, "From the other")
    expect(questions(page)).to_have_text(["First", "From one tab"])
    reload(page)
    assert reachable(page) == {("First",), ("First", "From one tab"), ("First", "From the other")}


def test_a_question_whose_reply_is_under_way_in_another_tab_goes_with_the_next(page, server, chats):
    visit(page, f"http://{LAN_NAME}:{server.port}/")
    ask(page, "Hello")
    other = another_tab(page)
    other.evaluate("() => { window.fetch = () => new Promise(() => {}) }")
    send(other, "My name is Ann.")
    expect(questions(page)).to_have_count(2)
    ask(page, "What is my name?")
    assert chats.last_said()[-2:] == ["My name is Ann.", "What is my name?"]
    expect(answers(page).last).to_have_text("Your name is Ann.")


def test_two_open_settings_keep_each_others_changes(page, server, chats):
    visit(page, f"http://{LAN_NAME}:{server.port}/")
    other = another_tab(page)
    for tab in (page, other):
        button(tab, "Settings").click()
    other.get_by_label("System text").fill("Be brief.")
    other.keyboard.press("Escape")
    button(other, "Save").click()
    ask(other, "Hello")
    expect(listed(page)).to_have_count(1)
    page.get_by_label("Temperature").fill("0.5")
    button(page, "Save").click()
    ask(page, "Hello")
    assert (chats.last_said()[0], chats.bodies()[-1]["temperature"]) == ("Be brief.", 0.5)


def test_erase_spares_a_chat_that_another_tab_has_restored(page, server):
    page.context.add_init_script(DEAF)
    visit(page, f"http://{LAN_NAME}:{server.port}/")
    for text in ("To keep", "To erase"):
        ask(page, text)
        button(page, "Delete").click()
    stored(page)
    other = another_tab(page)
    for tab in (page, other):
        tab.get_by_text("Deleted (2)").click()
    button(other, "Restore To keep").click()
    stored(other)
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Erase deleted chats").click()
    expect(button(page, "Restore To erase")).to_have_count(0)
    reload(page)
    assert reachable(page) == {("To keep",)}


class RandomUser:
    """Acts without waiting for replies, and notes each question that it sends with those that were before it."""

    def __init__(self, page, address, key, seed):
        self.context, self.address, self.key = page.context, address, key
        self.dice = random.Random(seed)
        self.tabs, self.sent = [], set()
        self.open_tab(None)

    def act(self):
        weights = {
            self.send: 6,
            self.edit: 3,
            self.regenerate: 3,
            self.stop: 2,
            self.show_version: 2,
            self.begin_chat: 1,
            self.open_chat: 1,
            reload: 2,
            self.open_tab: 2,
        }
        (action,) = self.dice.choices(list(weights), list(weights.values()))
        # The dice are thrown alike whatever the page shows, which depends on how far the replies have come.
        self.share = self.dice.random()
        tab = self.dice.choice(self.tabs)
        tab.bring_to_front()
        action(tab)

    def press_one(self, controls):
        """Uses the keyboard, since a growing reply moves the buttons."""
        count = controls.count()
        if count:
            controls.nth(int(self.share * count)).press("Enter")
        return count > 0

    def write(self, tab, field):
        text = f"Question {len(self.sent)}"
        field.fill(text)
        field.press("Enter")
        expect(questions(tab).last).to_have_text(text)
        self.sent.add(tuple(questions(tab).all_text_contents()))

    def send(self, tab):
        self.stop(tab)
        self.write(tab, composer(tab))

    def edit(self, tab):
        if self.press_one(button(tab, "Edit")):
            self.write(tab, editor(tab).and_(tab.locator(":focus")))

    def regenerate(self, tab):
        self.press_one(button(tab, "Regenerate"))

    def stop(self, tab):
        composer(tab).press("Escape")
        expect(button(tab, "Send")).to_be_enabled()

    def show_version(self, tab):
        self.press_one(tab.locator(".versions button:enabled:visible"))

    def begin_chat(self, tab):
        button(tab, "New chat").press("Enter")

    def open_chat(self, tab):
        if addresses := listed(tab).evaluate_all("links => links.map((link) => link.hash)"):
            link = tab.locator(f'a[href="{addresses[int(self.share * len(addresses))]}"]')
            link.press("Enter")
            expect(link).to_have_attribute("aria-current", "true")

    def open_tab(self, tab):
        address = tab.url if tab else self.address
        if len(self.tabs) == MOST_TABS:
            self.tabs.remove(tab)
            tab.close()
        self.tabs.append(self.context.new_page())
        if self.key:
            self.tabs[-1].goto(address)
            give_key(self.tabs[-1], self.key)
        else:
            visit(self.tabs[-1], address)


@pytest.mark.parametrize("seed", range(int(os.environ.get("REPRISE_PAGE_SEEDS", 2))))
def test_every_message_of_a_random_user_can_be_reached(page, seed):
    key = "key-of-ann" if seed % 2 else None
    with serve(PICO, "--ignore-eos", "-n", 120, "-np", 3, *(("--api-key", key) if key else ())) as server:
        user = RandomUser(page, f"http://{LAN_NAME}:{server.port}/", key, seed)
        for step in range(3 * STEPS):
            if step >= STEPS and len(user.sent) >= LEAST_QUESTIONS:
                break
            user.act()
        for tab in user.tabs:
            tab.close()
        user.tabs.clear()
        user.open_tab(None)
        assert len(user.sent) >= LEAST_QUESTIONS
        assert reachable(user.tabs[0]) == user.sent
