"""What the speed benchmark measures. Each function yields rows of its table."""

import time
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any

from bench.timing import Pair, Reply, stream
from tools.replay.client import Client
from tools.replay.scenarios import SCENARIOS
from tools.replay.server import Json, Server

SHORT_PROMPT = 16
SHORT_REPLY = 4  # gpt-oss spends three tokens on a header before the first that a client sees.


@dataclass(frozen=True)
class Row:
    label: str
    unit: str
    server: float
    peer: float


def medians(label: str, unit: str, samples: Iterable[tuple[float, float]]) -> Row:
    ours, theirs = zip(*samples, strict=True)
    return Row(label, unit, median(ours), median(theirs))


class Script(Client):
    """Writes requests down instead of sending them, so that both servers get the same ones."""

    def __init__(self, server: Server, name: str, scale: float = 1) -> None:
        super().__init__(server, scale, seed=0)
        self.random.seed(name)  # Scripts of different names share no text.
        self.requests: list[Json] = []

    def ask(self, messages: list[Json], max_tokens: int = SHORT_REPLY, **fields: Any) -> Json:
        self.requests.append({"messages": list(messages), "max_tokens": max_tokens, **fields})
        return {}

    def fresh(self, prompt_tokens: int, max_tokens: int = SHORT_REPLY) -> Json:
        """A request that shares only the template's opening with any other."""
        return {"messages": [self.say("user", prompt_tokens)], "max_tokens": max_tokens}


def decode_rate(server: Server, bodies: list[Json]) -> float:
    """Tokens a second over concurrent requests, from the first token of any to the last of all."""
    with ThreadPoolExecutor(len(bodies)) as pool:
        replies = list(pool.map(partial(stream, server), bodies))
    seconds = max(reply.last_token for reply in replies) - min(reply.first_token for reply in replies)
    if seconds == 0:
        raise RuntimeError("the reply came in one piece, so it has no rate: ask for more tokens")
    return (sum(reply.generated for reply in replies) - 1) / seconds


def back_to_back(server: Server, bodies: list[Json], pause_s: float) -> list[Reply]:
    replies = []
    for body in bodies:
        time.sleep(pause_s)
        replies.append(stream(server, body))
    return replies


def cold(pair: Pair, args: Namespace) -> Iterator[Row]:
    script = Script(pair.servers[0], "cold")
    samples = []
    for _ in range(args.cold_repeats):
        ours, theirs = pair.run(partial(stream, body=script.fresh(args.cold_tokens, max_tokens=1)))
        samples.append((ours.computed / ours.wait_s, theirs.computed / theirs.wait_s))
    yield medians(f"cold prompt of {args.cold_tokens} tokens", "tokens/s", samples)


def decode_together(pair: Pair, label: str, count: int, tokens: int, repeats: int) -> Row:
    script = Script(pair.servers[0], f"decode {label}")
    rounds = ([script.fresh(SHORT_PROMPT, tokens) for _ in range(count)] for _ in range(repeats))
    return medians(label, "tokens/s", (pair.run(partial(decode_rate, bodies=bodies)) for bodies in rounds))


def decode(pair: Pair, args: Namespace) -> Iterator[Row]:
    yield decode_together(pair, f"decode of {args.decode_tokens} tokens", 1, args.decode_tokens, args.decode_repeats)


def streams(pair: Pair, args: Namespace) -> Iterator[Row]:
    label = f"{args.streams_count} streams of {args.streams_tokens} tokens, in all"
    yield decode_together(pair, label, args.streams_count, args.streams_tokens, args.streams_repeats)


def append(pair: Pair, args: Namespace) -> Iterator[Row]:
    """The servers alternate by runs of turns: after each turn, one could work unseen while the other is timed."""
    script = Script(pair.servers[0], "append")
    half_turn = args.append_tokens // 2
    messages = [script.say("system", args.append_context), script.say("user", half_turn)]
    pair.run(partial(stream, body={"messages": messages, "max_tokens": SHORT_REPLY}))
    samples = []
    for _ in range(args.append_repeats):
        bodies = []
        for _ in range(1 + args.append_turns):
            messages = [*messages, script.say("assistant", half_turn), script.say("user", half_turn)]
            bodies.append({"messages": messages, "max_tokens": SHORT_REPLY})
        ours, theirs = pair.run(partial(back_to_back, bodies=bodies, pause_s=args.pause))
        # The first turn of a run follows a rest, so it is left out.
        samples += [(1000 * a.wait_s, 1000 * b.wait_s) for a, b in zip(ours[1:], theirs[1:], strict=True)]
    yield medians(f"first token, {args.append_tokens} tokens appended to {args.append_context}", "ms", samples)


def scenario(name: str, pair: Pair, args: Namespace) -> Iterator[Row]:
    """Sums over the follow-ups; the first request is cold on any server."""
    waits, computed = [], []
    for repeat in range(args.scenario_repeats):
        script = Script(pair.servers[0], f"{name} {repeat}", args.scale)
        SCENARIOS[name](script)
        replies = [pair.run(partial(stream, body=body)) for body in script.requests]
        ours, theirs = zip(*replies[1:], strict=True)
        waits.append((1000 * sum(r.wait_s for r in ours), 1000 * sum(r.wait_s for r in theirs)))
        computed.append((sum(r.computed for r in ours), sum(r.computed for r in theirs)))
    yield medians(f"`{name}` at scale {args.scale:g}, first tokens", "ms", waits)
    yield medians(f"`{name}` at scale {args.scale:g}, computed", "tokens", computed)


MEASUREMENTS: dict[str, Callable[[Pair, Namespace], Iterator[Row]]] = {
    "cold": cold,
    "decode": decode,
    "append": append,
    "streams": streams,
    **{name: partial(scenario, name) for name in ("edit", "subagents", "dated_system")},
}
