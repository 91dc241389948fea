"""A failure costs the requests that it touches, and never queued requests or saved state."""

import contextlib
import functools
import signal
from concurrent.futures import ThreadPoolExecutor

import gguf
import numpy as np
import pytest

from tools.models.make_projector import write_projector

from .chatter import tokens
from .harness import (
    CHAT,
    CHEAP_SPLITS,
    EXACT,
    MEMORY_KINDS,
    chat,
    complete,
    fetch,
    sent,
    serve,
    state_files,
    streaming,
    system,
    user,
    wait_until,
    words,
)
from .pictures import image, picture, text
from .scripted_model import metadata_of, write_changed

POISON = 143  # The start-up's made-up prompts have it too.
LONG_REPLY = {"n_predict": 600, "ignore_eos": True, "return_tokens": True, "seed": 1, "logit_bias": [[POISON, False]]}

# Each fault is on while the file of its name exists.
FAULTS = """
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>
#define ON(name) (access("FOLDER/" name, F_OK) == 0)
#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
float* llama_get_logits_ith(void* context, int index) {
    static float zeros[1 << 18];
    return ON("blind_to_nan") ? zeros : REAL(llama_get_logits_ith)(context, index);
}
static int tokens_in_call;
int llama_batch_ext_add_token(void* batch, int sequence, int token) {
    const int index = REAL(llama_batch_ext_add_token)(batch, sequence, token);
    tokens_in_call = index + 1;
    return index;
}
int llama_process(void* context, int type, void* batch) {
    if (ON("slow_tokens")) usleep(500 * tokens_in_call);
    if (ON("slow_calls")) fputs("a slow call\\n", stderr), usleep(500000);
    if (ON("paced_calls")) usleep(50000);
    const int status = REAL(llama_process)(context, type, batch);
    return unlink("FOLDER/one_failed_call") == 0 ? -3 : status;
}
int mtmd_encode_chunk(void* context, const void* chunk) {
    return ON("no_encoding") ? 1 : REAL(mtmd_encode_chunk)(context, chunk);
}
"""


@pytest.fixture
def faults(preload, tmp_path):
    """Puts FAULTS into the engine, and gives the folder of their files."""
    preload(FAULTS.replace("FOLDER", str(tmp_path)))
    return tmp_path


@contextlib.contextmanager
def beside_a_stream(server, faults, prompt):
    """Holds back a long reply until the block ends. The list then has all its events."""
    body = {**LONG_REPLY, "prompt": prompt}
    (faults / "paced_calls").touch()
    with streaming(server, "/completion", body) as events:
        seen = [next(events)]
        yield seen
        (faults / "paced_calls").unlink()
        seen += events


@pytest.fixture(scope="module")
def damaged(tiny_model, tmp_path_factory):
    """Gives a family's model with infinity in the embedding of POISON."""

    @functools.cache
    def make(family):
        reader = gguf.GGUFReader(tiny_model(family, "--mute-gelu", *(["--mtp"] if family == "qwen35" else [])))
        tensors = {tensor.name: np.array(tensor.data) for tensor in reader.tensors}
        tensors.setdefault("output.weight", tensors["token_embd.weight"].copy())
        tensors["token_embd.weight"][POISON, 0] = np.inf
        path = tmp_path_factory.mktemp("damaged") / "model.gguf"
        write_changed(reader, path, metadata_of(reader), tensors)
        return path

    return make


def ask(server, prompt, **fields):
    """The log-probabilities of the first token's best candidates, and how much of the prompt was reused."""
    reply = complete(server, prompt, n_predict=1, n_probs=10, **fields)
    return [top["logprob"] for top in reply["completion_probabilities"][0]["top_logprobs"]], reply["timings"]["cache_n"]


def has_queue(server):
    with sent(server, "/metrics") as connection:
        return b"\nllamacpp:requests_deferred 1" in connection.getresponse().read()


def assert_fails_on_nan(server, prompt):
    status, reply = fetch(server, "/completion", {"prompt": prompt, "n_predict": 4})
    assert status == 500
    assert "not finite" in reply["error"]["message"]


@pytest.mark.parametrize("family", MEMORY_KINDS)
@pytest.mark.parametrize("tail", [4, 1200])
def test_non_finite_logits_fail_one_request_and_leave_no_trace(damaged, family, tail):
    good = tokens(200, 1)
    with serve(damaged(family), *EXACT, *CHEAP_SPLITS) as server:
        expected, _ = ask(server, good)
        wait_until(lambda: state_files(server))
        assert_fails_on_nan(server, [*good, POISON, *tokens(tail, 2)])
        assert "failed: the model's logits are not finite" in server.log_text()
        for _ in range(2):
            logprobs, reused = ask(server, good)
            assert logprobs == pytest.approx(expected, abs=1e-3)
            assert reused >= len(good) - 8
            assert_fails_on_nan(server, [*good, POISON, *tokens(tail, 2), *tokens(5, 3)])
            assert server.stop(signal.SIGTERM) == 0
            server.start()
        assert "saved state at token" not in server.log_text()


@pytest.mark.parametrize("family", MEMORY_KINDS)
def test_a_stream_outlives_anothers_non_finite_logits(damaged, faults, family):
    with serve(damaged(family), *EXACT) as server:
        with beside_a_stream(server, faults, tokens(50, 1)) as events:
            assert_fails_on_nan(server, [*tokens(9, 2), POISON])
            assert any(slot["is_processing"] for slot in fetch(server, "/slots")[1])
        reply = [token for event in events if not event["stop"] for token in event["tokens"]]
        assert len(reply) == LONG_REPLY["n_predict"]
        history = tokens(50, 1) + reply
        logprobs, reused = ask(server, history)
        assert reused >= len(history) - 8
        assert logprobs == pytest.approx(ask(server, history, cache_prompt=False)[0], abs=1e-3)


