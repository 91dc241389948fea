import functools
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import anthropic
import openai
import pytest

from tools.replay.server import Server

from .harness import EXACT, PATIENCE_S, PEER, PICO, PROGRAM, ROOT, TEMPLATES, serve
from .rpc_worker import Worker
from .scripted_model import write_scripted_model


@pytest.fixture(scope="session", autouse=True)
def kernels_without_contests() -> Iterator[None]:
    """Otherwise a timing on a busy machine could decide who computes, and so the last bits of logits."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REPRISE_KERNELS", os.environ.get("REPRISE_KERNELS", "1"))
        yield


@pytest.fixture(scope="session", autouse=True)
def no_default_port() -> Iterator[None]:
    """A command line that names no port takes a free one, since another test or server may have 8080."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LLAMA_ARG_PORT", "0")
        yield


def model_maker(module: str, folder: Path) -> Callable[..., Path]:
    @functools.cache
    def make(family: str, *options: str) -> Path:
        path = folder / f"{family}{''.join(options)}.gguf"
        arguments = ["-m", f"tools.models.{module}", "--arch", family, *options, "-o", path]
        subprocess.run([sys.executable, *arguments], cwd=ROOT, check=True)
        return path

    return make


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory) -> Callable[..., Path]:
    """Gives a family's random-weight model, whose logits depend on tokens far back."""
    return model_maker("make_model", tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def lean_model(tmp_path_factory) -> Callable[..., Path]:
    """Gives a family's fastest model, for tests that only count tokens."""
    return model_maker("lean_model", tmp_path_factory.mktemp("lean"))


@pytest.fixture
def scripted_model(tiny_model, tmp_path) -> Callable[..., Path]:
    def make(family: str, script: list[str | int]) -> Path:
        path = tmp_path / "scripted.gguf"
        write_scripted_model(tiny_model(family, "--mixing", "0"), path, script)
        return path

    return make


@pytest.fixture
def preload(monkeypatch, tmp_path) -> Callable[[str], None]:
    """Puts C functions in the place of a library's, in every program that the test starts afterwards."""

    def install(source: str) -> None:
        library = tmp_path / "preloaded.so"
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-xc", "-o", library, "-"], input=source.encode(), check=True
        )
        monkeypatch.setenv("LD_PRELOAD", str(library))

    return install


@pytest.fixture
def small_device() -> Iterator[Callable[[int], tuple[Worker, tuple[object, ...]]]]:
    """Gives an RPC server, and the flags that leave a model that many MiB of it."""
    worker = Worker()
    listed = subprocess.check_output([PROGRAM, "--rpc", worker.address, "--list-devices"], text=True)
    free = int(re.findall(r"(\d+) MiB free", listed)[0])
    yield lambda mebibytes: (worker, ("--rpc", worker.address, "--fit-target", free - mebibytes))
    worker.kill()


@pytest.fixture(scope="module")
def pico() -> Iterator[Server]:
    """The small trained model. The tests of one file share its cache."""
    with serve(PICO, *EXACT) as server:
        yield server


@pytest.fixture(scope="module")
def babbler(tiny_model) -> Iterator[Server]:
    """A hybrid model that writes random words and never stops, so that every sampler has a choice to make."""
    with serve(tiny_model("qwen35"), *EXACT) as server:
        yield server


@pytest.fixture(scope="module")
def sdk(pico) -> Iterator[openai.OpenAI]:
    """The official client, connected to `pico`."""
    with openai.OpenAI(base_url=pico.url("/v1"), api_key="unused", max_retries=0, timeout=PATIENCE_S) as client:
        yield client


@pytest.fixture(scope="module")
def claude(pico) -> Iterator[anthropic.Anthropic]:
    """Anthropic's official client, connected to `pico`."""
    with anthropic.Anthropic(base_url=pico.url(""), api_key="unused", max_retries=0, timeout=PATIENCE_S) as client:
        yield client


@pytest.fixture(scope="session")
def peer() -> Path:
    if not PEER.exists():
        pytest.skip(f"no llama-server at {PEER}; set REPRISE_PEER")
    return PEER


@pytest.fixture(scope="session")
def real_templates() -> Path:
    if not TEMPLATES.is_dir():
        pytest.skip(f"no real chat templates in {TEMPLATES}; set REPRISE_TEMPLATES")
    return TEMPLATES
