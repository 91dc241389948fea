"""Draft heads propose what llama-server's do, change no reply, and keep their state in the cache."""

import os
import re
import shutil
import signal
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tools.models.add_head import add_head
from tools.models.make_drafter import write_drafter

from .chatter import tokens
from .harness import CHEAP_SPLITS, EXACT, MIB, ROOT, complete, fail_to_start, serve, words
from .mock_hub import Hub, Site
from .plans import plan

ARCHITECTURES = Path(os.environ.get("REPRISE_TEST_MODELS", ROOT / "build/models")) / "architectures"
FLAGS = (*EXACT, "-ctkd", "f32", "-ctvd", "f32", "-c", 1024, "--fit", "off", "--spec-draft-n-max", 3)
OURS = (*FLAGS, *CHEAP_SPLITS, "--pin-read-ms", 0, "--self-check", "off")
TYPES = {"mtp": "draft-mtp", "assistant": "draft-mtp", "dspark": "draft-dspark", "dspark-reduced": "draft-dspark"}
LENGTH = 40
# The first three have a sliding window, latent attention, and recurrent state.
BUILT_IN = [
    "cohere2moe-moe",
    "deepseek2-moe",
    "nemotron_h_moe-dense",
    "bailingmoe3-moe",
    "deepseek32-moe",
    "glm-dsa-moe",
    "glm4moe-moe",
    "hy_v3-moe",
    "mimo2-moe",
    "qwen35",
    "qwen35moe",
    "qwen3next",
]

# Neither server reports its drafts, so this writes down the tokens and positions of each batch, and its context.
RECORDER = r"""
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
static char line[1 << 16];
int llama_batch_ext_add_token(void* batch, int sequence, int token) {
    sprintf(line + strlen(line), " %d", token);
    return REAL(llama_batch_ext_add_token)(batch, sequence, token);
}
_Bool llama_batch_ext_set_pos(void* batch, int index, const int* position) {
    sprintf(line + strlen(line), "@%d", *position);
    return REAL(llama_batch_ext_set_pos)(batch, index, position);
}
int llama_process(void* context, int type, void* batch) {
    fprintf(stderr, "batch of %p:%s\n", context, line);
    line[0] = 0;
    return REAL(llama_process)(context, type, batch);
}
"""


@pytest.fixture(scope="module")
def drafted(tiny_model, tmp_path_factory) -> Callable[..., tuple[Path, Path]]:
    """Gives a family's model, which says so few words that drafts are often right, and a drafter for it."""
    folder = tmp_path_factory.mktemp("drafters")

    def make(family: str, kind: str, window: int = 0, seed: int = 0) -> tuple[Path, Path]:
        model = tiny_model(family, "--emit", "few", "--mute-gelu", *["--mtp"] * (family == "qwen35"))
        return model, write_drafter(model, kind, folder / f"{family}-{kind}-{window}-{seed}.gguf", window, seed)

    return make


def drafter_flags(kind, file):
    return ("-md", str(file), "--spec-type", TYPES.get(kind, "draft-dflash"))


def memory_of(report):
    """The MiB of weights, and of KV and state."""
    return tuple(map(int, re.search(r"(\d+) of weights, (\d+) of KV", report).groups()))


def generate(server, prompt):
    """Returns a greedy reply, and by their position the drafts of the steps that had room for all three."""
    known = len(server.log_text())
    reply = complete(server, prompt, n_predict=LENGTH, frequency_penalty=2, ignore_eos=True)
    batches = re.findall(r"batch of (\w+):(.*)\n", server.log_text()[known:])
    drafts = {}
    for context, line in batches:
        batch = re.findall(r"(\d+)@(\d+)", line)
        if context == batches[0][0] and len(batch) == 4 and int(batch[0][1]) >= len(prompt):
            drafts.setdefault(batch[0][1], tuple(token for token, _ in batch[1:]))
    return reply, drafts


