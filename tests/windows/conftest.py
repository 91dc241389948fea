import shutil
import subprocess
import zipfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.server.harness import ROOT

BUILD = ROOT / "build/windows-stand-in"
WINE = ROOT / ".deps/wine/usr/lib/wine"

# Rust's standard library takes its random numbers from this library, which Wine 8 lacks.
RANDOM_NUMBERS = """
int SystemFunction036(void* bytes, unsigned long size);
__declspec(dllexport) int ProcessPrng(void* bytes, unsigned long long size) { return SystemFunction036(bytes, size); }
"""


def compile_for_windows(output: Path, source: str, *options: object) -> None:
    compiler = ROOT / ".deps/mingw/usr/bin/x86_64-w64-mingw32ucrt-gcc"
    subprocess.run([compiler, "-o", output, "-xc", "-", "-xnone", *options], input=source.encode(), check=True)


def windows_path(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


@pytest.fixture(scope="session", autouse=True)
def wine() -> Iterator[None]:
    """Sets the environment for an unpacked Wine, with a drive C: that stays in the build folder."""
    prefix = BUILD / "wine"
    libraries = [ROOT / ".deps/wine" / folder / "x86_64-linux-gnu" for folder in ("lib", "usr/lib")]
    with pytest.MonkeyPatch.context() as patch:
        for name in ("XDG_CACHE_HOME", "LLAMA_CACHE", "HF_HOME", "HF_HUB_CACHE", "DISPLAY"):
            patch.delenv(name, raising=False)
        patch.setenv("WINEPREFIX", str(prefix))
        patch.setenv("WINEDEBUG", "-all")
        patch.setenv("WINEDLLOVERRIDES", "mscoree,mshtml,winedbg.exe,winemenubuilder.exe=")
        patch.setenv("LC_ALL", "C.UTF-8")
        patch.setenv("LD_LIBRARY_PATH", ":".join(map(str, libraries)))
        library = prefix / "drive_c/windows/system32/bcryptprimitives.dll"
        library.parent.mkdir(parents=True, exist_ok=True)
        # Debian's package would copy this one into place when it is installed.
        shutil.copy(ROOT / ".deps/wine/usr/x86_64-w64-mingw32/lib/zlib1.dll", library.parent)
        # A run that was killed leaves its server on this prefix, and a second one would not start.
        subprocess.run([WINE / "wineserver64", "--kill"], check=False)
        subprocess.run([WINE / "wineserver64", "--persistent"], check=True)
        try:
            subprocess.run([WINE / "wine64", "winecfg", "-v", "win10"], check=True)
            compile_for_windows(library, RANDOM_NUMBERS, "-shared", "-ladvapi32")
            yield
        finally:
            subprocess.run([WINE / "wineserver64", "--kill"], check=False)


@pytest.fixture(scope="session")
def unzipped(tmp_path_factory) -> Iterator[Path]:
    """The zip's folder, under a name that no single code page but UTF-8 can spell."""
    archive = subprocess.check_output([ROOT / "scripts/package", BUILD], text=True).strip()
    folder = tmp_path_factory.mktemp("zip") / "Prögramme 程序"
    zipfile.ZipFile(archive).extractall(folder)
    yield folder / "reprise"
    shutil.rmtree(folder)
