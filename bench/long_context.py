"""Measure the server's own work in a very long conversation, and print a Markdown table.

    python -m tools.models.lean_model --arch qwen35 --context 270336 -o lean.gguf
    python -m bench.long_context --model lean.gguf --template Qwen3.5.jinja

For each size, a new server plays an agent's tool loop until the prompt is that long. The model makes every call, so all
of them are recalled. The server's own time is the client's wait less the `prompt_ms` and `predicted_ms` of the reply.
An edit replaces a tool's result and drops what followed it. A lean model takes about ten minutes of one core.
"""

import argparse
import json
import shlex
import signal
import sys
import time
import urllib.request
from pathlib import Path
from statistics import median
from typing import NamedTuple

from bench.arguments import positive
from bench.speed import MIB
from bench.timing import REPLY_TIMEOUT_S, wait_until_idle
from tools.models.tokenizer import WORDS
from tools.replay.client import Client
from tools.replay.server import Json, Server

TOOLS = ("read", "write", "edit", "search", "list", "run", "fetch", "plan")
LINE_TOKENS = 16
NEW_TOKENS = 64  # in the result that a follow-up or an edit brings
SPARE_CONTEXT = 8192
# A random model would reason and fill in a string for ever.
FORCED_CALL = {
    "tool_choice": "required",
    "parallel_tool_calls": False,
    "reasoning_budget_tokens": 24,
    "max_tokens": 200,
}


class Answer(NamedTuple):
    message: Json
    prompt: int
    computed: int
    own_ms: float
    body_bytes: int


class Agent(Client):
    def __init__(self, server: Server) -> None:
        super().__init__(server, scale=1, seed=0)
        self.messages = [self.say("system", 2000), self.say("user", 100)]
        self._tools = self.tools(*TOOLS)
        parameters = self._tools[0]["function"]["parameters"]  # All share them.
        parameters.update(required=["path"], additionalProperties=False)
        parameters["properties"]["path"]["enum"] = ["src/main.py", "README.md"]

    def text(self, tokens: int) -> str:
        """Like source code to a real tokenizer, it has escapes in JSON and three to four bytes a token."""
        lines = (self.random.choices(WORDS, k=10) for _ in range(max(1, tokens // LINE_TOKENS)))
        return "".join(f' {" ".join(words[:8])} " {words[8]} {words[9]}";\n' for words in lines)

    def send(self, messages: list[Json], **fields: object) -> Answer:
        data = json.dumps({"messages": messages, "tools": self._tools, "max_tokens": 1, "seed": 0, **fields}).encode()
        request = urllib.request.Request(self.server.url("/v1/chat/completions"), data)
        sent = time.perf_counter()
        with urllib.request.urlopen(request, timeout=REPLY_TIMEOUT_S) as response:
            text = response.read()
        wait_ms = 1e3 * (time.perf_counter() - sent)
        reply = json.loads(text)
        timings = reply["timings"]
        own_ms = wait_ms - timings["prompt_ms"] - timings["predicted_ms"]
        prompt = reply["usage"]["prompt_tokens"]
        return Answer(reply["choices"][0]["message"], prompt, timings["prompt_n"], own_ms, len(data))

    def step(self, result_tokens: int) -> Answer:
        """Asks for a call, and adds its result. After a reply in words, work ahead would delay the next request."""
        answer = self.send(self.messages, **FORCED_CALL)
        if "tool_calls" not in answer.message:
            raise RuntimeError(f"the model made no call: {answer.message}")
        call_id = answer.message["tool_calls"][0]["id"]
        self.messages += [answer.message, {**self.say("tool", result_tokens), "tool_call_id": call_id}]
        return answer

    def grow(self, tokens: int, result_tokens: int) -> None:
        while self.step(result_tokens).prompt + result_tokens < tokens:
            pass
        self.step(NEW_TOKENS)

    def follow_up(self) -> Answer:
        wait_until_idle(self.server)
        return self.step(NEW_TOKENS)

    def edit(self, index: int) -> Answer:
        """Edits the first result from that message on."""
        index = next(i for i in range(index, len(self.messages)) if self.messages[i]["role"] == "tool")
        return self.send([*self.messages[:index], {**self.messages[index], "content": self.text(NEW_TOKENS)}])


def measure(tokens: int, args: argparse.Namespace) -> dict[str, float]:
    files = ["-m", str(args.model), *(["--chat-template-file", str(args.template)] if args.template else [])]
    with Server(f"{args.server} {shlex.join(files)} -c {tokens + SPARE_CONTEXT} {args.flags}") as server:
        agent = Agent(server)
        agent.grow(tokens, args.result_tokens)
        turns = [agent.follow_up() for _ in range(args.follow_ups)]
        size = len(agent.messages)
        figures = {
            "prompt, tokens": turns[0].prompt,
            "messages": size,
            "request, KiB": turns[0].body_bytes / 1024,
            "own time of a follow-up, median, ms": median(turn.own_ms for turn in turns),
            "own time of a follow-up, worst, ms": max(turn.own_ms for turn in turns),
            "peak resident memory, MiB": server.peak_resident_bytes() / MIB,
            f"computed for a follow-up of {NEW_TOKENS} tokens": max(turn.computed for turn in turns),
            "computed for a late edit of as many": agent.edit(size - 7).computed,
            "computed for one in the middle": agent.edit((size - 2 * args.follow_ups) // 2).computed,
        }
        agent.restart(signal.SIGTERM)
        first = agent.follow_up()
        return {**figures, "computed for a follow-up after a restart": first.computed, "its own time, ms": first.own_ms}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("sizes", nargs="*", type=positive, default=[26214, 262144], help="in tokens (default: %(default)s)")
    add("--model", type=Path, required=True)
    add("--template", type=Path, help="a chat template (default: the model's)")
    add("--server", default="build/reprise", help="command (default: %(default)s)")
    add("--flags", default="", help="more for the server")
    add("--result-tokens", type=positive, default=800, help="length of a tool's result (default: %(default)s)")
    add("--follow-ups", type=int, choices=range(3, 31), default=15, metavar="N", help="3 to 30 (default: %(default)s)")
    args = parser.parse_args()
    columns = [measure(tokens, args) for tokens in args.sizes]
    print(f"| {(args.template or args.model).stem} |", *(f"{tokens:,} |" for tokens in args.sizes))
    print("|---|" + "--:|" * len(columns))
    for label in columns[0]:
        print(f"| {label} |", *(f"{column[label]:,.{int(label.endswith('ms'))}f} |" for column in columns))


if __name__ == "__main__":
    try:
        main()
    except (OSError, RuntimeError) as error:
        sys.exit(f"long_context: {error}")
