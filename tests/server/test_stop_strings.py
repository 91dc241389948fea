"""Stop strings end a reply, and no part of them is sent."""

import pytest

from .harness import CHAT, NO_THINKING, assistant, chat, complete, joined_deltas, render, stream, user

QUESTION = [user("My name is Tester."), assistant("Got it."), user("What is my name?")]

CASES = {
    "one token": ([" is"], "Your name"),
    "inside a token": (["am"], "Your n"),
    "across two tokens": (["me i"], "Your na"),
    "across three tokens": (["ur name i"], "Yo"),
    "at the very start": (["Your"], ""),
    "the earliest of several": (["Tester", " name"], "Your"),
    "a plain string": (" is", "Your name"),
    "a false start": ([" name was"], "Your name is Tester."),
    "a false start at the end": (["Tester.."], "Your name is Tester."),
}


@pytest.mark.parametrize(("stop", "expected"), CASES.values(), ids=CASES)
def test_chat_ends_before_the_stop_string(pico, stop, expected):
    (choice,) = chat(pico, QUESTION, stop=stop, max_tokens=30, **NO_THINKING)["choices"]
    assert (choice["message"]["content"] or "", choice["finish_reason"]) == (expected, "stop")


@pytest.mark.parametrize(("stop", "expected"), CASES.values(), ids=CASES)
def test_stream_holds_back_what_may_become_a_stop_string(pico, stop, expected):
    events = stream(pico, CHAT, {"messages": QUESTION, "stop": stop, "temperature": 0, **NO_THINKING})
    assert joined_deltas(events, "content") == expected


def test_text_held_back_is_sent_when_the_token_limit_is_reached(pico):
    body = {"messages": QUESTION, "stop": [" name was"], "max_tokens": 2, "temperature": 0, **NO_THINKING}
    assert joined_deltas(stream(pico, CHAT, body), "content") == "Your name"


def test_native_reply_names_the_stop_string(pico):
    reply = complete(pico, render(pico, QUESTION, **NO_THINKING), stop=["never", "me i"])
    assert (reply["content"], reply["stop_type"], reply["stopping_word"]) == ("Your na", "word", "me i")
    assert reply["tokens_predicted"] == 3


def test_openai_completion_ends_before_the_stop_string(pico):
    body = {"prompt": render(pico, QUESTION, **NO_THINKING), "temperature": 0, "stop": ["me i"]}
    (choice,) = pico.post("/v1/completions", body)["choices"]
    assert (choice["text"], choice["finish_reason"]) == ("Your na", "stop")
