"""Has a released reprise write a cache folder and a slot file, for test_released_files.py to read.

    REPRISE_PROGRAM=OLD/build/reprise python -m tests.server.released_files COMMIT

Stored state is valid only for a model at the same path with the same file times, so both sides pin those.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from .harness import CHEAP_SPLITS, EXACT, PICO, RESPONSES, chat, serve, user

ARCHIVES = Path(__file__).parent / "released"
MODEL = Path("/tmp/reprise-released-pico.gguf")
FLAGS = (*EXACT, *CHEAP_SPLITS, "--pin-read-ms", 0, "--no-repack")
QUESTION = user("Repeat this: the plum is in the basket")
FIXED_TIMES = f"""
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
int stat(const char *path, struct stat *status) {{
    int result = fstatat(AT_FDCWD, path, status, 0);
    if (strcmp(path, "{MODEL}") == 0) status->st_mtim = status->st_ctim = (struct timespec){{1, 0}};
    return result;
}}
"""


def place_model() -> Path:
    if not MODEL.exists():
        copy = shutil.copy(PICO, f"{MODEL}.{os.getpid()}")
        Path(copy).replace(MODEL)
    return MODEL


def write_archive(commit: str, folder: Path) -> None:
    library = folder / "times.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-o", library, "-"], input=FIXED_TIMES.encode(), check=True)
    os.environ["LD_PRELOAD"] = str(library)
    (folder / "slots").mkdir()
    with serve(place_model(), *FLAGS, "--cache-dir", folder / "cache", "--slot-save-path", folder / "slots") as server:
        reply = chat(server, [QUESTION], max_tokens=200, id_slot=0)
        time.sleep(1)  # The server writes its state while it is idle.
        saved = server.post("/slots/0?action=save", {"filename": "chat.bin"})
        response = server.post(RESPONSES, {"input": "Repeat this: pear", "temperature": 0})
        assert server.stop(signal.SIGTERM) == 0
    (folder / "replies.json").write_text(json.dumps({"chat": reply, "slot": saved, "response": response}))
    with tarfile.open(ARCHIVES / f"{commit}.tar.xz", "w:xz") as archive:
        for name in ("cache", "slots", "replies.json"):
            archive.add(folder / name, name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        write_archive(sys.argv[1], Path(temporary))
