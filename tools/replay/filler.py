"""Replaces the prose of a trace word for word, so that it can be kept and shared.

A word always gets the same filler, so equal text stays equal. Lines, punctuation, digits, markup tags, roles, ids, tool
names and schema keywords stay. Outside the prompt, only keys and paths are replaced.
"""

import argparse
import json
import re
import zlib
from pathlib import Path
from typing import Any

from tools.replay.client import WORDS
from tools.replay.server import Json
from tools.replay.trace import read_trace, write_trace

PROMPT_FIELDS = {"system", "instructions", "messages", "input", "tools", "text", "output_config", "response_format"}
STRUCTURE = {
    *"type role status phase name namespace id call_id tool_call_id tool_use_id ttl effort verbosity".split(),
    *"$schema $ref required enum const default format pattern".split(),
}
KEY_HEADERS = {"authorization": "Bearer dummy", "x-api-key": "dummy"}
KEPT = r"^x-anthropic-billing-header:.*|</?[A-Za-z][\w-]*(?=[ />])|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"
WORD = re.compile(rf"({KEPT})|[^\W\d_]+")
JSON_STRING = re.compile(r'("(?:[^"\\]|\\.)*")(\s*:)?')
ABSOLUTE_PATH = re.compile(r"(?<![\w/])(?:/[\w.-]+){2,}")


def fill(text: str) -> str:
    return WORD.sub(lambda word: word[1] or WORDS[zlib.crc32(word[0].encode()) % len(WORDS)], text)


def fill_arguments(text: str) -> str:
    """Keeps the names and the spacing of a call's JSON, which a template may print as it is."""
    try:
        json.loads(text)
    except ValueError:
        return fill(text)
    return JSON_STRING.sub(lambda m: m[0] if m[2] else json.dumps(fill(json.loads(m[1])), ensure_ascii=False), text)


def fill_prompt(value: Any, key: str) -> Any:
    """`key` names the field that holds `value`, or the list that it is in."""
    match value:
        case dict() if value.get("type") == "tool_use":
            return {**value, "input": json.loads(fill_arguments(json.dumps(value["input"])))}
        case dict():
            return {name: fill_prompt(member, name) for name, member in value.items()}
        case list():
            return [fill_prompt(member, key) for member in value]
        case str() if key not in STRUCTURE:
            return fill_arguments(value) if key == "arguments" else fill(value)
    return value


def fill_paths(value: Any) -> Any:
    return json.loads(ABSOLUTE_PATH.sub(lambda path: fill(path[0]), json.dumps(value)))


def fill_record(record: Json) -> Json:
    headers = {name: KEY_HEADERS.get(name.lower()) or fill_paths(value) for name, value in record["headers"].items()}
    body = {
        name: fill_prompt(value, name) if name in PROMPT_FIELDS else fill_paths(value)
        for name, value in record["body"].items()
    }
    return {"path": record["path"], "headers": headers, "body": body}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recorded", type=Path)
    parser.add_argument("output", type=Path, help="compressed if it ends in .xz")
    args = parser.parse_args()
    try:
        write_trace(args.output, list(map(fill_record, read_trace(args.recorded))))
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
