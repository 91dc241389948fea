"""Time a stand-in for a GPU: an RPC device behind a link of a given speed (bench/link.py).

    python -m bench.slow_link first-token   # an appended turn's first token, beside llama-server
    python -m bench.slow_link tune          # `reprise tune` against a sweep of flags, on a fast link and a slow one
    python -m bench.slow_link stages        # a long context that lends its memory, against a short one

The last two give the host only SSE code, so that the device is several times faster, as a GPU is.
Exits with 1 if a target is missed.
"""

import argparse
import contextlib
import os
import random
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench.cache_load import WORDS
from bench.link import DEBIAN, Direction, Link, device_behind
from tools.replay.server import Server

MB = 1e6
TURN_PROMPT, TURN_REPLY = 2048, 256  # The turn that `reprise tune` goes by.
FIRST_TOKEN_LINKS = {"1 Gbit/s, 0.3 ms": (125 * MB, 0.0003), "100 Mbit/s, 1 ms": (12.5 * MB, 0.001)}
TUNE_LINKS = {"loopback": (2000 * MB, 0), "200 Mbit/s, 1 ms": (25 * MB, 0.001)}
TUNE_LAYERS = 4
TUNE_CARDS = {"small-dense": 14, "small-moe": 56}  # In MiB.


def make_model(folder: Path, *options: str) -> Path:
    path = folder / "model.gguf"
    command = [sys.executable, "-m", "tools.models.make_model", "--type", "q4_k", *options, "-o", str(path)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return path


def serve(*words: object) -> Server:
    return Server(shlex.join(map(str, words)))


def appended_turns(server: Server, pause_s: float, turns: int, link: Link | None = None) -> tuple[float, float]:
    """The medians of the seconds to the first token, and of the bytes that the link brings to the host meanwhile."""
    to_host = link.to_host if link else Direction(1, 0)
    rng = random.Random(1)
    messages = [{"role": "system", "content": " ".join(rng.choices(WORDS, k=500))}]
    seconds, carried = [], []
    for _ in range(turns + 1):
        messages.append({"role": "user", "content": " ".join(rng.choices(WORDS, k=20))})
        body = {"messages": messages, "max_tokens": 1, "chat_template_kwargs": {"enable_thinking": False}}
        began, before = time.monotonic(), to_host.carried
        reply = server.post("/v1/chat/completions", body)
        seconds.append(time.monotonic() - began)
        carried.append(to_host.carried - before)
        messages.append({"role": "assistant", "content": reply["choices"][0]["message"]["content"]})
        time.sleep(pause_s)
    return statistics.median(seconds[1:]), statistics.median(carried[1:])


def first_token(args: argparse.Namespace, folder: Path) -> bool:
    model = make_model(folder, "--shape", "Qwen3.5-0.8B", "--layers", "8")
    print("| link | pause s | reprise s | MB to the host | llama-server s | MB to the host | ratio |")
    print("|---|" + "--:|" * 6)
    ratios = []
    for name, (rate, round_trip_s) in FIRST_TOKEN_LINKS.items():
        results = {}
        for program in (args.server, args.peer):
            with device_behind(rate, round_trip_s) as link:
                link.to_device.rate = 2000 * MB  # Only for loading the weights.
                check = ["--self-check", "off"] if program == args.server else []
                with serve(program, "-m", model, "--rpc", link.address, "-t", 1, "-c", 8192, *check) as server:
                    link.to_device.rate = rate
                    for pause_s in args.pauses:
                        results[program, pause_s] = appended_turns(server, pause_s, args.turns, link)
        for pause_s in args.pauses:
            (ours, our_bytes), (theirs, their_bytes) = results[args.server, pause_s], results[args.peer, pause_s]
            ratios.append(ours / theirs)
            cells = (ours, our_bytes / MB, theirs, their_bytes / MB, ratios[-1])
            print(f"| {name} | {pause_s} | " + " | ".join(f"{cell:.2f}" for cell in cells) + " |", flush=True)
    return max(ratios[-len(args.pauses) :]) <= 0.5


@contextlib.contextmanager
def slow_host(folder: Path) -> Iterator[None]:
    for name in ("libggml-cpu-sse42.so", "libggml-rpc.so"):
        (folder / name).symlink_to(next(DEBIAN.glob(f"usr/lib/*/ggml/backends0/{name}")))
    os.environ["REPRISE_BACKEND_DIR"] = str(folder)
    try:
        yield
    finally:
        del os.environ["REPRISE_BACKEND_DIR"]


def card_flags(args: argparse.Namespace, folder: Path, link: Link, card_mib: int) -> list[object]:
    """The flags for the model on a device that has only that much memory."""
    listed = subprocess.check_output([args.server, "--rpc", link.address, "--list-devices"], text=True)
    free = int(re.findall(r"(\d+) MiB free", listed)[0])
    flags = ["-m", folder / "model.gguf", "--rpc", link.address, "--fit-target", free - card_mib, "-t", 1, "-np", 1]
    return [*flags, "--no-kernels", "--self-check", "off", "--no-warmup", "--spec-type", "none"]


def speeds(program: str, flags: list[object]) -> tuple[float, float]:
    """The tokens a second of prefill and of decode, each from the faster of two requests."""
    with serve(program, *flags) as server:
        timings = []
        for seed in range(2):
            prompt = " ".join(random.Random(seed).choices(WORDS, k=TURN_PROMPT))
            body = {"prompt": prompt, "n_predict": 64, "ignore_eos": True, "seed": seed, "cache_prompt": False}
            timings.append(server.post("/completion", body)["timings"])
    return max(each["prompt_per_second"] for each in timings), max(each["predicted_per_second"] for each in timings)


def turn_seconds(args: argparse.Namespace, flags: list[object]) -> float:
    prefill, decode = speeds(args.server, flags)
    return TURN_PROMPT / prefill + TURN_REPLY / decode


def largest_cache(args: argparse.Namespace, flags: list[object], card_mib: int) -> int:
    plan = subprocess.run([args.server, "plan", *map(str, flags), "--cpu-moe"], capture_output=True, text=True).stdout
    return card_mib - int(re.findall(r"RPC0 has (\d+) MiB:", plan)[0]) - 1


def other_placement(args: argparse.Namespace, flags: list[object]) -> list[object]:
    """The flags that fill the device otherwise than the default does. There are none if too little is left for that."""
    if args.shape == "small-moe":
        cache = largest_cache(args, flags, args.card)
        return ["--cpu-moe", "--moe-cache-mib", cache] if cache >= args.card / 8 else []
    for layers in range(1, TUNE_LAYERS + 1):
        line: list[object] = ["-ngl", 99, "--n-cpu-ffn", layers]
        if subprocess.run([args.server, "plan", *map(str, flags + line)], capture_output=True).returncode == 0:
            return line
    return []


def run_tune(args: argparse.Namespace, flags: list[object]) -> None:
    began = time.monotonic()
    subprocess.run([args.server, "tune", *map(str, flags)], check=True)
    print(f"`tune` took {time.monotonic() - began:.0f} s", flush=True)


def tune(args: argparse.Namespace, folder: Path) -> bool:
    make_model(folder, "--shape", args.shape, "--layers", str(TUNE_LAYERS))
    args.card = args.card or TUNE_CARDS[args.shape]
    ratios = []
    for name, (rate, round_trip_s) in TUNE_LINKS.items():
        with device_behind(rate, round_trip_s) as link:
            flags = [*card_flags(args, folder, link, args.card), "-c", 4096, "--device-checkpoints", 0]
            sweep = {}
            for size in (128, 256, 512, 1024):
                sized = [*flags, "-ub", size]
                sweep[f"-ub {size}"] = turn_seconds(args, sized)
                if other := other_placement(args, sized):
                    sweep[shlex.join(map(str, ["-ub", size, *other]))] = turn_seconds(args, [*sized, *other])
            flags += ["--cache-dir", folder / f"{rate}"]
            run_tune(args, flags)
            tuned = turn_seconds(args, flags)
        for line, seconds in {**sweep, "as tuned": tuned}.items():
            print(f"| {name} | {line} | {seconds:.2f} s |")
        ratios.append(tuned / min(sweep.values()))
        print(f"{name}: the tuned start takes {ratios[-1]:.3f} of the time of the sweep's best", flush=True)
    return max(ratios) <= 1.05


def stages(args: argparse.Namespace, folder: Path) -> bool:
    make_model(folder, "--shape", "small-moe")
    short, long, card_mib = ["-c", 32768], ["-c", 131072], 128
    with device_behind(*TUNE_LINKS["loopback"]) as link:
        flags = [*card_flags(args, folder, link, card_mib), "-ub", 64, "--device-checkpoints", 0]
        fixed = ["--cpu-moe", "--moe-cache-mib", largest_cache(args, [*flags, *long], card_mib)]
        results = {
            "short, by layers": speeds(args.server, [*flags, *short]),
            "long, by layers": speeds(args.server, [*flags, *long]),
        }
        results["long, with a fixed cache"] = speeds(args.server, [*flags, *long, *fixed])
        # The cache is put into the tuning by hand, since it loses on a device that uploads no weights for a prompt.
        flags += ["--cache-dir", folder]
        run_tune(args, [*flags, "-c", 64])
        next(folder.glob("v1/*.tuning")).write_text("caches-experts = 1\n")
        results["short, with a cache"] = speeds(args.server, [*flags, *short])
        results["long, with a cache that is lent to"] = speeds(args.server, [*flags, *long])
    print("| context and experts | prefill | decode |\n|---|--:|--:|")
    for name, (prefill, decode) in results.items():
        print(f"| {name} | {prefill:.0f} | {decode:.0f} |")
    return results["long, with a cache that is lent to"][1] >= 0.95 * results["short, with a cache"][1]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["first-token", "tune", "stages"])
    parser.add_argument("--server", default="build/reprise", help="(default: %(default)s)")
    parser.add_argument("--peer", default=str(DEBIAN / "bin/llama-server"), help="llama-server")
    parser.add_argument("--turns", type=int, default=7, help="(default: %(default)s)")
    parser.add_argument("--pauses", type=float, nargs="+", default=[0, 1, 3], help="seconds between turns")
    parser.add_argument("--card", type=int, help="the device's MiB, for `tune` (default: a little less than the model)")
    parser.add_argument("--shape", choices=list(TUNE_CARDS), default="small-dense", help="(default: %(default)s)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if args.part == "first-token":
            return int(not first_token(args, Path(name)))
        with slow_host(Path(name)):
            return int(not (tune if args.part == "tune" else stages)(args, Path(name)))


if __name__ == "__main__":
    sys.exit(main())
