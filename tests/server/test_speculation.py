"""Drafts change how fast a reply comes, and nothing else."""

import json
import math
import os
import shutil
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from .harness import (
    EXACT,
    NO_THINKING,
    PICO,
    assistant,
    chat,
    complete,
    fail_to_start,
    serve,
    system,
    token_id,
    tool,
    user,
    words,
)
from .scripted_model import write_in_f32, write_without_head

OFF = ("--spec-type", "none")
# With these costs, the controller finds drafts worth it on any machine.
CHEAP_DRAFTS = ("--pin-split-ms", 10, "--pin-token-ms", 1, "--pin-copy-ms", 1)
THREE = ("--spec-draft-n-max", 3)
REPLIES = int(os.environ.get("REPRISE_TEST_REPLIES", "24"))
STORY = [user("Write a story about a fox")]
TEXT = "The old painter hurried around the quiet garden, and the small fox carried a bright rope to the river."


@pytest.fixture(scope="module")
def plain():
    with serve(PICO, *EXACT, *CHEAP_DRAFTS, *OFF) as server:
        yield server


@pytest.fixture(scope="module")
def drafting():
    with serve(PICO, *EXACT, *CHEAP_DRAFTS) as server:
        yield server


def drafts(reply):
    return reply["timings"].get("draft_n_accepted", 0), reply["timings"].get("draft_n", 0)


def story(server, **fields):
    return chat(server, STORY, **{"max_tokens": 80, **NO_THINKING, **fields})


def repeat(server):
    return chat(server, [user(f"Repeat this: {TEXT}")], max_tokens=80, **NO_THINKING)


