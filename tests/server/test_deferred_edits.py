"""With --defer-edits, a few changes far back are answered from the cached prompt, and told at its end."""

import copy
import json
import signal

import pytest

from .harness import (
    CHAT,
    CHEAP_SPLITS,
    MESSAGES,
    PICO,
    RESPONSES,
    ROOT,
    assistant,
    chat,
    render,
    serve,
    stream,
    system,
    tool,
    user,
    wait_until,
    words,
)
from .scripted_model import SCRIPT_FIELDS

# Without work ahead the exact prompt never takes over, so that no test depends on a pause.
DEFERRING = ("--defer-edits", "--no-work-ahead", "-c", 16384, *CHEAP_SPLITS)
NEW_TOOL = tool("delete", path={"enum": ["a", "b"]})
CLEARED = "[Old tool result content cleared]"
TOOLS = [tool(name, path={"type": "string", "description": words(100, name)}) for name in ("read", "write", "search")]


def instructions(date="Monday"):
    return system(f"{words(200, 'rules')}\nToday is {date}.\n{words(400, 'more rules')}")


def question(text="Look at the apples.", branch="main"):
    return user(f"<system-reminder>\nBranch: {branch}\n{words(400, 'notes')}\n</system-reminder>\n{text}")


def step(number, result=None):
    call = {
        "id": f"call{number}",
        "type": "function",
        "function": {"name": "read", "arguments": f'{{"path":"{number}"}}'},
    }
    return [
        {**assistant(""), "reasoning_content": f"Thought {number}.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": result or words(400, number)},
    ]


def session():
    return {"messages": [instructions(), question(), *step(1), *step(2)], "tools": copy.deepcopy(TOOLS)}


def next_turn(body):
    return {**body, "messages": [*body["messages"], assistant("Done."), user("Go on.")]}


def ask(server, body, **headers):
    return server.post(CHAT, {**body, "max_tokens": 1}, headers)


@pytest.fixture(scope="module")
def deferring(lean_model):
    with serve(lean_model("qwen35"), *DEFERRING) as server:
        yield server


@pytest.fixture
def begun(deferring, request):
    """The body of a request that has been answered, in a scope of its own."""
    body = {**session(), "cache_salt": request.node.name}
    assert "deferred" not in ask(deferring, body)
    return body


def change(index, field, value):
    def apply(body):
        body["messages"][index][field] = value

    return apply


def drop_reasoning(body):
    for message in body["messages"]:
        message.pop("reasoning_content", None)


