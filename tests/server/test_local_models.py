"""`reprise models`, and serving what it lists."""

import json
import re
import shlex
import signal

import pytest

from .harness import PICO, chat, user, words
from .model_folders import add_to_hub_cache, add_to_ollama, attempted, empty_machine, run, start, write

LIBRARY = "registry.ollama.ai/library"


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    yield from empty_machine(tmp_path, monkeypatch)


def listed(home):
    """The names of the models in `home`, which leaves out those of a real Ollama service."""
    return [model["name"] for model in json.loads(run("models", "--json").stdout) if str(home) in model["path"]]


def state_of(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


def test_each_listed_name_serves_its_own_file(tmp_path, monkeypatch):
    own, usual, studio = tmp_path / "own", tmp_path / ".cache/huggingface/hub", tmp_path / ".lmstudio/models"
    monkeypatch.setenv("HF_HUB_CACHE", str(own))
    add_to_hub_cache(own, "a/b", {"b-Q2_K.gguf": b"old commit", "b-F16.gguf": b"outdated"}, "b" * 40)
    add_to_hub_cache(own, "a/b", {"b-BF16.gguf": b"bf16", "b-F16.gguf": b"f16", "b-UD-F16.gguf": b"ud f16"})
    add_to_hub_cache(own, "a/no-gguf", {"model.safetensors": b"x"})
    add_to_hub_cache(usual, "a/c", {"c-Q8_0.gguf": b"usual cache"})
    write(tmp_path / ".cache/llama.cpp/flat.gguf", b"flat")
    write(studio / "a/b/b-UD-F16.gguf", b"namesake")
    write(studio / "my own/d/d-Q4_0-00001-of-00002.gguf", b"x" * 1024)
    write(studio / "my own/d/d-Q4_0-00002-of-00002.gguf", b"y" * 1024)
    write(studio / "my own/d/mmproj-F16.gguf", b"z" * 512)
    write(studio / "my own/d/._d-Q4_0.gguf", b"twin")
    ollama = tmp_path / "ollama"
    add_to_ollama(ollama, f"{LIBRARY}/tiny/latest", model=b"tiny", template=b"{{ .Prompt }}")
    add_to_ollama(ollama, "registry.ollama.ai/me/tuned/7b", model=b"tuned")
    add_to_ollama(ollama, "hf.co/a/b/F16", model=b"pulled")
    add_to_ollama(ollama, f"{LIBRARY}/far/cloud")
    add_to_ollama(ollama, f"{LIBRARY}/mlx/latest", tensor=b"safetensors")
    expected = {
        "a/b:BF16": ("4 bytes", "Hugging Face", "bf16"),
        "a/b:F16": ("3 bytes", "Hugging Face", "f16"),
        "a/b/b-UD-F16.gguf": ("6 bytes", "Hugging Face", "ud f16"),
        "a/b:Q2_K": ("10 bytes", "Hugging Face", "old commit"),
        "a/c:Q8_0": ("11 bytes", "Hugging Face", "usual cache"),
        "flat.gguf": ("4 bytes", "llama.cpp", "flat"),
        str(studio / "a/b/b-UD-F16.gguf"): ("8 bytes", "LM Studio", "namesake"),
        "my own/d:Q4_0": ("2.5 KiB", "LM Studio", "x" * 1024),
        "hf.co/a/b:F16": ("6 bytes", "Ollama", "pulled"),
        "tiny:latest": ("4 bytes", "Ollama", "tiny"),
        "me/tuned:7b": ("5 bytes", "Ollama", "tuned"),
    }
    before = state_of(tmp_path)
    result = run("models")
    assert (result.stderr, state_of(tmp_path)) == ("", before)
    shown = {}
    for line in result.stdout.partition("\n\n")[0].splitlines()[1:]:
        typed, size, source = re.split(r"  +", line)
        (name,) = shlex.split(typed)
        shown[name] = (size, source, attempted(name, "--offline", "--no-mmproj").read_text())
    assert shown == expected
    assert "did you mean tiny:latest?" in run("tiyn:latest").stderr
    assert "did you mean me/tuned:7b?" in run("tuned:7b").stderr


def test_a_listed_download_stays_the_same_file_when_the_hub_is_asked(tmp_path, hub):
    add_to_hub_cache(tmp_path / ".cache/huggingface/hub", "a/b", {"b-F16.gguf": b"old"})
    hub.publish("a/b", {"b-BF16.gguf": b"other", "b-F16.gguf": b"newer"})
    assert attempted("a/b:F16").read_text() == "newer"


def test_ollamas_model_chats_and_its_state_goes_by_its_name(tmp_path, hub):
    add_to_ollama(tmp_path / "ollama", f"{LIBRARY}/pico/latest", model=PICO.read_bytes())
    before, cache = state_of(tmp_path / "ollama"), ("--cache-dir", tmp_path / "state")
    with start("Pico", *cache, "--pin-token-ms", 10) as server:
        assert chat(server, [user(words(100))])["model"] == "pico:latest"
        server.stop(signal.SIGTERM)
    assert (state_of(tmp_path / "ollama"), hub.seen) == (before, [])
    assert re.search(r"(?m)^pico:latest .* just now", run("cache", *cache).stdout)
    assert "cleared pico:latest" in run("cache", "clear", "pico", *cache).stdout
    assert not list((tmp_path / "state").rglob("*.span"))


@pytest.mark.parametrize("kind", ["projector", "adapter"])
def test_a_models_other_files_are_loaded_with_it(tmp_path, kind):
    add_to_ollama(tmp_path / "ollama", f"{LIBRARY}/pico/latest", model=PICO.read_bytes(), **{kind: b"junk"})
    (blob,) = (path for path in (tmp_path / "ollama/blobs").iterdir() if path.stat().st_size == 4)
    result = run("pico", "--port", 0, "-c", 256)
    assert (result.returncode, blob.name in result.stderr) == (1, True)


def test_what_is_damaged_is_named_and_costs_only_itself(tmp_path):
    assert "There is no model" in run("models").stdout
    add_to_ollama(tmp_path / "ollama", f"{LIBRARY}/blobless/latest", model=b"gone")
    next((tmp_path / "ollama/blobs").iterdir()).unlink()
    add_to_ollama(tmp_path / "ollama", f"{LIBRARY}/good/latest", model=b"good")
    for name, text in {"cut": b'{"layers": [', "odd": b'{"layers": [5]}', ".DS_Store": b"\0"}.items():
        write(tmp_path / "ollama/manifests" / LIBRARY / "bad" / name, text)
    write(tmp_path / ".lmstudio/settings.json", b"{")
    write(tmp_path / ".lmstudio/models/a/b/b-Q8_0-00001-of-00002.gguf", b"half")
    left_out = re.findall(r"([^/ ]+) is left out", run("models").stderr)
    assert (listed(tmp_path), left_out) == (["good:latest"], ["b:Q8_0", "cut", "odd", "blobless:latest"])


def test_lm_studios_folder_follows_its_settings(tmp_path):
    for folder in (".lmstudio/models", ".cache/lm-studio/models", "moved/models", "disk two"):
        name = re.sub(r"\W", "", folder)
        write(tmp_path / folder / "a" / name / "m-F16.gguf", b"x")
    assert listed(tmp_path) == ["a/cachelmstudiomodels:F16"]
    write(tmp_path / ".lmstudio-home-pointer", f"{tmp_path}/moved\r\n".encode())
    assert listed(tmp_path) == ["a/movedmodels:F16"]
    settings = json.dumps({"downloadsFolder": str(tmp_path / "disk two")})
    write(tmp_path / "moved/settings.json", settings.encode("utf-8-sig"))
    assert listed(tmp_path) == ["a/disktwo:F16"]


def test_ollamas_folders_follow_its_variable_its_app_and_its_service(tmp_path, monkeypatch, preload):
    folders = {"windows": "back\\slash", "mac": "my models", "user": ".ollama/models", "service": "srv x", "set": "set"}
    for name, folder in folders.items():
        add_to_ollama(tmp_path / folder, f"{LIBRARY}/{name}/1", model=b"x")
    for log, name in (("local/Ollama/server.log", "windows"), (".ollama/logs/server.log", "mac")):
        variables = f"map[OLLAMA_MAX_QUEUE:512 OLLAMA_MODELS:{tmp_path / folders[name]} OLLAMA_NOHISTORY:false]"
        write(tmp_path / log, f'time=2026-03-14 level=INFO msg="server config" env={json.dumps(variables)}\n'.encode())
    monkeypatch.setenv("LOCALAPPDATA", str(tmp_path / "local"))
    unit = f'[Service]\nEnvironment="A=b" "OLLAMA_MODELS={tmp_path}/srv x"\n#Environment=OLLAMA_MODELS=/old\n'
    write(tmp_path / "override.conf", unit.encode())
    preload("""
        #include <dlfcn.h>
        #include <string.h>
        void* fopen64(const char* path, const char* mode) {
            if (!strcmp(path, "/etc/systemd/system/ollama.service.d/override.conf")) path = "override.conf";
            return ((void* (*)(const char*, const char*))dlsym(RTLD_NEXT, "fopen64"))(path, mode);
        }
        void* fopen(const char* path, const char* mode) { return fopen64(path, mode); }
    """)
    monkeypatch.setenv("OLLAMA_MODELS", f'"{tmp_path}/set"')
    assert listed(tmp_path) == ["set:1"]
    monkeypatch.delenv("OLLAMA_MODELS")
    assert listed(tmp_path) == ["windows:1", "mac:1", "user:1", "service:1"]
