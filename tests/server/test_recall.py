"""Replies that come back in another form are restored as they were generated."""

import itertools
import json
import time

import pytest

from .harness import (
    CHAT,
    CHEAP_SPLITS,
    EXACT,
    PICO,
    STYLES,
    assistant,
    chat,
    logged_requests,
    render,
    serve,
    system,
    tool,
    user,
    wait_until,
    words,
    worked_ahead,
)
from .scripted_model import SCRIPT_FIELDS

QUESTIONS = ["My name is Tester.", "The password is apple.", "What is my name?"]
GENERATION_PROMPT = "<|im_start|>assistant\n<think>\n"
JAMBA_STYLE = ("--chat-template-file", STYLES / "jamba_style.jinja")
WHOLE = {"max_tokens": 100}


def reply_to(server, messages, **fields):
    return chat(server, messages, **{**WHOLE, **fields})["choices"][0]["message"]


def three_turns(server, **fields):
    """As a client that returns only `content`."""
    messages, replies = [], []
    for question in QUESTIONS:
        messages.append(user(question))
        replies.append(chat(server, messages, **{**WHOLE, **fields}))
        messages.append(assistant(replies[-1]["choices"][0]["message"]["content"]))
    return replies


def first_logprobs(server, messages, **fields):
    reply = chat(server, messages, max_tokens=1, logprobs=True, top_logprobs=8, **fields)
    top = reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
    return [entry["logprob"] for entry in top], reply["timings"]


@pytest.mark.parametrize("preserve", ["--reasoning-preserve", "--no-reasoning-preserve"])
def test_jamba_style_history_keeps_its_thinking_prefix(preserve):
    with serve(PICO, *JAMBA_STYLE, *CHEAP_SPLITS, preserve, "--no-work-ahead") as server:
        replies = three_turns(server)
        tail = len(server.tokenize(GENERATION_PROMPT))
    for before, reply in itertools.pairwise(replies):
        assert reply["timings"]["cache_n"] >= before["usage"]["prompt_tokens"] - tail


def test_without_recall_the_turn_resumes_from_the_last_message_that_matches():
    with serve(PICO, *JAMBA_STYLE, *CHEAP_SPLITS, "--no-recall", "--no-work-ahead") as server:
        replies = three_turns(server)
        tail = len(server.tokenize(GENERATION_PROMPT))
    assert replies[1]["timings"]["cache_n"] < replies[0]["usage"]["prompt_tokens"] - tail
    assert replies[2]["timings"]["cache_n"] >= replies[0]["usage"]["prompt_tokens"] - tail


@pytest.mark.parametrize("preserve", [False, True])
def test_plain_attention_computes_no_more_with_recall(tiny_model, preserve):
    def computed(*flags):
        with serve(tiny_model("qwen3"), "--no-work-ahead", *flags) as server:
            replies = three_turns(server, max_tokens=20, chat_template_kwargs={"preserve_thinking": preserve})
            return [reply["timings"]["prompt_n"] for reply in replies]

    # These replies are cut off while they think, and the last token of such a one has never been computed.
    assert all(ours <= theirs + preserve for ours, theirs in zip(computed(), computed("--no-recall"), strict=True))


@pytest.fixture
def told(pico, request):
    """A history of its own, and the reply to it."""
    messages = [system(request.node.name), user(QUESTIONS[0])]
    return messages, reply_to(pico, messages, user="session")


def test_dropped_reasoning_and_trimmed_blanks_are_put_back(pico, told):
    messages, reply = told
    echoed = render(pico, [*messages, reply, user("Next")], user="session")
    assert reply["reasoning_content"] in echoed
    assert render(pico, [*messages, assistant(f" {reply['content']}\n"), user("Next")], user="session") == echoed


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
def test_reasoning_that_the_client_sends_wins(pico, told, field):
    messages, reply = told
    prompt = render(pico, [*messages, {**assistant(reply["content"]), field: "Edited."}, user("Next")], user="session")
    assert "Edited." in prompt
    assert reply["reasoning_content"] not in prompt


