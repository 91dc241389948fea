"""The model as a word of its own, the help, and the guesses at what was mistyped."""

import os
import random
import re
import shutil
import signal
import subprocess

import pytest

from .harness import PICO, PROGRAM, chat, user
from .model_folders import add_to_hub_cache, attempted, empty_machine, run, start, write

REPO = "someone/pico-v0.1-GGUF"
FILES = ("pico-Q4_K_M.gguf", "pico-BF16.gguf", "pico-F16.gguf", "big Q8/model.gguf")
PARTS = ("Q6_K/pico-Q6_K-00001-of-00002.gguf", "Q6_K/pico-Q6_K-00002-of-00002.gguf")
FLAG = re.compile(r"(?<![\w/.-])--?[a-z][\w.-]*")


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    yield from empty_machine(tmp_path, monkeypatch)


def refusal(*words):
    result = run(*words)
    assert result.returncode == 1, result.stderr
    return result.stderr


def test_a_file_is_served_whatever_the_variables_name(monkeypatch, hub):
    monkeypatch.setenv("LLAMA_ARG_HF_REPO", REPO)
    monkeypatch.setenv("LLAMA_ARG_ALIAS", "mine")
    with start("-fa", shutil.copy(PICO, "a=b.gguf")) as server:
        assert chat(server, [user("Hi")])["model"] == "mine"
    assert hub.seen == []


def test_a_repository_is_served_and_checked_and_planned(hub, monkeypatch):
    monkeypatch.setenv("LLAMA_CACHE", "downloads")
    hub.publish(REPO, {"pico-Q4_K_M.gguf": b"other", "pico-Q8_0.gguf": PICO.read_bytes(), "pico-F16.gguf": b"junk"})
    with start(f"{REPO}:Q8_0") as server:
        assert chat(server, [user("Hi")])["model"] == f"{REPO}:Q8_0"
    assert re.search("file +pico-Q8_0.gguf", run("plan", "-c", 256, f"{REPO}:Q8_0").stdout)
    assert re.search("file +pico-F16.gguf", run("doctor", f"{REPO}:F16").stdout)
    assert "pico-Q4_K_M.gguf" in run("tune", REPO).stderr
    assert hub.fetched() == ["pico-F16.gguf", "pico-Q4_K_M.gguf", "pico-Q8_0.gguf"]


@pytest.mark.parametrize(
    ("link", "file"),
    [
        (f"https://huggingface.co/{REPO}", FILES[0]),
        (f"https://www.huggingface.co/{REPO}/tree/main/#top", FILES[0]),
        (f"hf.co/{REPO}:bf16", FILES[1]),
        (f"huggingface.co/{REPO}/blob/main/pico-F16.gguf", FILES[2]),
        (f"https://hf.co/{REPO}/resolve/main/big%20Q8/model.gguf?download=true", FILES[3]),
        (f"HUB/{REPO}/tree/main/big%20Q8", FILES[3]),
        (f"https://huggingface.co/{REPO}?show_file_info=Q6_K%2Fpico-Q6_K-00002-of-00002.gguf", PARTS[0]),
    ],
)
def test_a_link_leads_to_its_file(hub, link, file):
    hub.publish(REPO, {name: name.encode() for name in FILES + PARTS})
    assert attempted(link.replace("HUB", hub.url)).read_text() == file
    assert hub.fetched() == (list(PARTS) if file in PARTS else [file])