def crowd(server):
    """Greedy replies of four clients, while a fifth sends long prompts."""
    # A bias towards a few words and a penalty make the random models repeat themselves, though not reliably.
    rut = [[token_id(server, word), 6] for word in (" water", " world", " house", " year")]
    fields = {"n_predict": 40, "logit_bias": rut, "presence_penalty": 0.2, "frequency_penalty": 0.1, "ignore_eos": True}

    def short(number):
        return complete(server, words(10 + number % 30, number), **fields)

    with ThreadPoolExecutor(4) as clients, ThreadPoolExecutor(1) as reader:
        long = reader.map(lambda number: complete(server, words(700, f"long {number}")), range(REPLIES // 8))
        return [*clients.map(short, range(REPLIES)), *long]


@pytest.mark.parametrize(
    ("family", "flags"),
    [
        ("qwen35", CHEAP_DRAFTS),
        ("qwen35", ("--spec-type", "draft-mtp", *THREE)),
        ("qwen35moe", CHEAP_DRAFTS),
        ("qwen3next", ("--spec-draft-n-max", 4)),
        ("jamba", ("--spec-draft-n-max", 4)),
        ("gemma4", CHEAP_DRAFTS),
        ("gpt-oss", CHEAP_DRAFTS),
        ("qwen3", THREE),
    ],
    ids=str,
)
def test_greedy_replies_of_a_crowd_are_those_without_drafts(tiny_model, family, flags):
    model = tiny_model(family, *(["--mtp"] if family.startswith("qwen35") else []), "--mixing", "0.25", "--mute-gelu")
    with serve(model, *EXACT, "-np", 5, *OFF) as without, serve(model, *EXACT, "-np", 5, *flags) as server:
        expected, replies = crowd(without), crowd(server)
    assert [reply["tokens"] for reply in replies] == [reply["tokens"] for reply in expected]
    accepted, drafted = map(sum, zip(*map(drafts, replies), strict=True))
    assert REPLIES < accepted < drafted
    assert not any("draft_n" in reply["timings"] for reply in expected)


def chance_of_same_distribution(first: Counter, second: Counter) -> float:
    """The chi-squared test for two samples of one size, by Wilson and Hilferty's approximation."""
    common = [value for value, times in (first + second).items() if times >= 10]
    pairs = [(first[value], second[value]) for value in common]
    pairs.append((first.total() - sum(a for a, _ in pairs), second.total() - sum(b for _, b in pairs)))
    freedom = len(pairs) - 1
    assert freedom >= 3
    statistic = sum((a - b) ** 2 / (a + b) for a, b in pairs if a + b)
    spread = 2 / (9 * freedom)
    return math.erfc(((statistic / freedom) ** (1 / 3) - 1 + spread) / math.sqrt(2 * spread)) / 2


def test_sampling_keeps_its_distribution_and_the_test_would_notice(tiny_model):
    size = 600
    model = tiny_model("qwen35", "--mtp", "--mixing", "0.25", "--mute-gelu")

    def sample(server, first_seed, **fields):
        body = {"temperature": 1, "top_k": 3, "n_predict": 4, "ignore_eos": True, **fields}
        seeds = [-1 if first_seed is None else first_seed + number for number in range(size)]
        replies = [complete(server, words(8), seed=seed, **body) for seed in seeds]
        return [tuple(reply["tokens"][1:3]) for reply in replies], replies

    with serve(model, *EXACT, *OFF) as without, serve(model, *EXACT, *THREE) as server:
        expected, _ = sample(without, 0)
        drawn, replies = sample(server, size)
        unseeded, _ = sample(server, None)
        likeliest = complete(without, words(8), n_predict=3, ignore_eos=True)["tokens"][1:]
        # As a verifier would that is a little too ready to accept the likeliest token.
        biased, _ = sample(server, 2 * size, logit_bias=[[token, 0.7] for token in likeliest])
    accepted, drafted = map(sum, zip(*map(drafts, replies), strict=True))
    assert size / 10 < accepted < drafted - size / 10
    assert chance_of_same_distribution(Counter(expected), Counter(drawn)) > 0.01
    assert chance_of_same_distribution(Counter(expected), Counter(biased)) < 1e-6
    # Without a seed, drafts share the sampler's dice. That sample differs in each run.
    assert chance_of_same_distribution(Counter(expected), Counter(unseeded)) > 1e-6


def test_a_drafter_that_shares_the_dice_is_right_where_a_greedy_one_is_not():
    with serve(PICO, *EXACT, "-md", PICO, "--spec-type", "draft-simple", *THREE) as server:
        hot = {"temperature": 2, "top_p": 1, "ignore_eos": True}
        (greedy, of_greedy), (shared, of_shared) = (drafts(story(server, seed=seed, **hot)) for seed in (1, -1))
    assert shared / of_shared > 0.9 > greedy / of_greedy + 0.1


SCHEMA = {"type": "object", "properties": {"story": {"type": "string", "maxLength": 120}}, "required": ["story"]}


@pytest.mark.parametrize(
    "fields",
    [
        {"temperature": 1, "seed": 3},
        {"temperature": 2, "seed": 3, "mirostat": 2, "repeat_penalty": 1.2},
        {"stop": [". Th"]},
        {"max_tokens": 7},
        {"grammar": 'root ::= "Once upon a time, the " [a-z ,]+ ". The end."'},
        {"response_format": {"type": "json_schema", "json_schema": {"name": "s", "schema": SCHEMA}}},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_reply_is_the_same_with(plain, drafting, fields):
    expected, reply = story(plain, **fields), story(drafting, **fields)
    assert reply["choices"] == expected["choices"]
    assert reply["usage"]["completion_tokens"] == expected["usage"]["completion_tokens"]
    assert drafts(reply)[1] > 0


def rivals(reply):
    steps = [step for choice in reply["choices"] for step in choice["logprobs"]["content"]]
    return [top["logprob"] for step in steps for top in step["top_logprobs"]]


def test_logprobs_are_the_same(plain, drafting):
    expected, reply = (story(server, logprobs=True, top_logprobs=3) for server in (plain, drafting))
    assert drafts(reply)[0] > 20
    assert rivals(reply) == pytest.approx(rivals(expected), abs=1e-3)


def test_several_choices_are_the_same(tmp_path):
    # Drafts change which cells each choice gets, and so the order of attention's sums. Quantized activations would
    # magnify that until a sampled token differs.
    model = tmp_path / "pico.gguf"
    write_in_f32(PICO, model)
    fields = {"n": 3, "temperature": 1, "seed": 5, "logprobs": True, "top_logprobs": 3}
    with serve(model, *EXACT, *OFF) as without, serve(model, *EXACT, *CHEAP_DRAFTS) as server:
        expected, reply = story(without, **fields), story(server, **fields)
    assert [choice["message"] for choice in reply["choices"]] == [choice["message"] for choice in expected["choices"]]
    assert reply["usage"]["completion_tokens"] == expected["usage"]["completion_tokens"]
    assert rivals(reply) == pytest.approx(rivals(expected), abs=1e-3)
    assert drafts(reply)[0] > 20


def test_cached_counts_and_acceptance_hold_through_every_kind_of_restore():
    def play(*flags):
        with serve(PICO, *EXACT, *CHEAP_DRAFTS, "-np", 1, "--no-work-ahead", *flags) as server:
            opening = [system(words(300)), user("My name is Ann.")]
            replies = [chat(server, opening, max_tokens=60, **NO_THINKING)]
            history = [*opening, assistant(replies[0]["choices"][0]["message"]["content"])]

            def ask(messages):
                replies.append(chat(server, messages, max_tokens=60, **NO_THINKING))

            ask([*history, *STORY])
            ask([*history, *STORY])
            ask([*history, user("Write a story about a cat")])
            ask([system(words(200, "sub-agent")), user("Call f with x set to 1")])
            ask([*history, *STORY])
            server.stop(signal.SIGTERM)
            server.start()
            ask([*history, *STORY])
            return replies

    expected, replies = play(*OFF), play("--spec-type", "draft-mtp", *THREE)
    cached = [reply["timings"]["cache_n"] for reply in replies]
    assert cached == [reply["timings"]["cache_n"] for reply in expected]
    assert min(cached[index] for index in (1, 2, 3, 5, 6)) > 300
    assert len({drafts(replies[index]) for index in (1, 2, 5, 6)}) == 1
    assert drafts(replies[1])[0] > 30


def test_tool_call_is_drafted_from_the_request(plain):
    # pico loses its place in a long sentence, at a word that depends on the CPU. It copies a path with certainty.
    path = "project/src/engine/cache/prefix_tree.cpp"
    messages = [user(f"Call write with text set to {path}")]
    fields = {"tools": [tool("write", text={"type": "string"})], "max_tokens": 120}
    with serve(PICO, *EXACT, *CHEAP_DRAFTS, "--spec-type", "ngram-mod") as server:
        expected, reply = chat(plain, messages, **fields), chat(server, messages, **fields)
    functions = [r["choices"][0]["message"]["tool_calls"][0]["function"] for r in (expected, reply)]
    assert functions[0] == functions[1]
    assert json.loads(functions[1]["arguments"]) == {"text": path}
    assert drafts(reply)[0] > 10


def test_controller_drafts_nothing_where_it_cannot_pay():
    with serve(PICO, "--pin-split-ms", 0, "--pin-token-ms", 1) as dear, serve(PICO, *CHEAP_DRAFTS) as cheap:
        noise = {"temperature": 5, "min_p": 0, "top_p": 1, "seed": 1, "max_tokens": 200, "ignore_eos": True}
        assert drafts(story(dear, **noise))[1] < 20 < drafts(story(cheap))[1]


def test_flags_override_the_controller():
    dear = ("--pin-split-ms", 0, "--pin-token-ms", 1, "--spec-type", "draft-mtp")
    noise = {"temperature": 5, "min_p": 0, "top_p": 1, "seed": 1, "ignore_eos": True}
    with serve(PICO, *dear, "--spec-draft-n-max", 2) as server:
        accepted, drafted = drafts(story(server, **noise))
    steps = 79 - accepted
    assert 2 * steps - 3 <= drafted <= 2 * steps  # The last steps have no room for all.
    with serve(PICO, *dear, "--spec-draft-n-max", 2, "--spec-draft-p-min", 0.99) as server:
        assert 0 < drafts(story(server, **noise))[1] < drafted / 2
    with serve(PICO, *CHEAP_DRAFTS, "--spec-draft-n-max", 0) as server:
        assert drafts(repeat(server)) == (0, 0)


def test_draft_model_drafts_through_a_conversation(plain):
    with serve(PICO, *EXACT, *CHEAP_DRAFTS, "-md", PICO, "--spec-type", "draft-simple") as server:
        for messages in (STORY, [*STORY, assistant(TEXT), user("Write a story about a cat")], STORY):
            expected, reply = (chat(each, messages, max_tokens=60, **NO_THINKING) for each in (plain, server))
            assert reply["choices"] == expected["choices"]
            accepted, drafted = drafts(reply)
            assert accepted == drafted > 30  # It is the same model.


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--spec-type", "fastest"), "not 'fastest'"),
        (("--spec-type", "draft-simple"), "-md FILE"),
        (("-md", "absent.gguf"), "absent.gguf: no such file"),
        (("--spec-draft-p-min", 2), "from 0 to 1"),
        (("--spec-draft-n-max", -1), "whole number"),
    ],
    ids=str,
)
def test_bad_flag_names_its_cause(flags, cause):
    assert cause in fail_to_start(PICO, *flags)


@pytest.mark.parametrize("flags", [("-ub", 2), ("-ub", 4), ("-ub", 16, "--spec-draft-n-max", 15)], ids=str)
def test_micro_batch_shorter_than_the_drafts_is_served(plain, flags):
    with serve(PICO, *EXACT, *CHEAP_DRAFTS, "-np", 1, *flags) as server:
        assert story(server, max_tokens=12)["choices"] == story(plain, max_tokens=12)["choices"]


def test_draft_model_with_other_tokens_is_refused(tiny_model):
    assert "is not the model's" in fail_to_start(PICO, "-md", tiny_model("gemma4"))


@pytest.mark.parametrize("flags", [(), ("--spec-type", "draft-mtp")])
def test_model_whose_head_was_stripped_is_served(tiny_model, tmp_path, flags):
    write_without_head(tiny_model("qwen35", "--mtp"), tmp_path / "stripped.gguf")
    with serve(tmp_path / "stripped.gguf", *flags) as server:
        assert ("MTP is off: the model has no MTP head" in server.log_text()) == bool(flags)
        assert len(complete(server, words(5))["tokens"]) == 8


def test_engine_without_the_nextn_functions_serves_without_the_head(plain, tmp_path, monkeypatch):
    mapped = Path(f"/proc/{plain.pid}/maps").read_text().split()
    library = Path(shutil.copy(next(path for path in mapped if "/libllama.so" in path), tmp_path))
    name = b"llama_get_embeddings_nextn_ith"
    library.write_bytes(library.read_bytes().replace(name, name.upper()))
    monkeypatch.setenv("LD_PRELOAD", str(library))
    with serve(PICO, *EXACT, *CHEAP_DRAFTS) as server:
        assert "MTP is off: this llama.cpp lacks the nextn functions" in server.log_text()
        reply = repeat(server)
    assert reply["choices"] == repeat(plain)["choices"]
    assert drafts(reply)[0] > 0
