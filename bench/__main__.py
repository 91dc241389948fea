"""What `scripts/bench` runs: fetches what is missing, starts the servers, plays each part and writes the results."""

import json
import os
import shlex
import signal
import subprocess
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from http.client import HTTPException
from pathlib import Path
from typing import TypeVar

from bench.arguments import DEFAULT_CONTEXT
from bench.chart import svg
from bench.options import OURS, SCENARIOS, STREAMS, TUNED_FLAGS, parse_arguments
from bench.player import Requests, play, play_trace
from bench.report import markdown
from bench.results import Results
from bench.script import SHORT_PROMPT, Script
from bench.streams import play_rounds
from bench.timing import Lineup, stream
from tools.replay.server import Refused, Server

ROOT = Path(__file__).resolve().parents[1]
T = TypeVar("T")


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


def default_llama_server() -> list[str]:
    program = ROOT / ".deps/debian/bin/llama-server"
    if not program.exists():
        subprocess.run(ROOT / "scripts/unpack-debian", check=True)
    return [os.path.relpath(program)]


def default_peers(llama_server: list[str]) -> dict[str, list[str]]:
    return {"llama-server": llama_server, "llama-server tuned": [*llama_server, *TUNED_FLAGS.split()]}


def commands(args: Namespace, model: Path) -> dict[str, str]:
    ours = args.program or default_program()
    peers = dict(args.peer) or default_peers(args.llama_server or default_llama_server())
    shared = ["-m", os.path.relpath(model), "-c", str(DEFAULT_CONTEXT), *args.flags]
    return {name: shlex.join([*program, *shared]) for name, program in {OURS: ours, **peers}.items()}


def start(stack: ExitStack, name: str, command: str) -> Server:
    try:
        return stack.enter_context(Server(command))
    except RuntimeError as error:
        raise RuntimeError(f"{name}: {error}") from None


def on_fresh_servers(results: Results, work: Callable[[Lineup], T]) -> T:
    """What an earlier part has left behind must neither fill the memory nor help or hinder this one."""
    with ExitStack() as stack:
        lineup = Lineup(*(start(stack, name, command) for name, command in results.commands.items()))
        try:
            lineup.run(partial(stream, body=Script(lineup.servers[0], "warm-up").fresh(SHORT_PROMPT)))
            return work(lineup)
        except Refused as error:
            raise Refused(f"{results.name(lineup.serving)} refused a request: {error}") from None
        except (OSError, HTTPException) as error:
            log = lineup.servers[lineup.serving].log_text()[-1500:]
            raise RuntimeError(f"{results.name(lineup.serving)} stopped answering: {error}\n{log}") from None


def write(results: Results, folder: Path) -> None:
    (folder / "results.json").write_text(json.dumps(asdict(results), indent=1), encoding="utf-8")
    (folder / "report.md").write_text(markdown(results), encoding="utf-8")
    (folder / "chart.svg").write_text(svg(results), encoding="utf-8")


def measure(args: Namespace, results: Results, folder: Path) -> None:
    """Writes after each part, so that a run which is cut short leaves what it has."""
    if STREAMS in args.parts:
        print(f"playing {STREAMS}", file=sys.stderr)
        rounds = partial(play_rounds, streams=results.streams, tokens=args.streams_tokens, rounds=args.streams_repeats)
        results.stream_rounds = on_fresh_servers(results, rounds)
        write(results, folder)
    play_scenario = partial(play, scale=args.scale, reply_tokens=args.reply_tokens)
    plays: dict[str, Callable[[Lineup], Requests]] = {
        **{name: partial(play_scenario, scenario=SCENARIOS[name], name=name) for name in args.parts if name != STREAMS},
        **{name: partial(play_trace, records=records) for name, records in args.trace},
    }
    for name, work in plays.items():
        print(f"playing {name}", file=sys.stderr)
        try:
            results.scenarios[name] = [each for _ in range(args.repeats) for each in on_fresh_servers(results, work)]
        except Refused as error:
            results.refusals[name] = str(error)
        write(results, folder)


def main() -> int:
    args = parse_arguments()
    folder = args.output or ROOT / "build/bench"
    folder.mkdir(parents=True, exist_ok=True)
    model = args.model or default_model()
    cores = len(os.sched_getaffinity(0))
    results = Results(model.name, cores, args.scale, commands(args, model), streams=args.streams_count)
    measure(args, results, folder)
    print(markdown(results))
    print(f"report.md, chart.svg and results.json are in {folder}", file=sys.stderr)
    return int(bool(results.refusals))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Or the servers would be left running.
    try:
        sys.exit(main())
    except (OSError, RuntimeError, subprocess.CalledProcessError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit("bench: interrupted")
