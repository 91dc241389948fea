"""What `scripts/bench` runs: fetches what is missing, starts the servers, plays each part and writes the results."""

import json
import os
import shlex
import subprocess
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from http.client import HTTPException
from pathlib import Path

from bench.arguments import DEFAULT_CONTEXT
from bench.chart import svg
from bench.options import OURS, PEER_FLAGS, SCENARIOS, STREAMS, parse_arguments
from bench.player import Requests, play, play_trace
from bench.report import markdown
from bench.results import Results
from bench.script import Script
from bench.streams import play_rounds
from bench.timing import Lineup, stream
from tools.replay.server import Refused, Server

ROOT = Path(__file__).resolve().parents[1]
WARM_UP_TOKENS = 64


def default_model() -> Path:
    model = ROOT / ".deps/random-Qwen3.5-0.8B.gguf"
    if not model.exists():
        unfinished = model.with_suffix(".part")
        make = ["tools.models.make_model", "--shape", "Qwen3.5-0.8B", "--type", "q4_k", "-o", str(unfinished)]
        subprocess.run([sys.executable, "-m", *make], cwd=ROOT, check=True)
        unfinished.rename(model)
    return model


def default_program() -> list[str]:
    subprocess.run(ROOT / "scripts/build", check=True)
    return [os.path.relpath(ROOT / "build/reprise")]


def default_peers() -> dict[str, list[str]]:
    program = ROOT / ".deps/debian/bin/llama-server"
    if not program.exists():
        subprocess.run(ROOT / "scripts/unpack-debian", check=True)
    return {program.name: [os.path.relpath(program), *PEER_FLAGS.split()]}


def commands(args: Namespace, model: Path) -> dict[str, str]:
    programs = {OURS: args.program or default_program(), **(dict(args.peer) or default_peers())}
    shared = ["-m", os.path.relpath(model), "-c", str(DEFAULT_CONTEXT), *args.flags]
    return {name: shlex.join([*program, *shared]) for name, program in programs.items()}


def start(stack: ExitStack, name: str, command: str) -> Server:
    try:
        return stack.enter_context(Server(command))
    except RuntimeError as error:
        raise RuntimeError(f"{name}: {error}") from None


def play_repeatedly(lineup: Lineup, name: str, args: Namespace) -> Requests:
    plays = (play(lineup, SCENARIOS[name], f"{name} {n}", args.scale, args.reply_tokens) for n in range(args.repeats))
    return [request for requests in plays for request in requests]


def write(results: Results, folder: Path) -> None:
    (folder / "results.json").write_text(json.dumps(asdict(results), indent=1), encoding="utf-8")
    (folder / "report.md").write_text(markdown(results), encoding="utf-8")
    (folder / "chart.svg").write_text(svg(results), encoding="utf-8")


def measure(lineup: Lineup, args: Namespace, results: Results, folder: Path) -> None:
    """Writes after each part, so that a run which is cut short leaves what it has."""
    lineup.run(partial(stream, body=Script(lineup.servers[0], "warm-up").fresh(WARM_UP_TOKENS)))
    if STREAMS in args.parts:
        print(f"playing {STREAMS}", file=sys.stderr)
        results.stream_rounds = play_rounds(lineup, args.streams_count, args.streams_tokens, args.streams_repeats)
        write(results, folder)
    plays: dict[str, Callable[[], Requests]] = {
        **{name: partial(play_repeatedly, lineup, name, args) for name in args.parts if name != STREAMS},
        **{name: partial(play_trace, lineup, records) for name, records in args.trace},
    }
    for name, play_it in plays.items():
        print(f"playing {name}", file=sys.stderr)
        try:
            results.scenarios[name] = play_it()
        except Refused as error:
            results.refusals[name] = f"{list(results.commands)[lineup.serving]} refused a request: {error}"
        write(results, folder)


def main() -> int:
    args = parse_arguments()
    folder = args.output or ROOT / "build/bench"
    folder.mkdir(parents=True, exist_ok=True)
    model = args.model or default_model()
    cores = len(os.sched_getaffinity(0))
    results = Results(model.name, cores, args.scale, commands(args, model), streams=args.streams_count)
    with ExitStack() as stack:
        measure(Lineup(*(start(stack, *each) for each in results.commands.items())), args, results, folder)
    print(markdown(results))
    print(f"report.md, chart.svg and results.json are in {folder}", file=sys.stderr)
    return int(bool(results.refusals))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, RuntimeError, HTTPException, subprocess.CalledProcessError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit("bench: interrupted")
