"""The engine's own tiny models: each is served, and its cache gives a cold run's logits through forks and a restart.

One model of each kind of memory is run. REPRISE_ARCHITECTURES=all runs every one that llama-server generates from.
"""

import os
import shlex
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tools.replay.server import Refused, Server

from .chatter import logprobs_of, tokens
from .harness import CHEAP_SPLITS, EXACT, PICO, PROGRAM, ROOT, complete, fetch, has_kernels, serve

FOLDER = Path(os.environ.get("REPRISE_TEST_MODELS", ROOT / "build/models")) / "architectures"
VOCABULARY = 384
KINDS = {
    "llama-dense": "plain attention",
    "deepseek2-moe": "latent attention",
    "gemma3-dense": "a sliding window",
    "llama4-moe": "chunked attention",
    "mamba2-dense": "recurrent state alone",
    "falcon-h1-dense": "recurrent state and attention",
    "lfm2-dense": "recurrent state and a window",
    "deepseek32-moe": "an indexer",
    "dots3note-moe": "an indexer and a window",
    "minimax-m3-moe": "sparse blocks",
    "qwen4exp-moe": "recurrent state and an indexer",
    "glm5-next-moe": "recurrent state and a pooling indexer",
    "deepseek4-moe": "compressed attention",
    "plamo2-dense": "recurrent state that only one sequence may use",
    "cogvlm-dense": "a graph that does not pick its outputs",
}
EVERY = os.environ.get("REPRISE_ARCHITECTURES") == "all"
NAMES = sorted(path.stem for path in FOLDER.glob("*.gguf")) if EVERY else list(KINDS)
# MiniMax M3 attends densely without flash attention, and the tiny model picks more blocks than any prompt has.
SPARSE = ("-ctk", "f32", "-ctv", "f32", "--override-kv", "minimax-m3.attention.indexer.top_k=int:6")

pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="scripts/test-models could not write the engine's models")


def ask(server, prompt, **fields):
    return complete(server, prompt, **{"n_predict": 4, "n_probs": VOCABULARY, "ignore_eos": True, **fields})


def gap(a, b):
    """The largest difference between the log-probabilities of two replies."""
    rows = (map(logprobs_of, reply["completion_probabilities"]) for reply in (a, b))
    return max(abs(x[token] - y[token]) for x, y in zip(*rows, strict=True) for token in x)


def peer_generates_from(peer, model):
    try:
        with serve(model, program=peer) as server:
            return len(ask(server, tokens(8, 0))["tokens"]) == 4
    except (RuntimeError, OSError):
        return False


def check_cache(model, *flags):
    stem, first, second = tokens(140, 1), tokens(30, 2), tokens(40, 3)
    asked = []

    def turn(prompt):
        reply = ask(server, prompt)
        asked.append((prompt, reply))
        return reply["timings"]["cache_n"], prompt + reply["tokens"]

    with serve(model, *flags, *CHEAP_SPLITS, "--pin-read-ms", 0) as server:
        _, history = turn(stem + first)
        reused, history = turn(history + tokens(20, 4))
        assert reused >= len(stem + first)
        turn(stem + second)
        with ThreadPoolExecutor() as pool:
            forks = list(pool.map(turn, [stem + tokens(30, seed) for seed in (5, 6, 7)]))
        assert min(reused for reused, _ in forks) >= len(stem) - 8
        assert server.stop(signal.SIGTERM) == 0
        server.start()
        assert turn(history + tokens(10, 8))[0] >= len(history) - 8
        assert turn(stem + tokens(40, 9))[0] >= len(stem) - 8
        error = max(gap(reply, ask(server, prompt, cache_prompt=False)) for prompt, reply in asked)
        assert "is dropped" not in server.log_text()
        assert "is not kept" not in server.log_text()
    print(f"{model.stem}: {error:.1e}")
    assert error < 1e-3


@pytest.mark.parametrize("name", NAMES)
def test_the_cache_gives_a_cold_runs_logits(name, request):
    model = FOLDER / f"{name}.gguf"
    try:
        check_cache(model, *EXACT)
    except RuntimeError:
        if name in KINDS or peer_generates_from(request.getfixturevalue("peer"), model):
            raise
        pytest.skip("llama-server does not generate from it either")


@pytest.mark.skipif(not has_kernels(), reason="ggml's flash attention rounds otherwise in short calls")
def test_the_cache_gives_a_cold_runs_logits_with_sparse_attention():
    check_cache(FOLDER / "minimax-m3-moe.gguf", *SPARSE)


def test_sparse_attention_is_the_peers_with_one_slot(peer):
    def first_token(*flags, program):
        with serve(FOLDER / "minimax-m3-moe.gguf", *SPARSE, *flags, program=program) as server:
            return ask(server, tokens(300, 1), n_predict=1, cache_prompt=False)

    sparse = first_token("-np", 1, program=peer)
    assert gap(first_token("--no-kernels", program=PROGRAM), sparse) < 1e-4
    assert gap(first_token("-np", 2, "--kv-unified", program=peer), sparse) > 1e-3


def test_a_slot_file_holds_a_whole_state(tmp_path):
    prompt = tokens(200, 1)
    with serve(FOLDER / "deepseek4-moe.gguf", *EXACT, "--cache-disk", 0, "--slot-save-path", tmp_path) as server:
        longer = prompt + ask(server, prompt, id_slot=0)["tokens"] + tokens(10, 2)
        server.post("/slots/0?action=save", {"filename": "slot"})
        server.stop(signal.SIGKILL)
        server.start()
        server.post("/slots/0?action=restore", {"filename": "slot"})
        reply = ask(server, longer)
        assert reply["timings"]["cache_n"] > len(prompt)
        assert gap(reply, ask(server, longer, cache_prompt=False)) < 1e-3


def test_a_model_that_the_engine_gives_up_on_costs_only_itself(tmp_path):
    preset = tmp_path / "models.ini"
    preset.write_text(
        f"[*]\nthreads = 1\nctx-size = 1024\n[good]\nmodel = {PICO}\n[whole]\nmodel = {FOLDER}/qwen4exp-moe.gguf\n"
        f"[bad]\nmodel = {FOLDER}/qwen3moe-moe.gguf\noverride-kv = qwen3moe.expert_used_count=int:99\n"
    )
    with Server(shlex.join([str(PROGRAM), "--models-preset", str(preset)])) as server:
        with pytest.raises(Refused, match="GGML_ASSERT"):
            complete(server, tokens(8, 1), model="bad")
        for name in ("good", "whole"):
            assert len(complete(server, tokens(8, 1), model=name, ignore_eos=True)["tokens"]) == 8
        assert fetch(server, "/health")[0] == 200
