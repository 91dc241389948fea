"""Writes models into folders as Hugging Face's tools, LM Studio and Ollama do, and runs the program on them."""

import hashlib
import json
import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from tools.replay.server import Server

from .harness import PATIENCE_S, PROGRAM
from .mock_hub import Hub, Site, variables_of_the_machine

PLACES = ("LLAMA_CACHE", "HUGGINGFACE_HUB_CACHE", "XDG_CACHE_HOME", "LOCALAPPDATA", "OLLAMA_MODELS")


def empty_machine(folder: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Hub]:
    """For a fixture: makes `folder` the home and the working directory, and gives the only hub that is asked."""
    for name in (*PLACES, *variables_of_the_machine()):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("OLLAMA_MODELS", str(folder / "ollama"))  # This hides a real Ollama service.
    monkeypatch.chdir(folder)
    with Site() as store, Hub(store) as hub:
        monkeypatch.setenv("MODEL_ENDPOINT", hub.url)
        yield hub


def run(*words: object) -> subprocess.CompletedProcess[str]:
    return subprocess.run([PROGRAM, *map(str, words)], capture_output=True, text=True, timeout=PATIENCE_S)


def start(*words: object) -> Server:
    return Server(shlex.join(map(str, (PROGRAM, *words, "-t", 1, "-c", 256, "--no-warmup"))))


def attempted(*words: object) -> Path:
    """The file that the program goes on to load, which must be no model."""
    log = run(*words, "--port", 0).stderr
    assert "cannot load the model " in log, log
    return Path(log.rpartition("cannot load the model ")[2].partition(": ")[0].strip())


def write(path: Path, data: bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def add_to_hub_cache(cache: Path, repo: str, files: dict[str, bytes], commit: str = "a" * 40) -> None:
    folder = cache / f"models--{repo.replace('/', '--')}"
    write(folder / "refs/main", commit.encode())
    for name, data in files.items():
        link = folder / "snapshots" / commit / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(write(folder / "blobs" / hashlib.sha256(data).hexdigest(), data))


def add_to_ollama(folder: Path, name: str, **layers: bytes) -> None:
    """`name` is HOST/NAMESPACE/MODEL/TAG, and each keyword is the end of a layer's media type."""
    listed = []
    for kind, data in layers.items():
        digest = hashlib.sha256(data).hexdigest()
        write(folder / "blobs" / f"sha256-{digest}", data)
        media_type = f"application/vnd.ollama.image.{kind}"
        listed.append({"mediaType": media_type, "digest": f"sha256:{digest}", "size": len(data)})
    write(folder / "manifests" / name, json.dumps({"schemaVersion": 2, "layers": listed or None}).encode())
