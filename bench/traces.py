"""Reads the recorded requests of an agent, and turns them into what the scheduler would get: tokens and their outline.

A trace has a JSON line for each request: its `path`, `headers` and `body`. It may be compressed with xz.
"""

import json
import lzma
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tools.replay.floor import shared_length
from tools.replay.server import Json, Server

CONTEXT = 131072
# The tokens that the server takes for the start of a message, in each family's own template.
OPENERS = {"qwen35": ["<|im_start|>"], "gemma4": ["<|turn>", "<|tool_response>"]}
ROUTES = ("/v1/chat/completions", "/v1/messages", "/v1/responses")
NEXT_TURN = [{"role": "assistant", "content": "An answer."}, {"role": "user", "content": "A question."}]


def read_trace(trace: Path) -> list[Json]:
    """Raises ValueError if the file is no trace."""
    try:
        data = trace.read_bytes()
        records = list(map(json.loads, (lzma.decompress(data) if trace.suffix == ".xz" else data).splitlines()))
    except (ValueError, lzma.LZMAError) as error:
        raise ValueError(f"{trace} does not hold JSON lines: {error}") from None
    if not records:
        raise ValueError(f"{trace} is empty")
    for number, record in enumerate(records, 1):
        match record:
            case {"path": str(path), "headers": dict(), "body": dict()} if path.partition("?")[0] in ROUTES:
                continue
        raise ValueError(f"{trace}, line {number}: expected headers, a body and a path of {', '.join(ROUTES)}")
    return records


def ask_one_token(server: Server, record: Json) -> Json:
    limit = "max_output_tokens" if "responses" in record["path"] else "max_tokens"
    body = {
        key: value for key, value in record["body"].items() if key not in ("stream_options", "max_completion_tokens")
    }
    return server.post(record["path"], {**body, limit: 1, "stream": False}, record["headers"])


def rendered(server: Server, prompt_log: Path, record: Json, more: list[Json]) -> list[int]:
    """No route shows the prompt of a Messages or Responses call, so the request is sent and read from the log."""
    body = record["body"]
    history = "input" if "responses" in record["path"] else "messages"
    ask_one_token(server, {**record, "body": {**body, history: body[history] + more}})
    (file,) = prompt_log.iterdir()
    text = file.read_bytes().decode()
    file.unlink()
    return server.tokenize(text)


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
