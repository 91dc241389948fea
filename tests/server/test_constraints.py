"""JSON formats, grammars, `tool_choice` and the reasoning budget hold even for a model that writes at random."""

import json
import re

import pytest

from .harness import (
    CHAT,
    MESSAGES,
    NO_THINKING,
    PICO,
    RESPONSES,
    STYLES,
    assistant,
    chat,
    complete,
    fail_to_start,
    fetch,
    serve,
    tool,
    user,
)

SCHEMA = {
    "type": "object",
    "properties": {"colour": {"enum": ["red", "green"]}, "size": {"type": "integer", "minimum": 1, "maximum": 9}},
    "required": ["colour", "size"],
}
FORMAT = {"type": "json_schema", "json_schema": {"name": "thing", "schema": SCHEMA}}
PAINT = tool("paint", **SCHEMA["properties"], inner={"$ref": "#/$defs/inner"})
PAINT["function"]["parameters"]["$defs"] = {"inner": SCHEMA}
TOOLS = [tool("wait"), PAINT]
SEARCH = [tool("search", query={"type": "string"}), tool("read_file", path={"type": "string"})]
RANDOM = {"temperature": 1, "max_tokens": 400, "thinking_budget_tokens": 3}
FORMATS = {
    "xml": ("qwen35",),
    "hermes": ("qwen3", "--chat-template-file", STYLES / "hermes_style.jinja"),
    "gemma": ("gemma4",),
    "harmony": ("gpt-oss",),
}


@pytest.fixture(scope="module", params=FORMATS)
def random_writer(request, tiny_model):
    family, *flags = FORMATS[request.param]
    with serve(tiny_model(family), *flags) as server:
        yield server


def choice_of(server, text="Hello", **fields):
    return chat(server, [user(text)], **{"max_tokens": 200, **fields})["choices"][0]


def named(name):
    return {"type": "function", "function": {"name": name}}


def check_thing(thing):
    assert thing.keys() == {"colour", "size"}
    assert thing["colour"] in ("red", "green")
    assert thing["size"] in range(1, 10)


@pytest.mark.parametrize("seed", range(4))
def test_reply_follows_the_schema(random_writer, seed):
    choice = choice_of(random_writer, response_format=FORMAT, seed=seed, **RANDOM)
    assert choice["finish_reason"] == "stop"
    check_thing(json.loads(choice["message"]["content"]))


@pytest.mark.parametrize("seed", range(4))
def test_named_tool_is_called_with_fitting_arguments(random_writer, seed):
    choice = choice_of(random_writer, tools=TOOLS, tool_choice=named("paint"), seed=seed, **RANDOM)
    assert (choice["finish_reason"], choice["message"]["content"]) == ("tool_calls", "")
    (call,) = choice["message"]["tool_calls"]
    arguments = json.loads(call["function"]["arguments"])
    assert call["function"]["name"] == "paint"
    check_thing(arguments.pop("inner"))
    check_thing(arguments)


def test_reply_follows_the_grammar(random_writer):
    content = choice_of(random_writer, grammar='root ::= [a-c]{3} "-" [0-9]', **RANDOM)["message"]["content"]
    assert re.fullmatch(r"[a-c]{3}-\d", content)


def test_raw_completions_are_constrained_too(babbler):
    assert complete(babbler, "Hello", grammar='root ::= "yes" | "no"')["content"] in ("yes", "no")
    check_thing(json.loads(complete(babbler, "Hello", json_schema=SCHEMA, n_predict=200)["content"]))


@pytest.mark.parametrize("mirostat", [0, 1, 2])
def test_a_complete_grammar_ends_the_reply_even_under_ignore_eos(babbler, mirostat):
    reply = complete(babbler, "Hello", grammar='root ::= "yes"', ignore_eos=True, mirostat=mirostat, temperature=1)
    assert (reply["content"], reply["stop_type"]) == ("yes", "eos")


