"""A trace: a JSON line for each recorded request, with its `path`, `headers` and `body`, perhaps compressed with xz."""

import csv
import json
import lzma
from pathlib import Path

from tools.replay.server import Json

ROUTES = ("/v1/chat/completions", "/v1/messages", "/v1/responses")
TRACES = Path(__file__).parent / "traces"


def is_chat(path: str) -> bool:
    return path.partition("?")[0] in ROUTES


def history_field(record: Json) -> str:
    return "input" if "responses" in record["path"] else "messages"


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
            case {"path": str(path), "headers": dict(), "body": dict()} if is_chat(path):
                continue
        raise ValueError(f"{trace}, line {number}: expected headers, a body and a path of {', '.join(ROUTES)}")
    return records


def read_causes(name: str) -> list[str]:
    """Why each request of a kept trace is as it is, by the model-labelled table."""
    with (TRACES / "causes.tsv").open(encoding="utf-8", newline="") as file:
        return [row["cause"] for row in csv.DictReader(file, delimiter="\t") if row["trace"] == name]


def write_trace(trace: Path, records: list[Json]) -> None:
    data = "".join(json.dumps(record) + "\n" for record in records).encode()
    trace.write_bytes(lzma.compress(data, preset=6 | lzma.PRESET_EXTREME) if trace.suffix == ".xz" else data)


def short_body(record: Json, reply_tokens: int) -> Json:
    """The body of a request that asks for an unstreamed reply of that length."""
    limit = "max_output_tokens" if "responses" in record["path"] else "max_tokens"
    dropped = ("stream_options", "max_completion_tokens")
    body = {key: value for key, value in record["body"].items() if key not in dropped}
    return {**body, limit: reply_tokens, "stream": False}
