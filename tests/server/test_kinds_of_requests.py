"""Compactions, sub-agents, side requests and new sessions are named for what they are, with fitting advice."""

import json
import signal

import pytest

from tools.replay.readings import last_cause
from tools.replay.trace import TRACES, read_causes, read_trace, short_body

from .harness import CHAT, CHEAP_SPLITS, MESSAGES, NO_THINKING, PICO, assistant, chat, serve, system, tool, user, words

NOTHING = "Nothing needs to change."
TOOLS = [tool("read"), tool("write")]
CLAUDE = {"User-Agent": "claude-cli/2.1", "X-Claude-Code-Session-Id": "one"}


def why(server):
    return json.loads(server.get("/cache/requests"))["requests"][-1]["explanation"]


def restart(server, *flags):
    server.stop(signal.SIGTERM)
    server.start(*flags)


@pytest.fixture
def server(lean_model):
    with serve(lean_model("qwen35"), *CHEAP_SPLITS, "--pin-read-ms", 0, "--no-reasoning-preserve") as started:
        yield started


def shortened(value):
    """The same request with less of each tool's description and result, which is quicker to prefill."""
    if isinstance(value, list):
        return [shortened(item) for item in value]
    if not isinstance(value, dict):
        return value
    is_result = value.get("role") == "tool" or value.get("type") in ("tool_result", "function_call_output")
    lengths = {"description": 10} | ({"content": 300, "output": 300} if is_result else {})
    return {key: item[: lengths.get(key)] if isinstance(item, str) else shortened(item) for key, item in value.items()}


def test_recorded_agents_get_the_labelled_causes(lean_model):
    wrong, requests = [], 0
    for trace in sorted(TRACES.glob("*.jsonl.xz")):
        name = trace.name.partition(".")[0]
        with serve(lean_model("qwen3"), "-c", 131072, "--defer-edits", "--no-work-ahead", "--cache-disk", 0) as server:
            for index, (record, label) in enumerate(zip(read_trace(trace), read_causes(name), strict=True)):
                server.post(record["path"], shortened(short_body(record, 1)), record["headers"])
                requests += 1
                if (cause := last_cause(server)) != label:
                    wrong.append((name, index, cause, label))
    assert len(wrong) <= requests // 20, wrong


def test_an_instruction_after_the_last_result_is_a_compaction_and_so_is_what_follows(server):
    def ask(*messages):
        body = {"system": words(300), "messages": messages, "tools": [{"name": "read"}], "max_tokens": 1}
        server.post(MESSAGES, body, CLAUDE)
        return why(server)

    thought = {"type": "thinking", "thinking": words(30), "signature": ""}
    call = assistant([thought, {"type": "tool_use", "id": "1", "name": "read", "input": {}}])
    result = {"type": "tool_result", "tool_use_id": "1", "content": words(500, 1)}
    instruction = {"type": "text", "text": "Your task is to create a detailed summary of the conversation so far."}
    ask(user("Read it."), call, user([result]))
    compaction = ask(user("Read it."), call, user([result, instruction]))
    assert (compaction["cause"], compaction["advice"]) == ("compaction", NOTHING)
    assert ask(user(f"Summary: {words(200, 2)}"))["cause"] == "compaction"
    assert ask(user("Something else, in the same session."))["cause"] == "unknown"


def test_a_person_who_asks_for_a_summary_does_not_compact(server):
    history = [user("Hello"), assistant("Hello."), user("Give me a detailed summary of the conversation.")]
    for messages in (history, [user("Something else.")]):
        chat(server, messages)
        assert why(server)["cause"] == "new_conversation"


def test_a_task_from_a_call_begins_a_sub_agent():
    with serve(PICO, *CHEAP_SPLITS) as server:
        order = [user("Call search with query set to apples")]
        reply = chat(server, order, tools=[tool("search", query={"type": "string"})], max_tokens=100)
        (task,) = json.loads(reply["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"]).values()
        chat(server, [system("You help."), user(task)], tools=TOOLS, **NO_THINKING)
        assert (why(server)["cause"], why(server)["advice"]) == ("sub_agent", NOTHING)