@pytest.mark.parametrize("change", ["reply", "history", "session", "no session", "key"])
def test_a_miss_changes_nothing(pico, told, change):
    messages, reply = told
    history = [system("Other."), messages[1]] if change == "history" else messages
    content = "Edited." if change == "reply" else reply["content"]
    body = {"messages": [*history, assistant(content), user("Next")]}
    body["user"] = {"session": "other", "no session": None}.get(change, "session")
    headers = {"Authorization": "Bearer other"} if change == "key" else {}
    assert f"<think>\n\n</think>\n\n{content}<|im_end|>" in pico.post("/apply-template", body, headers)["prompt"]


def test_logits_after_a_recalled_reply_equal_a_cold_runs(pico, told):
    messages, reply = told
    history = [*messages, assistant(reply["content"]), user(QUESTIONS[2])]
    warm, timings = first_logprobs(pico, history, user="session")
    with serve(PICO, *EXACT, "--no-recall") as fresh:
        cold, _ = first_logprobs(fresh, [*messages, reply, user(QUESTIONS[2])])
    assert timings["cache_n"] > len(pico.tokenize(render(pico, messages)))
    assert warm == pytest.approx(cold, abs=1e-4)


def test_tools_keep_the_order_in_which_they_were_first_seen(pico):
    tools = [tool("zip", to={"type": "string"}, at={"type": "integer"}), tool("add", n={"type": "integer"})]
    first = render(pico, [user("Hello")], tools=tools)
    assert first.index('"to"') < first.index('"at"')
    assert render(pico, [user("Hello")], tools=json.loads(json.dumps(tools[::-1], sort_keys=True))) == first


def test_sampled_tokens_are_kept_where_the_tokenizer_would_split_otherwise(pico):
    letters = "the password"
    grammar = "root ::= " + " ".join(f"<[{pico.tokenize(letter)[-1]}]>" for letter in letters)
    first = chat(pico, [user("Hello")], grammar=grammar, **WHOLE)
    assert first["choices"][0]["message"]["content"] == letters
    assert len(pico.tokenize(letters)) < len(letters) / 2
    second = chat(pico, [user("Hello"), assistant(letters), user("Next")])
    assert second["timings"]["cache_n"] == first["usage"]["total_tokens"] - 1


def test_reasoning_is_recalled_up_to_a_tenth_of_the_context(tiny_model):
    with serve(tiny_model("qwen35"), "-c", 1024) as server:
        for tokens, is_recalled in ((60, True), (110, False)):
            messages = [user(words(tokens))]
            reasoning = reply_to(server, messages, max_tokens=tokens, ignore_eos=True)["reasoning_content"]
            assert (reasoning.strip() in render(server, [*messages, assistant(""), user("Next")])) == is_recalled


# The templates sort these keys, or write this header in another form.
CALLS = {
    "gemma4": ["Ċ", "<|tool_call>", "call:edit{", "to:1,", "at:2}", "<tool_call|>", "<|tool_response>"],
    "gpt-oss": [
        "assistant",
        "<|channel|>",
        "commentaryĠto=functions.edit",
        "<|message|>",
        '{"to":1,"at":2}',
        "<|call|>",
    ],
}


@pytest.mark.parametrize("parallel", [True, False])
@pytest.mark.parametrize("family", CALLS)
def test_a_call_stays_as_it_was_generated_where_the_template_would_respell_it(scripted_model, family, parallel):
    fields = {
        **SCRIPT_FIELDS,
        **WHOLE,
        "parallel_tool_calls": parallel,
        "tools": [tool("edit", to={"type": "integer"}, at={"type": "integer"})],
    }
    with serve(scripted_model(family, CALLS[family])) as server:
        first = chat(server, [user("Hello")], **fields)
        message = first["choices"][0]["message"]
        (call,) = message["tool_calls"]
        assert (call["function"]["name"], call["function"]["arguments"]) == ("edit", '{"to":1,"at":2}')
        call["function"]["arguments"] = '{"at": 2.0, "to": 1}'
        result = {"role": "tool", "tool_call_id": call["id"], "content": "Done."}
        second = chat(server, [user("Hello"), message, result], **{**fields, "max_tokens": 1})
    assert second["timings"]["cache_n"] == first["usage"]["total_tokens"] - 1


