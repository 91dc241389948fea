"""Measure the copier on real edits from this project's history, and print a Markdown table.

    scripts/build replay_replies
    python -m tools.models.smollm2_to_gguf smollm2.gguf
    python -m bench.edits --model smollm2.gguf

The prompt shows a file as a tool's result, and the reply makes a commit's changes to it, a call for each hunk. No model
runs: the real controller drafts for that known reply, and each call is priced by a table of measured costs.
"""

import argparse
import difflib
import json
import subprocess
import sys
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tools.replay.server import Json

LAST_COMMIT = "6f17edb"
SUFFIXES = (".cpp", ".h", ".py", ".js", ".md")
MOST_LINES = 400
MOST_HUNKS = 4
CONTEXT_LINES = 3
# The milliseconds of a call by its tokens, with how many of them can be rolled back. Sizes between lie on a line.
MACHINES: dict[str, Json] = {
    "0.8B": {"calls": [[1, 20.6], [2, 26.5], [4, 41.2], [8, 64.1], [16, 109.2], [32, 194], [64, 368.4]], "rollback": 3},
    # Only 1, 2 and 4 tokens were measured. The two larger sizes are estimates.
    "H100": {"calls": [[1, 6.4], [2, 11.1], [4, 13.9], [8, 19.4], [64, 25.0]], "rollback": 3},
}

Hunk = list[str]  # Its lines, each after a diff marker.


@dataclass
class Edit:
    path: str
    lines: list[str]
    hunks: list[Hunk]


def git(*arguments: str) -> str:
    return subprocess.check_output(["git", *arguments], encoding="utf-8")


def hunks_between(old: list[str], new: list[str]) -> list[Hunk]:
    hunks: list[Hunk] = []
    for line in list(difflib.unified_diff(old, new, n=CONTEXT_LINES, lineterm=""))[2:]:
        if line.startswith("@@"):
            hunks.append([])
        else:
            hunks[-1].append(line)
    return hunks


def edits_of(half: int, most: int) -> list[Edit]:
    """The halves are split by the files' names, so that they share no file."""
    changes = [
        (path, *line.split()[2:4])
        for line in git(
            "log", "--no-merges", "--raw", "--no-abbrev", "--diff-filter=M", "--format=", LAST_COMMIT
        ).splitlines()
        if (path := line.partition("\t")[2]).endswith(SUFFIXES) and zlib.crc32(Path(path).stem.encode()) % 2 == half
    ]
    edits = []
    for path, *blobs in sorted(changes, key=lambda change: change[2]):
        old, new = (git("cat-file", "blob", blob).splitlines() for blob in blobs)
        if len(old) <= MOST_LINES and (hunks := hunks_between(old, new)):
            edits.append(Edit(path, old, hunks[:MOST_HUNKS]))
        if len(edits) == most:
            break
    return edits


def xml_call(name: str, arguments: dict[str, str]) -> str:
    parameters = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in arguments.items())
    return f"<tool_call>\n<function={name}>\n{parameters}</function>\n</tool_call>"


def json_call(name: str, arguments: dict[str, str]) -> str:
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments}, ensure_ascii=False)}\n</tool_call>"


def replacements(edit: Edit) -> Iterator[tuple[str, dict[str, str]]]:
    for hunk in edit.hunks:
        old, new = ("\n".join(line[1:] for line in hunk if not line.startswith(other)) for other in "+-")
        yield "edit", {"path": edit.path, "old_string": old, "new_string": new}


def patch(edit: Edit) -> Iterator[tuple[str, dict[str, str]]]:
    body = "".join("@@\n" + "".join(f"{line}\n" for line in hunk) for hunk in edit.hunks)
    yield "apply_patch", {"input": f"*** Begin Patch\n*** Update File: {edit.path}\n{body}*** End Patch"}


@dataclass
class Form:
    line: str  # How the file's lines are shown.
    spell: Callable[[str, dict[str, str]], str]
    calls: Callable[[Edit], Iterator[tuple[str, dict[str, str]]]]

    def case(self, edit: Edit) -> Json:
        shown = "\n".join(self.line.format(number=number, text=text) for number, text in enumerate(edit.lines, 1))
        calls = list(self.calls(edit))
        turns = [
            ("user", f"Change {edit.path}."),
            ("assistant", self.spell("read", {"path": edit.path})),
            ("user", f"<tool_response>\n{shown}\n</tool_response>"),
        ]
        prompt = "".join(f"<|im_start|>{role}\n{text}<|im_end|>\n" for role, text in turns) + "<|im_start|>assistant\n"
        name, arguments = calls[0]
        return {
            "prompt": prompt,
            "phrases": self.spell(name, dict.fromkeys(arguments, "VALUE")).split("VALUE"),
            "reply": "\n".join(self.spell(*call) for call in calls) + "<|im_end|>",
        }


# The lines are shown as by Claude Code, OpenCode and Codex.
FORMS = {
    "XML": Form("{number}\t{text}", xml_call, replacements),
    "JSON": Form("{number}: {text}", json_call, replacements),
    "patch": Form("{text}", xml_call, patch),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--model", type=Path, required=True, help="only its tokenizer is used")
    add("--program", default="build/tests/replay_replies", help="(default: %(default)s)")
    add("--half", choices=("tuning", "test"), default="test", help="(default: %(default)s)")
    add("--edits", type=int, default=200, help="(default: %(default)s)")
    return parser.parse_args()


def compare(args: argparse.Namespace) -> None:
    edits = edits_of(0 if args.half == "tuning" else 1, args.edits)
    print("| costs | form | tokens | tokens a verifying call | times plain speed |\n|---|---|--:|--:|--:|")
    for machine, costs in MACHINES.items():
        job = {
            "model": str(args.model),
            **costs,
            "groups": [[form.case(it) for it in edits] for form in FORMS.values()],
        }
        groups = json.loads(subprocess.check_output([args.program], input=json.dumps(job).encode()))
        groups.append({key: sum(group[key] for group in groups) for key in groups[0]})
        for name, total in zip([*FORMS, "all"], groups, strict=True):
            speed = total["tokens"] * costs["calls"][0][1] / total["milliseconds"]
            print(
                f"| {machine} | {name} | {total['tokens']:,} | {total['tokens'] / total['calls']:.2f} | {speed:.2f} |"
            )


if __name__ == "__main__":
    try:
        compare(parse_arguments())
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"edits: {error}")
