"""Turns the recorded requests of an agent into what the scheduler would get: tokens and their outline."""

import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tools.replay.floor import shared_length
from tools.replay.readings import take_prompt
from tools.replay.server import Json, Server
from tools.replay.trace import history_field, short_body
from tools.replay.trace import read_trace as read_trace

CONTEXT = 131072
# The tokens that the server takes for the start of a message, in each family's own template.
OPENERS = {"qwen35": ["<|im_start|>"], "gemma4": ["<|turn>", "<|tool_response>"]}
NEXT_TURN = [{"role": "assistant", "content": "An answer."}, {"role": "user", "content": "A question."}]


def ask_one_token(server: Server, record: Json) -> Json:
    return server.post(record["path"], short_body(record, 1), record["headers"])


def rendered(server: Server, prompt_log: Path, record: Json, more: list[Json]) -> list[int]:
    body, history = record["body"], history_field(record)
    ask_one_token(server, {**record, "body": {**body, history: body[history] + more}})
    return server.tokenize(take_prompt(prompt_log))


def prompts(server: Server, prompt_log: Path, arch: str, trace: Path) -> Iterator[Json]:
    openers = {server.tokenize(opener)[-1] for opener in OPENERS[arch]}
    for record in read_trace(trace):
        tokens = rendered(server, prompt_log, record, [])
        starts = [i + 1 for i, token in enumerate(tokens) if token in openers]
        if not starts:
            raise RuntimeError(f"the template does not open messages as {arch} does")
        next_turn = shared_length(tokens, rendered(server, prompt_log, record, NEXT_TURN))
        yield {"tokens": tokens, "message_starts": starts, "next_turn": next_turn}


def tokenize(command: str, arch: str, template: Path, traces: list[Path]) -> list[list[Json]]:
    """The prompts of each trace, from the server `command` on a lean model."""
    with tempfile.TemporaryDirectory(prefix="traces-") as folder:
        model, log = Path(folder) / "lean.gguf", Path(folder) / "prompts"
        make = ["tools.models.lean_model", "--arch", arch, "--chat-template", str(template), "-o", str(model)]
        subprocess.run([sys.executable, "-m", *make], check=True, stdout=subprocess.DEVNULL)
        flags = ["-m", model, "-c", CONTEXT, "--log-prompts-dir", log, "--cache-disk", 0, "--no-work-ahead"]
        with Server(f"{command} {shlex.join(map(str, flags))}") as server:
            return [list(prompts(server, log, arch, trace)) for trace in traces]