def test_another_revision_or_server_gives_its_own_file(hub, monkeypatch, tmp_path):
    hub.publish(REPO, {"pico-F16.gguf": b"main"})
    hub.files[f"/{REPO}/resolve/v1/pico-F16.gguf"] = b"first"
    assert attempted(f"https://huggingface.co/{REPO}/blob/v1/pico-F16.gguf").read_text() == "first"
    hub.store.files["/a/b.gguf"] = b"elsewhere"
    monkeypatch.setenv("LLAMA_ARG_MODEL", "mine.gguf")
    assert attempted(f"{hub.store.url}/a/b.gguf?sign=1").read_text() == "elsewhere"
    assert not (tmp_path / "mine.gguf").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["models/qwen-7b.ggfu"], "no file or model 'models/qwen-7b.ggfu': did you mean models/qwen-7b.gguf?"),
        (["models/qwen-7b"], "did you mean models/qwen-7b.gguf?"),
        (["modles/qwen-7b.gguf"], "for the repository on the hub, write -hf modles/qwen-7b.gguf"),
        (["modles/qwen-7b.GUF"], "no file or model"),
        (["models/qwen-7b.gguf\r"], r"no file or model 'models/qwen-7b.gguf\x0d': did you mean"),
        (["--temp", "1\x1b"], r"must be a number, not '1\x1b'"),
        (["gone.gguf"], "`reprise models` lists"),
        ([""], "no file or model ''"),
        (["./models"], "is a folder"),
        (["all.ini"], "give it with --models-preset"),
        (["a.gguf", "b.gguf"], "only one can be the model"),
        (["a.gguf", "-hf", REPO], "'a.gguf' belongs to no flag, and -hf names the model"),
        (["hf.co/someone"], "not the page of a model's repository"),
        (["hf.co/datasets/someone/texts"], "not the page of a model's repository"),
        ([f"hf.co/{REPO}/blob/main/README.md"], '"README.md" is no GGUF model'),
        ([f"hf.co/{REPO}/blob/main/mmproj-F16.gguf"], "is no GGUF model"),
        ([f"hf.co/{REPO}/tree/v1"], "not on the branch main"),
        (["http://me:secret@127.0.0.1:1/page?key=secret"], "http://127.0.0.1:1/page is neither on the hub nor"),
        (["docter", "a.gguf"], "did you mean `reprise doctor`?"),
        (["modles", "--json"], "did you mean `reprise models`?"),
        (["run", "a.gguf"], "did you mean `reprise MODEL`?"),
        (["codex"], "did you mean `reprise launch codex`?"),
        (["-c", 256, "plan"], "plan is a command, and must come first"),
        (["models", "--jsno"], "did you mean --json?"),
        (["-ctx-size", 5], "did you mean --ctx-size?"),
        (["--ngl", 5], "did you mean -ngl?"),
        (["--context-length=5"], "did you mean --ctx-size?"),
        (["--ctx", 5], "did you mean --ctx-size?"),
        (["--frobnicate"], "unknown flag --frobnicate (see --help-all)"),
        (["--models-preset", "all.ini"], "unknown key 'ctx_sise': did you mean ctx-size?"),
    ],
    ids=lambda case: " ".join(map(str, case)) if isinstance(case, list) else "",
)
def test_a_slip_is_named_and_no_hub_is_asked(hub, tmp_path, words, message):
    write(tmp_path / "models/qwen-7b.gguf", b"")
    write(tmp_path / "all.ini", b"[a]\nctx_sise = 5\n")
    assert message in refusal(*words)
    assert hub.seen == []


def test_a_word_that_may_be_either_is_not_taken_for_a_repository_in_silence():
    assert "there is no file modles/qwen, so it is looked for on the hub" in refusal("modles/qwen", "--port", 0)


def test_a_slip_in_a_usual_flag_leads_back_to_it():
    dice = random.Random(26)
    flags = sorted({flag for flag in FLAG.findall(run("--help").stdout) if len(flag) > 8})
    assert flags
    for flag in flags:
        at = dice.randrange(3, len(flag) - 2)
        head, tail = flag[:at], flag[at:]
        slips = {head + tail[1:], head + "q" + tail, head + "q" + tail[1:], head + tail[1] + tail[0] + tail[2:]}
        assert f"did you mean {flag}?" in refusal(dice.choice(sorted(slips - {flag})))


def test_the_help_is_short_and_has_only_real_flags():
    text = run("--help").stdout
    assert len(text.splitlines()) <= 100 and max(map(len, text.splitlines())) <= 100
    assert "reprise launch claude|codex|opencode|aider|pi|qwen" in text
    options = run("--help-all").stdout.partition("Model and context:")[2]
    assert set(FLAG.findall(text)) <= set(FLAG.findall(" ".join(re.findall(r"(?m)^  -.*", options))))
    assert run("help").stdout == text
    for command in ("cache", "models"):
        assert run(command, "-h").stdout.startswith(f"Usage: reprise {command}")


def log_of_a_bare_start(**variables):
    environment = {**os.environ, **variables}
    with subprocess.Popen([PROGRAM], env=environment, stderr=subprocess.PIPE, text=True) as process:
        log = ""
        while "listening on" not in log and (line := process.stderr.readline()):
            log += line
        process.send_signal(signal.SIGKILL)
    return log


def test_no_arguments_show_how_to_start_and_serve_what_llama_server_would(tmp_path):
    guide = refusal()
    assert "reprise model.gguf" in guide and "error" not in guide
    assert "error: no model" in refusal("--port", 0)

    log = log_of_a_bare_start(LLAMA_ARG_MODEL="named.gguf")
    assert "cannot load the model named.gguf" in log and guide not in log
    add_to_hub_cache(tmp_path / ".cache/huggingface/hub", REPO, {"pico-Q8_0.gguf": PICO.read_bytes()})
    log = log_of_a_bare_start()
    assert "listening on" in log and log.startswith(guide)