def test_reasoning_is_free_before_a_constrained_answer(pico):
    free = choice_of(pico, "What is my name?")["message"]
    held = choice_of(pico, "What is my name?", response_format=FORMAT)["message"]
    assert held["reasoning_content"] == free["reasoning_content"]
    check_thing(json.loads(held["content"]))


def test_json_object_format_gives_an_object(pico):
    content = choice_of(pico, response_format={"type": "json_object"}, **NO_THINKING)["message"]["content"]
    assert content.startswith("{")


ANY_OBJECT = {"type": "json_object"}
FLAT_FORMAT = {"type": "json_schema", "name": "thing", "schema": SCHEMA}
OTHER = {"type": "object", "required": ["other"]}
STRICT = {"type": "function", "function": {**TOOLS[0]["function"], "strict": True}}


def answer_of(server, route, fields):
    """The status, and the answer or else the error's message."""
    body = {"messages": [user("Hello")], "input": "Hello", "max_tokens": 200, "temperature": 0, **NO_THINKING, **fields}
    status, reply = fetch(server, route, body)
    if status != 200:
        return status, reply["error"]["message"]
    if route == CHAT:
        return status, reply["choices"][0]["message"]["content"]
    return status, (reply["output"][-1] if route == RESPONSES else reply)["content"][-1]["text"]


@pytest.mark.parametrize(
    ("route", "fields"),
    [
        (CHAT, {"response_format": ANY_OBJECT, "json_schema": SCHEMA}),
        (CHAT, {"response_format": {**ANY_OBJECT, "json_schema": SCHEMA}}),
        (CHAT, {"response_format": {"type": "json_schema"}, "json_schema": SCHEMA}),
        (CHAT, {"response_format": {"schema": SCHEMA}}),
        (CHAT, {"response_format": FORMAT, "json_schema": dict(reversed(SCHEMA.items()))}),
        (RESPONSES, {"text": {"format": ANY_OBJECT}, "json_schema": SCHEMA}),
        (RESPONSES, {"text": {"format": {"type": "text"}}, "response_format": FORMAT}),
        (MESSAGES, {"output_config": {"format": ANY_OBJECT}, "output_format": FLAT_FORMAT}),
    ],
)
def test_a_schema_holds_beside_a_field_that_asks_for_less(pico, route, fields):
    status, answer = answer_of(pico, route, fields)
    assert status == 200
    check_thing(json.loads(answer))


@pytest.mark.parametrize(
    ("route", "fields"),
    [
        (CHAT, {"response_format": FORMAT, "json_schema": OTHER}),
        (CHAT, {"response_format": ANY_OBJECT, "grammar": 'root ::= "a"'}),
        (CHAT, {"response_format": {"type": "text", "schema": SCHEMA}}),
        (CHAT, {"tools": [STRICT], "grammar": 'root ::= "a"'}),
        (RESPONSES, {"text": {"format": FLAT_FORMAT}, "json_schema": OTHER}),
        (MESSAGES, {"output_config": {"format": FLAT_FORMAT}, "output_format": {**FLAT_FORMAT, "schema": OTHER}}),
    ],
)
def test_fields_that_contradict_each_other_are_refused_by_name(pico, route, fields):
    status, message = answer_of(pico, route, fields)
    assert status == 400
    assert all(name in message for name in fields)


def test_a_requests_format_replaces_the_servers_grammar_on_every_api():
    with serve(PICO, "--grammar", 'root ::= "a"') as server:
        assert answer_of(server, RESPONSES, {"text": {"format": {"type": "text"}}}) == (200, "a")
        check_thing(json.loads(answer_of(server, CHAT, {"response_format": FORMAT})[1]))
        check_thing(json.loads(answer_of(server, RESPONSES, {"text": {"format": FLAT_FORMAT}})[1]))
        check_thing(json.loads(answer_of(server, MESSAGES, {"output_config": {"format": FLAT_FORMAT}})[1]))


def test_a_grammar_and_a_schema_as_flags_are_refused_together():
    output = fail_to_start(PICO, "--grammar", 'root ::= "a"', "--json-schema", "{}")
    assert "--grammar cannot go together with --json-schema" in output