# Each edit has its name, and what the end of the prompt must then say.
EDITS = {
    "a date": (change(0, "content", instructions("Tuesday")["content"]), "system_text", "Today is Tuesday."),
    "a branch": (change(1, "content", question(branch="fix")["content"]), "system_text", "Branch: fix"),
    "a line less": (
        change(0, "content", instructions()["content"].replace("Today is Monday.\n", "")),
        "system_text",
        "no longer holds:\nToday is Monday.",
    ),
    "a pruning": (change(3, "content", CLEARED), "tool_results", f'Results 1: "{CLEARED}"'),
    "a cut": (change(3, "content", f"{words(400, 1)[:300]}\nSee out.txt"), "tool_results", "See out.txt"),
    "reasoning": (drop_reasoning, "reasoning", ""),
    "a tool less": (lambda body: body["tools"].pop(0), "tools", "cannot be called: read."),
    "a tool more": (
        lambda body: body["tools"].insert(0, NEW_TOOL),
        "tools",
        json.dumps(NEW_TOOL, separators=(",", ":")),
    ),
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_is_told_at_the_end_of_the_cached_prompt(deferring, begun, name):
    edit, kind, told = EDITS[name]
    cached = render(deferring, **begun)
    edit(begun)
    body = next_turn(begun)
    prompt = render(deferring, **body)
    assert prompt.startswith(cached)
    assert told in prompt.partition("Done.<|im_end|>\n")[2].partition("Go on.")[0]
    reply = ask(deferring, body)
    assert reply["deferred"]["edits"] == [kind]
    assert reply["timings"]["prompt_n"] < 200
    assert reply["deferred"]["saved_tokens"] > 400

    later = next_turn(body)
    assert render(deferring, **later).startswith(prompt)
    assert ask(deferring, later)["deferred"]["edits"] == [kind]


def test_an_edit_that_is_taken_back_is_told_too(deferring, begun):
    for date in ("Tuesday", "Friday", "Tuesday"):
        begun = next_turn(begun)
        begun["messages"][0] = instructions(date)
        prompt = render(deferring, **begun)
        assert prompt.rindex(date) == max(prompt.rfind(day) for day in ("Monday", "Tuesday", "Friday"))
        assert "deferred" in ask(deferring, begun)


def test_a_note_does_not_revoke_a_reminder_that_has_only_moved(deferring):
    def body(*turns):
        return {"messages": [instructions(), user("Moving"), assistant("Yes."), *turns]}

    ask(deferring, body(system("Be brief."), user(words(400))))
    prompt = render(deferring, **body(user(words(400)), assistant("No."), system("Be brief."), user("Go on.")))
    assert "no longer holds" in prompt
    assert "Be brief." in prompt.partition("no longer holds:\nBe brief.")[2]


def test_the_first_tool_comes_with_the_templates_own_instructions(deferring):
    body = {"messages": [instructions(), user("No tools yet")]}
    ask(deferring, body)
    assert "deferred" not in ask(deferring, {**next_turn(body), "tools": [NEW_TOOL]})


def test_the_templates_own_clock_is_not_held_back(lean_model, tmp_path):
    template = tmp_path / "clock.jinja"
    template.write_text("{{ strftime_now('%S') }}" + (ROOT / "tools/models/train/chat_template.jinja").read_text())
    with serve(lean_model("qwen35"), *DEFERRING, "--chat-template-file", template) as server:
        ask(server, session())
        second = render(server, [user("Hello")])
        wait_until(lambda: render(server, [user("Hello")]) != second)
        assert "deferred" not in ask(server, next_turn(session()))


def test_a_file_that_was_attached_to_another_conversation_is_not_shown(deferring):
    attached = user(f"<system-reminder>\nThe user has opened pears.txt.\n</system-reminder>\n{question()['content']}")
    ask(deferring, {"messages": [instructions(), attached], "cache_salt": "attached"})
    assert "pears" not in render(deferring, [instructions("Friday"), question("Count.")], cache_salt="attached")


def test_reasoning_that_the_template_drops_stays(lean_model):
    with serve(lean_model("qwen35"), *DEFERRING, "--no-reasoning-preserve") as server:
        ask(server, session())
        assert "Thought 1." not in render(server, **next_turn(session()), defer_edits=False)
        reply = ask(server, next_turn(session()))
    assert reply["deferred"]["edits"] == ["reasoning"]
    assert reply["timings"]["prompt_n"] < 50


REFUSED = {
    "the user's own words": change(1, "content", question("Look at the pears.")["content"]),
    "a reply": change(2, "content", "I will look."),
    "other reasoning": change(2, "reasoning_content", "Another thought."),
    "another result": change(3, "content", words(400, "other")),
    "a result of another call": lambda body: body["messages"][3].update(content=CLEARED, tool_call_id="other"),
    "a new system text": change(0, "content", words(3000, "other")),
    "a turn less": lambda body: body["messages"].__delitem__(slice(2, 4)),
}


@pytest.mark.parametrize("name", REFUSED)
def test_other_edits_reach_the_model_as_they_were_sent(deferring, begun, name):
    REFUSED[name](begun)
    body = next_turn(begun)
    assert render(deferring, **body) == render(deferring, **body, defer_edits=False)
    assert "deferred" not in ask(deferring, body)


@pytest.mark.parametrize("tag", ["letter", "INSTRUCTIONS"])
def test_text_in_the_users_own_tags_is_no_context(deferring, tag):
    def with_letter(name):
        return {"messages": [user(f"<{tag}>\nDear {name},\n{words(900)}\n</{tag}>\nIs it kind?")]}

    ask(deferring, with_letter("Ann"))
    assert "Ann" not in render(deferring, **with_letter("Bob"))


@pytest.mark.parametrize(
    "fields",
    [
        {"defer_edits": False},
        {"cache_prompt": False},
        {"cache_salt": "another"},
        {"user": "another"},
        {"metadata": {"user_id": "another"}},
        {"prompt_cache_key": "another"},
        {"n": 2},
    ],
    ids=str,
)
def test_nothing_is_deferred_for_another_person_or_against_a_wish(deferring, begun, fields):
    begun["messages"][0] = instructions("Tuesday")
    assert "deferred" in ask(deferring, begun)
    assert "deferred" not in ask(deferring, {**next_turn(begun), **fields})


def test_strangers_who_share_an_address_share_no_text(deferring):
    proxied = {"X-Forwarded-For": "192.0.2.1"}
    for fields, is_deferred in (({}, False), ({"prompt_cache_key": "a session"}, True)):
        body = {**session(), **fields}
        body["messages"][0] = instructions(f"Monday {is_deferred}")
        ask(deferring, body, **proxied)
        body["messages"][0] = instructions(f"Tuesday {is_deferred}")
        assert ("deferred" in ask(deferring, body, **proxied)) == is_deferred
    assert "deferred" not in ask(deferring, {**session(), "prompt_cache_key": "another"}, **proxied)


def test_a_new_conversation_gets_the_cached_opening_but_none_of_its_messages(deferring, begun):
    body = {**begun, "messages": [instructions("Tuesday"), question("Count the pears.", "fix")], "tools": TOOLS[1:]}
    before, _, after = render(deferring, **body).partition("Count the pears.")
    assert "Monday" in before
    assert all(text in after for text in ("Today is Tuesday.", "Branch: fix", "cannot be called: read."))
    assert not any(text in before + after for text in ("apples", "Thought", words(400, 1)))
    reply = ask(deferring, body)
    assert reply["deferred"]["edits"] == ["system_text", "tools"]
    assert reply["deferred"]["saved_tokens"] > 700


def test_a_sub_agent_with_a_text_of_its_own_gets_only_the_tools(deferring, begun):
    body = {**begun, "messages": [system(words(600, "helper")), user("Count.")], "tools": TOOLS[1:]}
    prompt = render(deferring, **body)
    assert "Today is" not in prompt
    assert "Runs read." in prompt
    assert ask(deferring, body)["deferred"]["edits"] == ["tools"]


def test_long_instructions_after_the_question_are_shared_by_later_conversations(deferring):
    def opening(text):
        return {"messages": [instructions(), question(text), system(words(2000, "skills"))], "cache_salt": "order"}

    assert ask(deferring, opening("Look at the apples."))["deferred"]["edits"] == ["order"]
    assert "apples" not in render(deferring, **opening("Count the pears."))
    assert ask(deferring, opening("Count the pears."))["timings"]["prompt_n"] < 50


def test_pruned_results_do_not_stay_in_a_context_that_is_nearly_full(lean_model):
    with serve(lean_model("qwen35"), *DEFERRING, "-c", 3072) as server:
        body = session()
        assert ask(server, body)["usage"]["prompt_tokens"] > 2304
        body["messages"][3]["content"] = CLEARED
        assert "deferred" not in ask(server, next_turn(body))


@pytest.mark.parametrize("resumes", [False, True], ids=["a new session", "the same session"])
def test_the_next_day_begins_from_the_disk(lean_model, resumes):
    with serve(lean_model("qwen35"), *DEFERRING, "--pin-read-ms", 0) as server:
        ask(server, session())
        server.stop(signal.SIGTERM)
        server.start()
        body = next_turn(session()) if resumes else {**session(), "messages": [None, question("Count the pears.")]}
        body["messages"][0] = instructions("Tuesday")
        assert ask(server, body)["deferred"]["saved_tokens"] > (1500 if resumes else 256)


def test_a_tool_that_was_taken_away_cannot_be_called():
    tools = [tool(name, path={"type": "string"}) for name in ("read_file", "search")]
    opening = [user(f"Repeat this: {words(500)}"), assistant("No.")]
    order = [*opening, user("Call read_file with path set to notes")]

    def called(**fields):
        reply = chat(server, order, max_tokens=120, **fields)
        assert ("deferred" in reply) == (fields["tools"] != tools)
        return [call["function"]["name"] for call in reply["choices"][0]["message"].get("tool_calls", [])]

    with serve(PICO, *DEFERRING) as server:
        assert called(tools=tools) == ["read_file"]
        assert set(called(tools=tools[1:])) <= {"search"}


def test_a_withdrawn_tool_is_no_call_where_harmony_names_it_before_the_channel(scripted_model):
    script = ["assistant", "Ġto=functions.read", "<|channel|>", "commentaryĠjson", "<|message|>", "{}", "<|call|>"]
    with serve(scripted_model("gpt-oss", script), *DEFERRING) as server:
        for tools in (TOOLS, TOOLS[1:]):
            reply = chat(server, [user(words(600))], tools=tools, max_tokens=20, **SCRIPT_FIELDS)
            assert ("tool_calls" in reply["choices"][0]["message"]) == (tools == TOOLS) != ("deferred" in reply)


@pytest.mark.parametrize("path", [CHAT, MESSAGES, RESPONSES])
def test_the_reply_the_log_and_the_list_say_what_was_deferred(deferring, path):
    def body(date):
        text, history = instructions(date)["content"], [user("Hello")]
        fields = {
            CHAT: {"messages": [system(text), *history], "max_tokens": 1},
            MESSAGES: {"system": text, "messages": history, "max_tokens": 1},
            RESPONSES: {"instructions": text, "input": history, "max_output_tokens": 1},
        }
        return {**fields[path], "cache_salt": path}

    assert "deferred" not in deferring.post(path, body("Monday"))
    assert deferring.post(path, body("Tuesday"))["deferred"]["edits"] == ["system_text"]
    deferred = stream(deferring, path, body("Friday"))[-1]["deferred"]
    record = json.loads(deferring.get(f"/cache/requests?cache_salt={path}"))["requests"][-1]
    assert record["deferred"] == deferred
    assert record["explanation"]["cause"] == "system_text_changed"
    assert f"deferred {record['id']}: system_text; the exact prompt would have cost" in deferring.log_text()


def test_two_conversations_both_get_their_exact_prompts_while_idle(lean_model):
    with serve(lean_model("qwen35"), "--defer-edits", "-c", 16384, *CHEAP_SPLITS) as server:
        bodies = [{**session(), "prompt_cache_key": name} for name in ("one", "other")]
        for body in bodies:
            body["messages"][1] = question(body["prompt_cache_key"])
            ask(server, body)
        for body in bodies:
            body["messages"][3]["content"] = CLEARED
            assert "deferred" in ask(server, body)
        later = [next_turn(body) for body in bodies]
        wait_until(lambda: all(words(400, 1) not in render(server, **body) for body in later))


def test_by_default_removed_text_never_reaches_the_model_and_the_flag_is_advised(lean_model):
    with serve(lean_model("qwen35"), *CHEAP_SPLITS) as server:
        body = session()
        ask(server, body)
        body["messages"][3]["content"] = CLEARED
        assert words(400, 1) not in render(server, **next_turn(body), defer_edits=True)
        assert "deferred" not in ask(server, next_turn(body))
        why = json.loads(server.get("/cache/requests"))["requests"][-1]["explanation"]
    assert (why["cause"], why["message"]) == ("history_pruned", 3)
    assert "--defer-edits" in why["advice"]
