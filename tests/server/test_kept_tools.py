"""A request that goes on without its tools, as Codex's compaction does, keeps them but cannot call them."""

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


@pytest.mark.parametrize("family", ["qwen35", "gemma4", "gpt-oss"])
@pytest.mark.parametrize("tools", [None, TOOLS], ids=["as Codex", "as Claude Code"])
def test_a_compaction_within_a_tool_loop_keeps_the_reasoning_that_the_template_would_drop(lean_model, family, tools):
    loop = opening("loop")
    for number in "123":
        call = {"id": number, "type": "function", "function": {"name": "read_file", "arguments": "{}"}}
        loop.append({**assistant(""), "reasoning_content": words(20, "thought"), "tool_calls": [call]})
        loop.append({"role": "tool", "tool_call_id": number, "content": words(300, number)})
    instruction = user("Create a detailed summary of the conversation so far.")
    with serve(lean_model(family), *CHEAP_SPLITS, "--no-reasoning-preserve", "--no-work-ahead") as server:
        chat(server, loop, tools=TOOLS)
        usual = render(server, [*loop, user("Go on.")], tools=TOOLS)
        assert words(20, "thought") not in usual
        ending = usual.partition(words(300, "3"))[2].replace("Go on.", instruction["content"])
        assert render(server, [*loop, instruction], tools=tools).endswith(words(300, "3") + ending)
        assert chat(server, [*loop, instruction], tools=tools)["timings"]["prompt_n"] < 64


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


@pytest.mark.parametrize("order", [(TOOLS, None), (None, TOOLS)], ids=["later", "earlier"])
def test_a_chat_that_opens_alike_without_tools_stays_without(pico, order):
    name = f"alike {order[0] is None}"
    for tools in order:
        chat(pico, opening(name), tools=tools)
    assert "<tools>" not in render(pico, going_on(name))


def test_a_chat_whose_tools_were_turned_off_goes_on_at_the_usual_cost():
    with serve(PICO, *CHEAP_SPLITS) as server, AGENTS["chat"](server, TOOLS, stream=False) as agent:
        agent.say("Hello")
        agent.ask()
        agent.functions = []
        for name in ("Ann", "Bob", "Eve"):
            agent.say(f"My name is {name}.")
            assert agent.ask().computed < 24
            assert json.loads(server.get("/cache/requests"))["requests"][-1]["explanation"] is None


def test_a_call_cannot_be_demanded_of_kept_tools(pico):
    chat(pico, opening("demand"), tools=TOOLS)
    assert fetch(pico, CHAT, {"messages": going_on("demand"), "tool_choice": "required"})[0] == 400


def test_the_tools_are_kept_across_a_restart_and_make_way_in_a_full_context(lean_model):
    with serve(lean_model("qwen35"), *CHEAP_SPLITS, "-c", 1024) as server:
        length = chat(server, going_on("restart"), tools=TOOLS)["usage"]["prompt_tokens"]
        server.stop(signal.SIGTERM)
        server.start()
        assert "<tools>" in render(server, [*going_on("restart"), assistant("No."), user("Sum up.")])
        long = [*going_on("restart"), assistant("No."), user(words(1024 - length))]
        assert chat(server, long)["usage"]["prompt_tokens"] < 1024 - 300


def test_without_recall_the_request_is_taken_as_sent():
    with serve(PICO, "--no-recall") as server:
        chat(server, opening("plain"), tools=TOOLS)
        assert "<tools>" not in render(server, going_on("plain"))
