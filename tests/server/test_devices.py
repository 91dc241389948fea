"""Placement, loading, threads, and fitting to memory, as far as a CPU shows them."""

import os
import re
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest

from tools.replay.server import Server

from .harness import EXACT, NO_THINKING, PICO, PROGRAM, chat, complete, fail_to_start, fetch, serve, user, words
from .plans import plan
from .scripted_model import metadata_of, write_changed

NO_ROOM = ("--fit-target", 1 << 29)


def is_mapped(server, model):
    return str(model.resolve()) in Path(f"/proc/{server.pid}/maps").read_text()


def locked_kib(server):
    return int(re.search(r"VmLck:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1])


def cpus_of_threads(server):
    return [os.sched_getaffinity(int(task.name)) for task in Path(f"/proc/{server.pid}/task").iterdir()]


def unsized(model, *flags):
    return Server(" ".join(map(str, (PROGRAM, "-m", model, "-t", 1, "-dev", "none", "--no-warmup", *flags))))


def context_of(server):
    return fetch(server, "/props")[1]["default_generation_settings"]["n_ctx"]


@pytest.mark.parametrize(
    ("line", "maps", "locks"),
    [
        ("-lm auto", True, False),
        ("--no-mmap", False, False),
        ("--mlock", True, True),
        ("--mlock --no-mmap", False, True),
        ("--mlock -lm none", False, False),
        ("--direct-io", False, False),
    ],
)
def test_weights_are_mapped_and_locked_as_asked(lean_model, line, maps, locks):
    model = lean_model("qwen3")
    with serve(model, "-dev", "none", *line.split()) as server:
        assert is_mapped(server, model) == maps
        assert (locked_kib(server) > 0 or "failed to mlock" in server.log_text()) == locks
        assert len(complete(server, words(5))["tokens"]) == 8


def test_placement_leaves_the_reply_alone(tiny_model):
    model = tiny_model("qwen35moe")
    flags = "-dev none -sm none -mg 0 -ts 3,1 -cmoe -nkvo --no-op-offload -nr --no-host -lzm off --check-tensors"
    with serve(model, *EXACT) as plain, serve(model, *EXACT, *flags.split(), "--numa", "isolate") as flagged:
        assert complete(flagged, words(70))["tokens"] == complete(plain, words(70))["tokens"]


@pytest.mark.parametrize(
    ("family", "flags", "moved"),
    [
        ("qwen35moe", ("--cpu-moe",), r"blk\.\d+\.ffn_\w+_exps\.weight"),
        ("qwen35moe", ("--n-cpu-moe", 2), r"blk\.[01]\.ffn_\w+_exps\.weight"),
        ("qwen3", ("--n-cpu-ffn", 1), r"blk\.0\.ffn_(up|down|gate)\.weight"),
        ("qwen3", ("-ot", r"2\.attn_q\.=CPU"), r"blk\.2\.attn_q\.weight"),
    ],
    ids=["cpu-moe", "n-cpu-moe", "n-cpu-ffn", "override-tensor"],
)
def test_the_engine_moves_exactly_the_named_tensors(tiny_model, family, flags, moved):
    expected = {
        tensor.name for tensor in gguf.GGUFReader(tiny_model(family)).tensors if re.fullmatch(moved, tensor.name)
    }
    with serve(tiny_model(family), "-v", *flags) as server:
        assert set(re.findall(r"tensor (\S+) .* buffer type overridden", server.log_text())) == expected != set()


def test_checked_weights_must_be_numbers(lean_model, tmp_path):
    reader = gguf.GGUFReader(lean_model("qwen3"))
    tensors = {tensor.name: tensor.data for tensor in reader.tensors}
    tensors["output_norm.weight"] = np.full_like(tensors["output_norm.weight"], np.nan)
    write_changed(reader, tmp_path / "bad.gguf", metadata_of(reader), tensors)
    assert "output_norm.weight" in fail_to_start(tmp_path / "bad.gguf", "--check-tensors")


def test_devices_are_listed_as_the_peer_lists_them(peer):
    ours, theirs = (subprocess.check_output([program, "--list-devices"], text=True) for program in (PROGRAM, peer))
    assert re.sub(r"\d+ MiB free", "", ours) == re.sub(r"\d+ MiB free", "", theirs)


@pytest.mark.parametrize("flag", ["-C", "-Cr", "-Cb"])
def test_computing_threads_keep_to_their_cpus(lean_model, flag):
    allowed = os.sched_getaffinity(0)
    if len(allowed) < 2:
        pytest.skip("needs two CPUs")
    cpu = max(allowed)
    value = f"{cpu}-{cpu}" if flag == "-Cr" else hex(1 << cpu)
    with serve(lean_model("qwen3"), "-t", 1, "-tb", 2, "--no-warmup", flag, value, "--poll", 0) as server:
        complete(server, words(5), n_predict=1)
        assert {cpu} in cpus_of_threads(server)
        assert os.sched_getaffinity(server.pid) == allowed


def test_no_warmup_makes_no_long_call_and_still_caches():
    with serve(PICO, "-v", "--no-warmup") as brief, serve(PICO, "-v") as full:
        longest = [max(map(int, re.findall(r"timed a call of (\d+)", each.log_text()))) for each in (brief, full)]
        assert longest[0] == 4 < longest[1]
        complete(brief, words(300), n_predict=1)
        assert complete(brief, words(300) + " and more")["timings"]["cache_n"] >= 290


@pytest.mark.parametrize(
    ("flags", "context"),
    [
        (("--fit-target", 0), 8192),
        (NO_ROOM, 4096),
        ((*NO_ROOM, "--fit-ctx", 512), 512),
        ((*NO_ROOM, "--fit", "off"), 8192),
        ((*NO_ROOM, "-c", 0), 8192),
        ((*NO_ROOM, "-c", 6144), 6144),
    ],
    ids=str,
)
def test_only_a_context_that_is_not_given_is_fitted(lean_model, flags, context):
    with unsized(lean_model("qwen3", "--context", "8192"), *flags) as server:
        assert context_of(server) == context
        assert ("fitted to memory" in server.log_text()) == (context in (512, 4096))


def test_the_plan_has_what_the_engine_then_takes():
    flags = (*NO_ROOM, "--fit-ctx", 2048, "--spec-type", "draft-mtp,draft-simple", "-md", PICO)
    with unsized(PICO, "-v", *flags) as server:
        load = server.log_text().partition("than --fit-target asks for")[2]
    sizes = re.findall(r"(model|KV|RS|compute) buffer size = +([\d.]+) MiB", load)
    # The engine plans the buffers for computing again when the head starts.
    compute = [size for kind, size in sizes if kind == "compute"][:3]
    taken = sum(map(float, compute + [size for kind, size in sizes if kind != "compute"]))
    assert plan(PICO, *flags).memories["RAM"] == pytest.approx(taken, rel=0.02, abs=0.5)


def test_draft_model_takes_its_own_settings():
    own = "-ctkd bf16 -ctvd bf16 -td 1 -devd none -ngld 0 -cmoed --spec-draft-n-ubatch 96 -otd output_norm=CPU -fit off"
    with serve(
        PICO, *EXACT, "-v", "-md", PICO, "--spec-type", "draft-simple", "--spec-draft-n-max", 2, *own.split()
    ) as server:
        assert chat(server, [user("Write a story")], max_tokens=12, **NO_THINKING)["timings"]["draft_n_accepted"] > 0
        log = server.log_text()
    assert {"bf16", "f32"} == set(re.findall(r"K \((\w+)\)", log))
    assert re.search(r"n_ubatch += 96", log)
    assert len(re.findall(r"tensor output_norm.weight .* overridden", log)) == 1


def test_draft_max_bounds_drafts_and_old_tuning_is_accepted():
    cheap_drafts = ("--pin-split-ms", 10, "--pin-token-ms", 1, "--pin-copy-ms", 1)
    old = "--draft-max 1 --draft-min 1 -cd 512 --spec-ngram-size-n 8 --spec-type none --spec-default -td 1"
    with serve(PICO, *cheap_drafts, *old.split()) as server:
        text = "The old painter hurried around the quiet garden, and the small fox carried a bright rope to the river."
        timings = chat(server, [user(f"Repeat this: {text}")], max_tokens=80, **NO_THINKING)["timings"]
        assert "there is no -md" in server.log_text()
    assert 0 < timings["draft_n_accepted"] <= timings["predicted_n"] / 2


@pytest.mark.parametrize(
    "line",
    [
        "--device Abacus0",
        "--tensor-split 1,x",
        "--tensor-split " + "1," * 40,
        "--split-mode halves",
        "--load-mode fast",
        "--fit-target 1,-1",
        "--device-checkpoints 65",
        "--op-offload-min-batch 8",
        "--gpu-memory 8192",
        "--unified-memory x",
        "--rpc localhost",
        "--cpu-mask 0xZ",
        "--cpu-range 3-1",
        "--prio 9",
        "--cache-type-k-draft q3",
        "--spec-synth-len 2",
    ],
)
def test_bad_flag_is_refused_by_name(line):
    assert line.split()[0] in fail_to_start(PICO, *line.split())
