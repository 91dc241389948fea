"""What the client and the log are told about a route that does not exist."""

import contextlib
import http.client
import json
from types import SimpleNamespace

import anthropic
import openai
import pytest

from .harness import PATIENCE_S, PICO, serve, user
from .test_http import started

KEY = "open/sesame"


def ask(server, request, key=KEY):
    """The status, the error, and the log's new lines without their times."""
    before = server.log_text()
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE_S)) as connection:
        connection.request(*request.split(), headers={"x-api-key": key})
        response = connection.getresponse()
        error = json.load(response)["error"]
    lines = [line.partition(" ")[2] for line in server.log_text().removeprefix(before).splitlines()]
    return response.status, error if isinstance(error, str) else error["message"], lines


@pytest.fixture(scope="module")
def prefixed(tmp_path_factory):
    with started(tmp_path_factory.mktemp("prefixed"), "--api-prefix", "/llm", "--api-key", KEY) as (_, port, log):
        yield SimpleNamespace(port=port, log_text=log.read_text)


def advice(meant, change):
    return f"Did you mean {meant}? {change} the client's base URL."


HINTS = {
    "POST /v1/v1/messages/count_tokens": advice("/v1/messages/count_tokens", "Remove /v1 from"),
    "POST /messages": advice("/v1/messages", "Add /v1 to"),
    "GET /v1/v1/models": advice("/v1/models", "Remove /v1 from"),
    "POST /v1/chat/completions/chat/completions": advice("/v1/chat/completions", "Remove /chat/completions from"),
    "POST /v1/messages/v1/messages": advice("/v1/messages", "Remove /v1/messages from"),
    "POST /api/v1/chat/completions": advice("/v1/chat/completions", "Remove /api from"),
    "POST /v1/api/chat": advice("/api/chat", "Remove /v1 from"),
    "POST /v2/messages": advice("/v1/messages", "Replace /v2 with /v1 in"),
    "POST /v1//responses": advice("/v1/responses", "Remove the slash at the end of"),
    "POST /v1/embeddings/": "Did you mean /v1/embeddings?",
    "GET /v1/chat/completions": "That route takes POST.",
    "PUT /v1/messages": "That route takes POST.",
    "GET /v1": "That is only the base URL of routes such as /v1/chat/completions.",
    "POST /v1/audio/speech": "",
    "POST /v1/threads/abc/messages": "",
}
PREFIX_HINTS = {
    "POST /v1/messages": advice("/llm/v1/messages", "Add /llm to") + " The server has --api-prefix /llm.",
    "POST /messages": advice("/llm/v1/messages", "Add /llm/v1 to") + " The server has --api-prefix /llm.",
    "POST /llm/v1/v1/messages": advice("/llm/v1/messages", "Remove /v1 from"),
    "GET /": "Every route begins with /llm, which --api-prefix sets.",
}


@pytest.mark.parametrize(
    ("name", "asked", "hint"),
    [*(("pico", *case) for case in HINTS.items()), *(("prefixed", *case) for case in PREFIX_HINTS.items())],
    ids=[*HINTS, *(f"{asked} with a prefix" for asked in PREFIX_HINTS)],
)
def test_the_client_and_the_log_get_the_same_hint(request, name, asked, hint):
    message = f"there is no route {asked}" + (f". {hint}" if hint else "")
    assert ask(request.getfixturevalue(name), asked) == (404, message, [f"warning: {message}"])


def test_the_official_clients_show_the_hint(pico):
    body = {"model": "any", "messages": [user("Hello")], "max_tokens": 1}
    with (
        anthropic.Anthropic(base_url=pico.url("/v1"), api_key="any") as claude,
        pytest.raises(anthropic.NotFoundError, match="Remove /v1 from") as refusal,
    ):
        claude.messages.create(**body)
    assert refusal.value.body["type"] == "error"
    with (
        openai.OpenAI(base_url=pico.url("/llm/v1"), api_key="any") as client,
        pytest.raises(openai.NotFoundError, match="Remove /llm from"),
    ):
        client.chat.completions.create(**body)


def test_only_the_log_has_the_hint_for_a_client_without_a_key(prefixed):
    status, error, (line,) = ask(prefixed, "GET /health", key="wrong")
    assert (status, error) == (401, "Invalid API Key")
    assert "invalid API key" in line
    assert "Add /llm to" in line


@pytest.mark.parametrize(
    ("path", "shown"),
    [
        ("/a?key=swordfish", "/a"),
        ("/b%3Fkey=swordfish", "/..."),
        ("/c/sk-proj-Ab3dE5gH/d", "/c/.../d"),
        (f"/e/{KEY}/f", "/e/.../f"),
        ("/g/%0Awarning:%20%1B%5B2J%FF", "/g/..."),
        ("/h/my%20password%20is%20swordfish", "/h/..."),
    ],
)
def test_the_log_has_only_the_plain_words_of_a_path(prefixed, path, shown):
    assert ask(prefixed, f"GET /llm{path}")[2] == [f"info: there is no route GET /llm{shown}"]
    assert ask(prefixed, f"GET /llm{path}", key="wrong")[2] == [f'warning: refused at /llm{shown}: "invalid API key"']


def test_unknown_routes_do_not_flood_the_log():
    with serve(PICO, "--api-key", KEY) as server:
        assert [len(ask(server, "GET /favicon.ico")[2]) for _ in range(3)] == [1, 0, 0]
        paths = [f"/{first}{second}" for first in "abcdef" for second in "abcde"]
        lines = [line for path in paths for key in (KEY, "wrong") for line in ask(server, f"GET {path}", key)[2]]
        assert len(lines) == 20
        assert "no more are logged" in lines[-1]
        assert "Add /v1 to" in ask(server, "POST /messages")[1]
        assert len(ask(server, "POST /v1/messages", key="wrong")[2]) == 1
