"""Flags that change the logits do so as in llama-server, and keep their state apart."""

import signal

import pytest

from tools.models.adapters import write_control_vector, write_lora

from .cache_folder import files_in
from .harness import EXACT, PICO, complete, fail_to_start, fetch, serve, words

PROMPT = words(200)
YARN = "--rope-scaling yarn --rope-scale 4 --yarn-orig-ctx 1024"
CHANGES = [
    "--rope-freq-base 500 --rope-freq-scale 0.5",
    f"{YARN} --yarn-ext-factor 0.5 --yarn-beta-fast 8 --yarn-beta-slow 2",
    "--rope-scaling none --yarn-attn-factor 1.5",
    "--override-kv qwen3.rope.freq_base=float:700,tokenizer.ggml.add_bos_token=bool:true",
    "--lora {lora} --lora-scaled {other_lora}:-0.5",
    "--control-vector {vector} --control-vector-scaled {other_vector}:0.5",
]


def write_adapters(model, folder):
    files = {name: folder / f"{name}.gguf" for name in ("lora", "other_lora", "vector", "other_vector")}
    for seed, (name, path) in enumerate(files.items()):
        (write_lora if "lora" in name else write_control_vector)(model, path, seed)
    return files


@pytest.fixture(scope="module")
def model(tiny_model):
    return tiny_model("qwen3")


@pytest.fixture(scope="module")
def files(model, tmp_path_factory):
    return write_adapters(model, tmp_path_factory.mktemp("adapters"))


def answer(server):
    """The tokens, their log-probabilities, and how much of the prompt was reused."""
    reply = complete(server, PROMPT, n_probs=1)
    logprobs = [entry["logprob"] for entry in reply["completion_probabilities"]]
    return reply["tokens"], pytest.approx(logprobs, abs=1e-3), reply["timings"]["cache_n"]


def run(model, folder, *flags):
    # Dear tokens, so that a restore always pays.
    with serve(model, *EXACT, "--cache-dir", folder, "--pin-token-ms", 10, "--no-warmup", *flags) as server:
        result = answer(server)
        server.stop(signal.SIGTERM)
    return result


def assert_same(one, other):
    assert one[0] == other[0]
    assert one[1].expected == other[1]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def plain(model, folder):
    return run(model, folder)


@pytest.mark.parametrize("line", CHANGES)
def test_logits_are_the_peers_and_earlier_state_is_not_reused(peer, model, files, folder, plain, line):
    flags = [word.format(**files) for word in line.split()]
    ours = run(model, folder, *flags)
    with serve(model, *EXACT, *flags, program=peer) as server:
        assert_same(ours, answer(server))
    assert ours[1].expected != plain[1]
    assert ours[2] == 0


def test_adapter_is_known_by_its_content_and_scale(model, tmp_path):
    lora, moved = tmp_path / "lora.gguf", tmp_path / "moved.gguf"
    write_lora(model, lora)
    cold = run(model, tmp_path, "--lora", lora)
    lora.rename(moved)
    warm = run(model, tmp_path, "--lora-scaled", f"{moved}:1")
    assert_same(warm, cold)
    assert warm[2] > 150
    assert run(model, tmp_path, "--lora-scaled", f"{moved}:0.5")[2] == 0
    write_lora(model, moved, seed=1)
    assert run(model, tmp_path, "--lora", moved)[2] == 0


def test_the_old_spelling_of_a_scale_works_and_a_request_cannot_change_it(model, files):
    with serve(model, "--lora-scaled", files["lora"], 0.5) as server:
        statuses = [
            fetch(server, "/completion", {"prompt": "a", "n_predict": 1, "lora": [{"id": 0, "scale": scale}]})[0]
            for scale in (0.5, 1)
        ]
    assert statuses == [200, 400]


def test_adapter_without_strength_shares_the_plain_models_state(model, files, folder, plain):
    result = run(model, folder, "--lora-scaled", f"{files['lora']}:0")
    assert_same(result, plain)
    assert result[2] > 150


def test_layer_range_bounds_a_control_vector(peer, model, files, tmp_path):
    vector = ("--control-vector", files["vector"])
    whole = run(model, tmp_path, *vector)
    part = run(model, tmp_path, *vector, "--control-vector-layer-range", 2, 3)
    with serve(model, *EXACT, *vector, "--control-vector-layer-range", 2, 3, program=peer) as server:
        assert_same(part, answer(server))
    assert part[1].expected != whole[1]
    assert part[2] == 0


def test_identity_has_no_line_for_what_is_not_used(model, tmp_path):
    run(model, tmp_path)
    (about,) = files_in(tmp_path, "about")
    assert about.read_text().endswith(
        "flash attention off\nrope: scaling -1, base 0, scale 0, long factors false\n"
        "yarn: mix -1, magnitude -1, fast -1, slow -1, original context 0\n"
    )


def test_head_and_draft_model_leave_an_adapted_reply_alone(peer, tiny_model, tmp_path):
    model = tiny_model("qwen35", "--mtp")
    files = write_adapters(model, tmp_path)
    flags = (*EXACT, *YARN.split(), "--lora", files["lora"], "--control-vector", files["vector"])
    with serve(model, *flags, program=peer) as server:
        expected = complete(server, PROMPT, n_predict=24)["tokens"]
    for drafter in (("draft-mtp",), ("draft-simple", "-md", model)):
        with serve(model, *flags, "--spec-draft-n-max", 2, "--spec-type", *drafter) as server:
            reply = complete(server, PROMPT, n_predict=24)
        assert reply["tokens"] == expected
        assert reply["timings"]["draft_n"] > 0


def test_stretched_context_may_exceed_the_trained_one(tiny_model):
    with serve(
        tiny_model("qwen3", "--context", "256"), "-c", 1024, "--rope-scaling", "yarn", "--rope-scale", 4
    ) as server:
        assert fetch(server, "/props")[1]["default_generation_settings"]["n_ctx"] == 1024
        assert len(complete(server, words(600))["tokens"]) == 8


def test_override_of_the_wrong_type_is_reported(model):
    with serve(model, "--override-kv", "qwen3.rope.freq_base=int:700") as server:
        assert "qwen3.rope.freq_base" in server.log_text()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--lora absent.gguf", "absent.gguf: no such file"),
        ("--lora {lora}", "arch mismatch"),
        ("--lora {vector}", "general.type"),
        ("--lora-scaled {lora}", "FILE:SCALE"),
        ("--lora-init-without-apply", "cannot be switched"),
        ("--control-vector {lora}", "direction.1 to"),
        ("--control-vector {vector}", "numbers of type f32"),
        ("--rope-scale 0", "above 0"),
        ("--rope-scaling cubic", "none, linear, yarn"),
        ("--override-kv a=int:1.5", "whole number"),
        ("--override-kv a=list:1", "'list'"),
        ("--override-kv a", "KEY=TYPE:VALUE"),
    ],
)
def test_bad_flag_or_file_names_its_cause(files, line, cause):
    assert cause in fail_to_start(PICO, *(word.format(**files) for word in line.split()))
