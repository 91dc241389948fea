"""What a server tells about the requests of a trace."""

import json
import re
from pathlib import Path

from tools.replay.server import Json, Server

_UNITS = ("bytes", "KiB", "MiB", "GiB", "TiB")
SIZE = rf"[\d.]+ (?:{'|'.join(_UNITS)})"  # As reprise's log writes one, to three digits.


def in_bytes(size: str) -> int:
    number, unit = size.split()
    return round(float(number) * (1 << 10 * _UNITS.index(unit)))


def reading_flags(prompt_log: Path) -> list[str]:
    """What the server needs for `take_prompt`."""
    return ["--log-prompts-dir", str(prompt_log)]


def computed_and_cached(usage: Json) -> tuple[int, int]:
    for prompt in ("prompt_tokens", "input_tokens"):
        if details := usage.get(f"{prompt}_details"):
            return usage[prompt] - details["cached_tokens"], details["cached_tokens"]
    computed = usage["input_tokens"] + usage.get("cache_creation_input_tokens", 0)  # Messages counts the cached apart.
    return computed, usage.get("cache_read_input_tokens", 0)


def take_prompt(prompt_log: Path) -> str:
    """Removes the one prompt that the log holds. No route shows the prompt of a Messages or Responses call."""
    files = list(prompt_log.iterdir())
    if len(files) != 1:
        raise RuntimeError(f"expected one prompt in {prompt_log}, found {len(files)}")
    text = files[0].read_bytes().decode()
    files[0].unlink()
    return text


def idle_tokens(server: Server) -> int:
    """All tokens of the idle prefills that have ended or paused so far, over all starts. Only reprise logs any."""
    return sum(map(int, re.findall(r"ahead: prompt \d+, reused \d+, computed (\d+)", server.log_text())))


def last_cause(server: Server) -> str | None:
    """Of the request that ended last: `extends` if it needs no explanation, None if the server gives none at all."""
    listing = server.get("/cache/requests")
    if listing is None:
        return None
    explanation = json.loads(listing)["requests"][-1]["explanation"]
    return str(explanation["cause"]) if explanation else "extends"
