"""The archive and `cmake --install`, made from the built program and run away from the checkout."""

import os
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tools.replay.server import Server

from .harness import NO_THINKING, PICO, PROGRAM, ROOT, chat, command, has_kernels, serve, user
from .vulkan import use_software_vulkan

BUILD = PROGRAM.resolve().parent
CHECKOUT = (ROOT, (ROOT / ".deps/debian").resolve(), BUILD)


def run(*words: object, **options) -> str:
    return subprocess.run(list(map(str, words)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def mapped_files(server: Server) -> set[Path]:
    lines = Path(f"/proc/{server.pid}/maps").read_text().splitlines()
    return {Path(line[line.index("/") :]) for line in lines if "/" in line}


def from_checkout(files: set[Path]) -> list[Path]:
    return [file for file in files if any(file.is_relative_to(folder) for folder in CHECKOUT)]


def names_within(folder: Path, files: set[Path]) -> set[str]:
    return {file.name.partition(".so")[0] for file in files if file.is_relative_to(folder)}


def answer(server: Server) -> str:
    return chat(server, [user("Hello")], max_tokens=8, **NO_THINKING)["choices"][0]["message"]["content"]


@pytest.fixture(scope="module")
def model(tmp_path_factory) -> Path:
    return Path(shutil.copy(PICO, tmp_path_factory.mktemp("model")))


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory) -> Path:
    if not re.search(r"^llama_DIR:PATH=.*/debian/usr/", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE):
        pytest.skip("the archive needs a build on the unpacked llama.cpp")
    folder = tmp_path_factory.mktemp("archive") / "my prögrams: $1"
    folder.mkdir()
    run("tar", "-xf", run(ROOT / "scripts/package", BUILD).strip(), cwd=folder)
    return folder / "reprise"


def test_archive_serves_a_chat_with_its_own_libraries(unpacked, model, tmp_path, monkeypatch):
    with serve(model) as built:
        expected = answer(built)
    monkeypatch.chdir(tmp_path)
    Path("llama-server").symlink_to(os.path.relpath(unpacked / "bin/reprise"))
    with Server(shlex.join(["./llama-server", *command(model, "--alias", "two  words")[1:]])) as server:
        assert answer(server) == expected != ""
        assert chat(server, [user("Hello")])["model"] == "two  words"
        files = mapped_files(server)
        assert from_checkout(files) == []
        own = names_within(unpacked, files)
        assert {"reprise", "libllama", "libggml", "libc", "libstdc++", "libgomp"} <= own
        assert any(name.startswith("libggml-cpu") for name in own)
        assert ("libreprise-kernels" in own) == has_kernels()
        assert Path(f"/proc/{server.pid}/comm").read_text() == "reprise\n"
        assert server.stop(signal.SIGTERM) == 0


def test_archive_loads_its_vulkan_back_end_with_a_driver_from_outside(unpacked, model, tmp_path, monkeypatch):
    driver = use_software_vulkan(tmp_path, monkeypatch)
    with serve(model, "-dev", "none", program=unpacked / "bin/reprise") as server:
        assert answer(server)
        files = mapped_files(server)
    assert {"libggml-vulkan", "libvulkan", "libstdc++"} <= names_within(unpacked, files)
    assert driver.resolve() in files


def test_archive_serves_a_chat_in_a_bare_root_of_another_release(unpacked, model, tmp_path):
    """That root has only Debian 13's shell and coreutils, and neither /proc nor /etc/passwd."""
    if subprocess.run(["unshare", "--map-root-user", "true"], check=False).returncode != 0:
        pytest.skip("this system allows no user namespaces")
    run(ROOT / "scripts/unpack", "bare-root")
    root = Path(shutil.copytree(ROOT / ".deps/bare-root", tmp_path / "root", symlinks=True))
    for folder in ("bin", "lib", "lib64"):
        (root / folder).symlink_to(f"usr/{folder}")
    shutil.copytree(unpacked, root / "opt/reprise", symlinks=True, copy_function=os.link)
    shutil.copy(model, root / "model.gguf")
    inside = command(Path("/model.gguf"), program=Path("/opt/reprise/bin/reprise"))
    with serve(model) as built, Server(shlex.join(["unshare", "--map-root-user", f"--root={root}", *inside])) as bare:
        assert answer(bare) == answer(built) != ""


def test_archive_has_the_licences(unpacked):
    licences = unpacked / "share/doc/reprise/licences"
    for package in ("libllama0", "libggml0-backend-vulkan", "libc6", "libstdc++6", "libssl3t64"):
        assert "Copyright" in (licences / "debian" / package / "copyright").read_text()
    for library in ("httplib", "json", "spdlog", "webp", "zlib", "marked"):
        assert "Copyright" in "".join(file.read_text() for file in (licences / library).iterdir())
    assert "MIT License" in (licences.parent / "LICENSE").read_text()
    assert "Apache License" in next(licences.glob("crates/minijinja-[0-9]*/LICENSE")).read_text()
    assert [path for path in unpacked.rglob("*") if not path.resolve().is_relative_to(unpacked)] == []
    assert [path for path in unpacked.rglob("*") if not path.exists()] == []


@pytest.fixture(scope="module")
def installed(tmp_path_factory) -> Path:
    prefix = tmp_path_factory.mktemp("installed") / "a prefix"
    run("cmake", "--install", BUILD, "--prefix", prefix.name, "--component", "Unspecified", cwd=prefix.parent)
    return prefix


def test_installed_program_serves_a_chat(installed, model):
    with serve(model, program=installed / "bin/reprise") as server:
        assert answer(server)
        assert from_checkout(mapped_files(server)) == []


def test_systemd_accepts_the_unit(installed):
    if not shutil.which("systemd-analyze"):
        pytest.skip("no systemd-analyze")
    unit = installed / "lib/systemd/system/reprise.service"
    assert f'ExecStart="{installed}/bin/reprise"' in unit.read_text()
    assert run("systemd-analyze", "verify", unit, stderr=subprocess.STDOUT) == ""
