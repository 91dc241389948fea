"""Simulate the cache on interleaved agent traces, with the sizes and costs of large models.

    python -m bench.simulation --traces FOLDER --qwen-template QWEN.jinja --gemma-template GEMMA.jinja

The real scheduler and cache run on a fake engine and disk (tests/simulation). The traces are played once each, all at
the same time, and then in many copies that share no token and begin one after another. Exits with 1 if more than 1.1
times the floor is computed, or no less time is lost than with LRU.
"""

import argparse
import json
import math
import random
import subprocess
import sys
from pathlib import Path

from bench.traces import CONTEXT, tokenize
from tools.replay.server import Json

GIB = 1 << 30
MOST_OVER_FLOOR = 1.1
REPLY_TOKENS = 64
# Most pauses are a tool's few seconds. A few are those of a user who comes back minutes later.
MEDIAN_PAUSE_S = 10
PAUSE_SPREAD = 1.5  # Of the logarithm.
LOSSES = ("recomputing", "saving", "loading", "waiting", "rebuilding")
COLUMNS = (
    "model | traces | state / budget | ranking | computed / floor | lost s | recomputing | saving | loading | disk | "
    "rebuilding | mean context | "
    "first token s | written GiB | peak RAM GiB | peak disk GiB"
)


def clients(traces: list[list[Json]], copies: int, arrival_s: float, seed: int) -> list[Json]:
    """Each plays one trace. A pause runs from the end of a reply; the first one from the start of the simulation."""
    rng = random.Random(seed)
    order = list(range(len(traces))) * copies
    rng.shuffle(order)
    start, result = 0.0, []
    for index, trace in enumerate(order):
        pauses = [rng.lognormvariate(math.log(MEDIAN_PAUSE_S), PAUSE_SPREAD) for _ in traces[trace]]
        pauses[0] += start
        start += arrival_s * rng.expovariate(1)
        result.append({"trace": trace, "variant": index if copies > 1 else 0, "pauses": pauses})
    return result


def simulate(program: Path, job: Json) -> Json:
    done = subprocess.run([program], input=json.dumps(job), capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(f"{program} failed: {done.stderr[-1500:]}")
    return dict(json.loads(done.stdout))


def lost_seconds(result: Json) -> float:
    return float(sum(result[name] for name in LOSSES))


def print_row(job: Json, result: Json) -> None:
    cells = [
        job["model"],
        len(job["clients"]),
        f"{result['state_bytes'] / (job['ram_bytes'] + job['disk_bytes']):.1f}",
        job["ranking"],
        f"{result['computed']:,} / {result['floor']:,} = {result['computed'] / result['floor']:.3f}",
        f"{lost_seconds(result):.1f}",
        *(f"{result[name]:.1f}" for name in LOSSES),
        f"{result['context']:,.0f}",
        f"{result['first_token']:.2f}",
        *(f"{result[name] / GIB:.1f}" for name in ("written_bytes", "peak_ram_bytes", "peak_disk_bytes")),
    ]
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def meets_targets(program: Path, job: Json) -> bool:
    results = []
    for ranking in ("worth", "lru"):
        ranked = {**job, "ranking": ranking}
        results.append(simulate(program, ranked))
        print_row(ranked, results[-1])
    ours, lru = results
    return ours["computed"] <= MOST_OVER_FLOOR * ours["floor"] and lost_seconds(ours) < lost_seconds(lru)


def load_traces(args: argparse.Namespace, arch: str, template: Path) -> list[list[Json]]:
    kept = args.keep / f"{arch}.json" if args.keep else None
    if kept and kept.exists():
        return list(json.loads(kept.read_text()))
    traces = tokenize(args.server, arch, template, sorted(args.traces.glob("*.jsonl.xz")))
    if kept:
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(traces))
    return traces


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--traces", type=Path, required=True, help="a folder of *.jsonl.xz")
    parser.add_argument("--qwen-template", type=Path, required=True)
    parser.add_argument("--gemma-template", type=Path, required=True)
    parser.add_argument("--server", default="build/reprise", help="command (default: %(default)s)")
    parser.add_argument("--simulate", type=Path, default="build/tests/simulate", help="(default: %(default)s)")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the tokens for later runs on the same input")
    parser.add_argument("--ram", type=float, default=8, help="GiB (default: %(default)s)")
    parser.add_argument("--disk", type=float, default=32, help="GiB (default: %(default)s)")
    parser.add_argument("--device-checkpoints", type=int, default=8, help="(default: %(default)s)")
    parser.add_argument("--stages", type=int, nargs="+", default=[], help="smaller sizes for the context to start with")
    parser.add_argument("--copies", type=int, default=12, help="of each trace (default: %(default)s)")
    parser.add_argument("--arrival", type=float, default=180, help="mean seconds between copies (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    if not any(args.traces.glob("*.jsonl.xz")):
        parser.error(f"no *.jsonl.xz in {args.traces}")

    print(f"| {COLUMNS} |\n|---|--:|--:|---|" + "--:|" * 12, flush=True)
    met = []
    for model, arch, template in (
        ("Qwen3.6-27B", "qwen35", args.qwen_template),
        ("Gemma 4 31B", "gemma4", args.gemma_template),
    ):
        traces = load_traces(args, arch, template)
        job = {"model": model, "context": CONTEXT, "reply_tokens": REPLY_TOKENS, "traces": traces}
        job |= {"ram_bytes": int(args.ram * GIB), "disk_bytes": int(args.disk * GIB)}
        job |= {"extra_spares": args.device_checkpoints, "stages": args.stages}
        for copies, arrival_s in ((1, 0.0), (args.copies, args.arrival)):
            met.append(meets_targets(args.simulate, {**job, "clients": clients(traces, copies, arrival_s, args.seed)}))
    return int(not all(met))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, RuntimeError, subprocess.CalledProcessError) as error:
        sys.exit(f"simulation: {error}")
