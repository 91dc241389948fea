"""`reprise tune`, and the starts that use its result. Which tuning wins is left to bench/slow_link.py."""

import re
import subprocess

import pytest

from bench.link import DEBIAN, device_behind

from .harness import PICO, PROGRAM, complete, fetch, sent, serve, wait_until, words
from .plans import plan, run
from .vulkan import use_software_vulkan

QUICK = ("--self-check", "off", "--no-warmup", "--spec-type", "none")
CACHED_EXPERTS = "micro-batch = 64\ncaches-experts = 1\n"


@pytest.fixture
def tuned(tiny_model, small_device, tmp_path):
    """Gives a model with experts, the flags for a device that it outgrows, the report and the file of its tuning."""
    model = tiny_model("qwen35moe", "--shape", "small-moe", "--type", "q4_k", "--layers", "4")
    flags = (*small_device(56)[1], "-np", 1, "--cache-dir", tmp_path, *QUICK)
    result = run("tune", model, *flags, "-c", 256)
    assert result.returncode == 0, result.stderr
    (file,) = tmp_path.glob("v1/*.tuning")
    return model, flags, result.stdout, file


def memory_of(server):
    return fetch(server, "/props")[1]["memory"]


def test_a_tuning_is_measured_kept_and_used_where_no_flag_says_otherwise(tuned, tmp_path):
    model, flags, report, file = tuned
    assert re.search(r"tried +the defaults: prefill [1-9]", report)
    assert re.search(r"tried +a cache of experts.*: prefill [1-9]", report)
    assert str(file) in report

    file.write_bytes(b"\xef\xbb\xbf\r\n" + CACHED_EXPERTS.replace("\n", " \r\n").encode())
    with serve(model, *flags) as server:
        assert len(complete(server, words(70))["tokens"]) == 8
        assert "tuned, where no flag says otherwise: a cache of experts, -ub 64" in server.log_text()
        memory = memory_of(server)
    assert (memory["micro_batch"], memory["cpu_expert_layers"]) == (64, 4)
    assert memory["expert_cache"] > 30 << 20

    given = plan(model, *flags, "-c", 4096, "-ub", 128, "--n-cpu-moe", 3).report
    assert "micro-batches of 128" in given
    assert "the experts of 3 in RAM\n" in given

    file.write_text("micro-batch = many\n")
    damaged = run("plan", model, *flags, "-c", 4096)
    assert "is damaged" in damaged.stderr
    assert "micro-batches of 512" in damaged.stdout

    # A long context starts small, and grows for a long prompt.
    file.write_text(CACHED_EXPERTS)
    with serve(model, *flags, "-c", 65536) as server:
        (stage,) = memory_of(server)["stages"]
        assert stage["n_ctx"] == 32768
        assert stage["expert_cache"] > memory_of(server)["expert_cache"] + (4 << 20)
        first = complete(server, words(70))
        with sent(server, "/completion", {"prompt": [40] * 33000}):
            wait_until(lambda: "room for 65536 of its 65536 tokens" in server.log_text())
        again = complete(server, words(70))
    assert again["tokens"] == first["tokens"]
    assert again["timings"]["cache_n"] > 60

    subprocess.run([PROGRAM, "cache", "clear", "--cache-dir", tmp_path], check=True)
    assert not file.exists()


@pytest.mark.skipif(not DEBIAN.exists(), reason="run scripts/unpack-debian")
def test_a_given_flag_that_does_much_worse_is_pointed_out(lean_model, tmp_path):
    # Each batch waits for a round trip, which takes far longer than computing it, also on a busy machine.
    with device_behind(rate=1e9, round_trip_s=0.008) as link:
        flags = ("--rpc", link.address, "-np", 1, "-t", 1, "--cache-dir", tmp_path, "-c", 128, *QUICK)
        report = run("tune", lean_model("qwen3"), *flags, "-b", 2, "-ub", 2).stdout
    assert re.search(r"best +the defaults", report)
    assert re.search(r"advice +your flags stay as given, but a turn takes 0\.\d+ of the time without -ub", report)


def test_without_a_gpu_there_is_nothing_to_tune(tmp_path):
    result = run("tune", PICO, "-dev", "none", "--cache-dir", tmp_path)
    assert result.returncode == 0
    assert "nothing to tune" in result.stdout
    assert not list(tmp_path.iterdir())


def test_weights_are_uploaded_only_for_a_batch_that_is_long_enough(lean_model, tmp_path, monkeypatch):
    use_software_vulkan(tmp_path, monkeypatch)
    monkeypatch.setenv("GGML_SCHED_DEBUG", "1")
    with serve(lean_model("qwen3"), "-ngl", 0, "-fa", "off", "--op-offload-min-batch", 100, "-v", *QUICK) as server:
        uploads = []
        for length in (60, 120):
            before = len(server.log_text())
            complete(server, words(length, seed=length), n_predict=1)
            uploads.append(re.search(r"SPLIT #\d+: Vulkan0", server.log_text()[before:]) is not None)
    assert uploads == [False, True]
