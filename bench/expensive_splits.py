"""Check that where splitting a batch is expensive, the server saves time rather than tokens.

    python -m tools.models.lean_model --arch qwen35 -o lean.gguf
    python -m bench.expensive_splits --model lean.gguf

The server plays the replay scenarios with its costs pinned to those of a large model with experts on the CPU. Its log
says what it did, and that is priced beside two fixed policies with unlimited memory. Exits with 1 if either is faster.
"""

import argparse
import math
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tools.replay.client import Client
from tools.replay.floor import shared_length
from tools.replay.readings import SIZE, in_bytes
from tools.replay.scenarios import SCENARIOS
from tools.replay.server import Server

TOKENS_PER_S = 1200
SPLIT_S = 1.0
CHECKPOINT_S = 0.025
MICRO_BATCH = 4096
INTERVAL = 512

DEFAULT_SERVER = "build/reprise"
NAMES = tuple(name for name in SCENARIOS if name != "restart")
CHECKPOINT_LINE = re.compile(f"({SIZE}) a checkpoint")
REQUEST_LINE = re.compile(
    r"request \d+: prompt \d+, reused \d+, computed (\d+), generated \d+, calls (\d+), checkpoints (\d+),"
)

# Where a policy takes checkpoints while it reads from one position to another, both ends left out.
Policy = Callable[[int, int], range]


class Times(NamedTuple):
    """Simulated seconds, first requests included."""

    server: float
    every_512: float
    batch_ends: float

    @property
    def server_is_no_worse(self) -> bool:
        return self.server <= min(self.every_512, self.batch_ends)


def seconds(computed: int, calls: int, checkpoints: int) -> float:
    splits = max(0, calls - math.ceil(computed / MICRO_BATCH))
    return computed / TOKENS_PER_S + splits * SPLIT_S + checkpoints * CHECKPOINT_S


def every_512(start: int, end: int) -> range:
    return range((start // INTERVAL + 1) * INTERVAL, end, INTERVAL)


def batch_ends(start: int, end: int) -> range:
    return range(start + MICRO_BATCH, end, MICRO_BATCH)


def simulate(policy: Policy, prompts: Iterable[list[int]]) -> float:
    """Seconds for a server that follows the policy, keeps each prompt's last state for free and forgets nothing."""
    kept: list[tuple[list[int], list[int]]] = []  # A prompt, and the positions in it that have a state.
    total = 0.0
    for prompt in prompts:
        start = 0
        for earlier, positions in kept:
            usable = min(shared_length(prompt, earlier), len(prompt) - 1)  # The logits need one token.
            start = max([start, *(position for position in positions if position <= usable)])
        cuts = policy(start, len(prompt))
        total += seconds(len(prompt) - start, calls=len(cuts) + 1, checkpoints=len(cuts))
        kept.append((prompt, [*cuts, len(prompt)]))
    return total


def pinned_command(server: str, model: Path) -> str:
    """The cost of a copy is pinned per MiB, so a first start finds out how large a checkpoint is."""
    command = f"{server} -m {shlex.quote(str(model))} -c 32768 -b {MICRO_BATCH} -ub {MICRO_BATCH}"
    with Server(command) as probe:
        size = CHECKPOINT_LINE.search(probe.log_text())
    if size is None:
        raise RuntimeError(f"the start-up log gives no checkpoint size: is {model} a hybrid model?")
    copy_ms = 1000 * CHECKPOINT_S / (in_bytes(size[1]) / (1 << 20))
    pins = f"--pin-split-ms {1000 * SPLIT_S:g} --pin-token-ms {1000 / TOKENS_PER_S:.4f} --pin-copy-ms {copy_ms:.4f}"
    return f"{command} {pins}"


def play(model: Path, server: str, names: Iterable[str], scale: float, seed: int) -> Iterator[tuple[str, Times]]:
    """Plays each scenario on a fresh server."""
    command = pinned_command(server, model)
    for name in names:
        with Server(command) as running:
            client = Client(running, scale, seed)
            SCENARIOS[name](client)
            logged = [tuple(map(int, counts)) for counts in REQUEST_LINE.findall(running.log_text())]
        if [counts[0] for counts in logged] != [exchange.computed for exchange in client.exchanges]:
            raise RuntimeError(f"{name}: the log's request lines do not match the replies' computed tokens")
        prompts = [exchange.prompt for exchange in client.exchanges]
        ours = sum(seconds(*counts) for counts in logged)
        yield name, Times(ours, simulate(every_512, prompts), simulate(batch_ends, prompts))


def add_up(rows: Iterable[Times]) -> Times:
    return Times(*map(sum, zip(*rows, strict=True)))


def totals(model: Path, server: str = DEFAULT_SERVER, scale: float = 1, seed: int = 1) -> Times:
    """The times of all scenarios together."""
    return add_up(times for _, times in play(model, server, NAMES, scale, seed))


def print_row(name: str, times: Times) -> None:
    print(f"| {name} | " + " | ".join(f"{value:.2f}" for value in times) + " |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenarios", nargs="*", help=f"default: all of {', '.join(NAMES)}")
    parser.add_argument("--model", type=Path, required=True, help="a lean qwen35 model")
    parser.add_argument("--server", default=DEFAULT_SERVER, help="command (default: %(default)s)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every length")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    if unknown := [name for name in args.scenarios if name not in NAMES]:
        parser.error(f"unknown scenario: {', '.join(unknown)}")

    print("| simulated seconds | server | every 512 tokens | micro-batch ends |\n|---|--:|--:|--:|", flush=True)
    rows = []
    for name, times in play(args.model, args.server, args.scenarios or NAMES, args.scale, args.seed):
        print_row(name, times)
        rows.append(times)
    total = add_up(rows)
    print_row("**all**", total)
    return int(not total.server_is_no_worse)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, RuntimeError) as error:
        sys.exit(f"expensive_splits: {error}")
