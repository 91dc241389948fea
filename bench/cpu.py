"""Compare servers on the CPU, in turns, and print a Markdown table. `kernel_speed` times single operations.

    python -m bench.cpu A.gguf B.gguf --peer 'ik_llama.cpp=PATH/llama-server --jinja -rtr'
    python -m bench.cpu A.gguf --depths 4096 16384

The first times a cold prefill and a decode beside llama-server and any other peers, and holds decode against the
memory's bandwidth. The second compares a q8_0 KV cache with an f16 one, deep in a conversation. Figures are medians by
the client's clock. Brackets give the first column's speed over that column's, as the median over rounds.
"""

import argparse
import re
import shlex
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

import gguf

from bench.arguments import positive
from bench.measurements import decode_rate
from bench.script import SHORT_PROMPT, Script
from bench.timing import Lineup, stream
from tools.replay.server import Json, Server

PROMPT, REPLY, TURN = 512, 32, 256
DECODES_IN_ROUND = 3  # They are short, and feel the machine's drift most.


def weight_bytes_for_token(model: Path) -> float:
    """What decoding one token must read: all weights but the experts that it does not use and the embeddings."""
    reader = gguf.GGUFReader(model)
    sizes = {tensor.name: float(tensor.n_bytes) for tensor in reader.tensors}
    if "output.weight" in sizes:
        del sizes["token_embd.weight"]
    counts = {name.rpartition(".")[2]: field.contents() for name, field in reader.fields.items() if "expert" in name}
    used = counts.get("expert_used_count", 1) / counts.get("expert_count", 1)
    return float(sum(size * (used if "_exps" in name else 1) for name, size in sizes.items()))


def bandwidth(args: argparse.Namespace) -> float:
    """Bytes a second that all cores read from memory just now."""
    line = subprocess.run([args.kernel_speed, "roofline"], capture_output=True, text=True, check=True).stdout
    return 1e9 * float(re.findall(r"([\d.]+) GB", line)[0])


def prefill_rate(server: Server, body: Json) -> float:
    reply = stream(server, body)
    return reply.computed / reply.wait_s


def print_heading(names: Sequence[str]) -> None:
    print(f"| tokens a second | {' | '.join(names)} |\n|---|" + "--:|" * len(names), flush=True)


def print_row(label: str, rounds: list[list[float]]) -> None:
    cells = [f"{median(column):.1f}" for column in zip(*rounds, strict=True)]
    for i in range(1, len(cells)):
        cells[i] += f" ({median(each[0] / each[i] for each in rounds):.2f})"
    print(f"| {label} | {' | '.join(cells)} |", flush=True)


def start(stack: ExitStack, commands: Sequence[str], model: Path, context: int) -> Lineup:
    flags = f"-m {shlex.quote(str(model))} -c {context} -np 1"
    return Lineup(*(stack.enter_context(Server(f"{command} {flags}")) for command in commands))


def compare_servers(args: argparse.Namespace, model: Path, commands: Sequence[str]) -> None:
    weights = weight_bytes_for_token(model)
    prefills, decodes = [], []
    with ExitStack() as stack:
        lineup = start(stack, commands, model, 4096)
        script = Script(lineup.servers[0], "cpu")
        lineup.run(partial(stream, body=script.fresh(PROMPT // 2)))  # This maps the weights' pages.
        for _ in range(args.rounds):
            prefills.append(lineup.run(partial(prefill_rate, body=script.fresh(PROMPT, max_tokens=1))))
            for _ in range(DECODES_IN_ROUND):
                rates = lineup.run(partial(decode_rate, body=script.fresh(SHORT_PROMPT, REPLY)))
                decodes.append([*rates, bandwidth(args) / weights])
    print_row(f"{model.stem}, prefill", prefills)
    print_row(f"{model.stem}, decode", decodes)


def compare_caches(args: argparse.Namespace, model: Path, commands: Sequence[str]) -> None:
    with ExitStack() as stack:
        lineup = start(stack, commands, model, max(args.depths) + 2 * (args.rounds + 1) * TURN)
        script = Script(lineup.servers[0], "caches")
        messages: list[Json] = []

        def turn(tokens: int) -> Json:
            if messages:
                messages.append(script.say("assistant", 1))
            messages.append(script.say("user", tokens))
            return {"messages": messages, "max_tokens": REPLY}

        def rates(server: Server, body: Json) -> tuple[float, float]:
            reply = stream(server, body)
            return reply.computed / reply.wait_s, (reply.generated - 1) / (reply.last_token - reply.first_token)

        for depth in sorted(args.depths):
            known = len(lineup.servers[0].prompt_tokens({"messages": messages})) if messages else 0
            # The timed turns lie around the depth.
            lineup.run(partial(stream, body=turn(max(1, depth - known - args.rounds * TURN // 2))))
            rounds = [lineup.run(partial(rates, body=turn(TURN))) for _ in range(args.rounds)]
            for i, part in enumerate(("prefill", "decode")):
                print_row(f"{model.stem} at {depth:,}, {part}", [[pair[i] for pair in each] for each in rounds])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("models", type=Path, nargs="+")
    add("--server", default="build/reprise --spec-type none", help="(default: %(default)s)")
    add("--llama-server", default=".deps/debian/bin/llama-server", help="'' leaves it out (default: %(default)s)")
    add("--peer", action="append", default=[], metavar="NAME=COMMAND", help="another server")
    add("--kernel-speed", default="build/tests/kernel_speed", help="measures the bandwidth (default: %(default)s)")
    add("--depths", type=positive, nargs="+", help="tokens in the conversation")
    add("--rounds", type=positive, default=5, help="(default: %(default)s)")
    args = parser.parse_args()
    servers = {"reprise": args.server, "llama-server": args.llama_server}
    servers |= {name: command for name, _, command in (peer.partition("=") for peer in args.peer)}
    servers = {name: command for name, command in servers.items() if command}
    if args.depths:
        servers = {f"{name}, q8_0": f"{command} -ctk q8_0 -ctv q8_0" for name, command in servers.items()}
        servers |= {"reprise, f16": args.server}
    print_heading([*servers] if args.depths else [*servers, "all of the bandwidth"])
    for model in args.models:
        (compare_caches if args.depths else compare_servers)(args, model, list(servers.values()))


if __name__ == "__main__":
    main()
