"""What the speed benchmark measures. Each function yields rows of its table."""

import signal
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial

from bench.comparison import Row
from bench.player import play
from bench.script import SHORT_PROMPT, Script
from bench.streams import play_rounds
from bench.timing import Lineup, Reply, restart_cold, stream
from tools.replay.scenarios import SCENARIOS
from tools.replay.server import Json, Server

WRITING_BEGINS_S = 0.06  # reprise takes 50 ms without a request as idle time.


def decode_rate(server: Server, body: Json) -> float:
    """Tokens a second, from the first token to the last."""
    reply = stream(server, body)
    if reply.last_token == reply.first_token:
        raise RuntimeError("the reply came in one piece, so it has no rate: ask for more tokens")
    return (reply.generated - 1) / (reply.last_token - reply.first_token)


def back_to_back(server: Server, bodies: list[Json], pause_s: float) -> list[Reply]:
    replies = []
    for body in bodies:
        time.sleep(pause_s)
        replies.append(stream(server, body))
    return replies


def cold(pair: Lineup, args: Namespace) -> Iterator[Row]:
    script = Script(pair.servers[0], "cold")
    samples = []
    for _ in range(args.cold_repeats):
        ours, theirs = pair.run(partial(stream, body=script.fresh(args.cold_tokens, max_tokens=1)))
        samples.append((ours.computed / ours.wait_s, theirs.computed / theirs.wait_s))
    yield Row(f"cold prompt of {args.cold_tokens} tokens", "tokens/s", samples)


def decode(pair: Lineup, args: Namespace) -> Iterator[Row]:
    script = Script(pair.servers[0], "decode")
    bodies = (script.fresh(SHORT_PROMPT, args.decode_tokens) for _ in range(args.decode_repeats))
    samples = (pair.run(partial(decode_rate, body=body)) for body in bodies)
    yield Row(f"decode of {args.decode_tokens} tokens", "tokens/s", samples)


def streams(pair: Lineup, args: Namespace) -> Iterator[Row]:
    rounds = play_rounds(pair, args.streams_count, args.streams_tokens, args.streams_repeats)
    samples = [(ours.with_prompts, theirs.with_prompts) for ours, theirs in rounds]
    yield Row(f"{args.streams_count} streams of {args.streams_tokens} tokens, prompts included", "tokens/s", samples)


def append(pair: Lineup, args: Namespace) -> Iterator[Row]:
    """The servers alternate by runs of turns: after each turn, one could work unseen while the other is timed."""
    turns = Script(pair.servers[0], "append").turns(args.append_context, args.append_tokens)
    pair.run(partial(stream, body=next(turns)))
    samples = []
    for _ in range(args.append_repeats):
        bodies = [next(turns) for _ in range(1 + args.append_turns)]
        ours, theirs = pair.run(partial(back_to_back, bodies=bodies, pause_s=args.pause))
        # The first turn of a run follows a rest, so it is left out.
        samples += [(1000 * a.wait_s, 1000 * b.wait_s) for a, b in zip(ours[1:], theirs[1:], strict=True)]
    yield Row(f"first token, {args.append_tokens} tokens appended to {args.append_context}", "ms", samples)


def busy_decode(pair: Lineup, args: Namespace) -> Iterator[Row]:
    """Each reply starts just when the server has begun to write out the one before."""
    script = Script(pair.servers[0], "busy decode")

    def rate_after_a_reply(server: Server, bodies: list[Json]) -> float:
        stream(server, bodies[0])
        time.sleep(WRITING_BEGINS_S)
        return decode_rate(server, bodies[1])

    samples = []
    for _ in range(args.decode_repeats):
        bodies = [script.fresh(SHORT_PROMPT), script.fresh(1, args.decode_tokens)]
        samples.append(pair.run(partial(rate_after_a_reply, bodies=bodies)))
    yield Row(f"decode of {args.decode_tokens} tokens, right after another reply", "tokens/s", samples)


def first_reply_after_restart(server: Server, body: Json) -> Reply:
    restart_cold(server, signal.SIGTERM)
    return stream(server, body)


def restart(pair: Lineup, args: Namespace) -> Iterator[Row]:
    turns = Script(pair.servers[0], "restart").turns(args.restart_context, args.append_tokens)
    pair.run(partial(stream, body=next(turns)))
    replies = [pair.run(partial(first_reply_after_restart, body=next(turns))) for _ in range(args.restart_repeats)]
    label = f"{args.append_tokens} tokens appended to {args.restart_context} after a restart"
    yield Row(f"first token, {label}", "ms", [(1000 * a.wait_s, 1000 * b.wait_s) for a, b in replies])
    yield Row(f"computed, {label}", "tokens", [(a.computed, b.computed) for a, b in replies])


def scenario(name: str, pair: Lineup, args: Namespace) -> Iterator[Row]:
    """Sums over the follow-ups; the first request is cold on any server."""
    waits, computed = [], []
    for repeat in range(args.scenario_repeats):
        requests = play(pair, SCENARIOS[name], f"{name} {repeat}", args.scale)
        ours, theirs = zip(*requests[1:], strict=True)
        waits.append((1000 * sum(r.first_token_s for r in ours), 1000 * sum(r.first_token_s for r in theirs)))
        computed.append((sum(r.computed for r in ours), sum(r.computed for r in theirs)))
    yield Row(f"`{name}` at scale {args.scale:g}, first tokens", "ms", waits)
    yield Row(f"`{name}` at scale {args.scale:g}, computed", "tokens", computed)


MEASUREMENTS: dict[str, Callable[[Lineup, Namespace], Iterator[Row]]] = {
    "restart": restart,  # First, since it resets the peak of memory.
    "cold": cold,
    "decode": decode,
    "busy_decode": busy_decode,
    "append": append,
    "streams": streams,
    **{name: partial(scenario, name) for name in ("edit", "subagents", "dated_system")},
}
