"""API keys admit clients. Keys and salts keep what the server remembers of one client from the others."""

import contextlib
import http.client
import signal
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
import pytest

from .harness import (
    ALLOWED_WASTE,
    CHAT,
    CHEAP_SPLITS,
    MESSAGES,
    MIB,
    PATIENCE_S,
    PICO,
    RESPONSES,
    assistant,
    fail_to_start,
    fetch,
    serve,
    tool,
    user,
    wait_until,
    words,
    worked_ahead,
)

ANN, BOB = "secret-of-ann", "secret-of-bob"
KEYS = ("--api-key", f"{ANN},{BOB}")
REFUSAL = {"error": {"message": "Invalid API Key", "type": "authentication_error", "code": 401}}
FREE_READS = ("--pin-read-ms", 0)

# Two clients that must stay strangers, each as its key and its salt.
STRANGERS = {"keys": ((ANN, None), (BOB, None)), "salts": ((ANN, "a"), (ANN, "b")), "a salt": ((ANN, None), (ANN, "a"))}
strangers = pytest.mark.parametrize(("one", "other"), STRANGERS.values(), ids=STRANGERS)


@pytest.fixture(scope="module")
def locked():
    with serve(PICO, *KEYS, *CHEAP_SPLITS) as server:
        yield server


def post(server, client, path, **body):
    key, salt = client
    return server.post(path, {"temperature": 0, "cache_salt": salt, **body}, {"Authorization": f"Bearer {key}"})


def reused(server, client, text, path=CHAT):
    if path == RESPONSES:
        usage = post(server, client, path, input=text, max_output_tokens=1)["usage"]
        return usage["input_tokens_details"]["cached_tokens"]
    reply = post(server, client, path, max_tokens=1, messages=[user(text)], prompt=text)
    return reply["usage"]["cache_read_input_tokens"] if path == MESSAGES else reply["timings"]["cache_n"]


def status(server, method, path, headers):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE_S)) as connection:
        connection.request(method, path, headers=headers)
        with connection.getresponse() as response:
            return response.status


def admits(server, headers):
    return {200: True, 401: False}[status(server, "GET", "/v1/models", headers)]


# Admission


@pytest.mark.parametrize("path", [CHAT, RESPONSES, "/completion", "/v1/completions", "/apply-template", "/tokenize"])
def test_a_post_without_a_key_is_refused_before_it_is_parsed(locked, path):
    assert fetch(locked, path, b"{") == (401, REFUSAL)


def test_only_health_and_preflights_are_public(locked):
    assert fetch(locked, "/props") == fetch(locked, "/v1/models") == (401, REFUSAL)
    assert fetch(locked, "/health") == fetch(locked, "/v1/health") == (200, {"status": "ok"})
    assert status(locked, "OPTIONS", CHAT, {}) == 200


def test_either_header_may_hold_the_key(locked):
    assert admits(locked, {"Authorization": f"Bearer {ANN}", "x-api-key": "stale"})
    assert admits(locked, {"Authorization": "Bearer stale", "x-api-key": BOB})
    for wrong in ("", ANN[:-1], ANN + "x", f"{ANN},{BOB}"):
        assert not admits(locked, {"Authorization": f"Bearer {wrong}", "x-api-key": wrong})


def test_a_client_with_a_long_body_gets_the_refusal(locked):
    assert fetch(locked, CHAT, b" " * 32 * MIB) == (401, REFUSAL)


def test_openais_client_knows_the_refusal(locked):
    request = {"model": "any", "messages": [user("Hello")], "max_tokens": 1}
    with openai.OpenAI(base_url=locked.url("/v1"), api_key=ANN, max_retries=0) as client:
        assert client.chat.completions.create(**request).usage.completion_tokens == 1
        with pytest.raises(openai.AuthenticationError, match="Invalid API Key"):
            client.with_options(api_key="wrong").chat.completions.create(**request, stream=True)


def test_anthropics_client_knows_the_refusal(locked):
    request = {"model": "any", "messages": [user("Hello")], "max_tokens": 1}
    with anthropic.Anthropic(base_url=locked.url(""), api_key=ANN, max_retries=0) as client:
        assert client.messages.create(**request).usage.output_tokens == 1
        with pytest.raises(anthropic.AuthenticationError) as refusal:
            client.with_options(api_key="wrong").messages.create(**request)
    error = {"type": "authentication_error", "message": "Invalid API Key"}
    assert refusal.value.body == {"type": "error", "error": error}


def test_keys_add_up_and_stay_out_of_the_log(tmp_path):
    file = tmp_path / "keys"
    file.write_bytes(b"\xef\xbb\xbfsecret-1\r\n\r\n  # secret-0\r\n secret-2 ")
    with serve(PICO, "-v", "--api-key", "secret-3, secret-4", "--api-key-file", file, "--api-key=secret-5") as server:
        assert all(admits(server, {"x-api-key": f"secret-{number}"}) for number in range(1, 6))
        assert not any(admits(server, {"x-api-key": key}) for key in ("# secret-0", "secret-0", ""))
        reused(server, ("secret-1", "secret-salt"), "Hello")
        assert "invalid API key" in server.log_text()
        assert "secret-" not in server.log_text()


@pytest.mark.parametrize("keys", ["", " , "])
def test_an_empty_key_stops_the_start(keys):
    assert "--api-key: holds no key" in fail_to_start(PICO, "--api-key", keys)


