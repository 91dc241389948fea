"""Writes the tiny models of the exactness tests. Usage: python -m tools.models.exactness_models FOLDER"""

import subprocess
import sys
from pathlib import Path

FAMILIES = ("qwen35", "qwen35moe", "qwen3next", "gemma4", "gpt-oss", "jamba", "qwen3")
# These are wide enough for the kernels' matmuls. There is one for each kind of memory.
QUANTIZED = (("qwen35", "q4_k"), ("gemma4", "q4_0"), ("qwen3", "q8_0"))


def make_model(path: Path, *options: str) -> None:
    subprocess.run([sys.executable, "-m", "tools.models.make_model", *options, "-o", path], check=True)


def write_all(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for family in FAMILIES:
        head = ["--mtp"] if family.startswith("qwen35") else []
        make_model(folder / f"{family}.gguf", "--arch", family, "--mute-gelu", *head)
    for family, kind in QUANTIZED:
        make_model(folder / f"{family}_{kind}.gguf", "--arch", family, "--type", kind, "--wide")


if __name__ == "__main__":
    write_all(Path(sys.argv[1]))
