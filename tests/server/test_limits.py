"""What is too large or too much is refused by name, in bounded memory, and the server goes on."""

import contextlib
import functools
import gzip
import http.client
import json
import socket

import pytest

from .harness import CHAT, MESSAGES, MIB, PATIENCE_S, RESPONSES, fetch, serve, streaming, tool, user, wait_until

HELLO = {"messages": [user("Hello")], "max_tokens": 1}
ALLOWANCE = 300 * MIB


@pytest.fixture(scope="module")
def memory_cap(pico):
    return pico.peak_resident_bytes() + ALLOWANCE


@pytest.fixture
def server(pico, memory_cap):
    yield pico
    assert fetch(pico, CHAT, HELLO)[0] == 200
    assert pico.peak_resident_bytes() < memory_cap


def post(server, path, body, headers=None, method="POST"):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE_S)) as connection:
        with contextlib.suppress(ConnectionError):  # the refusal may come before the end of the body
            connection.request(method, path, body, headers or {})
        with connection.getresponse() as response:
            return response.status, response.headers, json.load(response)


def test_a_large_body_is_refused_however_it_comes(server):
    bomb = gzip.compress(b" " * 64 * MIB, 1) + gzip.compress(b" " * MIB, 1) * 1000
    for body, headers in [
        (None, {"Content-Length": str(1 << 40)}),
        (None, {"Content-Length": str(1 << 40), "Expect": "100-continue"}),
        ((b" " * MIB for _ in range(65)), {}),
        (gzip.compress(b" " * 65 * MIB, 1), {"Content-Encoding": "gzip"}),
    ]:
        status, _, reply = post(server, CHAT, body, headers)
        assert status == 413
        assert "64 MiB" in reply["error"]["message"]
    assert post(server, "/unknown", bomb, {"Content-Encoding": "gzip"})[0] == 404
    assert post(server, "/health", bomb, {"Content-Encoding": "gzip"}, method="GET")[0] == 400


def test_a_body_of_very_many_values_is_refused(server):
    status, reply = fetch(server, CHAT, b"[" + b"[]," * 3_000_000 + b"[]]")
    assert status == 400
    assert "2000000 values" in reply["error"]["message"]


def test_bodies_are_bounded_together(server):
    """Commas weigh as the values that they would become, so 4 MiB of each of two unfinished bodies fill the budget."""
    with contextlib.ExitStack() as stack:
        for _ in range(2):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            # More than the sockets hold. A probe that came before those were read could have a large body refused.
            client.sendall(b"POST /tokenize HTTP/1.1\r\nContent-Length: 60000000\r\n\r\n" + b"," * 16 * MIB)
        wait_until(lambda: fetch(server, "/tokenize", {"content": "Hi"})[0] == 503)
        assert "256 MiB together" in fetch(server, CHAT, HELLO)[1]["error"]["message"]
        assert fetch(server, "/health")[0] == 200
    wait_until(lambda: fetch(server, "/tokenize", {"content": "Hi"})[0] == 200)


def linked(links, link):
    definitions = {f"d{i}": link({"$ref": f"#/$defs/d{i + 1}"}) for i in range(links)}
    return {"$ref": "#/$defs/d0", "$defs": {**definitions, f"d{links}": {"type": "integer"}}}


def holding(schema):
    return {"type": "object", "properties": {"a": schema}, "required": ["a"]}


def with_tool(schema):
    function = {"name": "run", "parameters": schema}
    return {**HELLO, "tools": [{"type": "function", "function": function}], "tool_choice": "required"}


def test_large_schemas_and_many_tools_are_refused(server):
    for schema, cause in [
        ({"enum": list(range(50_001))}, "50000 values"),
        ({"const": "a" * (MIB + 1)}, "1 MiB"),
        (linked(1001, holding), "1000 $ref"),
    ]:
        formatted = {**HELLO, "response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}
        for body in ({**HELLO, "json_schema": schema}, formatted, with_tool(schema)):
            status, reply = fetch(server, CHAT, body)
            assert status == 400
            assert cause in reply["error"]["message"]
    reply = fetch(server, CHAT, {**HELLO, "json_schema": linked(990, holding)})[1]
    assert "1200 levels" in reply["error"]["message"]
    reply = fetch(server, CHAT, {**HELLO, "tools": [tool(f"t{i}") for i in range(4097)]})[1]
    assert "4096 'tools'" in reply["error"]["message"]


BLOW_UPS = {
    "longest chain": linked(299, holding),
    "deep links": linked(28, lambda on: functools.reduce(lambda inner, _: {"items": inner}, range(40), on)),
    "bare chain": linked(590, lambda on: on),
    "joined chain": linked(299, lambda on: {"allOf": [on, {"minimum": 0}]}),
    "doubling anyOf": linked(60, lambda on: {"anyOf": [on, on]}),
    "doubling allOf": linked(60, lambda on: {"allOf": [on, on]}),
    "doubling objects": linked(60, lambda on: {"allOf": [holding(on), holding(on)]}),
    "product": {"allOf": [{"anyOf": [{"required": [f"a{i}"]}, {"required": [f"b{i}"]}]} for i in range(40)]},
    "long array": {"type": "array", "minItems": 10**9, "maxItems": 2 * 10**9},
    "long string": {"type": "string", "minLength": 10**9},
}


@pytest.mark.parametrize("schema", BLOW_UPS.values(), ids=BLOW_UPS)
def test_a_small_schema_that_expands_is_served_or_refused(server, schema):
    for body in ({**HELLO, "json_schema": schema}, with_tool({**holding(schema), "$defs": schema.get("$defs", {})})):
        assert fetch(server, CHAT, body)[0] in (200, 400)


def test_a_long_text_is_not_tokenized(server):
    assert "8 MiB" in fetch(server, "/tokenize", {"content": "a " * 5 * MIB})[1]["error"]["message"]


def test_a_full_queue_refuses_in_each_apis_form(tiny_model):
    endless = {"prompt": "Hello", "ignore_eos": True}
    kinds = {CHAT: "unavailable_error", MESSAGES: "overloaded_error", RESPONSES: "unavailable_error"}
    with serve(tiny_model("qwen35"), "-np", 1, "-c", 65536, "--max-requests", 2) as server:
        with streaming(server, "/completion", endless), streaming(server, "/completion", endless):
            for path, kind in kinds.items():
                status, headers, reply = post(server, path, "{}")
                assert (status, headers["Retry-After"], reply["error"]["type"]) == (503, "1", kind)
                assert "--max-requests" in reply["error"]["message"]
            assert fetch(server, "/health")[0] == fetch(server, "/props")[0] == 200
        wait_until(lambda: fetch(server, CHAT, HELLO)[0] == 200)


def test_a_long_path_is_refused(pico):
    assert fetch(pico, "/" + "a" * 8000, {})[0] == 414
