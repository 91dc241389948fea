"""Models come and go in one process, chosen by the request, and find their caches again."""

import itertools
import os
import re
import shlex
import signal
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
import pytest

from tools.replay.server import Server

from .harness import (
    ALLOWED_WASTE,
    CHAT,
    CHEAP_SPLITS,
    EXACT,
    MESSAGES,
    PICO,
    PROGRAM,
    RESPONSES,
    chat,
    complete,
    fetch,
    logged_size,
    sent,
    serve,
    streaming,
    user,
    wait_until,
    words,
)

FLAGS = (*EXACT, *CHEAP_SPLITS, "--pin-read-ms", 0)
ENDLESS = {"prompt": "Hello", "ignore_eos": True}
HELLO = {"messages": [user("Hello")], "input": "Hello", "max_tokens": 1, "max_output_tokens": 1}
TEMPLATE = "{% for message in messages %}{{ message.content }}{% endfor %}"


@pytest.fixture
def router(tmp_path, tiny_model):
    """Serves `pico` and `twin` as two loads of one file, `gone`, which has no file, and `babbler` with `extra`."""

    def make(*flags, extra=""):
        preset = tmp_path / "models.ini"
        preset.write_text(
            f"[pico]\nmodel = {PICO}\nalias = small\ntags = a, b\n[twin]\nmodel = {PICO}\nctx-size = 2048\n"
            f"[gone]\nmodel = {tmp_path}/gone.gguf\n"
            f"[babbler]\nmodel = {tiny_model('qwen35')}\nctx-size = 65536\n{extra}"
        )
        preset.write_text("[*]\nctx-size = 4096\n" + preset.read_text())
        return Server(shlex.join(map(str, (PROGRAM, "--models-preset", preset, "-t", 1, *FLAGS, *flags))))

    return make


@pytest.fixture
def held_template(tmp_path):
    """A pipe. A load that takes it as its template lasts until the test writes to it."""
    os.mkfifo(tmp_path / "template")
    return tmp_path / "template"


def listing(server):
    return {entry["id"]: entry for entry in fetch(server, "/models")[1]["data"]}


def having(server, status):
    return {name for name, entry in listing(server).items() if entry["status"]["value"] == status}


def test_the_request_chooses_the_model_which_is_loaded_then(router):
    with router() as server, openai.OpenAI(base_url=server.url("/v1"), api_key="unused") as client:
        assert {model.id for model in client.models.list()} == having(server, "unloaded")
        assert (listing(server)["pico"]["aliases"], listing(server)["pico"]["tags"]) == (["small"], ["a", "b"])
        assert fetch(server, "/props")[1]["role"] == "router"
        assert client.chat.completions.create(model="small", messages=[user("Hi")], max_tokens=1).model == "pico"
        assert having(server, "loaded") == {"pico"}
        assert fetch(server, "/props?model=babbler")[1]["default_generation_settings"]["n_ctx"] == 65536
        assert having(server, "loaded") == {"pico", "babbler"}
        for name, cause in [(None, "names no 'model'"), ("other", "'other' not found"), (5, "must be a string")]:
            status, reply = fetch(server, CHAT, {**HELLO, "model": name})
            assert status == 400
            assert cause in reply["error"]["message"]
        assert server.stop(signal.SIGTERM) == 0


def test_a_model_that_is_swapped_out_and_back_finds_its_cache_and_responses(router):
    with router("--models-max", 1) as server:
        first = complete(server, words(300), model="babbler")
        response = server.post(RESPONSES, {**HELLO, "model": "babbler"})["id"]
        assert server.post(RESPONSES, {**HELLO, "model": "pico", "previous_response_id": response})
        assert having(server, "loaded") == {"pico"}
        again = complete(server, words(300), model="babbler")
        assert again["tokens"] == first["tokens"]
        assert again["timings"]["prompt_n"] <= ALLOWED_WASTE
        assert server.stop(signal.SIGTERM) == 0
        server.start()
        assert server.post(RESPONSES, {**HELLO, "model": "pico", "previous_response_id": response})


def test_the_least_recently_used_model_leaves(router):
    with router("--models-max", 2) as server:
        for name in ("pico", "twin", "pico", "babbler"):
            complete(server, "Hello", model=name)
        assert having(server, "loaded") == {"pico", "babbler"}


def test_two_sections_of_one_file_share_its_folder_and_the_ram(router):
    def budget(server):
        return logged_size(server.log_text(), "RAM for saved state: up to ")

    with serve(PICO) as alone, router() as server:
        texts = {"pico": words(200, 1), "twin": words(200, 2)}
        replies = {name: complete(server, text, model=name)["tokens"] for name, text in texts.items()}
        assert budget(server) < budget(alone) / 2
        assert server.stop(signal.SIGTERM) == 0
        server.start()
        for name, other in itertools.permutations(texts):
            reply = complete(server, texts[other], model=name)
            assert reply["tokens"] == replies[other]
            assert reply["timings"]["prompt_n"] <= ALLOWED_WASTE


