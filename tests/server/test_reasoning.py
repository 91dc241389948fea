"""Reasoning comes back as reasoning_content, in each family's format."""

import re

import pytest

from .harness import CHAT, NO_THINKING, PICO, assistant, chat, joined_deltas, render, serve, stream, user
from .scripted_model import SCRIPT_FIELDS

QUESTION = [user("My name is Tester."), assistant("Got it."), user("What is my name?")]
ANSWER = "Your name is Tester."
THINKING = {"chat_template_kwargs": {"enable_thinking": True}}

# Each starts with the last token of the generation prompt. Byte-level vocabularies spell a newline as Ċ.
SCRIPTS = {
    "gemma4": "Ċ <|channel> thought Ċ Pondering <channel|> Done <turn|>",
    "gpt-oss": "assistant <|channel|> analysis <|message|> Pondering <|end|> "
    "<|start|> assistant <|channel|> final <|message|> Done <|return|>",
}


def message_of(server, messages, **fields):
    return chat(server, messages, **{"max_tokens": 100, **fields})["choices"][0]["message"]


def test_reasoning_format_none_leaves_the_reasoning_in_the_content(pico):
    message = message_of(pico, QUESTION, reasoning_format="none")
    assert "reasoning_content" not in message
    assert message["content"].endswith(f"</think>\n\n{ANSWER}")


def test_think_block_becomes_reasoning_content(pico):
    message = message_of(pico, QUESTION)
    assert message["content"] == ANSWER
    assert message["reasoning_content"].strip()
    assert "think>" not in message["reasoning_content"]


def test_streamed_reasoning_adds_up_to_the_whole_reply(pico):
    events = stream(pico, CHAT, {"messages": QUESTION, "temperature": 0})
    assert joined_deltas(events, "reasoning_content") == message_of(pico, QUESTION)["reasoning_content"]
    assert joined_deltas(events, "content") == ANSWER


def test_reply_cut_off_while_thinking_has_reasoning_and_no_content(pico):
    message = message_of(pico, QUESTION, max_tokens=2)
    assert message["reasoning_content"]
    assert message_of(pico, QUESTION)["reasoning_content"].startswith(message["reasoning_content"])
    assert not message["content"]


def test_enable_thinking_false_gives_content_alone(pico):
    message = message_of(pico, QUESTION, **NO_THINKING)
    assert message["content"] == ANSWER
    assert not message.get("reasoning_content")


@pytest.mark.parametrize("preserve", [False, True])
def test_earlier_reasoning_reaches_the_template(pico, preserve):
    messages = [QUESTION[0], {**QUESTION[1], "reasoning_content": "An old thought."}, QUESTION[2]]
    prompt = render(pico, messages, chat_template_kwargs={"preserve_thinking": preserve})
    assert ("An old thought." in prompt) == preserve


@pytest.mark.parametrize("family", SCRIPTS)
def test_thought_channel_becomes_reasoning_content(scripted_model, family):
    body = {"messages": [user("Hello")], "max_tokens": 20, **SCRIPT_FIELDS, **THINKING}
    with serve(scripted_model(family, SCRIPTS[family].split())) as server:
        (choice,) = server.post(CHAT, body)["choices"]
        events = stream(server, CHAT, body)
    assert (choice["message"]["reasoning_content"], choice["message"]["content"]) == ("Pondering", "Done")
    assert choice["finish_reason"] == "stop"
    assert (joined_deltas(events, "reasoning_content"), joined_deltas(events, "content")) == ("Pondering", "Done")


@pytest.mark.parametrize("family", SCRIPTS)
def test_reply_without_a_thought_channel_is_all_content(tiny_model, family):
    with serve(tiny_model(family)) as server:
        message = message_of(server, [user("Hello")], max_tokens=10, **THINKING)
    assert message["content"].replace(" ", "").isalpha()
    assert not message["content"].startswith("final")
    assert not message.get("reasoning_content")


@pytest.mark.parametrize("budget", [0, 2])
def test_budget_ends_the_reasoning_and_the_answer_follows(pico, budget):
    message = message_of(pico, QUESTION, thinking_budget_tokens=budget)
    assert len(pico.tokenize(message.get("reasoning_content", ""))) == budget
    assert message["content"] == ANSWER


@pytest.mark.parametrize("family", SCRIPTS)
def test_budget_closes_a_thought_channel(scripted_model, family):
    script = SCRIPTS[family].replace("Pondering", "Pondering further still").split()
    flags = ("--reasoning-budget", 2, "--reasoning-budget-message", " Enough.")
    with serve(scripted_model(family, script), *flags) as server:
        message = message_of(server, [user("Hello")], **SCRIPT_FIELDS)
    assert re.fullmatch(r"Pondering(further)? Enough\.", message["reasoning_content"])
    assert message["content"] == "Done"


def test_flags_set_what_a_request_may_override():
    overridden = ("--reasoning-preserve", "--chat-template-kwargs", '{"enable_thinking": true}')
    flags = (*overridden, "--reasoning", "off", "--reasoning-format", "none", "--no-reasoning-preserve")
    history = [QUESTION[0], {**QUESTION[1], "reasoning_content": "An old thought."}, QUESTION[2]]
    with serve(PICO, *flags) as server:
        assert "An old thought." not in render(server, history)
        assert message_of(server, QUESTION)["content"] == ANSWER
        assert message_of(server, QUESTION, **THINKING)["content"].startswith("<think>\n")
        assert message_of(server, QUESTION, **THINKING, reasoning_format="deepseek")["reasoning_content"]


def test_effort_reaches_the_template(lean_model):
    with serve(lean_model("gpt-oss"), "--reasoning-effort", "low") as server:
        assert "Reasoning: low" in render(server, QUESTION)
        assert "Reasoning: high" in render(server, QUESTION, reasoning_effort="high")


def test_the_last_of_two_flags_for_one_setting_wins():
    history = [QUESTION[0], {**QUESTION[1], "reasoning_content": "An old thought."}, QUESTION[2]]
    with serve(PICO, "--no-reasoning-preserve", "--reasoning-preserve") as server:
        assert "An old thought." in render(server, history)
