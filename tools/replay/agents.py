"""Replay the recorded requests of coding agents, and compare the tokens that a server computes with their new text.

Each trace gets a fresh server. Requests are sent in order and unstreamed, and ask for two tokens.

    python -m tools.replay.agents --server 'build/reprise -m M.gguf -c 131072' --pause 1
"""

import argparse
import json
import shlex
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from tools.replay.floor import STALL, History
from tools.replay.readings import computed_and_cached, idle_tokens, last_cause, reading_flags, take_prompt
from tools.replay.server import Json, Refused, Server
from tools.replay.trace import TRACES, read_trace, short_body

REPLY_TOKENS = 2
SUMMARY = ["requests", "computed", "idle", "floor", "new", "stalls", "worst", "/ floor", "+ idle", "/ new", "+ idle"]


@dataclass(frozen=True)
class Row:
    """One request, in tokens."""

    request: int  # Its index in the trace.
    prompt: int
    computed: int
    idle: int  # Prefilled after its reply, before the next request.
    new: int
    floor: int
    cause: str | None  # See `last_cause`.

    @property
    def excess(self) -> int:
        return self.computed - self.new

    @property
    def stalled(self) -> bool:
        return self.excess > STALL


def replay(server: Server, records: list[Json], prompt_log: Path, pause: Callable[[Server], object]) -> list[Row]:
    """Calls `pause` after each reply. The server must run with `reading_flags(prompt_log)`, and that folder be empty.

    Raises Refused if a request is.
    """
    readings = []
    idle_before = idle_tokens(server)
    for request, record in enumerate(records):
        try:
            usage = server.post(record["path"], short_body(record, REPLY_TOKENS), record["headers"])["usage"]
        except Refused as error:
            raise Refused(f"request {request}: {error}") from None
        pause(server)
        idle_after = idle_tokens(server)
        readings.append((usage, idle_after - idle_before, take_prompt(prompt_log), last_cause(server)))
        idle_before = idle_after

    history, rows = History(), []  # Counting comes last, or it would lengthen the pauses.
    for request, (usage, idle, text, cause) in enumerate(readings):
        computed, cached = computed_and_cached(usage)
        prompt = server.tokenize(text)
        new, floor = history.new_text(prompt), history.floor(prompt, computed + cached)
        rows.append(Row(request, computed + cached, computed, idle, new, floor, cause))
        history.add(prompt)
    return rows


def replay_on_fresh_server(command: str, records: list[Json], pause_s: float = 0) -> list[Row]:
    with (
        tempfile.TemporaryDirectory(prefix="prompts-") as folder,
        Server(f"{command} {shlex.join(reading_flags(Path(folder)))}") as server,
    ):
        return replay(server, records, Path(folder), lambda _: time.sleep(pause_s))


def line(name: str, *cells: object) -> str:
    return f"{name:15}" + "".join(f"{cell:>9}" for cell in cells)


def summary_line(name: str, rows: list[Row]) -> str:
    computed, idle = sum(row.computed for row in rows), sum(row.idle for row in rows)
    floor, new = sum(row.floor for row in rows), sum(row.new for row in rows)
    stalls, worst = sum(row.stalled for row in rows), max(row.excess for row in rows)
    ratios = [f"{tokens / due:.3f}" for due in (floor, new) for tokens in (computed, computed + idle)]
    return line(name, len(rows), computed, idle, floor, new, stalls, worst, *ratios)


def print_requests(name: str, rows: list[Row]) -> None:
    print(line(name, "prompt", "computed", "idle", "floor", "new", "") + "  cause")
    for row in rows:
        figures = row.prompt, row.computed, row.idle, row.floor, row.new, "stall" if row.stalled else ""
        print(f"{line(str(row.request), *figures)}  {row.cause or ''}")
    print(flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("traces", nargs="*", type=Path, help="files, or names of kept traces; default: all of those")
    parser.add_argument("--server", required=True, help="command line, without --host and --port")
    parser.add_argument("--pause", type=float, default=0, help="idle seconds after each reply")
    parser.add_argument("--requests", action="store_true", help="also print a row for each request")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save those rows, by the trace's name")
    args = parser.parse_args()
    kept = {file.name.removesuffix(".jsonl.xz"): file for file in sorted(TRACES.glob("*.jsonl.xz"))}
    files = [kept.get(str(trace), trace) for trace in args.traces] or list(kept.values())
    try:
        args.traces = {file.name.partition(".")[0]: read_trace(file) for file in files}
    except (OSError, ValueError) as error:
        parser.error(str(error))
    if len(args.traces) < len(files):
        parser.error("two traces have the same name")
    return args


def main() -> int:
    args = parse_arguments()
    played: dict[str, list[Row]] = {}
    for name, records in args.traces.items():
        try:
            played[name] = replay_on_fresh_server(args.server, records, args.pause)
        except Refused as error:
            print(f"{name} is left out: {error}", file=sys.stderr)
            continue
        if args.requests:
            print_requests(name, played[name])
    if played:
        print(line("trace", *SUMMARY))
        for name, rows in played.items():
            print(summary_line(name, rows))
        print(summary_line("all", [row for rows in played.values() for row in rows]))
    if args.json:
        saved = {name: list(map(asdict, rows)) for name, rows in played.items()}
        args.json.write_text(json.dumps(saved, indent=1), encoding="utf-8")
    return int(len(played) < len(args.traces))


if __name__ == "__main__":
    sys.exit(main())