def test_a_busy_model_finishes_but_takes_no_more_while_another_waits(router):
    with router("--models-max", 1, "--sse-ping-interval", 0.05) as server:
        running = streaming(server, "/completion", {**ENDLESS, "model": "babbler"})
        tokens = running.__enter__()
        next(tokens)
        with (
            streaming(server, MESSAGES, {**HELLO, "model": "pico"}) as first,
            streaming(server, MESSAGES, {**HELLO, "model": "babbler"}) as second,
        ):
            assert next(first) == next(second) == {"type": "ping"}
            assert "error" not in next(tokens)
            assert (having(server, "loaded"), having(server, "loading")) == ({"babbler"}, {"pico"})
            running.__exit__(None, None, None)
            assert list(first)[-1] == list(second)[-1] == {"type": "message_stop"}
        assert re.findall(r'loading "(\w+)"', server.log_text()) == ["babbler", "pico", "babbler"]


def test_a_client_that_leaves_the_queue_costs_no_swap(router):
    with router("--models-max", 1) as server, streaming(server, "/completion", {**ENDLESS, "model": "babbler"}):
        with sent(server, CHAT, {**HELLO, "model": "pico"}):
            wait_until(lambda: having(server, "loading"))
        assert complete(server, "Hello", model="babbler")["tokens"]
        assert "unloaded" not in server.log_text()


def test_clients_of_more_models_than_fit_are_all_served(router):
    names = ["pico", "twin", "babbler"] * 8
    with router("--models-max", 2) as server, ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda name: chat(server, [user("Hi")], model=name)["model"], names)) == names


def test_a_failed_load_fails_only_its_request(router, tmp_path):
    with router() as server:
        status, reply = fetch(server, CHAT, {**HELLO, "model": "gone"})
        assert status == 500
        assert "gone.gguf" in reply["error"]["message"]
        assert (
            listing(server)["gone"]["status"].items() >= {"value": "unloaded", "exit_code": 1, "failed": True}.items()
        )
        (tmp_path / "gone.gguf").symlink_to(PICO)
        assert fetch(server, CHAT, {**HELLO, "model": "gone"})[0] == 200
        assert having(server, "loaded") == {"gone"}
        assert "failed" not in listing(server)["gone"]["status"]


def test_models_are_loaded_and_unloaded_by_hand(router):
    with router("--no-models-autoload", extra="load-on-startup = true") as server:
        wait_until(lambda: having(server, "loaded") == {"babbler"})
        assert "not loaded" in fetch(server, CHAT, {**HELLO, "model": "pico"})[1]["error"]["message"]
        assert server.post("/models/load", {"model": "pico"}) == {"success": True}
        assert chat(server, [user("Hi")], model="pico")
        assert fetch(server, "/models/load", {"model": "pico"})[0] == 400
        assert fetch(server, "/models/load", {"model": "other"})[0] == 404
        assert server.post("/models/unload", {"model": "pico"}) == {"success": True}
        wait_until(lambda: having(server, "loaded") == {"babbler"})
        assert fetch(server, "/models/unload", {"model": "pico"})[0] == 400
        assert fetch(server, CHAT + "?autoload=true", {**HELLO, "model": "pico"})[0] == 200


def test_streams_begin_during_a_long_load_and_the_sdks_follow(router, held_template):
    with (
        router("--sse-ping-interval", 0.05, extra=f"chat-template-file = {held_template}") as server,
        openai.OpenAI(base_url=server.url("/v1"), api_key="unused") as client,
        anthropic.Anthropic(base_url=server.url(""), api_key="unused") as claude,
    ):
        request = {"model": "babbler", "max_tokens": 2, "stream": True}
        chunks = client.chat.completions.create(**request, messages=[user("Hi")])
        events = claude.messages.create(**request, messages=[user("Hi")])
        refused = client.chat.completions.create(**request, messages=[])
        failed = client.responses.create(model="babbler", input="Hi", previous_response_id="none", stream=True)
        held_template.write_text(TEMPLATE)
        assert list(chunks)[-1].choices[0].finish_reason == "length"
        assert list(events)[-1].type == "message_stop"
        with pytest.raises(openai.APIError, match="messages"):
            list(refused)
        assert list(failed)[-1].response.error.code == "previous_response_not_found"


def test_sigterm_during_a_load_answers_who_waits_and_writes_the_other_caches(router, held_template):
    with router(extra=f"chat-template-file = {held_template}") as server:
        complete(server, words(200), model="pico")
        with sent(server, CHAT, {**HELLO, "model": "babbler"}) as waiting, held_template.open("w"):
            assert server.stop(signal.SIGTERM) == 0
            assert waiting.getresponse().status == 503
        server.start()
        assert complete(server, words(200), model="pico")["timings"]["prompt_n"] <= ALLOWED_WASTE


def test_an_idle_model_sleeps_however_often_it_is_looked_at_and_wakes_with_its_cache():
    with serve(PICO, *FLAGS, "--sleep-idle-seconds", 0.3) as server:
        first = complete(server, words(200))
        wait_until(lambda: fetch(server, "/props")[1]["is_sleeping"])
        loads = server.log_text().count("loading ")
        assert fetch(server, "/health")[0] == fetch(server, "/v1/models")[0] == 200
        assert server.log_text().count("loading ") == loads
        again = complete(server, words(200), model="any name")
        assert again["tokens"] == first["tokens"]
        assert again["timings"]["prompt_n"] <= ALLOWED_WASTE


def test_a_stored_response_is_found_by_its_id_alone_after_a_restart(router):
    with router() as server:
        response = server.post(RESPONSES, {**HELLO, "model": "babbler"})
        server.stop(signal.SIGTERM)
        server.start()
        assert fetch(server, f"{RESPONSES}/{response['id']}") == (200, response)
        assert fetch(server, f"{RESPONSES}/resp_unknown")[0] == 404
