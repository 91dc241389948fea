"""What the server tests share: paths, raw HTTP, filler text and the server's log."""

import contextlib
import http.client
import json
import os
import random
import re
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tools.replay.readings import SIZE, in_bytes
from tools.replay.server import Json, Server

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("REPRISE_PROGRAM", ROOT / "build/reprise"))
PEER = Path(os.environ.get("REPRISE_PEER", ROOT / ".deps/debian/bin/llama-server"))
TEMPLATES = Path(os.environ.get("REPRISE_TEMPLATES", ROOT / "../shared/templates"))
PICO = ROOT / "tools/models/pico.gguf"
STYLES = ROOT / "tools/models/templates"

FAMILIES = ("qwen35", "qwen35moe", "qwen3next", "gemma4", "gpt-oss", "jamba", "qwen3")
MEMORY_KINDS = ("qwen35", "gemma4", "qwen3")  # recurrent state, sliding window, plain attention

# With f32 weights, logits then do not depend on how a prompt is batched. Those of pico are quantized.
EXACT = ("-ctk", "f32", "-ctv", "f32", "-fa", "off")
# Checkpoint placement then ignores the machine's load, and a warm-up has nothing to measure.
CHEAP_SPLITS = ("--pin-split-ms", 1, "--pin-token-ms", 1, "--pin-copy-ms", 1, "--no-warmup")
NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}

CHAT = "/v1/chat/completions"
MESSAGES = "/v1/messages"
RESPONSES = "/v1/responses"
MIB = 1 << 20
ALLOWED_WASTE = 8  # tokens a request
PATIENCE_S = 60  # only ends a test that would otherwise hang

# With a space before it, each of these is one token to the generated models.
_WORDS = "the of and to in is you that it for on are as with they at be this have from or one had by but not".split()


def command(model: Path, *flags: object, program: Path = PROGRAM) -> list[str]:
    return [str(word) for word in (program, "-m", model, "-t", 1, "-c", 4096, *flags)]


def serve(model: Path, *flags: object, program: Path = PROGRAM) -> Server:
    """A server for a `with` block, with one thread and 4,096 tokens of context unless `flags` say otherwise."""
    return Server(shlex.join(command(model, *flags, program=program)))


def fail_to_start(model: Path, *flags: object) -> str:
    """Runs a command line that must end in an orderly failure, and returns what it printed."""
    with tempfile.TemporaryDirectory() as cache_home:
        result = subprocess.run(
            command(model, *flags),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, "XDG_CACHE_HOME": cache_home},
            timeout=PATIENCE_S,
        )
    output = result.stdout.decode(errors="replace")
    assert result.returncode > 0, output  # a negative status is a crash
    return output


def has_kernels() -> bool:
    return (PROGRAM.parent / "libreprise-kernels.so").exists() and " avx2 " in Path("/proc/cpuinfo").read_text()


def state_files(server: Server) -> list[Path]:
    return sorted(path for kind in ("span", "checkpoint") for path in server.cache_home.rglob(f"*.{kind}"))


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, "the condition never became true"
        time.sleep(0.02)


# Prompts


def words(count: int, seed: object = 0) -> str:
    """Filler that takes the generated models `count` tokens, or one or two more."""
    return " ".join(random.Random(str(seed)).choices(_WORDS, k=count))


def system(text: str) -> Json:
    return {"role": "system", "content": text}


def user(text: str) -> Json:
    return {"role": "user", "content": text}


def assistant(text: str) -> Json:
    return {"role": "assistant", "content": text}


def tool(name: str, **properties: Json) -> Json:
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {"type": "function", "function": {"name": name, "description": f"Runs {name}.", "parameters": parameters}}


def render(server: Server, messages: list[Json], **fields: object) -> str:
    return server.post("/apply-template", {"messages": messages, **fields})["prompt"]


def token_id(server: Server, piece: str) -> int:
    (token,) = server.post("/tokenize", {"content": piece})["tokens"]
    return token


