"""A character whose bytes come in several tokens is sent whole."""

import pytest

from .harness import CHAT, NO_THINKING, assistant, chat, complete, joined_deltas, render, serve, stream, user

TEXT = "aé€🦊z"  # no byte occurs twice, and a byte's token id is its value
MESSAGES = [user("Hello")]


@pytest.fixture
def server(scripted_model):
    with serve(scripted_model("qwen3", ["ĊĊ", *TEXT.encode(), "<|im_end|>"])) as server:
        yield server


def test_whole_reply_has_the_characters(server):
    assert chat(server, MESSAGES, max_tokens=20, **NO_THINKING)["choices"][0]["message"]["content"] == TEXT


def test_streams_send_only_whole_characters(server):
    fields = {"temperature": 0, "max_tokens": 20}
    assert joined_deltas(stream(server, CHAT, {"messages": MESSAGES, **fields, **NO_THINKING}), "content") == TEXT
    assert "".join(event["content"] for event in stream(server, "/completion", {"prompt": "\n\n", **fields})) == TEXT


def test_reply_cut_inside_a_character_is_still_valid_text(server):
    assert complete(server, "\n\n", n_predict=5)["content"].rstrip("\N{REPLACEMENT CHARACTER}") == "aé"


def test_stop_string_may_be_a_character_of_several_tokens(server):
    events = stream(server, "/completion", {"prompt": "\n\n", "temperature": 0, "n_predict": 20, "stop": ["🦊"]})
    assert "".join(event["content"] for event in events) == "aé€"


def test_reasoning_cut_inside_a_character_is_recalled_as_valid_text(scripted_model):
    with serve(scripted_model("qwen3", ["Ċ", *"aé€".encode(), "<|im_end|>"])) as server:
        chat(server, MESSAGES, max_tokens=5)
        assert "aé\N{REPLACEMENT CHARACTER}" in render(server, [*MESSAGES, assistant(""), user("More")])
