"""Requests that overlap, overtake, disconnect, or crowd the context."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from .harness import (
    ALLOWED_WASTE,
    CHAT,
    CHEAP_SPLITS,
    EXACT,
    MEMORY_KINDS,
    NO_THINKING,
    PICO,
    assistant,
    await_progress,
    chat,
    complete,
    logged_requests,
    sent,
    serve,
    streaming,
    system,
    user,
    wait_until,
    words,
)

SMALL_BATCHES = ("-b", 256, "-ub", 256)
VERY_LONG_CHAT = {"messages": [user(words(30000))], "max_tokens": 1}  # no test reads it to the end


def at_once(function, items):
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(function, items))


def cached_tokens(server, body):
    """Learns from the first progress report how much of a prompt is cached, and leaves."""
    with streaming(server, CHAT, {**body, "return_progress": True}) as events:
        return await_progress(events, 0)["cache"]


@pytest.mark.parametrize("family", MEMORY_KINDS)
def test_concurrent_conversations_compute_their_system_prompt_once(lean_model, family):
    shared = 3000
    conversations = [[system(words(shared)), user(words(20, seed))] for seed in range(1, 17)]
    with serve(lean_model(family), "-c", 8192) as server:
        replies = at_once(lambda messages: chat(server, messages), conversations)
    own = sum(reply["usage"]["prompt_tokens"] - shared for reply in replies)
    assert sum(reply["timings"]["prompt_n"] for reply in replies) <= shared + own + 16 * ALLOWED_WASTE


@pytest.mark.parametrize("sequences", [1, 4])
def test_short_request_overtakes_a_long_prompt(tiny_model, sequences):
    body = {"prompt": words(5000), "n_predict": 1, "return_progress": True}
    with serve(tiny_model("qwen35"), "-c", 8192, "-np", sequences, *SMALL_BATCHES) as server:
        with streaming(server, "/completion", body) as events:
            await_progress(events, 1)
            short = complete(server, "Hello")
            *_, long = events
        lines = logged_requests(server)
    assert [line.prompt for line in lines] == [short["tokens_evaluated"], long["tokens_evaluated"]]
    assert lines[1].computed <= lines[1].prompt


@pytest.mark.parametrize("sequences", [1, 4])
def test_short_request_overtakes_a_long_prompt_that_has_waited(tiny_model, sequences):
    first, second = ({"prompt": words(n, n), "n_predict": 1, "return_progress": True} for n in (5000, 5001))
    with (
        serve(tiny_model("qwen3"), "-c", 16384, "-np", sequences, *SMALL_BATCHES, *CHEAP_SPLITS) as server,
        streaming(server, "/completion", first) as reading,
    ):
        await_progress(reading, 1)
        with streaming(server, "/completion", second) as queued:
            await_progress(queued, 3000)
            complete(server, "Hello", n_predict=1)
            list(queued)
        assert [line.prompt > 1000 for line in logged_requests(server)] == [True, False, True]


def test_short_request_passes_one_that_waits_for_room(tiny_model):
    endless = {"prompt": words(5000), "n_predict": -1, "ignore_eos": True}
    with serve(tiny_model("qwen3"), "-c", 8192, *CHEAP_SPLITS) as server:
        complete(server, words(4000, 1), n_predict=1)  # with its prompt cached, it ranks before any newcomer
        with streaming(server, "/completion", endless) as generating:
            next(generating)
            with streaming(server, "/completion", {"prompt": words(4000, 1), "n_predict": 1}):
                complete(server, words(20, 2), n_predict=1)
                assert len(logged_requests(server)) == 2


@pytest.mark.parametrize("ram", [0, 8192])
@pytest.mark.parametrize("family", MEMORY_KINDS)
def test_streaming_client_that_disconnects_keeps_its_progress(tiny_model, family, ram):
    with serve(tiny_model(family), "-c", 32768, "--cache-ram", ram, *SMALL_BATCHES) as server:
        with streaming(server, CHAT, {**VERY_LONG_CHAT, "return_progress": True}) as events:
            progress = await_progress(events, 700)
        wait_until(lambda: "cancelled" in server.log_text())
        assert progress["processed"] <= cached_tokens(server, VERY_LONG_CHAT) < progress["total"] / 2


def test_waiting_client_that_disconnects_keeps_its_progress(tiny_model):
    with serve(tiny_model("qwen35"), "-c", 32768, *SMALL_BATCHES) as server:
        idle = server.cpu_seconds()
        with sent(server, CHAT, VERY_LONG_CHAT):
            wait_until(lambda: server.cpu_seconds() > idle + 0.5)  # the one sign of work that such a client can get
        wait_until(lambda: "cancelled" in server.log_text())
        assert 0 < cached_tokens(server, VERY_LONG_CHAT) < 15000


@pytest.mark.parametrize("family", MEMORY_KINDS)
def test_answers_too_long_to_share_the_context_all_finish_unchanged(tiny_model, family):
    prompts = [words(60, seed) for seed in range(4)]
    with serve(tiny_model(family, "--mute-gelu"), *EXACT, "-c", 512, "-np", 4) as server:
        together = at_once(lambda prompt: complete(server, prompt, n_predict=300), prompts)
        alone = [complete(server, prompt, n_predict=300, cache_prompt=False) for prompt in prompts]
    assert [reply["tokens_predicted"] for reply in together] == [300] * 4
    assert [reply["content"] for reply in together] == [reply["content"] for reply in alone]


@pytest.mark.parametrize("family", MEMORY_KINDS)
def test_replies_that_nearly_fill_a_micro_batch_all_finish_unchanged(tiny_model, family):
    prompts = [words(40, seed) for seed in range(12)]
    with serve(tiny_model(family, "--mute-gelu"), *EXACT, "-np", 7, "-b", 8, "-ub", 8) as server:
        together = at_once(lambda prompt: complete(server, prompt, n_predict=60), prompts)
        alone = [complete(server, prompt, n_predict=60, cache_prompt=False) for prompt in prompts]
    assert [reply["tokens"] for reply in together] == [reply["tokens"] for reply in alone]


def test_concurrent_conversations_under_eviction_never_swap_their_secrets():
    names = ["Alice", "Bob", "Carol", "David", "Emma", "Frank", "Grace", "Henry"]

    def converse(name):
        messages, answers = [system(words(300, name)), user(f"My name is {name}."), assistant("Got it.")], set()
        for _ in range(4):
            messages.append(user("What is my name?"))
            messages.append(chat(server, messages, max_tokens=20, **NO_THINKING)["choices"][0]["message"])
            answers.add(messages[-1]["content"])
        return answers

    with serve(PICO, "-c", 1024, "-np", 3, "--cache-ram", 1, *CHEAP_SPLITS) as server:
        assert at_once(converse, names) == [{f"Your name is {name}."} for name in names]


def test_short_request_does_not_wait_behind_a_queued_prompt_that_shares_its_prefix(tiny_model):
    shared = words(300, "shared")
    texts = words(6000), f"{shared} {words(9000)}"
    first, second = ({"prompt": text, "n_predict": 1, "return_progress": True} for text in texts)
    with (
        serve(tiny_model("qwen35"), "-c", 16384, *SMALL_BATCHES) as server,
        streaming(server, "/completion", first) as reading,
        streaming(server, "/completion", second) as queued,
    ):
        await_progress(reading, 1)
        await_progress(queued, 0)
        complete(server, f"{shared} hello", n_predict=1)
        assert len(logged_requests(server)) == 1


def test_overtaken_request_without_reuse_still_computes_each_token_once(tiny_model):
    body = {"prompt": words(4000), "n_predict": 1, "return_progress": True, "cache_prompt": False}
    with serve(tiny_model("qwen3"), "-c", 8192, "-np", 1, *SMALL_BATCHES) as server:
        complete(server, body["prompt"], n_predict=1)
        with streaming(server, "/completion", body) as events:
            await_progress(events, 1)
            complete(server, "Hello")
            list(events)
        last = logged_requests(server)[-1]
    assert last.computed == last.prompt
