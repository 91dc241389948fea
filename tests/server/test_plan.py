"""`reprise plan`: for cards that are not there, and against what an RPC device then really holds."""

import re
from pathlib import Path

import pytest

from .harness import PICO, complete, fetch, serve, words
from .plans import plan, run

MACHINES = {
    "8 GB": ("--gpu-memory", "8192"),
    "12 GB": ("--gpu-memory", "12288"),
    "16 GB": ("--gpu-memory", "16384"),
    "24 GB": ("--gpu-memory", "24576"),
    "16 and 12 GB": ("--gpu-memory", "16384,12288"),
    "32 GB unified": ("--unified-memory", "32768"),
}
SHAPES = {
    "9B": ("qwen35", "--shape", "Qwen3.5-9B", "--mtp"),
    "27B": ("qwen35", "--shape", "Qwen3.5-27B", "--mtp"),
    "35B-A3B": ("qwen35moe", "--shape", "Qwen3.5-35B-A3B"),
    "Gemma 4 31B": ("gemma4", "--shape", "gemma-4-31B"),
}
# The context in units of 1,024 tokens, requests at once, layers on the CPU, layers whose experts are, checkpoints on
# the device, and the MTP head's rollback. docs/devices.md shows a part of this table.
PLANS = {
    ("9B", "8 GB"): (39, 2, 0, 0, 0, 3),
    ("9B", "12 GB"): (125, 4, 0, 0, 2, 3),
    ("9B", "16 GB"): (227, 4, 0, 0, 3, 3),
    ("9B", "24 GB"): (256, 4, 0, 0, 8, 3),
    ("9B", "16 and 12 GB"): (256, 4, 0, 0, 8, 3),
    ("9B", "32 GB unified"): (245, 4, 0, 0, 2, 3),
    ("27B", "8 GB"): (33, 1, 41, 0, 0, 0),
    ("27B", "12 GB"): (33, 1, 24, 0, 0, 0),
    ("27B", "16 GB"): (35, 2, 8, 0, 0, 0),
    ("27B", "24 GB"): (72, 4, 0, 0, 1, 3),
    ("27B", "16 and 12 GB"): (82, 4, 0, 0, 2, 3),
    ("27B", "32 GB unified"): (56, 2, 0, 0, 0, 3),
    ("35B-A3B", "8 GB"): (67, 4, 0, 32, 5, 0),
    ("35B-A3B", "12 GB"): (68, 4, 0, 23, 8, 0),
    ("35B-A3B", "16 GB"): (66, 4, 0, 13, 5, 0),
    ("35B-A3B", "24 GB"): (189, 4, 0, 0, 8, 0),
    ("35B-A3B", "16 and 12 GB"): (256, 4, 0, 0, 8, 0),
    ("35B-A3B", "32 GB unified"): (66, 4, 0, 0, 6, 0),
    ("Gemma 4 31B", "8 GB"): (36, 1, 45, 0, 0, 0),
    ("Gemma 4 31B", "12 GB"): (35, 1, 33, 0, 0, 0),
    ("Gemma 4 31B", "16 GB"): (34, 1, 21, 0, 0, 0),
    ("Gemma 4 31B", "24 GB"): (41, 2, 0, 0, 0, 0),
    ("Gemma 4 31B", "16 and 12 GB"): (68, 2, 0, 0, 0, 0),
    ("Gemma 4 31B", "32 GB unified"): (32, 1, 4, 0, 0, 0),
}


@pytest.fixture(scope="module")
def shaped(tiny_model):
    return lambda name: tiny_model(*SHAPES[name], "--type", "q4_k", "--context", "262144", "--no-weights")


@pytest.mark.parametrize(("shape", "machine"), PLANS)
def test_the_plan_for_each_card(shaped, shape, machine):
    got = plan(shaped(shape), *MACHINES[machine])
    assert got.fits
    summary = (got.context // 1024, got.sequences, got.cpu_layers, got.cpu_expert_layers, got.checkpoints, got.rollback)
    assert summary == PLANS[shape, machine]
    for name, free in re.findall(r"(GPU\d) \(.*\) has (\d+) MiB free", got.report):
        assert got.memories[name] <= int(free) - 1024


def test_given_flags_stay_and_the_rest_is_planned_around_them(shaped):
    card = (shaped("35B-A3B"), "--gpu-memory", 16384)
    long = plan(*card, "-c", 262144, "-np", 1, "-ub", 4096, "-b", 4096, "-ctk", "q8_0", "-ctv", "q8_0")
    assert (long.context, long.sequences, long.fits) == (262144, 1, True)
    assert long.cpu_expert_layers > PLANS["35B-A3B", "16 GB"][3]
    placed = plan(*card, "--n-cpu-moe", 30, "--moe-cache-mib", 4000, "--device-checkpoints", 2)
    assert (placed.cpu_expert_layers, placed.checkpoints, placed.fits) == (30, 2, True)
    assert placed.state["GPU0"] > 4000
    assert not plan(*card, "-ngl", 99, "-c", 65536).fits


def test_state_that_stays_in_ram_costs_the_card_no_head(shaped):
    got = plan(shaped("9B"), "--gpu-memory", 8192, "-c", 65536, "-nkvo", "-np", 16)
    assert (got.state["GPU0"], got.rollback, got.checkpoints) == (0, 3, 0)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--gpu-memory", "0"), "--gpu-memory"),
        (("--gpu-memory", "8,,x"), "--gpu-memory"),
        (("--gpu-memory", "8," * 9), "at most 8"),
        (("--gpu-memory", 8192, "--unified-memory", 8192), "only one of"),
        (("--gpu-memory", "8192,8192", "-sm", "row"), "--split-mode"),
    ],
)
def test_a_bad_machine_is_refused_with_its_cause(flags, cause):
    result = run("plan", PICO, *flags)
    assert result.returncode == 1
    assert cause in result.stderr


def private_mebibytes(pid):
    return int(re.search(r"VmData:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def test_a_small_device_gets_what_the_plan_says_and_the_server_tells_it(tiny_model, small_device):
    model = tiny_model("qwen35moe", "--shape", "small-moe", "--type", "q8_0")
    worker, flags = small_device(300)
    planned = plan(model, *flags)
    assert planned.context >= 65536
    assert 0 < planned.cpu_expert_layers < 8

    before = private_mebibytes(worker.pid)
    with serve(model, *flags, "-c", planned.context, "--self-check", "off", "--no-warmup") as server:
        assert len(complete(server, words(40))["tokens"]) == 8
        assert private_mebibytes(worker.pid) - before == pytest.approx(planned.memories["RPC0"], rel=0.05)
        memory = fetch(server, "/props")[1]["memory"]
        log = server.log_text()
    assert sum(memory["devices"]["RPC0"].values()) / 2**20 == pytest.approx(planned.memories["RPC0"], rel=0.05)
    assert memory["cpu_expert_layers"] == planned.cpu_expert_layers
    assert f"the experts of {planned.cpu_expert_layers} in RAM" in log
    assert re.search(r"RPC0 has \d+ MiB: [1-9]\d* of weights", log)