@pytest.mark.parametrize("family", ["qwen35", "jamba", "gemma4", "gpt-oss", "qwen3"])
def test_work_ahead_is_counted_apart_and_gives_a_cold_runs_logits(tiny_model, family):
    call = {"id": "1", "type": "function", "function": {"name": "read", "arguments": "{}"}}
    loop = [
        user("Read it."),
        {**assistant(""), "reasoning_content": words(40), "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": words(600)},
    ]
    with serve(tiny_model(family), *EXACT, *CHEAP_SPLITS, "--no-reasoning-preserve") as server:
        history = [*loop, assistant(reply_to(server, loop, max_tokens=5)["content"]), user("Next")]
        wait_until(lambda: worked_ahead(server))
        warm, timings = first_logprobs(server, history)
        cold, _ = first_logprobs(server, history, cache_prompt=False)
        assert worked_ahead(server)[0] > 600
        assert logged_requests(server)[1].computed == timings["prompt_n"] <= 24
    assert warm == pytest.approx(cold, abs=2e-3 if family == "gemma4" else 1e-4)


def test_a_tool_loop_loses_nothing_to_work_for_a_turn_that_does_not_come():
    tools = [tool("search", query={"type": "string"})]
    with serve(PICO, "--no-reasoning-preserve", "-np", 1) as server:
        messages = [user("Call search with query set to apples")]
        first = server.post(CHAT, {"messages": messages, "tools": tools, "temperature": 0})
        wait_until(lambda: worked_ahead(server))
        reply = first["choices"][0]["message"]
        result = {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": "None."}
        assert (
            chat(server, [*messages, reply, result], tools=tools)["timings"]["cache_n"]
            == first["usage"]["total_tokens"] - 1
        )


def test_text_before_a_gemma_call_stays_there(scripted_model, real_templates):
    script = [CALLS["gemma4"][0], "Editing.", *CALLS["gemma4"][1:]]
    fields = {**SCRIPT_FIELDS, **WHOLE, "tools": [tool("edit", to={"type": "integer"}, at={"type": "integer"})]}
    template = real_templates / "google-gemma-4-31B-it.jinja"
    with serve(scripted_model("gemma4", script), "--chat-template-file", template) as server:
        first = chat(server, [user("Hello")], **fields)
        message = first["choices"][0]["message"]
        history = [
            user("Hello"),
            message,
            {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "Done."},
        ]
        prompt = render(server, history, **fields)
        assert (
            chat(server, history, **{**fields, "max_tokens": 1})["timings"]["cache_n"]
            == first["usage"]["total_tokens"] - 1
        )
    assert prompt.count("Editing.") == prompt.count("Editing.<|tool_call>") == 1
    assert prompt.endswith("<tool_response|>")


def test_work_ahead_leaves_another_conversations_only_state_alone():
    fields = {"tools": [tool("search", query={"type": "string"})], **WHOLE}
    with serve(PICO, "--no-reasoning-preserve", "-np", 1, "--cache-ram", 0) as server:
        parent = [system(words(300)), user("Call search with query set to apples")]
        chat(server, [user(QUESTIONS[0])], **WHOLE)
        first = chat(server, parent, **fields)
        time.sleep(0.5)  # Nothing is to happen, so there is nothing to wait for.
        reply = first["choices"][0]["message"]
        result = {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": "None."}
        assert (
            chat(server, [*parent, reply, result], **fields)["timings"]["cache_n"] == first["usage"]["total_tokens"] - 1
        )
