"""The web page's list of chats: names, search, deletion and export."""

import json

from playwright.sync_api import expect

from ..pictures import data_url, picture
from .browser import answers, ask, attach, button, composer, editor, exported, listed, questions, reload, stored, visit


def edit_first(page, text):
    button(page, "Edit").first.click()
    editor(page).fill(text)
    editor(page).press("Enter")
    expect(questions(page)).to_have_text([text])
    expect(page.locator(".reply footer")).to_be_visible()


def test_chats_have_names_and_drafts_and_are_found_by_any_version(page, server):
    visit(page, server.url("/"))
    ask(page, "Repeat this: red fox")
    ask(page, "Is C++ (or Ölçü) hard?")
    edit_first(page, "Repeat this: green apple")
    button(page, "New chat").click()
    ask(page, "Repeat this: old boat")
    page.get_by_label("Chat name").fill("<b>Sailing</b>")
    button(page, "New chat").click()
    composer(page).fill("half written")
    button(page, "New chat").click()
    reload(page)
    expect(composer(page)).to_have_value("")
    expect(listed(page)).to_have_text(["Draft: half written", "<b>Sailing</b>", "Repeat this: red fox"])

    search = page.get_by_label("Search chats")
    for sought, count in (("repeat", 2), ("sailing BOAT", 1), ("sailing fox", 0), ("written", 1), ("c++ (OR öl", 1)):
        search.fill(sought)
        expect(listed(page)).to_have_count(count)
    expect(listed(page).locator("mark")).to_have_text("C++")
    listed(page).click()
    expect(questions(page)).to_have_text(["Repeat this: red fox", "Is C++ (or Ölçü) hard?"])
    search.fill("")
    listed(page).first.click()
    expect(composer(page)).to_have_value("half written")
    page.go_back()
    expect(questions(page)).to_have_count(2)


def test_a_deleted_chat_comes_back_until_it_is_erased(page, several):
    visit(page, several.url("/"))
    page.get_by_role("combobox", name="Model").select_option("seeing")
    ask(page, "To keep")
    button(page, "New chat").click()
    attach(page, {"1.png": picture(1)})
    ask(page, "To delete")
    button(page, "Delete").click()
    expect(listed(page)).to_have_text(["To keep"])
    expect(questions(page)).to_have_count(0)
    button(page, "Undo").click()
    expect(questions(page)).to_have_text(["To delete"])

    listed(page).first.hover()
    button(page, "Delete To delete").click()
    reload(page)
    page.get_by_text("Deleted (1)").click()
    button(page, "Restore To delete").click()
    listed(page).first.click()
    expect(page.get_by_role("img", name="1.png")).to_have_js_property("naturalWidth", 192)

    button(page, "Delete").click()
    page.once("dialog", lambda dialog: dialog.dismiss())
    button(page, "Erase deleted chats").click()
    assert data_url(picture(1)) in stored(page)
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Erase deleted chats").click()
    expect(page.locator("#bin")).to_be_hidden()
    left = stored(page)
    assert ("To keep" in left, "To delete" in left, "data:image" in left) == (True, False, False)


def test_export_saves_the_shown_branch_or_everything(page, several):
    visit(page, several.url("/"))
    page.get_by_role("combobox", name="Model").select_option("seeing")
    attach(page, {"1.png": picture(1)})
    ask(page, "What is this?")
    button(page, "New chat").click()
    page.get_by_role("combobox", name="Model").select_option("pico")
    ask(page, "Repeat this: red fox")
    edit_first(page, "Repeat this: old boat")
    expect(answers(page)).to_have_text(["old boat"])
    page.get_by_label("Chat name").fill("../Böats: 1/2")
    composer(page).fill("half written")

    name, text = exported(page, "Export")
    assert name == "Böats-1-2.md"
    assert text.startswith("# ../Böats: 1/2\n\n## You\n\nRepeat this: old boat\n\n## pico\n\n")
    assert text.endswith("\n\nold boat\n") and "red fox" not in text

    boats, seen = json.loads(exported(page, "Export all")[1])
    assert (boats["name"], boats["draft"]["text"]) == ("../Böats: 1/2", "half written")
    texts = {turn["id"]: turn["text"] for turn in boats["turns"]}
    assert [(texts.get(turn["parent"]), turn["text"]) for turn in boats["turns"]] == [
        (None, "Repeat this: red fox"),
        ("Repeat this: red fox", "red fox"),
        (None, "Repeat this: old boat"),
        ("Repeat this: old boat", "old boat"),
    ]
    assert seen["turns"][0]["images"] == [{"name": "1.png", "url": data_url(picture(1))}]

    ask(page, "Mend this:\n```python\nprint(")
    assert "print(\n```\n\n## pico" in exported(page, "Export")[1]
