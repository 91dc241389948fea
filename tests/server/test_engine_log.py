"""The engine's warnings and errors reach the log."""

import re
import shlex

import pytest

from tools.models.make_projector import write_projector
from tools.replay.server import Server

from .harness import MEMORY_KINDS, PICO, PROGRAM, chat, complete, fetch, serve, user, words
from .pictures import image, picture, text

# Logs as a GPU's back end does, whenever a text is tokenized. The levels are those of ggml_log_level.
TALKATIVE = r"""
#include <dlfcn.h>
#include <string.h>
enum { DEBUG = 1, INFO, WARN, ERROR, CONTINUED };
int llama_tokenize(void* vocab, const char* text, int size, int* tokens, int room, char add, char parse) {
    void (*say)(int, const char*, ...) = dlsym(RTLD_NEXT, "ggml_log_internal");
    void (*give_up)(const char*, int, const char*, ...) = dlsym(RTLD_NEXT, "ggml_abort");
    if (memmem(text, size, "Speak", 5)) {
        say(ERROR, "device error: out of memory\n  in function alloc\n");
        say(CONTINUED, "  on device 0\n");
        say(WARN, "the device is hot\n");
        say(CONTINUED, ".");
        say(INFO, "a detail\n");
        say(CONTINUED, "more of it\n");
    }
    if (memmem(text, size, "Abort", 5)) give_up("device.cu", 7, "the device is lost");
    int (*real)(void*, const char*, int, int*, int, char, char) = dlsym(RTLD_NEXT, "llama_tokenize");
    return real(vocab, text, size, tokens, room, add, parse);
}
"""


def alarms(log):
    return re.findall(r"^\S+ ((?:warning|error|critical): .*)", log, re.MULTILINE)


def test_a_context_beyond_the_trained_one_is_warned_of_once(lean_model):
    with serve(lean_model("qwen35", "--context", "2048"), "-c", 4096) as server:
        (line,) = alarms(server.log_text())
    assert re.match(r"warning: engine: .*4096.*n_ctx_train \(2048\)", line)


@pytest.mark.parametrize("layers", [99, "all"])
def test_layers_for_a_gpu_that_is_not_there_are_warned_of(layers):
    with serve(PICO, "-ngl", layers) as server:
        log = server.log_text()
    if not re.search(r"devices: CPU \(.*MiB\)\n", log):
        pytest.skip("this machine has a GPU")
    (line,) = alarms(log)
    assert re.match("warning: -ngl.*no usable GPU", line)


def test_lines_keep_their_level_when_they_are_continued(preload):
    preload(TALKATIVE)
    with serve(PICO) as server:
        for _ in range(2):
            server.tokenize("Speak")
        log = server.log_text()
    errors = [
        f"error: engine: {line}" for line in ("device error: out of memory", "  in function alloc", "  on device 0")
    ]
    assert alarms(log) == [*errors, "warning: engine: the device is hot", *errors]
    assert "a detail" not in log
    assert "more of it" not in log


def test_the_cause_of_an_abort_reaches_the_log_file(preload, tmp_path):
    preload(TALKATIVE)
    with serve(PICO, "--log-file", tmp_path / "log") as server, pytest.raises(ConnectionError):
        fetch(server, "/tokenize", {"content": "Abort"})
    assert alarms((tmp_path / "log").read_text()) == ["critical: engine: device.cu:7: the device is lost"]


def test_a_head_that_is_not_loaded_takes_one_line():
    with serve(PICO, "--spec-type", "none") as server:
        (line,) = alarms(server.log_text())
    assert "unused tensor" in line


def test_a_dry_run_is_silent():
    """Fitting loads the model without its weights, and so meets the bad override first."""
    flags = ("--override-kv", "qwen35.context_length=str:long", "-v")
    with Server(shlex.join(map(str, (PROGRAM, "-m", PICO, "-t", 1, "--fit-target", 10**7, *flags)))) as server:
        rehearsal, _, load = server.log_text().partition("than --fit-target asks for")
    assert "debug: engine: validate_override: Warning: Bad metadata override" in rehearsal
    assert "warning: engine:" not in rehearsal
    assert "warning: engine: validate_override: Warning: Bad metadata override" in load


@pytest.mark.parametrize("family", MEMORY_KINDS)
def test_ordinary_use_raises_no_alarm_and_logs_no_text(tiny_model, tmp_path, family):
    model = tiny_model(family, "--mute-gelu", *(["--mtp"] if family == "qwen35" else []))
    write_projector(model, tmp_path / "projector.gguf")
    with serve(model, "--mmproj", tmp_path / "projector.gguf") as server:
        for _ in range(2):
            chat(server, [user([text("The PIN is swordfish"), image(picture(0)), text(words(20))])], max_tokens=8)
            complete(server, "swordfish " + words(100))
        log = server.log_text()
    about_the_files = ("warning: engine: load: ", "warning: engine: load_hparams: ")
    assert [line for line in alarms(log) if not line.startswith(about_the_files)] == []
    assert not re.search("engine: .*swordfish", log)
