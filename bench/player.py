"""Plays a scenario or a recorded trace on several servers, request by request."""

import signal
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from bench.script import SHORT_PROMPT, SHORT_REPLY, Script
from bench.timing import Lineup, Reply, restart_cold, stream, wait_until_idle
from bench.traces import ask_one_token
from tools.replay.floor import History
from tools.replay.readings import computed_and_cached, idle_tokens, reading_flags, take_prompt
from tools.replay.scenarios import Scenario
from tools.replay.server import Json, Server


@dataclass
class Cost:
    """What one request took on one server."""

    first_token_s: float
    total_s: float
    between_s: float  # Until the next request: idle work, and a restart.
    computed: int
    generated: int
    floor: int | None = None  # Unknown in a trace: no route shows the prompt of a Messages or Responses call.
    new: int | None = None  # Tokens of new text. Known only for reprise, in a trace.
    idle: int = 0  # Tokens prefilled before the next request.

    @classmethod
    def of(cls, reply: Reply, idle_work_s: float) -> "Cost":
        return cls(reply.wait_s, reply.ended - reply.sent, idle_work_s, reply.computed, reply.generated)


Requests = list[list[Cost]]  # For each request, its cost on each server.


def costs_of(lineup: Lineup, send: Callable[[Server], Reply]) -> list[Cost]:
    idle_before = [idle_tokens(server) for server in lineup.servers]
    costs = [Cost.of(*each) for each in lineup.run_with_idle_work(send)]
    for cost, server, before in zip(costs, lineup.servers, idle_before, strict=True):
        cost.idle = idle_tokens(server) - before
    return costs


class Player(Script):
    """A scenario's client that has every server of a lineup answer each request."""

    def __init__(self, lineup: Lineup, name: str, scale: float, reply_tokens: int) -> None:
        super().__init__(lineup.servers[0], name, scale)
        self._lineup, self._reply_tokens = lineup, reply_tokens
        self._bodies: list[Json] = []
        self.requests: Requests = []

    def ask(self, messages: list[Json], max_tokens: int = 0, **fields: Any) -> Json:
        body = {"messages": list(messages), "max_tokens": max_tokens or self._reply_tokens, **fields}
        self._bodies.append(body)
        self.requests.append(costs_of(self._lineup, partial(stream, body=body)))
        return {}

    def restart(self, how: signal.Signals) -> None:
        for cost, seconds in zip(self.requests[-1], self._lineup.run(partial(restart_cold, how=how)), strict=True):
            cost.between_s += seconds

    def find_floors(self) -> None:
        """Comes last, since a server could remember what it has rendered."""
        for server, floors in enumerate(self._lineup.run(self._floors)):
            for request, floor in zip(self.requests, floors, strict=True):
                request[server].floor = floor

    def _floors(self, server: Server) -> list[int]:
        history, floors = History(), []
        for body in self._bodies:
            prompt = server.prompt_tokens(body)
            floors.append(history.floor(prompt, len(prompt)))
            history.add(prompt)
        return floors


def play(lineup: Lineup, scenario: Scenario, name: str, scale: float, reply_tokens: int = SHORT_REPLY) -> Requests:
    """Plays of different names share no text."""
    player = Player(lineup, name, scale, reply_tokens)
    scenario(player)
    player.find_floors()
    return player.requests


def send_recorded(server: Server, record: Json) -> Reply:
    sent = time.perf_counter()
    usage = ask_one_token(server, record)["usage"]
    ended = time.perf_counter()
    computed, _ = computed_and_cached(usage)
    return Reply(sent, [ended], ended, computed, usage.get("completion_tokens", usage.get("output_tokens")))


def restart_with_readings(server: Server, prompt_log: Path) -> None:
    server.stop(signal.SIGKILL)
    server.start(*reading_flags(prompt_log))
    stream(server, Script(server, "second warm-up").fresh(SHORT_PROMPT))
    wait_until_idle(server)
    take_prompt(prompt_log)


def play_trace(lineup: Lineup, records: list[Json]) -> Requests:
    """Replies are one token long: not every API can forbid a model to stop, so longer ones could differ in length."""
    ours, history = lineup.servers[0], History()
    requests: Requests = []
    with tempfile.TemporaryDirectory(prefix="prompts-") as folder:
        restart_with_readings(ours, Path(folder))
        for record in records:
            costs = costs_of(lineup, partial(send_recorded, record=record))
            prompt = ours.tokenize(take_prompt(Path(folder)))
            costs[0].new = history.new_text(prompt)
            history.add(prompt)
            requests.append(costs)
    return requests
