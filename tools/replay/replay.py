"""Replay client behaviour against a server, and compare the prompt tokens it computes with the floor.

Each scenario gets a fresh server. Its first request is cold everywhere and is left out of the figures.

    python -m tools.replay.replay --server 'build/reprise -m M.gguf -c 32768' --oracle 'llama-server -m M.gguf -c 32768'
"""

import argparse
import math
import sys
import time

from tools.replay.client import Client, Exchange
from tools.replay.readings import idle_tokens
from tools.replay.scenarios import SCENARIOS
from tools.replay.server import Server


def largest_error(oracle_command: str, exchanges: list[Exchange]) -> float:
    """Compares the log-probabilities of each reply's eight likeliest first tokens with those of a cold run."""
    worst = 0.0
    with Server(oracle_command) as oracle:
        for exchange in exchanges:
            body = {"prompt": exchange.prompt, "n_predict": 1, "n_probs": 64, "temperature": 0, "cache_prompt": False}
            cold = oracle.post("/completion", body).get("completion_probabilities")
            if not cold:  # a first token that is half a character is reported by no server
                continue
            expected = {entry["id"]: entry["logprob"] for entry in cold[0]["top_logprobs"]}
            given = exchange.first_token_logprobs
            for token in {cold[0]["id"], *given}:
                worst = max(worst, abs(given.get(token, -math.inf) - expected.get(token, math.inf)))
    return worst


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenarios", nargs="*", help=f"default: all of {', '.join(SCENARIOS)}")
    parser.add_argument("--server", required=True, help="command line, without --host and --port")
    parser.add_argument("--oracle", help="command line of a server that evaluates every follow-up cold")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every length")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--pause", type=float, default=0, help="idle seconds before each request")
    parser.add_argument("--max-waste", type=float, default=math.inf, help="fail if more tokens are wasted in all")
    parser.add_argument("--max-error", type=float, default=0.02, help="fail if a log-probability is further off")
    args = parser.parse_args()
    if unknown := [name for name in args.scenarios if name not in SCENARIOS]:
        parser.error(f"unknown scenario: {', '.join(unknown)}")

    header = f"{'scenario':20}{'floor':>8}{'computed':>10}{'idle':>8}{'wasted':>8}{'worst':>7}{'cpu s':>9}"
    print(header + (f"{'error':>8}" if args.oracle else ""))
    everything: list[Exchange] = []
    worst_error = 0.0
    for name in args.scenarios or SCENARIOS:
        with Server(args.server) as server:
            client = Client(server, args.scale, args.seed, args.pause)
            SCENARIOS[name](client)
            time.sleep(args.pause)
            idle = idle_tokens(server)
        follow_ups = client.exchanges[1:]
        everything += follow_ups
        floor, computed = sum(e.floor for e in follow_ups), sum(e.computed for e in follow_ups)
        wasted, seconds = [e.wasted for e in follow_ups], sum(e.cpu_seconds for e in follow_ups)
        row = f"{name:20}{floor:8}{computed:10}{idle:8}{sum(wasted):8}{max(wasted):7}{seconds:9.2f}"
        if args.oracle:
            error = largest_error(args.oracle, follow_ups)
            worst_error = max(worst_error, error)
            row += f"{error:8.4f}"
        print(row, flush=True)
    waste, floor = sum(e.wasted for e in everything), sum(e.floor for e in everything)
    summary = f"{waste} tokens wasted over a floor of {floor}, {sum(e.cpu_seconds for e in everything):.1f} cpu s"
    print(summary + (f", largest error {worst_error:.4f}" if args.oracle else ""))
    return int(waste > args.max_waste or worst_error > args.max_error)


if __name__ == "__main__":
    sys.exit(main())
