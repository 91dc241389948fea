"""Where back ends are loaded from, and what the log says of those that fail."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from .harness import PICO, PROGRAM, complete, fail_to_start, has_kernels, serve

TRAP = """
#include <stdio.h>
__attribute__((constructor)) static void spring(void) { fclose(fopen("sprung", "w")); }
"""
# As after the libraries that the program was built with have moved.
NO_BUILT_IN_FOLDER = """
#include <dlfcn.h>
#include <string.h>
int stat(const char* path, void* status) {
    int (*real)(const char*, void*) = dlsym(RTLD_NEXT, "stat");
    return real(strcmp(path, "FOLDER") == 0 ? "/nonexistent" : path, status);
}
"""


def compile_library(path, source, *options):
    words = ["cc", "-shared", "-fPIC", "-o", path, "-xc", "-", "-Wl,--no-as-needed", *options]
    subprocess.run(words, input=source.encode(), check=True)


@pytest.fixture(scope="module")
def cpu_back_end() -> Path:
    with serve(PICO, "-v") as server:
        found = re.search(r"loaded CPU backend from (.*)", server.log_text())
    if not found:
        pytest.skip("this engine's back ends are linked in")
    return Path(found[1])


@pytest.fixture(scope="module")
def ggml_version() -> str:
    return re.search(r"ggml ([\d.]+)", subprocess.check_output([PROGRAM, "doctor"], text=True))[1]


def note_version(module, text):
    module.with_name(f"{module.name}.version").write_text(text)


@pytest.fixture
def own_folder(cpu_back_end, ggml_version, tmp_path) -> Path:
    folder = tmp_path / "own"
    folder.mkdir()
    note_version(Path(shutil.copy(cpu_back_end, folder)), ggml_version)
    return folder


@pytest.fixture
def sprung(tmp_path, monkeypatch) -> Path:
    """Fills the current folder with libraries that make this file when they are loaded."""
    folder = tmp_path / "downloads"
    folder.mkdir()
    monkeypatch.chdir(folder)
    compile_library("libtrap.so", TRAP)
    for name in ("libggml-cuda.so", "libggml-cpu-best.so", "libreprise-kernels.so"):
        shutil.copy("libtrap.so", name)
    return folder / "sprung"


@pytest.mark.parametrize("with_kernels", [False, True])
def test_without_the_built_in_folder_only_the_programs_own_counts(
    cpu_back_end, own_folder, sprung, preload, monkeypatch, with_kernels
):
    program = shutil.copy(PROGRAM, own_folder)
    if with_kernels and has_kernels():
        shutil.copy(PROGRAM.parent / "libreprise-kernels.so", own_folder)
    preload(NO_BUILT_IN_FOLDER.replace("FOLDER", str(cpu_back_end.parent)))
    monkeypatch.setenv("LD_LIBRARY_PATH", "/opt/cuda/lib:")  # The empty entry is the current folder.
    with serve(PICO, program=program) as server:
        assert complete(server, "Hello")["tokens"]
        assert ("CPU kernels: reprise's\n" in server.log_text()) == (with_kernels and has_kernels())
    assert not sprung.exists()


@pytest.mark.usefixtures("cpu_back_end")
def test_a_folder_without_back_ends_is_named_and_no_other_is_searched(sprung, tmp_path, monkeypatch):
    monkeypatch.setenv("REPRISE_BACKEND_DIR", str(tmp_path))
    output = fail_to_start(PICO)
    assert not sprung.exists()
    assert f"no CPU back end in {tmp_path}" in output


def test_a_library_that_a_back_end_lacks_is_named_and_not_taken_from_the_current_folder(
    own_folder, sprung, monkeypatch, ggml_version
):
    compile_library(own_folder / "libggml-cuda.so", "", "-L.", "-ltrap")
    note_version(own_folder / "libggml-cuda.so", ggml_version)
    monkeypatch.setenv("REPRISE_BACKEND_DIR", str(own_folder))
    with serve(PICO) as server:
        assert not sprung.exists()
        assert re.search("warning: libggml-cuda.so is not used: .*libtrap.so", server.log_text())


def test_a_broken_back_end_is_a_warning_and_one_without_hardware_is_not(own_folder, monkeypatch, ggml_version):
    (own_folder / "libggml-sycl.so").write_text("Not found")
    compile_library(own_folder / "libggml-hip.so", "int old[16] = {-1}; void* ggml_backend_init(void) { return old; }")
    compile_library(own_folder / "libggml-vulkan.so", "void* ggml_backend_init(void) { return 0; }")
    for name in ("sycl", "hip", "vulkan"):
        note_version(own_folder / f"libggml-{name}.so", ggml_version)
    monkeypatch.setenv("REPRISE_BACKEND_DIR", str(own_folder))
    monkeypatch.setenv("GGML_BACKEND_PATH", str(own_folder / "absent.so"))
    with serve(PICO) as server:
        log = server.log_text()
    assert re.search("warning: libggml-sycl.so is not used: .*too short", log)
    assert re.search("warning: libggml-hip.so is not used: .*incompatible API version", log)
    assert "info: libggml-vulkan.so is not used" in log
    assert "warning: absent.so is not used: there is no such file" in log


@pytest.mark.parametrize(
    ("note", "neighbour", "objection"),
    [
        (None, None, "nothing shows that it is built from ggml"),
        ("0.9.5\n", None, "it is built from ggml 0.9.5, but"),
        (None, "0.9.5", "it is built from ggml 0.9.5, but"),
        ("0.9.5", "SAME", "it is built from ggml 0.9.5, but"),
        ("SAME 12345\n", None, "nothing shows"),  # The module was replaced after its note was written.
        ("\ufeffSAME\r\n\r\n", None, None),
        (None, "SAME", None),
    ],
)
def test_only_a_back_end_of_the_engines_ggml_is_loaded(
    own_folder, tmp_path, monkeypatch, ggml_version, note, neighbour, objection
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REPRISE_BACKEND_DIR", str(own_folder))
    compile_library(own_folder / "libggml-cuda.so", TRAP)
    if note:
        note_version(own_folder / "libggml-cuda.so", note.replace("SAME", ggml_version))
    if neighbour:
        base = own_folder / f"libggml-base.so.{neighbour.replace('SAME', ggml_version)}"
        base.touch()
        (own_folder / "libggml-base.so").symlink_to(base)
    doctor = subprocess.run([PROGRAM, "doctor"], capture_output=True, text=True)
    assert doctor.returncode == 1  # Even where it is loaded, this module lacks ggml's entry point.
    assert (tmp_path / "sprung").exists() == (objection is None)
    assert objection is None or f"libggml-cuda.so is not used: {objection}" in doctor.stdout
