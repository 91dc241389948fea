"""Looking into a cache folder, and damaging it."""

import subprocess
from pathlib import Path

from .harness import PATIENCE_S, PROGRAM


def files_in(folder: Path, pattern: str = "*") -> list[Path]:
    return sorted(path for path in folder.rglob(pattern) if path.is_file())


def flip_last_bit(path: Path) -> None:
    content = bytearray(path.read_bytes())
    content[-1] ^= 1
    path.write_bytes(content)


def cache_command(action: str, folder: Path, *flags: object) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in (PROGRAM, "cache", action, "--cache-dir", folder, *flags)]
    return subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE_S)