# Requests


def chat(server: Server, messages: list[Json], **fields: object) -> Json:
    """Two greedy tokens, unless `fields` say otherwise."""
    return server.post(CHAT, {"messages": messages, "max_tokens": 2, "temperature": 0, **fields})


def complete(server: Server, prompt: object, **fields: object) -> Json:
    """Eight greedy tokens from /completion, unless `fields` say otherwise."""
    body = {"prompt": prompt, "n_predict": 8, "temperature": 0, "return_tokens": True, **fields}
    return server.post("/completion", body)


@contextlib.contextmanager
def sent(
    server: Server, path: str, body: Json | bytes | None = None, content_type: str = "application/json"
) -> Iterator[http.client.HTTPConnection]:
    """Sends a request, a GET if it has no body, without waiting for the reply. Leaving the block disconnects."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE_S)) as connection:
        if body is None:
            connection.request("GET", path)
        else:
            data = body if isinstance(body, bytes) else json.dumps(body).encode()
            connection.request("POST", path, data, {"Content-Type": content_type})
        yield connection


def fetch(
    server: Server, path: str, body: Json | bytes | None = None, content_type: str = "application/json"
) -> tuple[int, Json]:
    """The status and JSON of a reply, whatever the status."""
    with sent(server, path, body, content_type) as connection, connection.getresponse() as response:
        return response.status, json.load(response)


@contextlib.contextmanager
def streaming(server: Server, path: str, body: Json) -> Iterator[Iterator[Json]]:
    """The events of a streamed reply as they arrive. Leaving the block disconnects."""
    with sent(server, path, {**body, "stream": True}) as connection, connection.getresponse() as response:
        assert response.status == 200, response.read()
        lines = (line.decode().strip() for line in response)
        yield (json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: {"))


def stream(server: Server, path: str, body: Json) -> list[Json]:
    with streaming(server, path, body) as events:
        return list(events)


def joined_deltas(events: list[Json], field: str) -> str:
    return "".join(choice["delta"].get(field) or "" for event in events for choice in event["choices"])


def await_progress(events: Iterator[Json], tokens: int) -> Json:
    """Reads events up to the first `prompt_progress` that has reached `tokens`, and returns that."""
    reports = (event["prompt_progress"] for event in events if "prompt_progress" in event)
    return next(report for report in reports if report["processed"] >= tokens)


# The log

_REQUEST_LINE = re.compile(
    r"request (\d+): prompt (\d+), reused (\d+), computed (\d+), generated (\d+), calls (\d+), checkpoints (\d+), "
    rf"cache ({SIZE}); ([^;\n]*)(.*)"
)


@dataclass(frozen=True)
class Logged:
    number: int
    prompt: int
    reused: int
    computed: int
    generated: int
    calls: int
    checkpoints: int
    cache_bytes: int
    times: str
    remarks: str


def logged_requests(server: Server) -> list[Logged]:
    """In the order in which they ended."""
    return [
        Logged(*map(int, numbers), in_bytes(cache), times, remarks)
        for *numbers, cache, times, remarks in _REQUEST_LINE.findall(server.log_text())
    ]


def logged_size(log: str, before: str) -> int:
    """The bytes of the first size that follows a pattern."""
    return in_bytes(re.search(f"{before}({SIZE})", log)[1])


def worked_ahead(server: Server) -> list[int]:
    """The tokens computed for each forecast that is complete."""
    pattern = r"ahead: prompt \d+, reused \d+, computed (\d+); idle prefill [^;\n]*\n"
    return [int(tokens) for tokens in re.findall(pattern, server.log_text())]


def state_sizes(server: Server) -> tuple[int, int]:
    """The bytes of one checkpoint and of one token's rows."""
    ((token, checkpoint),) = re.findall(f"state: ({SIZE}) a token(?:, ({SIZE}) a checkpoint)?", server.log_text())
    return in_bytes(checkpoint or "0 bytes"), in_bytes(token)
