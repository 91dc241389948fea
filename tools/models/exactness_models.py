"""Writes the tiny models of the exactness tests. Usage: python -m tools.models.exactness_models FOLDER"""

import subprocess
import sys
from pathlib import Path

from tools.models.make_drafter import write_drafter

FAMILIES = ("qwen35", "qwen35moe", "qwen3next", "gemma4", "gpt-oss", "jamba", "qwen3")
# These are wide enough for the kernels' matmuls. There is one for each kind of memory.
QUANTIZED = (("qwen35", "q4_k"), ("gemma4", "q4_0"), ("qwen3", "q8_0"))
# The family, the kind and the sliding window of each drafter in a file of its own.
DRAFTERS = (
    ("qwen35", "mtp", 0),
    ("gemma4", "assistant", 0),
    ("qwen3", "dflash", 0),
    ("qwen35", "dflash2", 48),
    ("gemma4", "dspark", 48),
)


def make_model(path: Path, *options: str) -> None:
    subprocess.run([sys.executable, "-m", "tools.models.make_model", *options, "-o", path], check=True)


def write_all(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for family in FAMILIES:
        head = ["--mtp"] if family.startswith("qwen35") else []
        make_model(folder / f"{family}.gguf", "--arch", family, "--mute-gelu", *head)
    for family, kind in QUANTIZED:
        make_model(folder / f"{family}_{kind}.gguf", "--arch", family, "--type", kind, "--wide")
    for family, kind, window in DRAFTERS:
        write_drafter(folder / f"{family}.gguf", kind, folder / f"{family}_{kind}.gguf", window)


if __name__ == "__main__":
    write_all(Path(sys.argv[1]))
