"""`reprise doctor` and the check at first load: they pass on a sound engine, and find each fault put into it."""

import re
import shlex
import signal
import subprocess
from collections.abc import Iterator

import pytest

from tools.replay.server import Server

from .chatter import ask, assert_as_cold, tokens
from .encoder_model import write_encoder
from .harness import (
    CHEAP_SPLITS,
    EXACT,
    FAMILIES,
    MEMORY_KINDS,
    PICO,
    PROGRAM,
    command,
    complete,
    fetch,
    serve,
    state_files,
)
from .rpc_worker import Worker
from .vulkan import use_software_vulkan

SAVED, LIVE, DRAFTS = "restoring a saved state", "rewinding or sharing a live state", "undoing a draft"
PRELUDE = """
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
"""
# The load reports success, but a stretch of the numbers has become zeros. The headers before it stay readable.
LOSSY_RESTORE = """
size_t llama_state_seq_set_data_ext(void* context, const char* bytes, size_t size, int sequence, unsigned flags) {
    char* copy = memcpy(malloc(size), bytes, size);
    for (size_t i = size / 2 / 4 * 4; size > 4096 && i + 4 <= size; i += 4) {
        float number;
        memcpy(&number, copy + i, 4);
        if (number * number > 1e-20f && number * number < 1e10f) memset(copy + i, 0, 4);
    }
    const size_t read = REAL(llama_state_seq_set_data_ext)(context, copy, size, sequence, flags);
    free(copy);
    return read;
}
"""
ABORTING_RESTORE = """
void ggml_abort(const char* file, int line, const char* format, ...);
void llama_state_seq_set_data_ext(void) { ggml_abort("restore.c", 1, "out of bounds"); }
"""
# Cutting off a sequence's tail also loses some of its first tokens.
LOSSY_CUT = """
_Bool llama_memory_seq_rm(void* memory, int sequence, int from, int to) {
    if (from > 16 && from < 4000) REAL(llama_memory_seq_rm)(memory, sequence, 1, from / 2);
    return REAL(llama_memory_seq_rm)(memory, sequence, from, to);
}
"""
# Copying a sequence's recurrent state alone, as is done to take a draft back, does nothing.
LOST_BACKUP = """
void llama_memory_seq_cp(void* memory, int source, int target, int from, int to) {
    int llama_memory_seq_pos_min(void*, int);
    const int is_backup = from == 0 && to == 0 && REAL(llama_memory_seq_pos_min)(memory, source) > 16;
    if (!is_backup) REAL(llama_memory_seq_cp)(memory, source, target, from, to);
}
"""


@pytest.fixture(autouse=True)
def cache_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))


@pytest.fixture
def remote() -> Iterator[tuple[str, str]]:
    worker = Worker()
    yield "--rpc", worker.address
    worker.kill()


def doctor(model, *flags) -> tuple[int, str]:
    program, *words = command(model, "-c", 512, *flags)
    result = subprocess.run([program, "doctor", *words], capture_output=True, text=True, timeout=600)
    return result.returncode, result.stdout


def verdicts(report: str) -> dict[str, str]:
    return dict(re.findall(r"^check +(.*?) (passed|FAILED):", report, re.MULTILINE))


def conversation(server: Server) -> list:
    """Goes on, edits, switches away and comes back: each way of reusing state."""
    first, other = tokens(120, "first"), tokens(90, "other")
    prompts = [first, first + tokens(30), first[:70] + tokens(20, "edit"), other, first + tokens(30) + tokens(9)]
    return [ask(server, prompt) for prompt in prompts]


@pytest.mark.parametrize("family", FAMILIES)
def test_it_passes_on_the_cpu(tiny_model, family):
    status, report = doctor(tiny_model(family))
    assert status == 0, report
    can_rewind = family in ("gemma4", "gpt-oss", "qwen3")
    assert verdicts(report) == dict.fromkeys([SAVED, DRAFTS] + [LIVE] * can_rewind, "passed")


def test_the_report_has_its_parts_and_not_the_models_folder():
    status, report = doctor(PICO, "-ctk", "q8_0", "-ctv", "q8_0")
    assert status == 0, report
    labels = "reprise system engine back devices CPU kernels RAM file model cache context layers spares memory "
    labels += "prefill decode check result"
    assert set(labels.split()) <= {line.split()[0] for line in report.splitlines()}
    assert "MTP head on" in report
    assert str(PICO.parent) not in report


def test_it_reports_on_the_machine_without_a_model_and_with_a_broken_one(tmp_path):
    assert "none is checked" in subprocess.check_output([PROGRAM, "doctor"], text=True)
    (tmp_path / "broken.gguf").write_text("Not found")
    status, report = doctor(tmp_path / "broken.gguf")
    assert status == 1
    assert re.search(r"^devices .*^error .*broken.gguf.*^result +FAILED", report, re.MULTILINE | re.DOTALL)


def test_a_model_that_only_embeds_needs_no_check(tmp_path, tiny_model):
    write_encoder(tmp_path / "encoder.gguf")
    status, report = doctor(tmp_path / "encoder.gguf", "--embeddings")
    assert (status, "none is needed" in report) == (0, True), report
    # Without that flag, the server generates even with a model that has a pooling.
    assert SAVED in verdicts(doctor(tiny_model("qwen3"), "--override-kv", "qwen3.pooling_type=int:3")[1])


@pytest.mark.parametrize("family", MEMORY_KINDS)
def test_it_passes_over_rpc(tiny_model, remote, family):
    status, report = doctor(tiny_model(family), *remote)
    assert status == 0, report
    assert re.search(r"^memory +RPC0 has [1-9]", report, re.MULTILINE)


