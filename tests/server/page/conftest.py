import shlex

import pytest

from tools.models.make_projector import write_projector
from tools.replay.server import Server

from ..harness import PICO, PROGRAM, serve
from .browser import Requests, running_browser, watched_page


@pytest.fixture(scope="package")
def browser(tmp_path_factory):
    with running_browser(tmp_path_factory.mktemp("browser")) as running:
        yield running


@pytest.fixture
def page(browser):
    with watched_page(browser) as tab:
        yield tab


@pytest.fixture
def chats(page):
    return Requests(page)


@pytest.fixture(scope="package")
def server():
    with serve(PICO, "--temp", 0, "-b", 256, "-ub", 256) as running:
        yield running


@pytest.fixture(scope="package")
def locked():
    with serve(PICO, "--temp", 0, "--api-key", "key-of-ann,key-of-bob") as running:
        yield running


@pytest.fixture(scope="package")
def several(tiny_model, tmp_path_factory):
    """Serves `pico`, then `seeing`, which takes images, and `endless`, whose replies go on until they are stopped."""
    folder = tmp_path_factory.mktemp("several")
    write_projector(tiny_model("qwen35"), folder / "projector.gguf", 0)
    (folder / "models.ini").write_text(
        f"[pico]\nmodel = {PICO}\nc = 4096\n"
        f"[seeing]\nmodel = {tiny_model('qwen35')}\nc = 4096\nmmproj = {folder}/projector.gguf\nn-predict = 4\n"
        f"[endless]\nmodel = {tiny_model('qwen35')}\nc = 65536\nignore-eos = true\n"
    )
    flags = ("--models-preset", folder / "models.ini", "--models-max", 3, "-t", 1, "--temp", 0)
    with Server(shlex.join(map(str, (PROGRAM, *flags)))) as running:
        yield running
