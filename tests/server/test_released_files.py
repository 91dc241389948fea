"""What a released reprise has stored is used in full: its KV cache, recalled replies, responses and slot files."""

import json
import math
import re
import signal
import struct
import tarfile

import pytest

from .cache_folder import cache_command, files_in
from .chatter import ask
from .harness import RESPONSES, assistant, chat, serve, user
from .released_files import ARCHIVES, FIXED_TIMES, FLAGS, QUESTION, place_model


def engine_of(folder):
    (about,) = files_in(folder, "about")
    return re.search("^engine: .*", about.read_text(), re.MULTILINE)[0]


@pytest.fixture(params=["1890894"])
def stored(request, tmp_path, preload):
    """The unpacked archive of one release."""
    with tarfile.open(ARCHIVES / f"{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path / "stored", filter="data")
    preload(FIXED_TIMES)
    with serve(place_model()) as server:
        if engine_of(server.cache_home) != engine_of(tmp_path / "stored"):
            pytest.skip("stored state is valid only for the llama.cpp that computed it")
    return tmp_path / "stored"


def replies_in(stored):
    return json.loads((stored / "replies.json").read_text())


def assert_reused_with_cold_logits(server, prompt, reused):
    warm, cold = (ask(server, prompt, n_predict=1, cache_prompt=caches) for caches in (True, False))
    assert (warm.reused, cold.reused) == (reused, 0)
    # The weights are quantized, and other kernels computed the stored state, so only probabilities are close. Rounding
    # moves them by up to 0.06, and a token that is missing or doubled by over 0.2.
    likely = {token: math.exp(logprob) for token, logprob in cold.last_logprobs.items() if logprob > -4}
    assert {token: math.exp(warm.last_logprobs[token]) for token in likely} == pytest.approx(likely, abs=0.1)


def tokens_in(slot_file):
    """They are the second record. The first is a digest of 32 bytes, and each has 8 before and 32 after it."""
    data = slot_file.read_bytes()[len(b"reprise slot 1\n") + 72 :]
    (size,) = struct.unpack_from("<Q", data)
    return list(struct.unpack_from(f"<{size // 4}i", data, 8))


def test_the_kv_cache_is_reused_to_the_last_token(stored):
    assert cache_command("verify", stored / "cache").returncode == 0
    tokens, files = tokens_in(stored / "slots/chat.bin"), files_in(stored / "cache")
    with serve(place_model(), *FLAGS, "--cache-dir", stored / "cache") as server:
        assert_reused_with_cold_logits(server, [*tokens, 50, 51], len(tokens))
        assert server.stop(signal.SIGTERM) == 0
        assert "warning" not in server.log_text()
    assert [path for path in files if not path.exists()] == []


def test_replies_are_recalled_and_responses_go_on(stored):
    replies = replies_in(stored)
    said = replies["chat"]["choices"][0]["message"]
    assert said["reasoning_content"]
    with serve(place_model(), *FLAGS, "--cache-dir", stored / "cache") as server:
        # The client returns no reasoning, so the reply's state is of use only if the reply is recalled.
        answer = chat(server, [QUESTION, assistant(said["content"]), user("Repeat this: fig")])
        assert answer["timings"]["cache_n"] >= replies["slot"]["n_saved"]
        earlier = replies["response"]
        response = server.post(RESPONSES, {"previous_response_id": earlier["id"], "input": "Repeat this: fig"})
        assert response["usage"]["input_tokens_details"]["cached_tokens"] >= earlier["usage"]["total_tokens"] - 1


def test_the_slot_file_is_restored_whole(stored):
    tokens = tokens_in(stored / "slots/chat.bin")
    with serve(place_model(), *FLAGS, "--cache-disk", 0, "--slot-save-path", stored / "slots") as server:
        restored = server.post("/slots/1?action=restore", {"filename": "chat.bin"})
        assert restored["n_restored"] == replies_in(stored)["slot"]["n_saved"] == len(tokens)
        assert_reused_with_cold_logits(server, [*tokens, 50, 51], len(tokens))
