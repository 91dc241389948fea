"""Compiles src/ and the unit tests for macOS with Zig's clang. Usage: python -m tools.checks.macos BUILD

It checks syntax and availability, and links nothing. A pass is remembered as clang-tidy's is.
"""

import hashlib
import importlib.metadata
import os
import subprocess
import sys
from pathlib import Path

from .units import ROOT, Unit, check_all, make_folders, preprocessed, read_units

FLAGS = [
    *("-target", "aarch64-macos.14.0"),
    # Without this, Zig's C++ library would offer what Apple's has only in later systems.
    *("-U_LIBCPP_HAS_VENDOR_AVAILABILITY_ANNOTATIONS", "-D_LIBCPP_HAS_VENDOR_AVAILABILITY_ANNOTATIONS=1"),
    # Zig has no headers of Apple's frameworks.
    "-DCPPHTTPLIB_DISABLE_MACOSX_AUTOMATIC_ROOT_CERTIFICATES",
    # At -O0 Zig would add a sanitizer, with which some units take many minutes.
    *("-O0", "-g0", "-fno-sanitize=undefined", "-emit-llvm"),
    *("-Wno-error", "-Werror=unguarded-availability-new", "-Wno-unknown-warning-option"),
]


def check(unit: Unit, folder: Path, passes: Path) -> str:
    # The host's preprocessor leaves out what is only for macOS, so the sources count as they are written too.
    written = b"".join(source.read_bytes() for source in unit.sources)
    tool = " ".join([importlib.metadata.version("ziglang"), *FLAGS]).encode()
    mark = passes / hashlib.sha256(tool + written + preprocessed(unit.file, unit.flags)).hexdigest()
    if mark.exists():
        return ""
    command = [
        sys.executable,
        "-m",
        "ziglang",
        "c++",
        *unit.flags,
        *FLAGS,
        "-S",
        str(unit.file),
        "-o",
        str(folder / unit.name),
    ]
    caches = {"ZIG_GLOBAL_CACHE_DIR": str(folder), "ZIG_LOCAL_CACHE_DIR": str(folder)}
    result = subprocess.run(command, env=os.environ | caches, capture_output=True, text=True)
    if result.returncode != 0:
        return f"{result.stderr}{unit.name} does not compile for macOS\n"
    mark.touch()
    return ""


def main(build: str) -> int:
    folder, passes = make_folders(build, "macos")
    portable = (ROOT / "src", ROOT / "tests/unit")
    units = [unit for unit in read_units(Path(build)) if any(map(unit.sources[0].is_relative_to, portable))]
    if not check_all(lambda unit: check(unit, folder, passes), units):
        return 1
    print(f"{sum(len(unit.sources) for unit in units)} files compile for macOS")
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
