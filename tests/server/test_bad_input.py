"""A bad request gets a 4xx that names its cause, and harms neither the server nor its cache."""

import json

import pytest

from .harness import ALLOWED_WASTE, CHAT, chat, fetch, system, user, words

HELLO = {"messages": [user("Hello")], "max_tokens": 1}
RAW = {"prompt": "Hello", "n_predict": 1}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
TOOLS = [{"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}]
POST_ROUTES = [CHAT, "/v1/completions", "/completion", "/tokenize", "/detokenize", "/apply-template"]
DEPTH = 100_000

BAD_BODIES = {
    "empty": b"",
    "cut short": b'{"messages": [',
    "not UTF-8": b'{"prompt": "\xff\xfe"}',
    "not an object": b"[1, 2]",
    "too many keys": b'{"prompt": "a", ' + b", ".join(b'"%d": 0' % key for key in range(20000)) + b"}",
    "deep and open": b"[" * DEPTH,
    "deep arrays": b'{"messages": ' + b"[" * DEPTH + b"]" * DEPTH + b"}",
    "deep objects": b'{"a":' * DEPTH + b"1" + b"}" * DEPTH,
}
BAD_SAMPLING = [
    ("temperature", "hot"),
    ("top_k", "many"),
    ("top_p", [0.5]),
    ("seed", "random"),
    ("max_tokens", "ten"),
    ("n", 0),
    ("stream", "yes"),
    ("stop", 5),
    ("stop", [5]),
    ("ignore_eos", "no"),
    ("cache_prompt", {}),
    ("mirostat", 3),
    ("logit_bias", "none"),
    ("logit_bias", [[999_999, 1]]),
    ("samplers", ["no_such_sampler"]),
]
BAD_FIELDS = [
    (CHAT, {}, "messages"),
    (CHAT, {"messages": "Hello"}, "messages"),
    (CHAT, {"messages": []}, "messages"),
    (CHAT, {"messages": ["Hello"]}, "message"),
    (CHAT, {"messages": [{"content": "Hello"}]}, "role"),
    (CHAT, {"messages": [{"role": 1, "content": "Hello"}]}, "role"),
    (CHAT, {"messages": [{"role": "user", "content": 5}]}, "content"),
    (CHAT, {**HELLO, "tools": "read"}, "tools"),
    (CHAT, {**HELLO, "chat_template_kwargs": [1]}, "chat_template_kwargs"),
    (CHAT, {**HELLO, "logprobs": True, "top_logprobs": -1}, "top_logprobs"),
    (CHAT, {**HELLO, "reasoning_format": "bogus"}, "reasoning_format"),
    (CHAT, {"messages": [{"role": "user", "content": [IMAGE]}]}, "image"),
    (CHAT, {**HELLO, "thinking_budget_tokens": "all"}, "thinking_budget_tokens"),
    (CHAT, {**HELLO, "tool_choice": "required"}, "no 'tools'"),
    (CHAT, {**HELLO, "tools": TOOLS, "tool_choice": "always"}, "tool_choice"),
    (CHAT, {**HELLO, "tools": TOOLS, "tool_choice": {"type": "function", "function": {"name": "rm"}}}, "'rm'"),
    (CHAT, {**HELLO, "response_format": {"type": "yaml"}}, "response_format.type"),
    (CHAT, {**HELLO, "json_schema": {"type": "colour"}}, "colour"),
    (CHAT, {**HELLO, "json_schema": {"$ref": "#/$defs/gone"}}, "gone"),
    (CHAT, {**HELLO, "json_schema": {}, "grammar": 'root ::= "a"'}, "grammar"),
    (CHAT, {**HELLO, "grammar": 'start ::= "a"'}, "grammar"),
    (CHAT, {**HELLO, "grammar": 'root ::= root "a"'}, "grammar"),
    (CHAT, {**HELLO, "grammar": "root ::= " + "(" * DEPTH}, "nested"),
    (CHAT, {**HELLO, "grammar": "#" * 300_000}, "longer"),
    ("/apply-template", {"messages": 5}, "messages"),
    ("/v1/completions", {}, "prompt"),
    ("/completion", {**RAW, "prompt": 5}, "prompt"),
    ("/completion", {**RAW, "prompt": [1.5]}, "prompt"),
    ("/completion", {**RAW, "prompt": ""}, "prompt"),
    ("/completion", {**RAW, "prompt": []}, "prompt"),
    ("/tokenize", {"content": 5}, "content"),
    ("/detokenize", {"tokens": "Hello"}, "tokens"),
]


@pytest.fixture(autouse=True)
def cache_survives(pico):
    conversation = [system(words(100)), user("Hello")]
    chat(pico, conversation)
    yield
    assert chat(pico, conversation)["timings"]["prompt_n"] <= ALLOWED_WASTE


def refusal(server, path, body, status=400, kind="invalid_request_error"):
    """Checks the form of the error, and returns its message in lower case."""
    got, reply = fetch(server, path, body)
    assert got == status, reply
    assert (reply["error"]["code"], reply["error"]["type"]) == (status, kind)
    return reply["error"]["message"].lower()


@pytest.mark.parametrize("body", BAD_BODIES.values(), ids=BAD_BODIES)
def test_unusable_json_is_refused_on_every_route(pico, body):
    for path in POST_ROUTES:
        assert "json" in refusal(pico, path, body)


def test_deep_json_inside_tool_arguments_does_not_bring_the_server_down(pico):
    call = {
        "id": "1",
        "type": "function",
        "function": {"name": "read", "arguments": BAD_BODIES["deep objects"].decode()},
    }
    messages = [user("Hello"), {"role": "assistant", "content": "", "tool_calls": [call]}, user("Go on")]
    assert fetch(pico, CHAT, {**HELLO, "messages": messages})[0] == 400


@pytest.mark.parametrize(("field", "value"), BAD_SAMPLING, ids=str)
def test_bad_sampling_field_is_refused_by_name(pico, field, value):
    assert field in refusal(pico, CHAT, {**HELLO, field: value})
    assert field in refusal(pico, "/v1/completions", {"prompt": "Hello", "max_tokens": 1, field: value})


@pytest.mark.parametrize(("path", "body", "field"), BAD_FIELDS, ids=lambda value: str(value)[-40:])
def test_missing_or_mistyped_field_is_refused_by_name(pico, path, body, field):
    assert field in refusal(pico, path, body)


@pytest.mark.parametrize("token", [-1, 4096, 2**32 + 5])
def test_unknown_token_id_is_refused(pico, token):
    assert "token" in refusal(pico, "/completion", {**RAW, "prompt": [5, token]})
    assert "token" in refusal(pico, "/detokenize", {"tokens": [5, token]})


@pytest.mark.parametrize("stream", [False, True])
def test_over_long_prompt_is_refused_with_the_context_size(pico, stream):
    bodies = {CHAT: {"messages": [user(words(5000))]}, "/completion": {"prompt": [5] * 4097}}
    for path, body in bodies.items():
        assert "4096" in refusal(pico, path, {**body, "stream": stream}, kind="exceed_context_size_error")


@pytest.mark.parametrize("path", [CHAT, "/apply-template"])
def test_template_that_raises_is_refused_with_its_message(pico, path):
    body = {**HELLO, "messages": [user("Hello"), {"role": "narrator", "content": "Later"}, user("Hello")]}
    assert "unknown role: narrator" in refusal(pico, path, body)


@pytest.mark.parametrize("body", [None, HELLO], ids=["GET", "POST"])
def test_unknown_route_is_not_found(pico, body):
    assert refusal(pico, "/v1/no-such-route", body, status=404, kind="not_found_error")


def test_harmless_values_of_constraints_are_accepted(pico):
    body = {**HELLO, "grammar": "", "response_format": {"type": "text"}, "tools": TOOLS, "tool_choice": "auto"}
    assert fetch(pico, CHAT, body)[0] == 200


def test_large_body_with_curls_default_content_type_is_read_as_json(pico):
    body = json.dumps({**HELLO, "messages": [user("100% a=b&c+d")], "user": "x" * 20_000}).encode()
    status, reply = fetch(pico, CHAT, body, content_type="application/x-www-form-urlencoded")
    assert status == 200
    assert reply["usage"]["prompt_tokens"] == chat(pico, [user("100% a=b&c+d")])["usage"]["prompt_tokens"]
