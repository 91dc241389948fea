"""With an f32 cache, the same request gives the same tokens as llama-server."""

import pytest

from .harness import EXACT, FAMILIES, PICO, assistant, chat, complete, serve, user, words

SAMPLERS = [
    {},
    {"temperature": 1.5, "top_k": 0, "top_p": 1, "min_p": 0},
    {"top_k": 5},
    {"top_p": 0.6},
    {"min_p": 0.3},
    {"typical_p": 0.5},
    {"top_n_sigma": 0.3},
    {"xtc_probability": 0.5, "xtc_threshold": 0.05},
    {"dynatemp_range": 0.5, "dynatemp_exponent": 2},
    {"repeat_penalty": 1.5, "repeat_last_n": 32},
    {"presence_penalty": 1, "frequency_penalty": 1},
    {"dry_multiplier": 2, "dry_allowed_length": 1},
    {"mirostat": 1},
    {"mirostat": 2, "mirostat_tau": 3, "mirostat_eta": 0.2},
    {"samplers": ["temperature", "top_p"], "temperature": 2, "top_p": 0.7},
]


@pytest.fixture(scope="module")
def peer_babbler(peer, tiny_model):
    with serve(tiny_model("qwen35"), *EXACT, program=peer) as server:
        yield server


@pytest.mark.parametrize("family", FAMILIES)
def test_greedy_tokens_equal_the_peers(peer, tiny_model, family):
    with serve(tiny_model(family), *EXACT) as ours, serve(tiny_model(family), *EXACT, program=peer) as theirs:
        got, expected = (complete(server, words(300), n_predict=32) for server in (ours, theirs))
    for field in ("tokens", "content", "tokens_evaluated"):
        assert got[field] == expected[field]


@pytest.mark.parametrize("fields", SAMPLERS, ids=str)
def test_seeded_samples_equal_the_peers(babbler, peer_babbler, fields):
    body = {"prompt": words(50), "n_predict": 32, "seed": 7, "return_tokens": True, **fields}
    assert babbler.post("/completion", body)["tokens"] == peer_babbler.post("/completion", body)["tokens"]


def test_chat_replies_equal_the_peers(peer, pico):
    def summary(server, messages):
        reply = chat(server, messages, max_tokens=80)
        choice, usage = reply["choices"][0], reply["usage"]
        texts = choice["message"]["reasoning_content"].strip(), choice["message"]["content"]
        return texts, choice["finish_reason"], usage["prompt_tokens"], usage["completion_tokens"]

    recall = [user("The password is plum."), assistant("Got it."), user("What is the password?")]
    with serve(PICO, *EXACT, program=peer) as theirs:
        for messages in (recall, [user("Write a story about a fox")]):
            assert summary(pico, messages) == summary(theirs, messages)
