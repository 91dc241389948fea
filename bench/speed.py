"""Measure single operations and memory beside llama-server, and print a Markdown table. `scripts/bench` plays sessions.

    python -m bench.speed --model M.gguf
    python -m bench.speed --model M.gguf --flags '-ngl 99 -np 1' --device-memory --append-context 8192 cold append

Both servers stay up and take turns on identical prompts. Figures are medians by the client's clock. A ratio is the
median, over these pairs, of the server's figure over the peer's. Sizes are in tokens, without the template's own.

The default scale keeps a CPU run short, but under about 0.6 the change in `dated_system` falls in the prompt's last 512
tokens, which the peer handles well. `--scale 1` gives the scenarios as the replay harness plays them.
"""

import argparse
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from bench.arguments import DEFAULT_CONTEXT, positive
from bench.comparison import HEADER, Row
from bench.measurements import MEASUREMENTS
from bench.script import Script
from bench.timing import Lineup, stream
from tools.replay.server import Server

MIB = 1 << 20


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("measurements", nargs="*", help=f"default: all of {', '.join(MEASUREMENTS)}")
    add("--model", type=Path, required=True)
    add("--server", default="build/reprise", help="command (default: %(default)s)")
    add("--peer", default=".deps/debian/bin/llama-server", help="command (default: %(default)s)")
    add("--flags", default="", help=f"for both servers, after -c {DEFAULT_CONTEXT}")
    add("--device-memory", action="store_true", help="report GPU memory, by nvidia-smi; nothing else may use the GPU")
    add("--pause", type=float, default=0, help="idle seconds before each appended turn")
    add("--scale", type=float, default=0.5, help="multiplies the scenarios' lengths (default: %(default)s)")
    for flag, default, meaning in (
        ("--cold-tokens", 1024, "length of a cold prompt, and of the warm-up"),
        ("--cold-repeats", 12, "cold prompts"),
        ("--decode-tokens", 32, "length of a reply"),
        ("--decode-repeats", 60, "replies"),
        ("--append-context", 2048, "length of the conversation before the turns"),
        ("--append-tokens", 32, "length of a turn: the reply before it and the new message"),
        ("--append-turns", 4, "timed turns that one server gets in a run"),
        ("--append-repeats", 12, "runs of turns"),
        ("--restart-context", 8000, "length of the conversation before a restart"),
        ("--restart-repeats", 1, "restarts"),
        ("--streams-count", 4, "concurrent replies"),
        ("--streams-tokens", 32, "length of each"),
        ("--streams-repeats", 12, "rounds of concurrent replies"),
        ("--scenario-repeats", 1, "plays of each scenario, on new text"),
    ):
        add(flag, type=positive, default=default, metavar="N", help=f"{meaning} (default: %(default)s)")
    args = parser.parse_intermixed_args()
    if unknown := [name for name in args.measurements if name not in MEASUREMENTS]:
        parser.error(f"unknown measurement: {', '.join(unknown)}")
    return args


def device_mib() -> int:
    """Memory in use on all GPUs. Figures per process are missing in containers and under Vulkan."""
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(int, subprocess.check_output(query, text=True).split()))


def start(stack: ExitStack, command: str, args: argparse.Namespace) -> tuple[Server, list[int]]:
    """Starts and warms up a server. Also returns the device memory it took by its start and by its first prompt."""
    used = device_mib if args.device_memory else lambda: 0
    before = used()
    model = shlex.quote(str(args.model))
    server = stack.enter_context(Server(f"{command} -m {model} -c {DEFAULT_CONTEXT} {args.flags}"))
    started = used()
    stream(server, Script(server, "warm-up").fresh(args.cold_tokens))
    return server, [started - before, used() - before]


def compare(args: argparse.Namespace) -> None:
    with ExitStack() as stack:
        server, our_device = start(stack, args.server, args)
        peer, their_device = start(stack, args.peer, args)
        print(f"| {args.model.name} | {HEADER}", flush=True)
        if args.device_memory:
            moments = ("at start", "after the first prompt")
            for moment, ours, theirs in zip(moments, our_device, their_device, strict=True):
                print(Row(f"device memory {moment}", "MiB", [(ours, theirs)]), flush=True)
        pair = Lineup(server, peer)
        for name in dict.fromkeys(args.measurements or MEASUREMENTS):  # A second run would find its prompts cached.
            for row in MEASUREMENTS[name](pair, args):
                print(row, flush=True)
        peaks = server.peak_resident_bytes() / MIB, peer.peak_resident_bytes() / MIB
        print(Row("peak resident memory", "MiB", [peaks]))


if __name__ == "__main__":
    try:
        compare(parse_arguments())
    except (OSError, RuntimeError, subprocess.CalledProcessError) as error:
        sys.exit(f"speed: {error}")
