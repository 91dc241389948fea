"""Runs clang-tidy on every translation unit that has not passed before. Usage: python -m tools.checks.tidy BUILD [NAME]

A pass is remembered in the folder REPRISE_CHECK_CACHE, by a hash of all that decides it. With NAME, only the units
whose names contain it are checked.
"""

import bisect
import functools
import hashlib
import re
import subprocess
import sys
from pathlib import Path

from .units import ROOT, Unit, check_all, make_folders, preprocessed, read_units

CONFIGURATION = ROOT / ".clang-tidy"
# Any directive for a macro makes clang-tidy forget the includes so far, which the next source may then repeat.
SEPARATOR = "#undef REPRISE_NEXT_SOURCE\n"


class Joined:
    """A unit's sources as one main file. Some checks would skip them if they were only included."""

    def __init__(self, unit: Unit, folder: Path) -> None:
        self.path = folder / f"{unit.name}.cpp"
        self._sources = unit.sources
        self._starts = [0]
        texts = [source.read_text(encoding="utf-8") + SEPARATOR for source in unit.sources]
        for text in texts:
            self._starts.append(self._starts[-1] + text.count("\n"))
        self.path.write_text("".join(texts), encoding="utf-8")

    def with_true_places(self, output: str) -> str:
        def place(match: re.Match[str]) -> str:
            line = int(match[1])
            index = bisect.bisect_left(self._starts, line) - 1
            return f"{self._sources[index]}:{line - self._starts[index]}"

        return re.sub(re.escape(str(self.path)) + r":(\d+)", place, output)


@functools.cache
def tool_identity() -> bytes:
    version = subprocess.run(["clang-tidy", "--version"], capture_output=True, check=True).stdout
    return version + CONFIGURATION.read_bytes()


def check(unit: Unit, folder: Path, passes: Path) -> str:
    joined = Joined(unit, folder)
    flags = [*unit.flags, "-iquote", str(unit.sources[0].parent)]
    mark = passes / hashlib.sha256(tool_identity() + preprocessed(joined.path, flags)).hexdigest()
    if mark.exists():
        return ""
    command = ["clang-tidy", "--quiet", f"--config-file={CONFIGURATION}", str(joined.path), "--", *flags]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode != 0:
        return joined.with_true_places(result.stdout) + f"clang-tidy failed on {unit.name}\n"
    mark.touch()
    return ""


def main(build: str, name: str = "") -> int:
    folder, passes = make_folders(build, "tidy")
    units = [unit for unit in read_units(Path(build)) if name in unit.name]
    if not units:
        sys.exit(f"no unit's name contains {name!r}")
    if not check_all(lambda unit: check(unit, folder, passes), units):
        return 1
    print(f"{sum(len(unit.sources) for unit in units)} files pass clang-tidy")
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
