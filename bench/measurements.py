"""What the speed benchmark measures. Each function yields rows of its table."""

import os
import signal
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from bench.comparison import Row
from bench.timing import Pair, Reply, stream
from tools.replay.client import Client
from tools.replay.scenarios import SCENARIOS
from tools.replay.server import Json, Server

SHORT_PROMPT = 16
SHORT_REPLY = 4  # gpt-oss spends three tokens on a header before the first that a client sees.
WRITING_BEGINS_S = 0.06  # reprise takes 50 ms without a request as idle time.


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

    def turns(self, context_tokens: int, turn_tokens: int) -> Iterator[Json]:
        """The requests of one conversation. Each after the first adds a reply and a new message."""
        half_turn = turn_tokens // 2
        messages = [self.say("system", context_tokens), self.say("user", half_turn)]
        while True:
            yield {"messages": messages, "max_tokens": SHORT_REPLY}
            messages = [*messages, self.say("assistant", half_turn), self.say("user", half_turn)]


def decode_rate(server: Server, body: Json) -> float:
    """Tokens a second, from the first token to the last."""
    reply = stream(server, body)
    if reply.last_token == reply.first_token:
        raise RuntimeError("the reply came in one piece, so it has no rate: ask for more tokens")
    return (reply.generated - 1) / (reply.last_token - reply.first_token)


def joint_rate(server: Server, bodies: list[Json]) -> float:
    """Tokens a second over concurrent requests. Prompts count, since a server may read one while it answers another."""
    with ThreadPoolExecutor(len(bodies)) as pool:
        replies = list(pool.map(partial(stream, server), bodies))
    seconds = max(reply.last_token for reply in replies) - min(reply.sent for reply in replies)
    return sum(reply.generated for reply in replies) / seconds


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
    yield Row(f"cold prompt of {args.cold_tokens} tokens", "tokens/s", samples)


def decode(pair: Pair, args: Namespace) -> Iterator[Row]:
    script = Script(pair.servers[0], "decode")
    bodies = (script.fresh(SHORT_PROMPT, args.decode_tokens) for _ in range(args.decode_repeats))
    samples = (pair.run(partial(decode_rate, body=body)) for body in bodies)
    yield Row(f"decode of {args.decode_tokens} tokens", "tokens/s", samples)


def streams(pair: Pair, args: Namespace) -> Iterator[Row]:
    script = Script(pair.servers[0], "streams")
    samples = []
    for _ in range(args.streams_repeats):
        bodies = [script.fresh(SHORT_PROMPT, args.streams_tokens) for _ in range(args.streams_count)]
        samples.append(pair.run(partial(joint_rate, bodies=bodies)))
    yield Row(f"{args.streams_count} streams of {args.streams_tokens} tokens, prompts included", "tokens/s", samples)


def append(pair: Pair, args: Namespace) -> Iterator[Row]:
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


def busy_decode(pair: Pair, args: Namespace) -> Iterator[Row]:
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
    """What the server has stored must come from the disk itself, as after a reboot."""
    server.stop(signal.SIGTERM)
    os.sync()
    for path in server.cache_home.rglob("*.*"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    server.start()
    return stream(server, body)


def restart(pair: Pair, args: Namespace) -> Iterator[Row]:
    turns = Script(pair.servers[0], "restart").turns(args.restart_context, args.append_tokens)
    pair.run(partial(stream, body=next(turns)))
    replies = [pair.run(partial(first_reply_after_restart, body=next(turns))) for _ in range(args.restart_repeats)]
    label = f"{args.append_tokens} tokens appended to {args.restart_context} after a restart"
    yield Row(f"first token, {label}", "ms", [(1000 * a.wait_s, 1000 * b.wait_s) for a, b in replies])
    yield Row(f"computed, {label}", "tokens", [(a.computed, b.computed) for a, b in replies])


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
    yield Row(f"`{name}` at scale {args.scale:g}, first tokens", "ms", waits)
    yield Row(f"`{name}` at scale {args.scale:g}, computed", "tokens", computed)


MEASUREMENTS: dict[str, Callable[[Pair, Namespace], Iterator[Row]]] = {
    "restart": restart,  # First, since it resets the peak of memory.
    "cold": cold,
    "decode": decode,
    "busy_decode": busy_decode,
    "append": append,
    "streams": streams,
    **{name: partial(scenario, name) for name in ("edit", "subagents", "dated_system")},
}