def test_it_passes_on_software_vulkan(tiny_model, tmp_path, monkeypatch):
    use_software_vulkan(tmp_path, monkeypatch)
    status, report = doctor(tiny_model("qwen35"), "-c", 256, "-b", 32)
    assert status == 0, report
    assert re.search(r"^memory +Vulkan0 has [1-9]", report, re.MULTILINE)


@pytest.mark.parametrize("family", MEMORY_KINDS)
def test_a_faulty_restore_is_found_at_first_load_and_answers_are_then_right(
    tiny_model, remote, preload, monkeypatch, tmp_path, family
):
    model = tiny_model(family)
    flags = (*EXACT, *CHEAP_SPLITS, *remote, "-np", 1, "--slot-save-path", tmp_path)
    preload(PRELUDE + LOSSY_RESTORE)
    status, report = doctor(model, *flags)
    assert (status, verdicts(report)[SAVED]) == (1, "FAILED")

    with serve(model, *flags, "--self-check", "off") as unchecked:
        wrong = conversation(unchecked)
    with serve(model, *flags) as server:
        assert f"warning: self-check: {SAVED} fails" in server.log_text()
        right = conversation(server)
        assert (
            "self-check has failed" in fetch(server, "/slots/0?action=save", {"filename": "a"})[1]["error"]["message"]
        )
        server.stop(signal.SIGTERM)
        assert state_files(server) == []
        server.start()
        assert server.log_text().count(f"{SAVED} fails") == 2
        assert server.log_text().count("self-check: comparing") == 1
        right += conversation(server)

    monkeypatch.delenv("LD_PRELOAD")
    assert_as_cold(model, right)
    with pytest.raises(AssertionError):
        assert_as_cold(model, wrong)


def test_a_restore_that_trips_an_assertion_does_not_end_the_server(tiny_model, preload, monkeypatch):
    model = tiny_model("qwen3")
    preload(ABORTING_RESTORE)
    with serve(model, *EXACT, "-np", 1, "--self-check", "on") as server:
        assert re.findall("self-check: (.*) fails", server.log_text()) == [SAVED]
        answers = conversation(server)
    monkeypatch.delenv("LD_PRELOAD")
    assert_as_cold(model, answers)


def test_a_faulty_rewind_turns_reuse_off_whatever_a_request_asks(tiny_model, preload, monkeypatch):
    model = tiny_model("qwen3")
    preload(PRELUDE + LOSSY_CUT)
    with serve(model, *EXACT, "--self-check", "on") as server:
        assert f"{LIVE} fails" in server.log_text()
        answers = conversation(server)
        assert complete(server, tokens(120, "first"), cache_prompt=True)["timings"]["cache_n"] == 0
    monkeypatch.delenv("LD_PRELOAD")
    assert_as_cold(model, answers)


def test_a_faulty_undo_turns_drafts_off_and_leaves_the_cache_on(tiny_model, preload):
    prompt = tokens(20) * 6
    flags = (*EXACT, "--self-check", "on", "--spec-type", "ngram-mod", "--spec-draft-n-max", 8)
    with serve(tiny_model("qwen35"), *flags) as sound:
        expected = complete(sound, prompt, n_predict=300, ignore_eos=True)
        assert expected["timings"]["draft_n"] > 0
    preload(PRELUDE + LOST_BACKUP)
    with serve(tiny_model("qwen35"), *flags) as server:
        assert re.findall("self-check: (.*) fails", server.log_text()) == [DRAFTS]
        answer = complete(server, prompt, n_predict=300, ignore_eos=True)
        assert (answer["tokens"], answer["timings"].get("draft_n", 0)) == (expected["tokens"], 0)
        assert complete(server, prompt + answer["tokens"] + tokens(5))["timings"]["cache_n"] > len(prompt)


def test_the_check_runs_once_for_each_set_up_that_is_not_verified(tiny_model, remote, tmp_path):
    folder = tmp_path / "kept"

    def checks(family, *flags) -> bool:
        with Server(shlex.join(command(tiny_model(family), "--cache-dir", folder, *flags))) as server:
            assert "fails" not in server.log_text()
            return "self-check: passed" in server.log_text()

    is_verified = "debian build for x86_64" in subprocess.check_output([PROGRAM, "doctor"], text=True)
    assert checks("qwen35") != is_verified
    assert [checks("qwen35", *remote), checks("qwen35", *remote)] == [True, False]
    assert checks("qwen35", *remote, "-ctk", "f32")
    assert checks("gemma4", *remote)
    for file in folder.rglob("*.check"):
        file.write_bytes(file.read_bytes()[:-3])
    assert checks("gemma4", *remote)
    subprocess.run([PROGRAM, "cache", "clear", "--cache-dir", folder], check=True)
    assert checks("gemma4", *remote, "--cache-disk", 0)
    assert list(folder.rglob("*.check")) == []


def test_doctor_lifts_a_remembered_failure_once_the_engine_is_sound(tiny_model, remote, preload, monkeypatch, tmp_path):
    flags = (*EXACT, *remote, "--cache-dir", tmp_path / "kept")
    preload(PRELUDE + LOSSY_RESTORE)
    assert doctor(tiny_model("qwen35"), *flags)[0] == 1
    monkeypatch.delenv("LD_PRELOAD")
    with serve(tiny_model("qwen35"), *flags) as server:
        assert f"{SAVED} fails" in server.log_text()
    assert doctor(tiny_model("qwen35"), *flags)[0] == 0
    with serve(tiny_model("qwen35"), *flags) as server:
        assert "self-check" not in server.log_text()
