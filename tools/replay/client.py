"""Sends a scenario's requests and records, for each, what was computed and what had to be."""

import json
import random
import signal
import time
from dataclasses import dataclass
from typing import Any

from tools.replay.floor import History
from tools.replay.server import Json, Server

WORDS = (
    "the a of to and in is that for with as on file line value error return function class test cache token state "
    "server request reply model layer window order list name path read write open close first last next small large "
    "check change build run start stop number string object module import result index table buffer queue thread"
).split()
SEAM_TOKENS = 4  # a text takes a few tokens more on its own than inside a prompt


@dataclass
class Exchange:
    prompt: list[int]
    floor: int
    computed: int  # what the server reports in timings.prompt_n
    cpu_seconds: float  # since the reply before, so work done while idle counts too
    first_token_logprobs: dict[int, float]

    @property
    def wasted(self) -> int:
        return max(0, self.computed - self.floor)


class Client:
    def __init__(self, server: Server, scale: float, seed: int, pause_s: float = 0) -> None:
        self.server = server
        self._pause_s = pause_s
        self.random = random.Random(seed)
        self.exchanges: list[Exchange] = []
        self._history = History()
        self._calls = 0
        self._words_per_token = scale * 500 / len(server.tokenize(" ".join(self.random.choices(WORDS, k=500))))

    def text(self, tokens: int) -> str:
        """Fresh filler of about `tokens` times the scale."""
        return " ".join(self.random.choices(WORDS, k=max(1, round(tokens * self._words_per_token)))) + "."

    def say(self, role: str, tokens: int) -> Json:
        return {"role": role, "content": self.text(tokens)}

    def tool_step(self, result_tokens: int) -> list[Json]:
        """An assistant's tool call and its result."""
        self._calls += 1
        call_id = f"call_{self._calls:04}"
        function = {"name": "read", "arguments": json.dumps({"path": f"src/file{self._calls}.py"})}
        call = {"id": call_id, "type": "function", "function": function}
        return [
            {"role": "assistant", "content": "", "reasoning_content": self.text(30), "tool_calls": [call]},
            {**self.say("tool", result_tokens), "tool_call_id": call_id},
        ]

    def tools(self, *names: str) -> list[Json]:
        parameters = {"type": "object", "properties": {"path": {"type": "string", "description": "A file."}}}
        return [
            {"type": "function", "function": {"name": name, "description": self.text(120), "parameters": parameters}}
            for name in names
        ]

    def ask(self, messages: list[Json], max_tokens: int = 2, **fields: Any) -> Json:
        time.sleep(self._pause_s)
        body = {"messages": messages, "max_tokens": max_tokens, "temperature": 0, **fields}
        prompt = self.server.prompt_tokens(body)
        reply = self.server.post("/v1/chat/completions", {**body, "logprobs": True, "top_logprobs": 8})
        cpu_seconds = self.server.cpu_seconds() - sum(exchange.cpu_seconds for exchange in self.exchanges)
        computed = reply["timings"]["prompt_n"]
        floor = self._history.floor(prompt, computed + reply["timings"]["cache_n"])
        # A server can beat the floor by working ahead on text it knows, but not on the newest message.
        unforeseeable = min(floor, len(self.server.tokenize(messages[-1]["content"])))
        if computed < unforeseeable - SEAM_TOKENS:
            raise ValueError(f"{computed} tokens reported as computed, but {unforeseeable} were new to the server")
        generated = (reply["choices"][0].get("logprobs") or {}).get("content") or []
        first = {entry["id"]: entry["logprob"] for entry in generated[0]["top_logprobs"]} if generated else {}
        self._history.add(prompt + [token["id"] for token in generated[:-1]])
        self.exchanges.append(Exchange(prompt, floor, computed, cpu_seconds, first))
        return dict(reply["choices"][0]["message"])

    def restart(self, how: signal.Signals) -> None:
        self.server.stop(how)
        self.server.start()
