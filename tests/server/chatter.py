"""Seeded clients that grow and edit conversations of raw tokens, and a check of their answers against a cold run."""

import random
from dataclasses import dataclass
from pathlib import Path

import pytest

from tools.replay.server import Json, Server

from .harness import EXACT, complete, serve

LONGEST = 700


@dataclass(frozen=True)
class Answer:
    prompt: list[int]
    reply: list[int]
    reused: int
    last_logprobs: dict[int, float]


def logprobs_of(position: Json) -> dict[int, float]:
    return {top["id"]: top["logprob"] for top in position["top_logprobs"]}


def ask(server: Server, prompt: list[int], **fields: object) -> Answer:
    body = complete(server, prompt, **{"n_predict": 3, "n_probs": 32, "ignore_eos": True, **fields})
    last = logprobs_of(body["completion_probabilities"][-1])
    return Answer(prompt, body["tokens"], body["timings"]["cache_n"], last)


def tokens(count: int, seed: object = 0) -> list[int]:
    return random.Random(str(seed)).choices(range(40, 120), k=count)


class Chatter:
    def __init__(self, seed: int, **fields: object) -> None:
        self.random = random.Random(seed)
        self.answers: list[Answer] = []
        self._fields = fields
        self._history: list[int] = []

    def turn(self, server: Server) -> None:
        history, roll = self._history, self.random.random()
        if not history or len(history) > LONGEST:
            history = tokens(200, "a system text that all share")
        elif roll < 0.2:
            history = history[: self.random.randrange(len(history))]
        answer = ask(server, history + tokens(self.random.randint(5, 90), roll), **self._fields)
        self.answers.append(answer)
        self._history = answer.prompt + answer.reply


def assert_as_cold(model: Path, answers: list[Answer]) -> None:
    """The logits of each reply's last token rest on all the state before it."""
    with serve(model, *EXACT, "-np", 1, "--cache-ram", 0, "--cache-disk", 0) as oracle:
        for answer in answers:
            cold = ask(oracle, answer.prompt + answer.reply[:-1], n_predict=1, n_probs=64, cache_prompt=False)
            assert cold.reused == 0
            expected = {token: cold.last_logprobs.get(token) for token in answer.last_logprobs}
            assert answer.last_logprobs == pytest.approx(expected, abs=1e-3)