@pytest.mark.parametrize("family", MEMORY_KINDS)
def test_non_finite_files_are_found_out_and_dropped(damaged, faults, family):
    early, late, other = tokens(150, 1), tokens(150, 2), tokens(100, 3)
    blind = faults / "blind_to_nan"
    with serve(damaged(family), *EXACT, *CHEAP_SPLITS, "--pin-read-ms", 0, "--spec-type", "none") as server:
        expected, _ = ask(server, early + late, cache_prompt=False)
        ask(server, other)
        server.stop(signal.SIGTERM)
        good_files = state_files(server)

        # A server that does not notice NaN computes it into a prompt that has no fault, and stores that.
        blind.touch()
        server.start()
        ask(server, [POISON] * 600)
        ask(server, early)
        ask(server, early + late)
        server.stop(signal.SIGTERM)
        blind.unlink()

        server.start()
        assert ask(server, early + late) == (pytest.approx(expected, abs=1e-3), 0)
        assert "is not finite, and is dropped" in server.log_text()
        server.stop(signal.SIGTERM)
        assert set(good_files) <= set(state_files(server))
        drops = server.log_text().count("is dropped")
        server.start()
        logprobs, reused = ask(server, early + late)
        assert logprobs == pytest.approx(expected, abs=1e-3)
        assert reused >= len(early + late) - 8
        assert server.log_text().count("is dropped") == drops


def test_a_draft_model_that_is_not_finite_costs_only_drafts(tiny_model, damaged):
    prompt = [*tokens(50, 1), POISON, *tokens(5, 2)]
    with serve(tiny_model("qwen3"), *EXACT, "-md", damaged("qwen3"), "--spec-type", "draft-simple") as server:
        reply = complete(server, prompt, n_predict=40, ignore_eos=True)
        assert (len(reply["tokens"]), reply["timings"]["prompt_n"]) == (40, len(prompt))
        assert "replies go on without drafts" in server.log_text()
        assert "is wiped" not in server.log_text()


def test_a_non_finite_embedding_fails_one_request(damaged):
    with serve(damaged("qwen3"), *EXACT, "--embeddings", "--pooling", "last") as server:
        expected = server.post("/v1/embeddings", {"input": tokens(5, 1)})["data"][0]["embedding"]
        assert fetch(server, "/v1/embeddings", {"input": [POISON] * 30})[0] == 500
        assert server.post("/v1/embeddings", {"input": tokens(5, 1)})["data"][0]["embedding"] == expected


@pytest.mark.parametrize("family", MEMORY_KINDS)
def test_a_failed_call_spares_queued_requests_and_state_in_ram(tiny_model, faults, family):
    saved = tokens(300, 1)
    flags = (*EXACT, *CHEAP_SPLITS, "-np", 1, "--cache-disk", 0, "--metrics")
    with serve(tiny_model(family, "--mute-gelu"), *flags) as server, ThreadPoolExecutor() as pool:
        expected, _ = ask(server, saved)
        with beside_a_stream(server, faults, tokens(20, 2)) as events:
            queued = pool.submit(ask, server, saved)
            wait_until(lambda: has_queue(server))
            (faults / "one_failed_call").touch()
        assert "the engine failed" in events[-1]["error"]["message"]
        logprobs, reused = queued.result()
    assert logprobs == pytest.approx(expected, abs=1e-3)
    assert reused >= len(saved) - 8


def test_an_image_that_does_not_encode_fails_only_its_request(tiny_model, faults, tmp_path):
    model, projector = tiny_model("qwen35", "--mute-gelu"), tmp_path / "projector.gguf"
    write_projector(model, projector, 0)
    switch = faults / "no_encoding"
    question = {"messages": [user([image(picture(1, (320, 256))), text("What is this?")])], "max_tokens": 2}
    with serve(model, "--mmproj", projector, *CHEAP_SPLITS, "--cache-disk", 0) as server:
        ask(server, tokens(300, 1))
        switch.touch()
        with beside_a_stream(server, faults, tokens(20, 2)) as events:
            status, reply = fetch(server, CHAT, question)
            assert any(slot["is_processing"] for slot in fetch(server, "/slots")[1])
        assert events[-1]["timings"]["prompt_n"] == 20
        assert status == 500
        assert "cannot encode an image" in reply["error"]["message"]
        assert ask(server, tokens(300, 1))[1] >= 292
        switch.unlink()
        assert fetch(server, CHAT, question)[0] == 200


def test_estimates_recover_from_a_start_on_a_busy_machine(tiny_model, faults):
    switch = faults / "slow_calls"
    switch.touch()
    with serve(tiny_model("qwen35")) as server:
        switch.unlink()
        assert server.log_text().count("a slow call") <= 6
        (faults / "slow_tokens").touch()  # A tiny model's own costs would be lost in those of the machine's load.
        # The prompt ends in the same micro-batch as its system text, so a checkpoint after that text costs a call.
        replies = [chat(server, [system(words(700)), user(words(40, turn))]) for turn in range(4)]
    assert replies[-1]["timings"]["cache_n"] >= 690
