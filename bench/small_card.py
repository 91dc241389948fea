"""On a real GPU that is held to 16 GB, compare a tuned start with llama-server's hand-picked flags.

    python -m bench.small_card --experts 35B-A3B.gguf --dense 9B.gguf

It times prefill and decode on the model with experts, and an appended turn's first token on the dense one. Random
weights route unlike trained ones, so use real files where you can. Exits with 1 if prefill or decode falls short of
0.95 of llama-server's with its best flags, or the first token takes more than half its time.
"""

import argparse
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.link import DEBIAN
from bench.slow_link import TURN_PROMPT, TURN_REPLY, appended_turns, serve, speeds


def plan(args: argparse.Namespace, flags: list[object]) -> str:
    return subprocess.run([args.server, "plan", *map(str, flags)], capture_output=True, text=True).stdout


def hand_picked(args: argparse.Namespace, common: list[object]) -> dict[str, list[object]]:
    """Flags that fill the card in each of the ways that people recommend."""
    lines: list[list[object]] = []
    for size in args.micro_batches:
        sized = ["-ub", size, "-b", max(size, 2048), "--load-mode", "none"]
        moved = re.findall(r"experts of (\d+) in RAM", plan(args, [*common, *sized]))
        lines.append([*sized, "-ngl", 99, "--n-cpu-moe", moved[0] if moved else 0])
        taken = re.findall(r"memory +(?!RAM)\S+ has (\d+) MiB", plan(args, [*common, *sized, "--cpu-moe"]))
        lines.append([*sized, "-ngl", 99, "--cpu-moe", "--moe-cache-mib", args.card - args.margin - int(taken[0])])
    return {shlex.join(map(str, line)): line for line in lines}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--experts", type=Path, required=True)
    parser.add_argument("--dense", type=Path, required=True)
    parser.add_argument("--server", default="build/reprise", help="(default: %(default)s)")
    parser.add_argument("--peer", default=str(DEBIAN / "bin/llama-server"), help="llama-server")
    parser.add_argument("--card", type=int, default=16384, help="MiB (default: %(default)s)")
    parser.add_argument("--margin", type=int, default=1024, help="MiB of those to leave free (default: %(default)s)")
    parser.add_argument("--context", type=int, default=262144, help="(default: %(default)s)")
    parser.add_argument("--micro-batches", type=int, nargs="+", default=[512, 2048, 4096])
    parser.add_argument("--flags", type=shlex.split, default=[], help="for both servers, such as --flags='-t 6'")
    args = parser.parse_args()

    listed = subprocess.check_output([args.server, *args.flags, "--list-devices"], text=True)
    held_back = int(re.findall(r"(\d+) MiB free", listed)[0]) - args.card + args.margin
    common = ["-m", args.experts, "-c", args.context, "-np", 1, "-ctk", "q8_0", "-ctv", "q8_0", *args.flags]
    common += ["--fit-target", max(args.margin, held_back)]
    lines = {"all experts in RAM, -ub 4096": ["-ngl", 99, "--cpu-moe", "-ub", 4096, "-b", 4096]}
    theirs = {name: speeds(args.peer, [*common, *line]) for name, line in (lines | hand_picked(args, common)).items()}
    with tempfile.TemporaryDirectory() as folder:
        common += ["--cache-dir", folder]
        subprocess.run([args.server, "tune", *map(str, common)], check=True)
        ours = speeds(args.server, common)
    print("| llama-server with | prefill | decode | reprise's prefill over it | its decode |\n|---|--:|--:|--:|--:|")
    for name, (prefill, decode) in theirs.items():
        print(f"| {name} | {prefill:.0f} | {decode:.1f} | {ours[0] / prefill:.2f} | {ours[1] / decode:.2f} |")
    best = min(theirs.values(), key=lambda each: TURN_PROMPT / each[0] + TURN_REPLY / each[1])

    seconds = []
    for program in (args.server, args.peer):
        with serve(program, "-m", args.dense, "-c", 8192, *args.flags) as server:
            seconds.append(appended_turns(server, pause_s=1, turns=7)[0])
    print(f"first token: {seconds[0]:.3f} s, and {seconds[1]:.3f} s with llama-server")
    return int(min(ours[0] / best[0], ours[1] / best[1]) < 0.95 or seconds[0] > seconds[1] / 2)


if __name__ == "__main__":
    sys.exit(main())