def test_a_title_a_new_chat_and_a_new_session_need_no_advice(server):
    def first(messages, **fields):
        chat(server, messages, **fields)
        assert why(server)["advice"] == NOTHING
        return why(server)["cause"]

    assert first([user("Tell me about the apples.")]) == "new_conversation"
    assert first([user("Write a title for this chat:\nUSER: Tell me about the apples.")]) == "side_request"
    assert first([user("Please: now Tell me about the apples.")]) == "new_conversation"
    assert first([system(words(300)), user("Fix the build.")], tools=TOOLS) == "new_conversation"
    assert first([system(words(300)), user("Write the manual.")], tools=TOOLS) == "new_session"


def test_a_document_after_the_question_is_pointed_out(server):
    for question in ("Who wrote this?", "When was it?"):
        chat(server, [user(f"{question}\n{words(600)}")])
    assert (why(server)["cause"], why(server)["advice"]) == (
        "no_history_sent",
        "Put the text that requests share first.",
    )


@pytest.mark.parametrize("headers", [{}, CLAUDE], ids=["a script", "an agent"])
def test_only_the_author_of_a_client_is_told_to_change_it(server, headers):
    for time in ("10:17", "10:27"):
        history = [system(f"Time: {time}. {words(600)}"), user("Hello"), assistant("Hello."), user("Go on.")]
        server.post(CHAT, {"messages": history, "tools": TOOLS, "max_tokens": 1}, headers)
    assert why(server)["cause"] == "system_text_changed"
    assert "--defer-edits" in why(server)["advice"]
    assert ("last message" in why(server)["advice"]) == (not headers)


def test_a_short_system_text_that_changes_is_named(server):
    for time, question in (("10:17", "Who?"), ("10:27", "When?")):
        chat(server, [system(f"Time: {time}"), user(f"{words(600)} {question}")])
    assert why(server)["cause"] == "system_text_changed"


@pytest.mark.parametrize(
    ("text", "tools", "cause"),
    [
        (f"Time: 10:27. {words(770)}", None, "system_text_changed"),
        (f"Time: 10:27. {words(770)}", TOOLS, "system_text_changed"),
        (f"Time: 10:17. {words(770)}", TOOLS[::-1][:1], "tools_changed"),
        (f"Time: 10:27. {words(770, 1)}", None, "new_conversation"),
    ],
    ids=["the time", "the time after tools", "the tools", "another text"],
)
def test_what_changed_across_a_restart_is_named(server, text, tools, cause):
    chat(server, [system(f"Time: 10:17. {words(770)}"), user("Hello")], tools=tools and TOOLS)
    restart(server)
    chat(server, [system(text), user("Hello")], tools=tools)
    assert why(server)["cause"] == cause


@pytest.mark.parametrize(("flags", "difference"), [(["-ctk", "f32"], "keys f32"), ([], "permissions")])
def test_state_that_was_stored_with_other_settings_is_named(lean_model, tmp_path, flags, difference):
    model = tmp_path / "model.gguf"
    model.write_bytes(lean_model("qwen35").read_bytes())
    with serve(model, *CHEAP_SPLITS) as server:
        chat(server, [user(words(2000))])
        restart(server)
        assert server.log_text().count("found on disk: 0 bytes") == 1
        assert "cannot be used" not in server.log_text()
        if not flags:
            model.chmod(0o600)
        restart(server, *flags)
        chat(server, [user(words(2000))])
        assert why(server)["cause"] == "stored_otherwise"
        assert difference in why(server)["advice"]
        assert f"from its last run cannot be used. {why(server)['advice']}" in server.log_text()


def test_messages_count_as_the_client_counts_them(server):
    def edit(**texts):
        for fields in ({}, texts):
            body = {"system": f"{words(200)} Monday", "first": "Hello", "third": "Go on.", **fields}
            history = [user(body["first"]), assistant(words(50)), user(body["third"]), assistant("Yes."), user("More.")]
            server.post(MESSAGES, {"system": body["system"], "messages": history, "max_tokens": 1})
        return why(server)["message"], why(server)["role"]

    assert edit(first="Hi") == (0, "user")
    assert edit(third="Stop.") == (2, "user")
    assert edit(system=f"{words(200)} Friday") == (None, "system")
