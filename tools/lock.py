"""Writes packages.lock from Debian's signed indexes of today. Needs apt-get. Usage: python -m tools.lock [SET...]"""

import email.utils
import getpass
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from urllib.parse import unquote

LOCK = Path(__file__).resolve().parents[1] / "packages.lock"
MIRROR = "http://deb.debian.org/debian"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
BOTH = ("amd64", "arm64")
# A compiler must keep its own system headers.
SYSTEM_HEADERS = ("libc6-dev", "linux-libc-dev")


@dataclass(frozen=True)
class Wanted:
    """One set of the lock, which is unpacked into one folder."""

    packages: str
    suite: str = "forky"
    verb: str = "install"  # For apt-get: `install` adds all that they need, `download` nothing, and `source` is source.
    architectures: tuple[str, ...] = BOTH
    without: tuple[str, ...] = ()


def source(package: str) -> Wanted:
    return Wanted(package, verb="source", architectures=("any",))


def portable(package: str) -> Wanted:
    """A binary package of which only text is used."""
    return Wanted(package, verb="download", architectures=("any",))


def on_the_hosts_c_library(packages: str) -> Wanted:
    return Wanted(packages, "bookworm", architectures=("amd64",), without=("libc6",))


SETS = {
    "debian": Wanted(
        "libllama-dev libggml-dev libggml0-backend-vulkan libggml0-backend-rpc llama.cpp-tools llama.cpp-tools-extra "
        "libssl-dev",
        without=SYSTEM_HEADERS,
    ),
    "ggml": source("ggml"),
    "argparse": portable("libargparse-dev"),
    "corrosion": portable("corrosion"),
    "dtl": portable("libdtl-dev"),
    "fmt": source("fmtlib"),
    "googletest": source("googletest"),
    "httplib": source("cpp-httplib"),
    "json": portable("nlohmann-json3-dev"),
    "katex": portable("libjs-katex fonts-katex"),
    "marked": portable("libjs-marked"),
    "prism": portable("node-prismjs"),
    "prometheus": portable("prometheus-cpp-lite"),
    "simpleini": portable("libsimpleini-dev"),
    "spdlog": source("spdlog"),
    "stb_image": portable("libstb-dev"),
    "tweetnacl": portable("node-tweetnacl"),
    "webp": source("libwebp"),
    "xxhash": source("xxhash"),
    "zlib": source("zlib"),
    # These build for other systems.
    "mingw": Wanted("g++-mingw-w64-ucrt64", "trixie", architectures=("amd64",)),
    "glslc": Wanted("glslc libvulkan-dev spirv-headers", architectures=("amd64",)),
    "arm-compiler": on_the_hosts_c_library("g++-aarch64-linux-gnu"),
    # These are for the tests and the linters.
    "bare-root": Wanted("dash coreutils", "trixie"),
    "ccache": Wanted("ccache", "bookworm"),
    "chromium": Wanted("chromium", "bookworm"),
    "glvnd": Wanted("libegl1 libgl1 libgles2 libglvnd0 libglx0 libopengl0", "bookworm", "download"),
    "haproxy": Wanted("haproxy", "bookworm"),
    "llama.cpp-tests": Wanted("llama.cpp-tests"),
    # This is loaded into reprise, which has these libraries. Debian 12's Mesa corrupts the heap with a hybrid model.
    "mesa-vulkan-drivers": Wanted("mesa-vulkan-drivers", without=("libc6", "libgcc-s1", "libstdc++6")),
    "qemu": Wanted("qemu-user-static", "bookworm", "download", ("amd64",)),
    "shellcheck": Wanted("shellcheck", "bookworm"),
    "simde": portable("libsimde-dev"),
    "wine": on_the_hosts_c_library("wine64"),
}


class Index:
    """apt's view of one suite and architecture, as on a machine with nothing installed."""

    def __init__(self, folder: Path, suite: str, architecture: str) -> None:
        (folder / "lists/partial").mkdir(parents=True)
        (folder / "status").touch()
        kinds = ("deb", "deb-src")
        (folder / "sources").write_text(
            "".join(f"{kind} [signed-by={KEYRING}] {MIRROR} {suite} main\n" for kind in kinds)
        )
        self._folder = folder
        self._options = {
            "Dir::Etc::SourceList": folder / "sources",
            "Dir::Etc::SourceParts": "/dev/null",
            "Dir::State::Lists": folder / "lists",
            "Dir::State::status": folder / "status",
            "Dir::Cache": folder,
            "APT::Architecture": architecture,
            "APT::Architectures": architecture,
            "APT::Install-Recommends": "false",
            "APT::Sandbox::User": getpass.getuser(),
            "Acquire::ForceHash": "SHA256",
        }
        self._apt("update", "--error-on=any")
        (release,) = folder.glob("lists/*InRelease")
        date = email.utils.parsedate_to_datetime(re.findall("^Date: (.*)", release.read_text(), re.MULTILINE)[0])
        # The snapshot of the next midnight has the files of this index, since replaced ones stay for over a day.
        self.snapshot = f"debian/{date + timedelta(days=1):%Y%m%d}T000000Z"

    def _apt(self, *words: str) -> str:
        options = [f"-o{name}={value}" for name, value in self._options.items()]
        return subprocess.check_output(["apt-get", "-qq", *options, *words], cwd=self._folder, text=True)

    def files(self, wanted: Wanted) -> list[tuple[str, str]]:
        """The path in the archive and the checksum of each."""
        listing = self._apt(wanted.verb, "--print-uris", *wanted.packages.split())
        found = re.findall(rf"^'{MIRROR}/(\S+)' ([^_ ]+)\S* \d+ SHA256:(\w+)$", listing, re.MULTILINE)
        return sorted(
            (unquote(path), checksum)
            for path, name, checksum in found
            if name not in wanted.without and re.search(r"\.(deb|orig\.tar\.\w+)$", path)
        )


def resolve(names: list[str], work: Path) -> dict[str, list[str]]:
    indexes: dict[tuple[str, str], Index] = {}
    lines: dict[str, list[str]] = {name: [] for name in names}
    for name in names:
        wanted = SETS[name]
        for architecture in wanted.architectures:
            key = (wanted.suite, architecture.replace("any", "amd64"))
            if key not in indexes:
                indexes[key] = Index(work.joinpath(*key), *key)
            index = indexes[key]
            lines[name] += [f"{name} {architecture} {sha} {index.snapshot}/{path}" for path, sha in index.files(wanted)]
    return lines


def main(names: list[str]) -> None:
    if unknown := set(names) - set(SETS):
        sys.exit(f"error: no set is named {', '.join(sorted(unknown))}; there are {', '.join(SETS)}")
    by_set: dict[str, list[str]] = {}
    for line in LOCK.read_text().splitlines():
        by_set.setdefault(line.partition(" ")[0], []).append(line)
    with tempfile.TemporaryDirectory() as work:
        by_set |= resolve(names or list(SETS), Path(work))
    LOCK.write_text("".join(f"{line}\n" for lines in by_set.values() for line in lines))


if __name__ == "__main__":
    main(sys.argv[1:])
