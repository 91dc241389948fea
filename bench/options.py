"""Replay agent sessions and other clients against reprise and llama-server, and write a table and a chart.

    scripts/bench -m model.gguf
    scripts/bench -m model.gguf --flags='-ngl 99' --scale 4 agent_session streams
    scripts/bench -m model.gguf --peer 'mine=/opt/llama.cpp/llama-server -cms 0'

Each part is compared with the peer that does best in it. All servers, three by default, are loaded at once, so the
model must fit that many times. docs/benchmarks.md has the method.
"""

import argparse
import math
import shlex
import shutil
from pathlib import Path

from bench.arguments import DEFAULT_CONTEXT, positive
from bench.script import SHORT_REPLY
from bench.session import agent_session
from bench.traces import read_trace
from tools.replay import scenarios
from tools.replay.server import Json

OURS = "reprise"
TUNED_FLAGS = "-cms 0 -ctxcp 128 -ub 1024"  # Of six settings, these wasted the fewest tokens on a hybrid model.
SCENARIOS: dict[str, scenarios.Scenario] = {"agent_session": agent_session, **scenarios.SCENARIOS}
STREAMS = "streams"
PARTS = [STREAMS, *SCENARIOS]


def model(text: str) -> Path:
    try:
        with Path(text).open("rb") as file:
            if file.read(4) == b"GGUF":
                return Path(text)
    except OSError as error:
        raise argparse.ArgumentTypeError(f"{text}: {error.strerror}") from None
    raise argparse.ArgumentTypeError(f"{text} is not a GGUF file")


def words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text}: {error}") from None


def command(text: str) -> list[str]:
    split = words(text)
    if not split or not shutil.which(split[0]):
        raise argparse.ArgumentTypeError(f"'{text}' does not begin with a program that can be run")
    return split


def peer(text: str) -> tuple[str, list[str]]:
    name, equals, rest = text.partition("=")
    if not name or not equals:
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=COMMAND")
    return name, command(rest)


def scale(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return float(text)


def trace(text: str) -> tuple[str, list[Json]]:
    try:
        return Path(text).name, read_trace(Path(text))
    except (OSError, ValueError) as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="SCENARIO", help=f"default, without --trace: all of {', '.join(PARTS)}")
    add("-m", "--model", type=model, metavar="FILE", help="default: random weights in the shape of Qwen3.5-0.8B")
    add(
        "-o",
        "--output",
        type=Path,
        metavar="FOLDER",
        help="for report.md, chart.svg, results.json (default: build/bench)",
    )
    add("--program", type=command, metavar="COMMAND", help="reprise, with flags for it alone (default: builds it)")
    peers = parser.add_mutually_exclusive_group()
    peers.add_argument(
        "--llama-server",
        type=command,
        metavar="COMMAND",
        help=f"runs twice: as it is, and with {TUNED_FLAGS} (default: Debian's)",
    )
    peers.add_argument(
        "--peer",
        type=peer,
        action="append",
        default=[],
        metavar="NAME=COMMAND",
        help="a server to run instead of those two; may be repeated",
    )
    add("--flags", type=words, default=[], help=f"for all servers, after -c {DEFAULT_CONTEXT}: --flags='-t 8'")
    add(
        "--trace",
        type=trace,
        action="append",
        default=[],
        metavar="FILE",
        help="a recorded session: JSON lines with path, headers and body, plain or .xz; may be repeated",
    )
    add("--scale", type=scale, default=1, help="multiplies the scenarios' lengths (default: %(default)s)")
    for flag, default, meaning in (
        ("--repeats", 1, "plays of each scenario"),
        ("--reply-tokens", SHORT_REPLY, "length of a reply in a scenario"),
        ("--streams-count", 4, "concurrent replies"),
        ("--streams-tokens", 32, "length of each"),
        ("--streams-repeats", 12, "rounds of concurrent replies"),
    ):
        add(flag, type=positive, default=default, metavar="N", help=f"{meaning} (default: %(default)s)")
    args = parser.parse_intermixed_args()

    if unknown := [name for name in args.parts if name not in PARTS]:
        parser.error(f"unknown scenario: {', '.join(unknown)}; choose from {', '.join(PARTS)}")
    if not args.parts and not args.trace:
        args.parts = PARTS
    for kind, names in (
        ("server", [OURS, *(name for name, _ in args.peer)]),
        ("scenario or trace", [*args.parts, *(name for name, _ in args.trace)]),
    ):
        if twice := [name for name in names if names.count(name) > 1]:
            parser.error(f"more than one {kind} is named {twice[0]}")
    return args