def test_the_peers_variable_sets_keys(monkeypatch):
    monkeypatch.setenv("LLAMA_API_KEY", "one,two")
    with serve(PICO) as server:
        assert fetch(server, "/tokenize", {"content": "Hi"})[0] == 401
        assert server.post("/tokenize", {"content": "Hi"}, {"Authorization": "Bearer two"})["tokens"]


def test_a_key_file_without_keys_stops_the_start(tmp_path):
    file = tmp_path / "keys"
    assert f"cannot read {file}" in fail_to_start(PICO, "--api-key-file", file)
    file.write_text("# none yet\n\n")
    assert "--api-key-file: holds no key" in fail_to_start(PICO, *KEYS, "--api-key-file", file)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize(
    "flag", ["--api-key-file", "--ssl-key-file", "--ssl-cert-file", "--chat-template-file", "--grammar-file", "-jf"]
)
def test_a_file_in_a_wide_encoding_stops_the_start(tmp_path, flag, encoding):
    file = tmp_path / "file"
    file.write_text(f"{ANN}\r\n", encoding=encoding)
    complaint = fail_to_start(PICO, flag, file)
    assert f"{file} must be saved as UTF-8" in complaint
    assert ANN not in complaint.replace("\0", "")


@pytest.mark.parametrize("path", [CHAT, MESSAGES, RESPONSES, "/completion"])
def test_a_salt_must_be_a_string(pico, path):
    code, reply = fetch(pico, path, {"messages": [user("Hi")], "input": "Hi", "prompt": "Hi", "cache_salt": 7})
    assert (code, reply["error"]["message"]) == (400, "'cache_salt' must be a string")


# Recall and stored responses


@strangers
def test_a_reply_is_recalled_only_for_its_client(locked, one, other):
    question = user(f"My name is Tester. {words(3, (one, other))}")
    reply = post(locked, one, CHAT, messages=[question], max_tokens=100)["choices"][0]["message"]
    history = [question, assistant(reply["content"])]

    def recalls(client):
        prompt = post(locked, client, "/apply-template", messages=history, add_generation_prompt=False)["prompt"]
        return reply["reasoning_content"].strip() in prompt

    assert recalls(one)
    assert not recalls(other)


@strangers
def test_the_order_of_tools_is_kept_for_each_client(locked, one, other):
    tools = [tool(words(4, (one, other, number)).replace(" ", "_")) for number in range(2)]

    def prompt(client, listed):
        return post(locked, client, "/apply-template", messages=[user("Hi")], tools=listed)["prompt"]

    assert prompt(one, tools) == prompt(one, tools[::-1]) != prompt(other, tools[::-1])


@strangers
def test_a_stored_response_is_found_only_by_its_client(locked, one, other):
    request = {"input": "Hello", "max_output_tokens": 1}
    previous = post(locked, one, RESPONSES, **request)["id"]
    assert post(locked, one, RESPONSES, **request, previous_response_id=previous)["previous_response_id"] == previous
    with pytest.raises(RuntimeError, match="previous_response_not_found"):
        post(locked, other, RESPONSES, **request, previous_response_id=previous)


# Cached state


@strangers
@pytest.mark.parametrize("path", [CHAT, MESSAGES, RESPONSES, "/completion", "/v1/completions"])
def test_state_is_reused_only_by_its_client(lean_model, path, one, other):
    text = words(300)
    with serve(lean_model("qwen35"), *KEYS, *CHEAP_SPLITS, "-np", 1) as server:
        assert [reused(server, client, text, path) for client in (one, other)] == [0, 0]
        assert min(reused(server, client, text, path) for client in (one, other)) >= 300 - ALLOWED_WASTE


def test_an_open_server_parts_state_by_salt_but_not_by_key(lean_model):
    text = words(300)
    with serve(lean_model("qwen3"), *CHEAP_SPLITS) as server:
        assert [reused(server, (ANN, salt), text) for salt in (None, "a", "b")] == [0, 0, 0]
        assert min(reused(server, (BOB, salt), text) for salt in ("", "a")) >= 300


def test_equal_prompts_at_once_share_nothing(lean_model):
    clients = [(key, salt) for key in (ANN, BOB) for salt in (None, "a")]
    with serve(lean_model("qwen35"), *KEYS, *CHEAP_SPLITS, "-c", 16384) as server, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda client: reused(server, client, words(3000)), clients)) == [0] * 4


@strangers
def test_work_ahead_serves_only_its_client(lean_model, one, other):
    call = {"id": "a", "type": "function", "function": {"name": "read", "arguments": "{}"}}
    loop = [
        user("Read it."),
        {**assistant(""), "reasoning_content": words(20), "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": words(600)},
    ]
    with serve(lean_model("qwen35"), *KEYS, *CHEAP_SPLITS, "--no-reasoning-preserve") as server:
        reply = post(server, one, CHAT, messages=loop, max_tokens=5)["choices"][0]["message"]
        wait_until(lambda: worked_ahead(server))
        request = {"messages": [*loop, assistant(reply["content"]), user("Next")], "max_tokens": 1}
        assert post(server, other, CHAT, **request)["timings"]["cache_n"] == 0
        assert post(server, one, CHAT, **request)["timings"]["cache_n"] > 600


@strangers
def test_state_on_disk_is_reused_only_by_its_client(lean_model, one, other):
    text = words(2000)
    with serve(lean_model("qwen35"), *KEYS, *CHEAP_SPLITS, *FREE_READS) as server:
        reused(server, one, text)
        server.stop(signal.SIGTERM)
        server.start()
        assert reused(server, other, text) == 0
        assert reused(server, one, text) >= 2000
