"""/v1/completions and /completion: raw prompts."""

import pytest

from .harness import NO_THINKING, assistant, complete, fetch, render, serve, stream, user, words

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # the SDK says so of /v1/completions

NAMES = ["Tester", "Alice"]


@pytest.fixture(scope="module")
def prompts(pico):
    """Each is answered with "Your name is ...", and then the end of the turn."""
    chats = [[user(f"My name is {name}."), assistant("Got it."), user("What is my name?")] for name in NAMES]
    return [render(pico, messages, **NO_THINKING) for messages in chats]


def create(sdk, prompt, **fields):
    return sdk.completions.create(**{"model": "pico", "prompt": prompt, "temperature": 0, "max_tokens": 30, **fields})


def test_openai_reply_has_text_usage_and_timings(sdk, pico, prompts):
    reply = create(sdk, prompts[0])
    (choice,) = reply.choices
    assert (reply.object, choice.text, choice.finish_reason) == ("text_completion", "Your name is Tester.", "stop")
    assert reply.usage.prompt_tokens == len(pico.tokenize(prompts[0]))
    assert reply.timings["predicted_n"] == reply.usage.completion_tokens


def test_repeated_prompt_is_reported_as_cached(sdk, prompts):
    create(sdk, prompts[0])
    reply = create(sdk, prompts[0])
    assert reply.usage.prompt_tokens_details.cached_tokens == reply.timings["cache_n"] > 0


def test_openai_stream_adds_up_to_the_whole_text(sdk, prompts):
    choices = [choice for chunk in create(sdk, prompts[0], stream=True) for choice in chunk.choices]
    assert "".join(choice.text for choice in choices) == "Your name is Tester."
    assert [choice.finish_reason for choice in choices] == [None] * (len(choices) - 1) + ["stop"]


def test_max_tokens_ends_the_text_with_length(sdk, prompts):
    (choice,) = create(sdk, prompts[0], max_tokens=2).choices
    assert (choice.text, choice.finish_reason) == ("Your name", "length")


def test_prompt_may_be_an_array_of_tokens(sdk, pico, prompts):
    assert create(sdk, pico.tokenize(prompts[0])).choices[0].text == "Your name is Tester."


@pytest.mark.parametrize("as_tokens", [False, True])
def test_several_prompts_get_a_choice_each_in_order(sdk, pico, prompts, as_tokens):
    reply = create(sdk, [pico.tokenize(prompt) for prompt in prompts] if as_tokens else prompts)
    answers = [f"Your name is {name}." for name in NAMES]
    assert [(choice.index, choice.text) for choice in reply.choices] == list(enumerate(answers))


def test_n_choices_of_each_prompt_are_adjacent(sdk, prompts):
    answers = [f"Your name is {name}." for name in NAMES for _ in range(2)]
    assert [(choice.index, choice.text) for choice in create(sdk, prompts, n=2).choices] == list(enumerate(answers))


def test_several_prompts_stream_under_their_own_index(sdk, prompts):
    texts = ["", ""]
    for chunk in create(sdk, prompts, stream=True):
        for choice in chunk.choices:
            texts[choice.index] += choice.text
    assert texts == [f"Your name is {name}." for name in NAMES]


def test_native_reply_has_content_tokens_and_counts(pico, prompts):
    reply = complete(pico, prompts[0], n_predict=2)
    assert (reply["content"], reply["tokens"]) == ("Your name", pico.tokenize("Your name"))
    assert (reply["stop"], reply["stop_type"], reply["tokens_predicted"]) == (True, "limit", 2)
    assert reply["tokens_evaluated"] == len(pico.tokenize(prompts[0]))
    assert reply["tokens_evaluated"] == reply["timings"]["cache_n"] + reply["timings"]["prompt_n"]


def test_native_reply_reports_the_end_of_the_turn(pico, prompts):
    reply = complete(pico, prompts[0], n_predict=-1)
    assert (reply["content"], reply["stop_type"]) == ("Your name is Tester.", "eos")


def test_native_stream_ends_with_one_stop_event(pico, prompts):
    *pieces, last = stream(pico, "/completion", {"prompt": prompts[0], "temperature": 0, "n_predict": 2})
    assert "".join(event["content"] for event in [*pieces, last]) == "Your name"
    assert [token for event in pieces for token in event["tokens"]] == pico.tokenize("Your name")
    assert not any(event["stop"] for event in pieces)
    assert (last["stop"], last["stop_type"], last["timings"]["predicted_n"]) == (True, "limit", 2)


def test_native_prompt_may_mix_tokens_and_text(pico, prompts):
    head, marker, tail = prompts[0].rpartition("<|im_start|>")
    reply = complete(pico, [*pico.tokenize(head), marker + tail], n_predict=30)
    assert (reply["content"], reply["tokens_evaluated"]) == ("Your name is Tester.", len(pico.tokenize(prompts[0])))


def test_native_route_answers_several_prompts_with_a_list(pico, prompts):
    status, replies = fetch(pico, "/completion", {"prompt": prompts, "temperature": 0})
    assert status == 200
    assert [reply["content"] for reply in replies] == [f"Your name is {name}." for name in NAMES]


def test_prompt_extended_by_its_reply_computes_only_the_new_tokens(babbler):
    prompt = babbler.tokenize(words(100))
    prompt += complete(babbler, prompt, n_predict=20)["tokens"]
    timings = complete(babbler, prompt + babbler.tokenize(words(10, "more")))["timings"]
    assert timings["cache_n"] >= len(prompt) - 1  # the reply's last token was sampled, but never evaluated


def test_endless_reply_stops_when_the_context_is_full(lean_model):
    with serve(lean_model("qwen35"), "-c", 256) as server:
        reply = complete(server, words(200), n_predict=-1)
    assert reply["stop_type"] == "limit"
    assert 250 <= reply["tokens_evaluated"] + reply["tokens_predicted"] <= 257
