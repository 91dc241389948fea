"""Many clients at once, so that all of the server's threads meet. scripts/sanitize runs these under TSan."""

import contextlib
import itertools
import shlex
import signal
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from tools.replay.server import Server

from .harness import (
    CHAT,
    CHEAP_SPLITS,
    EXACT,
    PATIENCE_S,
    PROGRAM,
    assistant,
    chat,
    complete,
    fetch,
    joined_deltas,
    logged_requests,
    serve,
    stream,
    streaming,
    user,
    words,
)

pytestmark = pytest.mark.threads

FLAGS = (*EXACT, *CHEAP_SPLITS, "--metrics")
ENDLESS = {"prompt": "Hello", "ignore_eos": True}
STATUS_ROUTES = ("/cache/tree", "/cache/requests", "/metrics", "/slots", "/models", "/props")


def together(*clients):
    with ThreadPoolExecutor(len(clients)) as pool:
        for running in [pool.submit(client) for client in clients]:
            running.result()


@contextlib.contextmanager
def polled(server, paths):
    done = threading.Event()

    def poll():
        while not done.wait(0.02):
            for path in paths:
                with urllib.request.urlopen(server.url(path), timeout=PATIENCE_S) as response:
                    response.read()

    with ThreadPoolExecutor(2) as pool:
        pollers = [pool.submit(poll) for _ in range(2)]
        try:
            yield
        finally:
            done.set()
        for poller in pollers:
            poller.result()


def stop_cleanly(server):
    status = server.stop(signal.SIGTERM)
    log = server.log_text()
    assert "ThreadSanitizer" not in log, log
    assert status == 0, log


def test_clients_stream_cancel_poll_and_save_slots_at_once(tiny_model, tmp_path):
    with serve(tiny_model("qwen35"), *FLAGS, "-np", 3, "--slot-save-path", tmp_path) as server:

        def converse(seed):
            messages = [user(words(20, seed))]
            for turn in range(3):
                body = {"messages": messages, "max_tokens": 4, "temperature": 0}
                events = stream(server, CHAT, body)
                cold = server.post(CHAT, {**body, "cache_prompt": False})["choices"][0]["message"]
                for field in ("content", "reasoning_content"):
                    assert joined_deltas(events, field) == (cold.get(field) or "")
                messages += [assistant(cold["content"] or ""), user(words(5, turn))]

        def cancel():
            for _ in range(4):
                with streaming(server, "/completion", ENDLESS) as events:
                    assert "error" not in next(events)

        def save_and_restore():
            for seed in range(3):
                complete(server, words(30, seed), id_slot=0)
                status, saved = fetch(server, "/slots/0?action=save", {"filename": "slot.bin"})
                assert status == 200, saved
                restored = server.post("/slots/1?action=restore", {"filename": "slot.bin"})
                assert restored["n_restored"] == saved["n_saved"]

        with polled(server, STATUS_ROUTES):
            together(*(lambda seed=seed: converse(seed) for seed in range(3)), cancel, cancel, save_and_restore)
        stop_cleanly(server)
        assert len(logged_requests(server)) == 3 * 3 * 2 + 2 * 4 + 3


def test_a_reply_is_on_record_when_its_client_sees_the_end(tiny_model):
    with serve(tiny_model("qwen3"), *FLAGS) as server:

        def ask(seed):
            for turn in range(5):
                length = 10 + 5 * seed + turn  # tells this request from all others
                complete(server, [100 + seed] * length, n_predict=1)
                assert length in [request.prompt for request in logged_requests(server)]

        together(*(lambda seed=seed: ask(seed) for seed in range(4)))
        stop_cleanly(server)


def test_models_load_unload_and_swap_under_their_clients(tiny_model, tmp_path):
    names = ("qwen35", "gemma4", "qwen3")
    preset = tmp_path / "models.ini"
    preset.write_text("".join(f"[{name}]\nmodel = {tiny_model(name)}\n" for name in names))
    command = (PROGRAM, "--models-preset", preset, "--models-max", 2, "-t", 1, "-c", 512, *FLAGS)
    with Server(shlex.join(map(str, command))) as server:
        answers = {name: [] for name in names}

        def ask(first):
            for name in itertools.islice(itertools.cycle(names), first, first + 3):
                reply = chat(server, [user(words(20))], model=name)
                assert reply["model"] == name
                answers[name].append(reply["choices"][0]["message"])

        def manage():
            for name, action in itertools.product(names, ("load", "unload")):
                assert fetch(server, f"/models/{action}", {"model": name})[0] in (200, 400)

        paths = [f"{route}?model={name}" for route in ("/cache/tree", "/cache/requests") for name in names]
        with polled(server, ["/models", *paths]):
            together(*(lambda first=first: ask(first) for first in range(3)), manage)
        stop_cleanly(server)
        assert "unloaded" in server.log_text()
        assert all(replies == replies[:1] * 3 for replies in answers.values())


def test_a_stop_ends_every_stream(tiny_model):
    with serve(tiny_model("qwen35"), *FLAGS, "-np", 2, "-c", 65536) as server, contextlib.ExitStack() as stack:
        streams = [stack.enter_context(streaming(server, "/completion", ENDLESS)) for _ in range(4)]
        with ThreadPoolExecutor(len(streams)) as pool:
            replies = pool.map(list, streams)
            stop_cleanly(server)
            assert all("shutting down" in events[-1]["error"]["message"] for events in replies)
