"""Measure the KV cache under load and age: stalls on a blocked disk, CPU time in an old cache, and writes per turn.

    python -m bench.cache_load blocked --model tools/models/pico.gguf
    python -m bench.cache_load age --model lean.gguf
    python -m bench.cache_load writes --model 0.8b.gguf

Each prints its figures, and exits with 1 if they miss the target. They need Linux, and `blocked` a C compiler.
"""

import argparse
import json
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from pathlib import Path

from tools.replay.server import Json, Server

WORDS = "the of and to in is you that it for on are as with they at be this have from or one had by but not".split()
MAX_GAP_S = 1
MAX_AGEING = 1.5
MAX_WRITTEN_MB = 250
BLOCKED_RENAME = """
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int rename(const char *from, const char *to) {
    while (access(getenv("BLOCK"), F_OK) == 0) usleep(10000);
    return renameat(AT_FDCWD, from, AT_FDCWD, to);
}
"""


def text(words: int, seed: object) -> str:
    return " ".join(random.Random(str(seed)).choices(WORDS, k=words))


def chat(server: Server, messages: list[Json], tokens: int) -> Json:
    return server.post("/v1/chat/completions", {"messages": messages, "max_tokens": tokens, "temperature": 0})


def longest_gap(server: Server, until: threading.Event) -> float:
    """Streams replies until the event is set. The wait for a reply's first token is no gap."""
    longest = 0.0
    body = json.dumps({"prompt": "Once", "n_predict": 6000, "ignore_eos": True, "stream": True}).encode()
    while not until.is_set():
        with urllib.request.urlopen(server.url("/completion"), body, timeout=60) as events:
            events.readline()
            last = time.monotonic()
            while not until.is_set() and events.readline():
                longest, last = max(longest, time.monotonic() - last), time.monotonic()
            longest = max(longest, time.monotonic() - last)
    return longest


def blocked(command: str, args: argparse.Namespace) -> bool:
    with tempfile.TemporaryDirectory() as name:
        library, block = Path(name, "rename.so"), Path(name, "block")
        subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-o", library, "-"], input=BLOCKED_RENAME.encode(), check=True)
        os.environ |= {"LD_PRELOAD": str(library), "BLOCK": str(block)}
        with Server(f"{command} -c 16384 --cache-ram 8") as server:
            block.touch()
            done = threading.Event()
            # The disk returns at the end, so that a server that waits for it can be measured too.
            threading.Timer(args.seconds, block.unlink).start()
            answered: list[Json] = []

            def send_prompts() -> None:
                while block.exists():
                    answered.append(chat(server, [{"role": "user", "content": text(300, len(answered))}], 4))
                done.set()

            threading.Timer(0.5, send_prompts).start()
            gap = longest_gap(server, done)
    print(f"writes blocked for {args.seconds} s: longest gap {gap:.2f} s, {len(answered)} other prompts answered")
    return gap < MAX_GAP_S


def age(command: str, args: argparse.Namespace) -> bool:
    def milliseconds_a_request(first: int, count: int) -> float:
        began = server.cpu_seconds()
        for number in range(first, first + count):
            chat(server, [{"role": "user", "content": f"{number} {text(10, number)}"}], 1)
        time.sleep(1)  # The idle work that they leave counts too.
        return 1000 * (server.cpu_seconds() - began) / count

    with Server(f"{command} -c 4096 -t 1") as server:
        milliseconds_a_request(0, 100)
        young = milliseconds_a_request(100, 500)
        milliseconds_a_request(600, args.prompts - 600)
        # A large folder is scanned about once a minute, which a short measurement would miss or overrate.
        old = milliseconds_a_request(args.prompts, 10000)
        files = sum(1 for _ in server.cache_home.rglob("*.*"))
    print(f"CPU a request: {young:.2f} ms after 100 prompts, {old:.2f} ms after {args.prompts:,} ({files:,} files)")
    return old <= MAX_AGEING * young


def writes(command: str, args: argparse.Namespace) -> bool:
    def turn(number: int) -> Json:
        messages.append({"role": "user", "content": text(10, number)})
        reply = chat(server, messages, 8)
        messages.append({"role": "assistant", "content": reply["choices"][0]["message"]["content"]})
        return reply

    def stored_mb() -> float:
        return sum(path.stat().st_size for path in server.cache_home.rglob("*") if path.is_file()) / 1e6

    messages: list[Json] = []
    with Server(f"{command} -c 8192") as server:
        for number in range(args.turns):
            last = turn(number)
            time.sleep(1)
        counters = re.search(r"wchar: (\d+)", Path(f"/proc/{server.pid}/io").read_text())
        running, stored = int(counters[1] if counters else 0) / 1e6, stored_mb()
        server.stop(signal.SIGTERM)
        at_stop = stored_mb() - stored
        server.start()
        resumed = turn(args.turns)
    print(f"{args.turns} turns: {running:.0f} MB written, and {at_stop:.0f} MB more at the stop")
    before, after = (reply["timings"]["prompt_n"] for reply in (last, resumed))
    print(f"the last turn prefilled {before} tokens, and the next one {after} after the restart")
    return running + at_stop <= MAX_WRITTEN_MB


def main() -> int:
    measures = {measure.__name__: measure for measure in (blocked, age, writes)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--model", required=True)
    parser.add_argument("--server", default="build/reprise", help="command (default: %(default)s)")
    parser.add_argument("--seconds", type=int, default=15, help="for which writes block (default: %(default)s)")
    parser.add_argument("--prompts", type=int, default=32000, help="that age the cache (default: %(default)s)")
    parser.add_argument("--turns", type=int, default=30, help="whose writes are counted (default: %(default)s)")
    args = parser.parse_args()
    return int(not measures[args.measure](f"{args.server} -m {args.model}", args))


if __name__ == "__main__":
    sys.exit(main())
