"""What the copier drafts from, and what it never does."""

import signal

import pytest

from .harness import EXACT, NO_THINKING, PICO, chat, serve, tool, user

COPIES = ("--spec-type", "ngram-mod", "--spec-draft-n-max", 8, *EXACT)
STORY = "Write a story about a fox"


def drafts(reply):
    return reply["timings"].get("draft_n_accepted", 0), reply["timings"].get("draft_n", 0)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serve(PICO, *COPIES, "--slot-save-path", tmp_path_factory.mktemp("slots")) as running:
        yield running


def story(server, salt, **fields):
    return chat(server, [user(STORY)], max_tokens=40, cache_salt=salt, **NO_THINKING, **fields)


def test_a_reply_is_drafted_from_its_scopes_cached_text_and_from_no_other(server):
    alone = drafts(story(server, "first", cache_prompt=False))
    assert drafts(story(server, "first")) == alone  # The request before has left nothing.
    assert drafts(story(server, "first"))[0] > 30 > 2 * alone[0]
    assert drafts(story(server, "second")) == alone
    assert drafts(story(server, "first", cache_prompt=False)) == alone


def test_erased_text_is_not_drafted_and_stored_text_is_after_a_restart(server):
    alone = drafts(story(server, "", id_slot=0))
    server.post("/slots/0?action=erase", {})
    assert drafts(story(server, "")) == alone
    server.stop(signal.SIGTERM)
    server.start()
    assert drafts(story(server, ""))[0] > 30


def test_forced_text_is_drafted(server):
    free = story(server, "forced", cache_prompt=False)
    text = " ".join(free["choices"][0]["message"]["content"].split()[:8])
    for fields in ({"grammar": f'root ::= "{text}"'}, {"json_schema": {"const": text}}):
        reply = story(server, "forced", cache_prompt=False, **fields)
        assert text in reply["choices"][0]["message"]["content"]
        assert drafts(reply)[0] > drafts(free)[0] + 5


def test_the_markup_of_a_first_call_is_drafted(server):
    note = tool("note", title={"type": "string"})
    reply = chat(server, [user("Call note with title set to x")], tools=[note], max_tokens=80, **NO_THINKING)
    assert reply["choices"][0]["message"]["tool_calls"]
    assert drafts(reply)[0] > reply["usage"]["completion_tokens"] * 2 / 3
