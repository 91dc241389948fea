"""Copies the Python packages that a GPU's host may lack. Usage: python -m tools.gpu_check.packages FOLDER"""

import importlib.metadata
import shutil
import sys
from pathlib import Path

# pygal looks itself up through the metadata of installed packages, which is therefore copied too.
NEEDED = ("gguf", "pyyaml", "pygal", "importlib_metadata", "lazy_importer", "zipp")


def copy_packages(folder: Path) -> None:
    for name in NEEDED:
        for file in importlib.metadata.files(name) or []:
            if file.suffix in (".pyc", ".so") or ".." in file.parts:
                continue
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file.locate(), folder / file)


if __name__ == "__main__":
    copy_packages(Path(sys.argv[1]))
