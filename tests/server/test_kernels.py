"""reprise's CPU kernels in whole models, with quantized weights and flash attention. Both back ends round a product's
inputs to bytes, each in its own way, so their logits are close but not equal."""

import re
import signal
import subprocess
from pathlib import Path

import pytest

from .chatter import ask, tokens
from .harness import CHEAP_SPLITS, FAMILIES, MEMORY_KINDS, PICO, command, has_kernels, serve

pytestmark = pytest.mark.skipif(not has_kernels(), reason="the kernels are not built, or the processor lacks AVX2")

QUANTIZED = ("--wide", "--type", "q4_k")
ROUNDING = 0.1


def gap(answer, server):
    """The mean difference of the likely tokens' log-probabilities from those of a cold run on `server`."""
    likely = answer.last_logprobs
    cold = ask(server, answer.prompt, n_predict=1, n_probs=1000, cache_prompt=False)
    return sum(abs(value - cold.last_logprobs[token]) for token, value in likely.items()) / len(likely)


@pytest.mark.parametrize("family", FAMILIES)
def test_logits_are_close_to_ggmls(tiny_model, family):
    model = tiny_model(family, *QUANTIZED)
    with serve(model) as own, serve(model, "--no-kernels") as stock:
        gaps = [gap(ask(own, tokens(count, count), n_predict=1), stock) for count in (1, 7, 300)]
        assert 0 < max(gaps) < ROUNDING


@pytest.mark.parametrize("family", FAMILIES)
def test_logits_from_the_cache_are_those_of_a_cold_run(tiny_model, family):
    model = tiny_model(family, *QUANTIZED)
    first = tokens(200, "first")
    longer = first + tokens(5, "longer")
    with serve(model, *CHEAP_SPLITS, "-t", 2) as warm, serve(model) as cold:
        ask(warm, first, n_predict=1)
        for prompt in (longer, longer + tokens(90), longer + tokens(40, "fork")):
            answer = ask(warm, prompt, n_predict=1)
            assert answer.reused >= len(first)
            assert gap(answer, cold) < ROUNDING / 2


@pytest.mark.parametrize("mix", ["UD-IQ4_XS", "UD-Q3_K_XL", "MXFP4"])
def test_the_mixes_of_published_files_are_close_to_ggmls(tiny_model, mix):
    model = tiny_model("qwen35moe", "--wide", "--type", "q8_0", "--mix", mix)
    with serve(model, "-t", 2) as own, serve(model, "--no-kernels") as stock:
        assert 0 < max(gap(ask(own, tokens(count, count), n_predict=1), stock) for count in (1, 7, 300)) < ROUNDING


@pytest.mark.parametrize("family", MEMORY_KINDS)
def test_a_quantized_cache_gives_the_logits_of_a_cold_run_and_of_ggml(tiny_model, family):
    model = tiny_model(family, *QUANTIZED)
    flags = ("-ctk", "q8_0", "-ctv", "q8_0")
    first = tokens(200, "first")
    with serve(model, *flags, *CHEAP_SPLITS, "-t", 2) as own, serve(model, *flags, "--no-kernels") as stock:
        ask(own, first, n_predict=1)
        answer = ask(own, first + tokens(5), n_predict=1)
        assert answer.reused >= len(first)
        assert gap(answer, own) < ROUNDING / 2
        assert 0 < gap(answer, stock) < ROUNDING


def test_a_server_holds_contests_once_unless_the_processor_has_been_measured(monkeypatch, tmp_path):
    monkeypatch.delenv("REPRISE_KERNELS")
    cpu = Path("/proc/cpuinfo").read_text()
    is_zen_3 = re.search(r"AuthenticAMD\s+cpu family\s+: 25\b", cpu) and "avx512f" not in cpu
    for is_expected in (not is_zen_3, False):
        with serve(PICO, "--cache-dir", tmp_path) as server:
            ask(server, tokens(5), n_predict=1)
            assert ("ggml takes" in server.log_text()) == is_expected


def test_the_doctors_contests_decide_at_later_starts(monkeypatch, tiny_model, tmp_path):
    monkeypatch.delenv("REPRISE_KERNELS")
    model = tiny_model("qwen35moe", *QUANTIZED)
    program, *flags = command(model, "--cache-dir", tmp_path)
    report = subprocess.check_output([program, "doctor", *flags], text=True)
    (record,) = tmp_path.glob("v1/*.kernels")
    for subject in ("q4_K matmul", "q4_K experts", "f16 attention", "delta net"):
        assert re.search(rf"^kernels +{subject}: ggml takes \d+% of", report, re.MULTILINE), report
        assert re.search(rf"^{subject}:( \d+){{4}}$", record.read_text(), re.MULTILINE)

    def logprobs(figures, *choice):
        record.write_text(re.sub(r": .*", f": {figures}", record.read_text()))
        with serve(model, "--cache-dir", tmp_path, *choice) as server:
            return ask(server, tokens(40), n_predict=1, cache_prompt=False).last_logprobs

    own = logprobs("200 200 200 200")
    assert logprobs("50 50 20 20", "--kernels") == own
    assert own != logprobs("50 50 50 50") != logprobs("50 50 20 20")


@pytest.mark.parametrize("family", MEMORY_KINDS)
def test_stored_state_serves_with_and_without_them(tiny_model, tmp_path, family):
    model = tiny_model(family, *QUANTIZED)
    prompt = []
    for turn, flags in enumerate([(), ("--no-kernels",), ()]):
        with serve(model, *CHEAP_SPLITS, "--pin-read-ms", 0, "--cache-dir", tmp_path, *flags) as server:
            answer = ask(server, prompt + tokens(5 if prompt else 200, turn), n_predict=1)
            assert server.stop(signal.SIGTERM) == 0
        assert answer.reused >= len(prompt) - 1
        prompt = answer.prompt
    with serve(model) as cold:
        assert gap(answer, cold) < ROUNDING


@pytest.mark.parametrize(
    ("flags", "variable", "chosen"),
    [((), "", "reprise's"), (("--no-kernels",), "", "ggml's, as asked"), ((), "0", "ggml's, as asked")],
)
def test_the_log_says_whose_kernels_compute(monkeypatch, flags, variable, chosen):
    monkeypatch.setenv("REPRISE_KERNELS", variable)
    with serve(PICO, *flags) as server:
        assert f"CPU kernels: {chosen}\n" in server.log_text()
