"""Defaults follow the memory that is free. The server reads that figure from a file of the test's."""

import re

import pytest

from .harness import MIB, PICO, complete, logged_size, serve, words
from .plans import plan

REDIRECT = """
#include <dlfcn.h>
#include <string.h>
void* fopen(const char* path, const char* mode) {
    void* (*real)(const char*, const char*) = dlsym(RTLD_NEXT, "fopen64");
    return real(strcmp(path, "/proc/meminfo") == 0 ? "MEMINFO" : path, mode);
}
void* fopen64(const char* path, const char* mode) { return fopen(path, mode); }
"""
# As on a device that has less memory than it reports. The fields are the first of llama_context_params.
NO_ROOM_FOR_ROLLBACK = """
#include <dlfcn.h>
typedef struct { unsigned n_ctx, n_batch, n_ubatch, n_seq_max, n_rs_seq; long rest[64]; } Params;
void* llama_init_from_model(void* model, Params params) {
    void* (*real)(void*, Params) = dlsym(RTLD_NEXT, "llama_init_from_model");
    return params.n_rs_seq > 0 ? 0 : real(model, params);
}
"""
# A level of rollback then takes about 10 MiB.
DEEP_DRAFTS = ("-np", 100, "--spec-draft-n-max", 15)


@pytest.fixture
def meminfo(preload, tmp_path):
    path = tmp_path / "meminfo"
    preload(REDIRECT.replace("MEMINFO", str(path)))
    return path


@pytest.fixture
def start_with(meminfo):
    """Gives the log of a server that has answered, and how many tokens it drafted."""

    def start(free_mib, *flags):
        meminfo.write_text(f"MemAvailable: {free_mib * 1024} kB\n")
        with serve(PICO, *flags) as server:
            reply = complete(server, words(2), ignore_eos=True)
            assert len(reply["tokens"]) == 8
            return server.log_text(), reply["timings"].get("draft_n", 0)

    return start


def test_the_ram_budget_is_a_third_of_what_is_free(start_with):
    small, large = (logged_size(start_with(free)[0], "saved state: up to ") / MIB for free in (900, 1800))
    assert 200 < small <= 300
    assert large - small == pytest.approx(300, abs=10)


def test_the_head_takes_only_the_memory_that_is_free(start_with):
    flags = (*DEEP_DRAFTS, "--fit-target", 0, "--cache-ram", 0)
    log, _ = start_with(4000, *flags)
    assert "fitted to memory" not in log
    needed = int(re.search(r"RAM has (\d+) MiB", log)[1])

    log, drafted = start_with(needed - 50, *flags)
    assert 1 < int(re.search(r"(\d+) of 15 levels of rollback", log)[1]) < 15
    assert "drafts: the MTP head" in log
    assert drafted > 0


def test_a_head_that_is_asked_for_runs_however_little_is_free(start_with):
    log, _ = start_with(500, "--spec-draft-n-max", 3)
    assert "no MTP head" in log
    assert "drafts: copies from the context" in log
    log, drafted = start_with(500, "--spec-type", "draft-mtp", "--spec-draft-n-max", 3)
    assert "no MTP head" not in log
    assert drafted > 0


def test_the_context_leaves_room_for_the_ram_cache(tiny_model, meminfo):
    meminfo.write_text(f"MemAvailable: {3000 * 1024} kB\n")
    model = tiny_model("qwen35", "--shape", "Qwen3.5-0.8B", "--type", "q4_k", "--no-weights")
    default, smaller = (plan(model, *flags) for flags in ((), ("--cache-ram", 100)))
    assert default.ram_cache >= default.state["RAM"]
    assert default.memories["RAM"] + default.ram_cache <= 3000 - 1024
    assert smaller.context > default.context >= 32768
    assert smaller.memories["RAM"] + 100 == pytest.approx(3000 - 1024, abs=20)


def test_a_context_that_cannot_be_made_with_the_head_is_made_without(preload):
    preload(NO_ROOM_FOR_ROLLBACK)
    with serve(PICO, "--fit", "off") as server:
        assert len(complete(server, words(2), ignore_eos=True)["tokens"]) == 8
        assert "MTP is off: cannot create the context" in server.log_text()
        assert "drafts: copies from the context" in server.log_text()
