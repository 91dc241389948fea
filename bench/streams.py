"""The joint speed of replies that are asked for at the same moment."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from bench.script import SHORT_PROMPT, Script
from bench.timing import Lineup, Reply, stream
from tools.replay.server import Json, Server


@dataclass(frozen=True)
class Speed:
    """One server's round. Speeds are tokens a second over all replies."""

    decoding: float | None  # While all replies run; unknown if they never do.
    with_prompts: float  # From the first request to the last token.
    generated: int
    accepted_drafts: int


def decoding_speed(replies: list[Reply]) -> float | None:
    begin, end = max(reply.first_token for reply in replies), min(reply.last_token for reply in replies)
    speed = 0.0
    for reply in replies:
        inside = [arrival for arrival in reply.arrivals if begin <= arrival <= end]
        if len(inside) < 2:
            return None
        tokens_a_piece = reply.generated / len(reply.arrivals)
        speed += tokens_a_piece * (len(inside) - 1) / (inside[-1] - inside[0])
    return speed


def play_round(server: Server, bodies: list[Json]) -> Speed:
    with ThreadPoolExecutor(len(bodies)) as pool:
        replies = list(pool.map(partial(stream, server), bodies))
    generated = sum(reply.generated for reply in replies)
    seconds = max(reply.last_token for reply in replies) - min(reply.sent for reply in replies)
    return Speed(decoding_speed(replies), generated / seconds, generated, sum(reply.accepted for reply in replies))


def play_rounds(lineup: Lineup, streams: int, tokens: int, rounds: int) -> list[list[Speed]]:
    """For each round, each server's speed."""
    script = Script(lineup.servers[0], "streams")

    def body() -> Json:
        # A greedy reply soon loops, which would flatter a server that drafts by copying.
        return {**script.fresh(SHORT_PROMPT, tokens), "temperature": 1, "seed": script.random.randrange(1 << 31)}

    return [lineup.run(partial(play_round, bodies=[body() for _ in range(streams)])) for _ in range(rounds)]
