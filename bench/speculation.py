"""Measure speculative decoding beside llama-server's settings, and print Markdown tables.

    python -m tools.models.inflate tools/models/pico.gguf pico-500m.gguf
    python -m bench.speculation --model pico-500m.gguf

All servers stay up and take turns on identical requests, in an order that changes with each round. The server under
test gets no flag about drafts. A ratio is the median over rounds of its speed over the other's. The mix has as many
tokens of each workload. The requests are in pico's phrases; sampling that is hotter makes drafts fail more often.
"""

import argparse
import random
import shlex
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from bench.arguments import positive
from bench.comparison import HEADER, Row
from bench.measurements import cold
from bench.script import Script
from bench.timing import Lineup, Reply, stream, wait_until_idle
from tools.replay.server import Json, Server

OURS = "reprise"
PLAIN = "reprise --spec-type none"
PEER_SETTINGS = (
    "none",
    "draft-mtp",
    "draft-mtp --spec-draft-n-max 1",
    "ngram-simple",
    "ngram-map-k",
    "ngram-mod",
    "draft-mtp,ngram-mod",
)
SUBJECTS = ("a fox", "a sailor", "a painter", "a cat", "a king", "a farmer", "a dog", "a child")
UNTRIMMED: Json = {"min_p": 0, "top_p": 1}
SAMPLING: dict[str, Json] = {
    "high": {"temperature": 0},
    "middle": {"temperature": 2, **UNTRIMMED},
    "low": {"temperature": 3, **UNTRIMMED},
    "copy": {"temperature": 0},
}

Results = dict[str, dict[str, list[Reply]]]  # By server and workload, one reply for each round.


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--model", type=Path, required=True)
    add("--server", default="build/reprise", help="command (default: %(default)s)")
    add("--peer", default=".deps/debian/bin/llama-server", help="command (default: %(default)s)")
    add("--flags", default="-c 8192", help="for all servers (default: %(default)s)")
    add("--settings", nargs="*", default=PEER_SETTINGS, help="what follows the peer's --spec-type")
    add("--workloads", nargs="+", default=list(SAMPLING), choices=SAMPLING)
    add("--tokens", type=positive, default=128, help="length of a reply (default: %(default)s)")
    add("--rounds", type=positive, default=8, help="(default: %(default)s)")
    add("--cold-tokens", type=positive, default=512, help="length of a cold prompt (default: %(default)s)")
    add("--cold-repeats", type=positive, default=12, help="(default: %(default)s)")
    return parser.parse_args()


def request(workload: str, number: int, tokens: int, writer: Server) -> Json:
    def asking(text: str) -> Json:
        return {
            "messages": [{"role": "user", "content": text}],
            "chat_template_kwargs": {"enable_thinking": False},
            "max_tokens": tokens,
            "seed": len(SAMPLING) * number + list(SAMPLING).index(workload),
        }

    body = asking(f"Write a story about {SUBJECTS[number % len(SUBJECTS)]}")
    if workload == "copy":
        longer = {**body, "temperature": 1, "max_tokens": tokens * 5 // 4}  # The reply must not outlast it.
        story = writer.post("/v1/chat/completions", longer)["choices"][0]["message"]["content"]
        body = asking(f"Repeat this: {story}")
    return {**body, **SAMPLING[workload]}


def play(servers: dict[str, Server], args: argparse.Namespace) -> Results:
    results: Results = {name: {workload: [] for workload in args.workloads} for name in servers}
    order, shuffler = list(servers), random.Random(0)
    for number in range(args.rounds):
        for workload in args.workloads:
            body = request(workload, number, args.tokens, servers[PLAIN])
            shuffler.shuffle(order)
            for name in order:
                results[name][workload].append(stream(servers[name], body))
                wait_until_idle(servers[name])
        print(f"round {number + 1} of {args.rounds}", file=sys.stderr, flush=True)
    return results


def speeds(replies: dict[str, list[Reply]], seconds_a_token: Callable[[Reply], float]) -> dict[str, list[float]]:
    times = {workload: list(map(seconds_a_token, rounds)) for workload, rounds in replies.items()}
    times["mix"] = [sum(each) / len(each) for each in zip(*times.values(), strict=True)]
    return {workload: [1 / seconds for seconds in rounds] for workload, rounds in times.items()}


def print_speeds(title: str, results: Results, seconds_a_token: Callable[[Reply], float]) -> None:
    ours = speeds(results[OURS], seconds_a_token)
    print(f"\n| {title} | {' | '.join(ours)} |\n|---|{'--:|' * len(ours)}")
    for name, replies in results.items():
        cells = []
        for workload, theirs in speeds(replies, seconds_a_token).items():
            ratio = median(a / b for a, b in zip(ours[workload], theirs, strict=True))
            cells.append(f"{median(theirs):.1f}" + ("" if name == OURS else f" ({ratio:.2f})"))
        print(f"| {name} | {' | '.join(cells)} |")


def print_acceptance(results: Results) -> None:
    print(f"\n| accepted of drafted | {' | '.join(results[OURS])} |\n|---|{'--:|' * len(results[OURS])}")
    for name, replies in results.items():
        cells = (f"{sum(r.accepted for r in each)}/{sum(r.drafted for r in each)}" for each in replies.values())
        print(f"| {name} | {' | '.join(cells)} |")


def compare(args: argparse.Namespace) -> None:
    commands = {OURS: args.server, PLAIN: f"{args.server} --spec-type none"}
    commands |= {setting: f"{args.peer} --spec-type {setting}" for setting in args.settings}
    with ExitStack() as stack:
        servers = {}
        for name, command in commands.items():
            server = stack.enter_context(Server(f"{command} -m {shlex.quote(str(args.model))} {args.flags}"))
            stream(server, Script(server, "warm-up").fresh(64, max_tokens=32))
            servers[name] = server
        results = play(servers, args)
        print_speeds("decoding, tokens/s", results, lambda r: (r.last_token - r.first_token) / (r.generated - 1))
        print_speeds("whole turn, tokens/s", results, lambda r: (r.last_token - r.sent) / r.generated)
        print_acceptance(results)
        rows: list[Row] = list(cold(Lineup(servers[OURS], servers[PLAIN]), args))
        print(f"\n| beside {PLAIN} | {HEADER}", *rows, sep="\n")


if __name__ == "__main__":
    try:
        compare(parse_arguments())
    except (OSError, RuntimeError) as error:
        sys.exit(f"speculation: {error}")