@pytest.mark.parametrize("fields", [{"tool_choice": "required"}, {"response_format": FORMAT}], ids=str)
def test_a_constraint_leaves_room_for_the_call_that_the_model_wants(pico, fields):
    choice = choice_of(pico, "Call search with query set to apples", tools=SEARCH, **fields)
    assert [call["function"] for call in choice["message"]["tool_calls"]] == [
        {"name": "search", "arguments": '{"query":"apples"}'}
    ]


def test_tool_choice_none_prevents_a_call(pico):
    message = choice_of(pico, "Call search with query set to apples", tools=SEARCH, tool_choice="none")["message"]
    assert "tool_calls" not in message
    assert "<tool_call>" not in message["content"]


def test_without_parallel_calls_the_reply_ends_after_one(pico):
    order = "Call search with query set to apples and call read_file with path set to notes"
    assert len(choice_of(pico, order, tools=SEARCH)["message"]["tool_calls"]) == 2
    choice = choice_of(pico, order, tools=SEARCH, parallel_tool_calls=False)
    assert (len(choice["message"]["tool_calls"]), choice["finish_reason"]) == (1, "tool_calls")


def test_forced_call_is_refused_if_the_template_has_no_calls(tmp_path):
    template = tmp_path / "plain.jinja"
    template.write_text("{% for message in messages %}{{ message.content }}{% endfor %}")
    with serve(PICO, "--chat-template-file", template) as server:
        status, reply = fetch(server, CHAT, {"messages": [user("Hello")], "tools": SEARCH, "tool_choice": "required"})
    assert status == 400
    assert "template" in reply["error"]["message"]


def test_strict_tools_and_allowed_tools_hold_a_call_that_the_model_chooses(pico):
    strict = tool("search", query={"type": "string", "enum": ["pears"]})
    strict["function"]["strict"] = True
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [named("read_file")]}}
    order = "Call search with query set to apples"
    (call,) = choice_of(pico, order, tools=[strict])["message"]["tool_calls"]
    assert call["function"]["arguments"] == '{"query":"pears"}'
    (call,) = choice_of(pico, order, tools=SEARCH, tool_choice=allowed)["message"]["tool_calls"]
    assert call["function"]["name"] == "read_file"
    assert choice_of(pico, "What is my name?", tools=[strict])["finish_reason"] == "stop"


def test_a_begun_reply_counts_towards_the_format(pico):
    body = {"messages": [user("Hello"), assistant('{"colour"')], "response_format": FORMAT}
    check_thing(json.loads(pico.post(CHAT, body)["choices"][0]["message"]["content"]))
    assert fetch(pico, CHAT, {**body, "messages": [user("Hello"), assistant("Well")]})[0] == 400


def test_references_between_parameters_and_patterns_that_look_ahead_are_taken(random_writer):
    twins = tool("twins", first=SCHEMA, both={"anyOf": [{"$ref": "#/properties/first"}]})
    mail = tool("mail", to={"type": "string", "enum": ["b"], "pattern": "^(?!a)"})["function"]["parameters"]
    twins["function"]["parameters"]["properties"]["mail"] = mail
    choice = choice_of(random_writer, tools=[twins], tool_choice=named("twins"), seed=1, **RANDOM)
    check_thing(json.loads(choice["message"]["tool_calls"][0]["function"]["arguments"])["both"])


def test_alternatives_of_parameters_and_of_values_are_followed(random_writer):
    maybe = {
        "type": "object",
        "properties": {"mood": {"anyOf": [{"const": "calm"}, {"type": "null"}]}},
        "required": ["mood"],
    }
    either = {"type": "function", "function": {"name": "either", "parameters": {"anyOf": [maybe, SCHEMA]}}}
    for seed in range(4):
        choice = choice_of(random_writer, tools=[either], tool_choice=named("either"), seed=seed, **RANDOM)
        arguments = json.loads(choice["message"]["tool_calls"][0]["function"]["arguments"])
        if arguments not in ({"mood": "calm"}, {"mood": None}):
            check_thing(arguments)
