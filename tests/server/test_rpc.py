"""--rpc, with ggml's own RPC servers on loopback."""

import contextlib
import re
import signal
import socket
import subprocess
from collections.abc import Iterator

import pytest

from tools.replay.client import Client
from tools.replay.scenarios import SCENARIOS

from .harness import (
    CHEAP_SPLITS,
    EXACT,
    MEMORY_KINDS,
    NO_THINKING,
    PATIENCE_S,
    PICO,
    PROGRAM,
    chat,
    complete,
    fail_to_start,
    serve,
    user,
    words,
)
from .rpc_worker import Worker


@pytest.fixture
def workers() -> Iterator[list[Worker]]:
    with contextlib.ExitStack() as stack:
        started = []
        for _ in range(2):
            started.append(Worker())
            stack.callback(started[-1].kill)
        yield started


def rpc(workers: list[Worker]) -> tuple[str, str]:
    return "--rpc", ",".join(worker.address for worker in workers)


def buffers(log: str, kind: str) -> set[str]:
    """The servers that have been given memory of that kind."""
    return set(re.findall(rf"RPC0\[(\S+)\] +{kind} buffer size = +(?!0\.00)\d", log))


def test_the_servers_are_listed_as_devices(workers):
    flags = ["--rpc", workers[1].address, "--rpc", workers[0].address, "--list-devices"]
    listed = subprocess.run([PROGRAM, *flags], capture_output=True, text=True, check=True, timeout=PATIENCE_S).stdout
    assert re.findall(r"(RPC\d): (\S+) \(\d+ MiB", listed) == [
        ("RPC0", workers[1].address),
        ("RPC1", workers[0].address),
    ]


@pytest.mark.parametrize("family", MEMORY_KINDS)
def test_state_reused_over_two_servers_gives_the_logits_of_a_cold_local_run(tiny_model, workers, family):
    with serve(tiny_model(family), *EXACT, *CHEAP_SPLITS, *rpc(workers), "-np", 1, "--no-warmup", "-v") as server:
        assert buffers(server.log_text(), "model") == {worker.address for worker in workers}
        client = Client(server, scale=0.06, seed=1)
        SCENARIOS["edit"](client)
        client.restart(signal.SIGTERM)
        client.random.seed(2)
        SCENARIOS["subagents"](client)
    reused = [exchange for exchange in client.exchanges if exchange.computed < len(exchange.prompt) - 128]
    assert len(reused) >= 6

    with serve(tiny_model(family), *EXACT, "-np", 1, "--no-warmup") as oracle:
        for exchange in reused[::2]:
            cold = complete(oracle, exchange.prompt, n_predict=1, n_probs=64, cache_prompt=False)
            expected = {top["id"]: top["logprob"] for top in cold["completion_probabilities"][0]["top_logprobs"]}
            got = exchange.first_token_logprobs
            assert cold["tokens"][0] in got
            for token in got.keys() & expected.keys():
                assert got[token] == pytest.approx(expected[token], abs=1e-3)


def test_drafts_over_one_named_device_leave_the_reply_alone(workers, pico, monkeypatch):
    monkeypatch.setenv("LLAMA_ARG_RPC", rpc(workers)[1])
    cheap_drafts = ("--pin-split-ms", 10, "--pin-token-ms", 1, "--pin-copy-ms", 1)
    question = [user("Repeat this: The old painter hurried around the quiet garden, and the small fox carried a rope.")]
    with serve(PICO, *EXACT, *cheap_drafts, "-dev", "RPC1", "--no-warmup", "-v") as server:
        assert buffers(server.log_text(), "model") == {workers[1].address}
        reply = chat(server, question, max_tokens=60, **NO_THINKING)
    assert reply["timings"]["draft_n_accepted"] > 0
    assert reply["choices"] == chat(pico, question, max_tokens=60, **NO_THINKING)["choices"]


def test_a_lost_server_ends_the_process_and_the_next_start_resumes_from_disk(tiny_model, workers):
    prompt = words(600)
    with serve(tiny_model("qwen35"), *EXACT, *CHEAP_SPLITS, *rpc(workers), "--no-warmup") as server:
        expected = complete(server, prompt)["tokens"]
        server.stop(signal.SIGTERM)
        server.start()
        workers[1].kill()
        with pytest.raises(ConnectionError):
            complete(server, prompt)
        assert server.stop(signal.SIGKILL) == 1
        assert re.search(rf"--rpc: stopping, because the server at .*{workers[1].address} is lost", server.log_text())

        workers[1].start()
        server.start()
        reply = complete(server, prompt)
    assert reply["tokens"] == expected
    assert reply["timings"]["cache_n"] >= 590


def test_a_server_that_is_not_there_is_named(workers):
    workers[1].kill()
    assert re.search(rf"--rpc: no ggml-rpc-server .* at {workers[1].address}: ", fail_to_start(PICO, *rpc(workers)))


def test_a_server_that_has_another_client_is_named(workers):
    with socket.create_connection(("127.0.0.1", workers[0].port)):
        assert re.search(f"{workers[0].address}: .* serving another client", fail_to_start(PICO, *rpc(workers)))


def test_a_missing_back_end_is_named(workers, tmp_path, monkeypatch):
    monkeypatch.setenv("REPRISE_BACKEND_DIR", str(tmp_path))
    assert "has no RPC back end" in fail_to_start(PICO, *rpc(workers))


@pytest.mark.parametrize("value", [",", "127.0.0.1", ":1", "127.0.0.1:0", "127.0.0.1:65536", "127.0.0.1:1x", "[::1]:1"])
def test_a_malformed_address_is_refused(value):
    assert re.search("--rpc: must be .*HOST:PORT", fail_to_start(PICO, "--rpc", value))
