"""A request that goes on without its tools, as Codex's compaction does, keeps them in the prompt and cannot call them."""

import json
import signal

import pytest

from .agents import AGENTS
from .harness import CHAT, CHEAP_SPLITS, PICO, assistant, chat, fetch, render, serve, system, tool, user, words

TOOLS = [tool("read_file", path={"type": "string", "description": words(300)})]
ORDER = "Call read_file with path set to notes"


def opening(name):
    return [system(f"{name} {words(300)}"), user("Hello")]


def going_on(name):
    return [*opening(name), assistant("Hello."), user(ORDER)]


@pytest.mark.parametrize("api", AGENTS)
def test_a_compaction_computes_only_its_instruction_and_calls_nothing(pico, api):
    with AGENTS[api](pico, [tool("read_file", path={"type": "string"})], stream=False) as agent:
        agent.say(f"{ORDER}{api}")
        ((call, _, _),) = agent.ask().calls
        agent.report(call, f"Found.\n{words(300)}")
        agent.ask()
        agent.functions = []
        agent.say(ORDER)
        answer = agent.ask()
    assert answer.calls == []
    assert "<tool_call>" not in answer.text
    assert answer.computed < 40
    assert json.loads(pico.get("/cache/requests"))["requests"][-1]["explanation"]["cause"] == "compaction"


@pytest.mark.parametrize(
    "fields",
    [
        {"messages": opening("other")},
        {"messages": [*opening("other")[:1], user("Hi"), assistant("Hello."), user(ORDER)]},
        {"cache_salt": "another"},
        {"user": "another"},
    ],
    ids=["the same request", "an edit", "another scope", "another session"],
)
def test_a_request_that_does_not_go_on_gets_no_tools(pico, fields):
    chat(pico, opening("other"), tools=TOOLS)
    assert "<tools>" in render(pico, going_on("other"))
    assert "<tools>" not in render(pico, **{"messages": going_on("other"), **fields})


def test_a_chat_that_opens_alike_without_tools_stays_without(pico):
    chat(pico, opening("alike"), tools=TOOLS)
    chat(pico, opening("alike"))
    assert "<tools>" not in render(pico, going_on("alike"))


def test_a_call_cannot_be_demanded_of_kept_tools(pico):
    chat(pico, opening("demand"), tools=TOOLS)
    assert fetch(pico, CHAT, {"messages": going_on("demand"), "tool_choice": "required"})[0] == 400


def test_the_tools_are_kept_across_a_restart_and_make_way_in_a_full_context(lean_model):
    with serve(lean_model("qwen35"), *CHEAP_SPLITS, "-c", 1024) as server:
        length = chat(server, opening("restart"), tools=TOOLS)["usage"]["prompt_tokens"]
        server.stop(signal.SIGTERM)
        server.start()
        assert "<tools>" in render(server, going_on("restart"))
        long = [*opening("restart"), assistant("Hello."), user(words(1024 - length))]
        assert chat(server, long)["usage"]["prompt_tokens"] < 1024 - 300


def test_without_recall_the_request_is_taken_as_sent():
    with serve(PICO, "--no-recall") as server:
        chat(server, opening("plain"), tools=TOOLS)
        assert "<tools>" not in render(server, going_on("plain"))