def check_against_peer(peer, model, flags, prompt):
    """Returns our reply."""
    with serve(model, *OURS, *flags) as ours, serve(model, *FLAGS, *flags, program=peer) as theirs:
        (reply, drafts), (expected, peers_drafts) = generate(ours, prompt), generate(theirs, prompt)
    assert reply["tokens"] == expected["tokens"]
    # Where a rejected draft cannot be rolled back, llama-server's next step starts one token later than ours.
    steps = sorted(drafts.keys() & peers_drafts.keys())
    assert [drafts[step] for step in steps] == [peers_drafts[step] for step in steps]
    assert len(steps) >= LENGTH / 5 and len({drafts[step] for step in steps}) > 2
    return reply


@pytest.mark.parametrize(
    ("family", "kind", "window"),
    [
        ("qwen35", "mtp", 0),
        ("gemma4", "assistant", 0),
        ("qwen3", "dflash", 0),
        ("qwen35", "dflash2", 48),
        ("gemma4", "dspark", 48),
        ("qwen3", "dspark-reduced", 0),
    ],
)
def test_drafts_are_the_peers_and_change_no_reply(peer, drafted, preload, family, kind, window):
    preload(RECORDER)
    model, file = drafted(family, kind, window)
    prompt = tokens(200, 1)
    reply = check_against_peer(peer, model, drafter_flags(kind, file), prompt)
    assert 0 < reply["timings"]["draft_n_accepted"] < reply["timings"]["draft_n"]
    with serve(model, *OURS, "--spec-type", "none") as plain:
        assert generate(plain, prompt)[0]["tokens"] == reply["tokens"]


@pytest.mark.skipif(not ARCHITECTURES.is_dir(), reason="scripts/test-models could not write the engine's models")
@pytest.mark.parametrize("name", BUILT_IN if os.environ.get("REPRISE_ARCHITECTURES") == "all" else BUILT_IN[:3])
def test_built_in_head_is_on_and_drafts_as_the_peers(peer, preload, tiny_model, tmp_path, name):
    preload(RECORDER)
    model = (
        tiny_model(name, "--mtp")
        if name.startswith("qwen")
        else add_head(ARCHITECTURES / f"{name}.gguf", tmp_path / "a.gguf")
    )
    check_against_peer(peer, model, ("--spec-type", "draft-mtp"), tokens(80, 1))
    assert "MTP head on" in plan(model).report


def test_stored_state_serves_the_drafter_that_wrote_it_and_harms_no_other(drafted, preload, tmp_path):
    preload(RECORDER)
    model, file = drafted("qwen35", "dflash", 48)
    other = drafted("qwen35", "dflash", 48, seed=1)[1]
    moved = shutil.copy(file, tmp_path)
    stem = tokens(300, 1)

    def restart(*flags):
        """Returns the drafts for a prompt whose stem is restored, and whether the log warned of poorer ones."""
        server.stop(signal.SIGTERM)
        known = len(server.log_text())
        server.start(*flags)
        reply, drafts = generate(server, stem)
        assert reply["tokens"] == cold["tokens"]
        assert reply["timings"]["cache_n"] > 290
        return drafts, "gives poorer drafts" in server.log_text()[known:]

    with serve(model, *OURS) as server:
        server.stop(signal.SIGTERM)
        server.start(*drafter_flags("dflash", file))
        cold, cold_drafts = generate(server, stem)
        assert restart(*drafter_flags("dflash", moved)) == (cold_drafts, False)
        assert restart(*drafter_flags("dflash", other))[1]
        assert restart("--spec-type", "draft-mtp")[1]


