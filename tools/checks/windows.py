"""Compiles src/ with mingw-w64, and looks for missing functions. Usage: python -m tools.checks.windows BUILD"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from .units import ROOT, Unit, check_all, read_units

TOOLS = "x86_64-w64-mingw32-"
OWN_PREFIXES = ("_ZN7reprise", "_ZNK7reprise")


def compile_unit(unit: Unit, folder: Path) -> str:
    launcher = ["ccache"] if shutil.which("ccache") else []
    # The system's own headers are not for Windows, so the libraries' come from the unpacked packages.
    flags = [*unit.flags, "-isystem", ".deps/debian/usr/include", "-O0", "-pipe", "-Wa,-mbig-obj"]
    command = [*launcher, TOOLS + "g++-posix", *flags, "-c", str(unit.file), "-o", str(folder / unit.name)]
    environment = {
        **os.environ,
        "CCACHE_BASEDIR": str(ROOT),
        "CCACHE_NOHASHDIR": "1",
        "CCACHE_COMPILERCHECK": "content",
    }
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    return f"{result.stderr}{unit.name} does not compile for Windows\n" if result.returncode != 0 else ""


def own_symbols(objects: list[Path], which: str) -> set[str]:
    listing = subprocess.check_output([TOOLS + "nm", "--just-symbols", "--no-sort", which, *objects], text=True)
    return {symbol for symbol in listing.split() if symbol.startswith(OWN_PREFIXES)}


def main(build: str) -> int:
    folder = Path(build).resolve() / "windows"
    folder.mkdir(exist_ok=True)
    units = [unit for unit in read_units(Path(build)) if unit.sources[0].is_relative_to(ROOT / "src")]
    if not check_all(lambda unit: compile_unit(unit, folder), units):
        return 1

    # There are no Windows builds of the libraries here to link with, so this stands in for the linker.
    objects = [folder / unit.name for unit in units]
    if missing := own_symbols(objects, "--undefined-only") - own_symbols(objects, "--defined-only"):
        print("error: not defined for Windows:", flush=True)
        subprocess.run(["c++filt", *sorted(missing)], check=True)
        return 1
    print(f"{sum(len(unit.sources) for unit in units)} files compile for Windows")
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
