"""packages.lock, and how the build gets its files: from a mirror on loopback, and from a stand-in for upstream."""

import hashlib
import io
import os
import re
import shutil
import subprocess
import tarfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from tools.lock import SETS

from .harness import ROOT
from .mock_hub import Site

LINES = [line.split(" ") for line in (ROOT / "packages.lock").read_text().splitlines() if not line.startswith("#")]
POOL = "/pool/main/t/tiny/tiny_1.0+ds.orig.tar.gz"


def tarball(name: str, text: bytes) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        member = tarfile.TarInfo(f"tiny-1.0/{name}")
        member.size = len(text)
        archive.addfile(member, io.BytesIO(text))
    return packed.getvalue()


class Clone:
    """The scripts with a lock of one set, on a machine that has CMake and no apt-get."""

    def __init__(self, folder: Path, mirror: Site) -> None:
        self.folder, self.mirror = folder, mirror
        for part in ("cmake", "scripts"):
            shutil.copytree(ROOT / part, folder / part)
        self.programs = folder / "programs"
        self.programs.mkdir()
        for program in ("bash", "cmake", "dirname", "sed", "uname"):
            (self.programs / program).symlink_to(shutil.which(program))
        # Any request for another host ends at the mirror, which refuses it.
        self.variables = {
            "PATH": str(self.programs),
            "https_proxy": mirror.url,
            "DEBIAN_MIRROR": f"{mirror.url}/debian/",
        }
        self.publish(tarball("old.h", b"old"))

    def publish(self, content: bytes, line_end: str = "\n") -> None:
        self.mirror.files[f"/debian{POOL}"] = content
        line = f"tiny any {hashlib.sha256(content).hexdigest()} debian/20260101T000000Z{POOL}"
        (self.folder / "packages.lock").write_bytes(f"# A comment.{line_end}{line}{line_end}".encode())

    def unpack(self, name: str = "tiny") -> subprocess.CompletedProcess:
        return subprocess.run(
            [self.folder / "scripts/unpack", name], env=self.variables, capture_output=True, text=True
        )

    def files(self) -> list[str]:
        return [file.name for file in self.folder.glob(".deps/tiny/[a-z]*")]


@pytest.fixture
def clone(tmp_path) -> Iterator[Clone]:
    with Site() as mirror:
        yield Clone(tmp_path / "a clone", mirror)


def test_every_file_has_a_checksum_and_every_set_is_there_for_its_architectures():
    for name, architecture, checksum, place in LINES:
        assert re.fullmatch("[0-9a-f]{64}", checksum) or (name, architecture) == ("llama.cpp", "git")
        assert re.match(r"https://|debian/\d{8}T000000Z/pool/", place)
    wanted = {(name, architecture) for name, each in SETS.items() for architecture in each.architectures}
    assert {(name, architecture) for name, architecture, _, place in LINES if place.startswith("debian/")} == wanted


def test_upstreams_tag_is_the_build_that_debian_packages():
    (package,) = ROOT.glob(".deps/debian/usr/lib/*/cmake/llama/llama-config.cmake")
    number = re.search(r"LLAMA_BUILD_NUMBER +(\d+)", package.read_text())[1]
    assert [revision for name, _, revision, _ in LINES if name == "llama.cpp"] == [f"b{number}"]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_set_is_fetched_once_and_again_when_the_lock_changes(clone, line_end):
    assert [clone.unpack().returncode, clone.unpack().returncode] == [0, 0]
    assert (clone.files(), len(clone.mirror.downloads())) == (["old.h"], 1)
    clone.publish(tarball("new.h", b"new"), line_end)
    assert clone.unpack().returncode == 0
    assert clone.files() == ["new.h"]
    # With the tarball's date, objects that were built on the old version would count as up to date.
    assert (clone.folder / ".deps/tiny/new.h").stat().st_mtime >= (clone.folder / "packages.lock").stat().st_mtime - 1


def test_a_changed_byte_is_refused_and_nothing_of_it_is_kept(clone):
    good = clone.mirror.files[f"/debian{POOL}"]
    clone.mirror.files[f"/debian{POOL}"] = good[:4] + bytes([good[4] ^ 1]) + good[5:]  # The tarball still unpacks.
    refused = clone.unpack()
    assert refused.returncode != 0
    assert "refused" in refused.stderr and "tiny_1.0" in refused.stderr
    assert clone.files() == list(clone.folder.glob(".deps/downloads/*")) == []


def test_a_kept_download_that_has_changed_is_fetched_again(clone):
    clone.unpack()
    (kept,) = clone.folder.glob(".deps/downloads/*")
    kept.write_bytes(tarball("other.h", b"other"))
    shutil.rmtree(clone.folder / ".deps/tiny")
    assert clone.unpack().returncode == 0
    assert clone.files() == ["old.h"]


def test_the_mirror_that_apt_knows_is_used(clone):
    del clone.variables["DEBIAN_MIRROR"]
    known = ["https://example.test/ubuntu/", f"{clone.mirror.url}/debian-security/", f"{clone.mirror.url}/debian/"]
    (clone.programs / "apt-get").write_text(f"#!/bin/sh\nprintf '%s\\n' {' '.join(known)}\n")
    (clone.programs / "apt-get").chmod(0o755)
    assert clone.unpack().returncode == 0
    assert clone.files() == ["old.h"]


def test_a_file_that_the_mirror_has_dropped_is_sought_in_debians_snapshot(clone):
    clone.mirror.files.clear()
    failed = clone.unpack()
    assert failed.returncode != 0
    assert "snapshot.debian.org/archive/debian/20260101T000000Z/pool/main/t/tiny/" in failed.stderr
    assert "no set 'absent'" in clone.unpack("absent").stderr


def test_the_upstream_preset_fetches_the_pinned_tag(tmp_path):
    """Git is told to take upstream's address for a repository here, whose later commit does not configure."""
    ((_, _, tag, address),) = (line for line in LINES if line[0] == "llama.cpp")
    upstream = Path(shutil.copytree(ROOT / "tests/stand_in", tmp_path / "upstream"))
    git = ["git", "-C", upstream, "-c", "user.name=test", "-c", "user.email=test@example.test"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Pinned"], ["tag", tag]):
        subprocess.run([*git, *words], check=True)
    (upstream / "CMakeLists.txt").write_text("message(FATAL_ERROR later)")
    subprocess.run([*git, "commit", "-qam", "Later"], check=True)
    redirection = {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.file://{upstream}.insteadOf",
        "GIT_CONFIG_VALUE_0": address,
    }
    openssl = f"-DOPENSSL_ROOT_DIR={next(ROOT.glob('.deps/debian/usr'))}"
    words = ["cmake", "--preset", "upstream", "-B", tmp_path / "build", openssl, "-DGGML_CPU_ALL_VARIANTS=OFF"]
    result = subprocess.run(words, cwd=ROOT, env=os.environ | redirection, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert re.search(rf"Engine: llama.cpp {tag} with ggml \d", result.stdout)