@pytest.mark.parametrize(
    ("family", "kind", "name"), [("gemma4", "assistant", "Gemma assistant"), ("qwen35", "dspark", "DSpark")]
)
def test_file_alone_turns_its_drafter_on_for_a_crowd_with_a_quantized_cache(drafted, family, kind, name):
    model, file = drafted(family, kind, 48)
    with serve(model, "-md", file, "-ctk", "q8_0", "-ctv", "q8_0", "--pin-split-ms", 50, "--pin-token-ms", 1) as server:
        with ThreadPoolExecutor() as clients:
            replies = list(clients.map(lambda seed: complete(server, words(70, seed), n_predict=30), range(5)))
        assert f"drafts: the {name} head, copies" in server.log_text()
        assert " error: " not in server.log_text()
    assert all(len(reply["tokens"]) == 30 and reply["timings"]["draft_n"] > 0 for reply in replies)


@pytest.mark.parametrize(
    ("made_for", "kind", "used_with", "flags", "cause"),
    [
        ("qwen35", "mtp", "qwen3", (), "it is an MTP head for qwen35, and the model is qwen3"),
        ("gemma4", "assistant", "qwen3", (), "it is an assistant for gemma4, and the model is qwen3"),
        ("qwen35", "dflash", "qwen3", (), "it reads layer 7, and the model has 4"),
        ("qwen3", "dflash", "gemma4", (), "tokens, and the model"),
        ("qwen3", "dspark", "qwen3", ("--spec-type", "draft-simple"), "needs --spec-type draft-dspark"),
    ],
    ids=str,
)
def test_drafter_that_does_not_fit_is_refused_with_the_cause(drafted, made_for, kind, used_with, flags, cause):
    assert cause in fail_to_start(drafted(used_with, "dflash")[0], "-md", drafted(made_for, kind)[1], *flags)


def test_models_and_draft_heads_are_not_taken_for_each_other(drafted):
    model, file = drafted("qwen35", "mtp")
    assert "is only a draft head: give it with -md" in fail_to_start(file)
    assert "it is no DFlash or DSpark drafter" in fail_to_start(model, "-md", model, "--spec-type", "draft-dflash")


def test_plan_counts_what_the_drafter_takes(drafted):
    model, file = drafted("qwen3", "dflash", 48)
    flags = ("-c", 32768, "-md", file)
    with serve(model, *flags) as server:
        loaded = memory_of(server.log_text())
    assert memory_of(plan(model, *flags).report) == loaded
    # Its two layers keep 256 bytes of KV for each token, also the one with a window.
    assert loaded[1] - plan(model, "-c", 32768).state["RAM"] == 32768 * 2 * 256 / MIB
    assert plan(model, *flags, "-ctkd", "f32", "-ctvd", "f32").state["RAM"] - loaded[1] == 32768 * 2 * 256 / MIB


def test_hub_gives_the_head_that_is_asked_for(drafted, monkeypatch, tmp_path):
    model, file = drafted("qwen3", "dflash")
    others = dict.fromkeys(["dflash-a-F16.gguf", "mtp-a-Q4_K_M.gguf", "other/dflash-a-Q4_K_M.gguf"], b"unwanted")
    with Site() as store, Hub(store) as hub:
        monkeypatch.setenv("MODEL_ENDPOINT", hub.url)
        monkeypatch.setenv("LLAMA_CACHE", str(tmp_path))
        hub.publish(
            "someone/a", {"a-Q4_K_M.gguf": model.read_bytes(), "dflash-a-Q8_0.gguf": file.read_bytes(), **others}
        )
        hub.publish("someone/head", {"dflash-b-F16.gguf": file.read_bytes()})
        with serve(model, "-hf", "someone/a") as server:
            assert hub.fetched() == ["a-Q4_K_M.gguf"]
            for flags in (
                ("--spec-type", "draft-dflash"),
                ("--spec-type", "draft-dflash", "--offline"),
                ("-hfd", "someone/head"),
            ):
                server.stop(signal.SIGTERM)
                server.start(*flags)
            assert server.log_text().count("drafts: the DFlash head") == 3
        assert sorted(hub.fetched()) == ["a-Q4_K_M.gguf", "dflash-a-Q8_0.gguf", "dflash-b-F16.gguf"]
