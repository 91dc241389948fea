"""A word of 100,000 characters is tokenized in parts, and nothing of it is lost."""

import pytest

from .harness import FAMILIES, serve, token_id

RUNS = ["a", "A", "7", ".", " ", "\n", "\n/", "\u4e2d", "e\u0301", "\U0001f600", "a b "]


@pytest.mark.parametrize("family", FAMILIES)
def test_long_run_comes_back_whole(lean_model, family):
    with serve(lean_model(family)) as server:

        def round_trip(text):
            return server.post("/detokenize", server.post("/tokenize", {"content": text}))["content"]

        for unit in RUNS:
            text = "." + unit * (100_000 // len(unit))
            assert round_trip(text) == round_trip(".") + text[1:], unit


def test_control_token_at_the_end_of_a_run_stays_whole(lean_model):
    with serve(lean_model("gpt-oss")) as server:
        end = token_id(server, "<|end|>")
        for length in range(8188, 8196):
            assert server.post("/tokenize", {"content": "." * length + "<|end|>"})["tokens"][-1] == end
