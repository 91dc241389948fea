"""Embeddings equal llama-server's, from a model made for them and from one that also generates."""

import shlex

import numpy as np
import openai
import pytest

from tools.replay.server import Server

from .encoder_model import write_encoder
from .harness import EXACT, PROGRAM, complete, fail_to_start, fetch, serve, words

TEXTS = [words(length, length) for length in (1, 20, 3, 15, 7)] * 8


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    path = tmp_path_factory.mktemp("encoder") / "bert.gguf"
    write_encoder(path)
    return path


@pytest.fixture(scope="module")
def server(encoder):
    with Server(shlex.join([str(PROGRAM), "-m", str(encoder), "--embeddings", "-t", "1", *EXACT])) as running:  # No -c.
        yield running


def embed(server, texts):
    with openai.OpenAI(base_url=server.url("/v1"), api_key="unused") as sdk:  # It asks for base64.
        reply = sdk.embeddings.create(model="any", input=texts)
    return np.array([item.embedding for item in reply.data]), reply.usage.prompt_tokens


def assert_same(ours, theirs, texts):
    (got, tokens), (expected, expected_tokens) = embed(ours, texts), embed(theirs, texts)
    assert tokens == expected_tokens
    assert np.abs(got - expected).max() < 1e-3 < np.abs(got[0] - got[1]).max() / 10


def test_an_encoder_gives_the_peers_embeddings(server, encoder, peer):
    with serve(encoder, "--embeddings", *EXACT, program=peer) as theirs:
        assert_same(server, theirs, TEXTS)
        for norm in (-1, 0, 1, 3):
            got, expected = (
                fetch(it, "/embeddings", {"content": "a cat", "embd_normalize": norm})[1] for it in (server, theirs)
            )
            assert got[0]["embedding"][0] == pytest.approx(expected[0]["embedding"][0], rel=1e-2, abs=1e-3)


@pytest.mark.parametrize(("family", "pooling"), [("qwen3", "last"), ("qwen3", "mean"), ("qwen35", "mean")])
def test_a_model_that_generates_gives_them_too(tiny_model, peer, family, pooling):
    flags = (tiny_model(family), "--embeddings", "--pooling", pooling, "-np", 1, *EXACT)
    with serve(*flags) as ours, serve(*flags, program=peer) as theirs:
        assert_same(ours, theirs, TEXTS + ([words(1200)] if pooling == "last" else []))
        assert len(complete(ours, "the")["tokens"]) == 8


def test_without_pooling_each_token_has_a_row(tiny_model, peer):
    flags = (tiny_model("qwen3"), "--embeddings", *EXACT)
    with serve(*flags) as ours, serve(*flags, program=peer) as theirs:
        got, expected = (fetch(it, "/embedding", {"content": ["of the", [5, 6, 7]]})[1] for it in (ours, theirs))
        for a, b in zip(got, expected, strict=True):
            assert np.allclose(a["embedding"], b["embedding"], atol=1e-3)
        assert "--pooling" in fetch(ours, "/v1/embeddings", {"input": "a"})[1]["error"]["message"]


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ({}, "'input'"),
        ({"input": []}, "must not be empty"),
        ({"input": ["a", "a " * 200]}, "'input[1]' has 202 tokens; the limit is 128"),
        ({"input": ["a"] * 2049}, "2048"),
        ({"input": [10**6]}, "'input[0]'"),
        ({"input": "a", "encoding_format": "hex"}, "float or base64"),
    ],
)
def test_bad_input_is_refused(server, body, complaint):
    status, reply = fetch(server, "/v1/embeddings", body)
    assert status == 400
    assert complaint in reply["error"]["message"]


def test_each_kind_of_model_says_what_it_lacks(server, encoder, pico):
    assert "only embeddings" in fetch(server, "/completion", {"prompt": "a"})[1]["error"]["message"]
    assert "--embeddings" in fail_to_start(encoder)
    assert fetch(pico, "/v1/embeddings", {"input": "a"})[0] == 501
