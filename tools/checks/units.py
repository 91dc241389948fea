"""The translation units of a build, as its compile_commands.json lists them."""

import json
import os
import re
import shlex
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Unit:
    name: str  # It is unique in the build, and fit for a file's name.
    file: Path  # The compiler is given this one. In a unity build it only includes the sources.
    sources: list[Path]
    flags: list[str]


def read_units(build: Path) -> list[Unit]:
    """The largest come first, so that no core is left waiting for one at the end."""
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text(encoding="utf-8")):
        words = shlex.split(entry["command"])
        output = words.index("-o")
        file = Path(entry["file"])
        included = re.findall(r'^#include "(.*\.cpp)"', file.read_text(encoding="utf-8"), re.MULTILINE)
        sources = [Path(source) for source in included] or [file]
        units.append(Unit(words[output + 1].replace("/", "-"), file, sources, words[1:output]))
    return sorted(units, key=lambda unit: -sum(source.stat().st_size for source in unit.sources))


def make_folders(build: str, check: str) -> tuple[Path, Path]:
    """A check's folder for its work, and the one that remembers its passes."""
    folder = Path(build).resolve() / check
    passes = Path(os.environ.get("REPRISE_CHECK_CACHE", folder)) / f"{check}-passes"
    for needed in (folder, passes):
        needed.mkdir(parents=True, exist_ok=True)
    return folder, passes


def preprocessed(file: Path, flags: list[str]) -> bytes:
    """The flags, the file and every included header with its comments. It is the same in all clones."""
    text = subprocess.run(["g++", *flags, "-E", "-fdirectives-only", file], capture_output=True).stdout
    return (" ".join(flags).encode() + file.read_bytes() + text).replace(bytes(ROOT), b"")


def check_all(check: Callable[[Unit], str], units: list[Unit]) -> bool:
    """Runs `check`, which returns its complaints, on all cores. Prints them, and returns whether there were none."""
    passed = True
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for complaints in pool.map(check, units):
            print(complaints, end="", flush=True)
            passed = passed and not complaints
    return passed
