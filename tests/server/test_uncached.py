"""Of a request that asks not to be cached, nothing but its counts is kept: no state, no reply and no text."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from .cache_folder import files_in
from .harness import (
    CHAT,
    CHEAP_SPLITS,
    EXACT,
    MEMORY_KINDS,
    MESSAGES,
    PICO,
    RESPONSES,
    chat,
    complete,
    fetch,
    serve,
    user,
    words,
)

SECRET = "apples"
PATHS = (CHAT, MESSAGES, RESPONSES, "/completion", "/v1/completions")
ways = pytest.mark.parametrize(("flags", "fields"), [((), {"cache_prompt": False}), (("--no-cache-prompt",), {})])


def text(word):
    return f"{words(60)} {word} {words(60, 1)}"


@ways
def test_no_explanation_quotes_it_and_no_slot_names_it(lean_model, flags, fields):
    with serve(lean_model("qwen35"), *CHEAP_SPLITS, *flags) as server:
        chat(server, [user(text("plums"))], cache_prompt=True)
        slots = fetch(server, "/slots")
        for path in PATHS:
            said = {"messages": [user(text(SECRET))], "input" if path == RESPONSES else "prompt": text(SECRET)}
            server.post(path, {**said, "max_tokens": 2, "max_output_tokens": 2, **fields})
        assert fetch(server, "/slots") == slots
        _, *uncached = fetch(server, "/cache/requests")[1]["requests"]
    assert len(uncached) == len(PATHS)
    assert SECRET not in json.dumps(uncached)
    assert uncached[0]["explanation"]["cause"] == "cache_off"


@ways
def test_its_response_is_stored_only_if_it_says_so_and_never_on_disk(lean_model, flags, fields):
    request = {"input": SECRET, "max_output_tokens": 1, **fields}

    def is_found(response):
        return fetch(server, RESPONSES, {**request, "previous_response_id": response["id"]})[0] == 200

    with serve(lean_model("qwen35"), *flags) as server:
        plain, stored = (server.post(RESPONSES, request | more) for more in ({}, {"store": True}))
        assert [(response["store"], is_found(response)) for response in (plain, stored)] == [
            (False, False),
            (True, True),
        ]
        server.stop(signal.SIGTERM)
        assert not [
            path for path in server.cache_home.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()
        ]
        server.start()
        assert not is_found(stored)


def test_store_false_does_not_turn_the_cache_off(lean_model):
    request = {"input": words(100), "max_output_tokens": 1, "store": False}
    with serve(lean_model("qwen35"), *CHEAP_SPLITS) as server:
        server.post(RESPONSES, request)
        assert server.post(RESPONSES, request)["usage"]["input_tokens_details"]["cached_tokens"] >= 100


@pytest.mark.parametrize("family", MEMORY_KINDS)
def test_a_later_request_finds_nothing(lean_model, family):
    with serve(lean_model(family), *CHEAP_SPLITS) as server:
        complete(server, words(600), cache_prompt=False)
        assert fetch(server, "/cache/tree")[1]["nodes"] == []
        assert complete(server, words(600))["timings"]["cache_n"] == 0


@ways
def test_nothing_is_written(flags, fields):
    with serve(PICO, *flags) as server:
        chat(server, [user("The password is plum.")], max_tokens=100, **fields)
        assert server.stop(signal.SIGTERM) == 0
        assert [path.name for path in files_in(server.cache_home) if path.name != "about"] == []


def test_requests_that_crowd_the_context_all_finish_rightly(tiny_model):
    def ask(seed):
        return complete(server, words(200, seed), n_predict=200, ignore_eos=True)["tokens"]

    with serve(tiny_model("qwen35"), *EXACT, "-c", 512, "--no-cache-prompt") as server, ThreadPoolExecutor() as pool:
        assert list(pool.map(ask, range(3))) == [ask(seed) for seed in range(3)]
