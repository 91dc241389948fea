"""Measure what --defer-edits gains, and what it costs in answers.

    python -m bench.deferred_edits pruning -m M.gguf  # the first token after a pruning, beside llama-server
    python -m bench.deferred_edits facts -m M.gguf    # how often a trained model answers with a fact's new value

The first exits with 1 if that token comes less than 20 times sooner.
"""

import argparse
import random
import shlex
import sys
import time
from collections.abc import Callable
from pathlib import Path

from bench.cache_load import WORDS
from bench.link import DEBIAN
from tools.replay.server import Json, Server

CHAT = "/v1/chat/completions"
STEPS = 16
PRUNED_STEPS = 8
TARGET = 20
ANSWER_TOKENS = 48
NAMES = "Anna Boris Clara David Elena Felix Greta Henry Irene Jonas Karen Louis Maria Nils Olga Peter".split()
# Each has the fact as a user states it, and the question about it.
FACTS = [("My name is {}.", "What is my name?"), ("The password is {}.", "What is the password?")]
# Where the fact stands in the first request.
PLACES: dict[str, Callable[[str, str], list[tuple[str, str]]]] = {
    "system text": lambda fact, filler: [("system", f"{fact}\n{filler}"), ("user", "Hello")],
    "context": lambda fact, filler: [("user", f"<system-reminder>\n{fact}\n{filler}\n</system-reminder>\nHello")],
}


def serve(program: str, model: Path, *flags: object) -> Server:
    return Server(shlex.join(map(str, [program, "-m", model, *flags])))


def filler(rng: random.Random, words: int) -> str:
    return " ".join(rng.choices(WORDS, k=words)) + "."


def tool_step(rng: random.Random, number: int, words: int) -> list[Json]:
    function = {"name": "read", "arguments": f'{{"path": "{number}"}}'}
    call = {"id": f"call{number}", "type": "function", "function": function}
    return [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": filler(rng, words)},
    ]


def seconds_after_pruning(server: Server, tokens: int) -> tuple[float, Json]:
    """Plays a tool loop of about that length, clears its oldest results, and times the next step."""
    rng = random.Random(1)
    words_per_token = 500 / len(server.tokenize(filler(rng, 500)))
    words = round((tokens / (STEPS + 2) - 40) * words_per_token)
    messages: list[Json] = [{"role": "system", "content": filler(rng, 2 * words)}, {"role": "user", "content": "Read."}]
    body = {"messages": messages, "tools": [{"type": "function", "function": {"name": "read"}}], "max_tokens": 1}
    for number in range(STEPS):
        messages += tool_step(rng, number, words)
        length = server.post(CHAT, body)["usage"]["prompt_tokens"]
    for result in [message for message in messages if message["role"] == "tool"][:PRUNED_STEPS]:
        result["content"] = "[Old tool result content cleared]"
    messages += tool_step(rng, STEPS, round(100 * words_per_token))
    time.sleep(1)
    began = time.perf_counter()
    computed = server.post(CHAT, body)["timings"]["prompt_n"]
    return time.perf_counter() - began, {"before": length, "computed": computed}


def pruning(args: argparse.Namespace) -> bool:
    print("| server | tokens before | computed | first token s |\n|---|--:|--:|--:|")
    runs = {"reprise --defer-edits": (args.server, "--defer-edits"), "llama-server": (args.peer,)}
    seconds = []
    for name, (program, *flags) in runs.items():
        with serve(program, args.model, "-c", 2 * args.tokens, *flags) as server:
            waited, counts = seconds_after_pruning(server, args.tokens)
        seconds.append(waited)
        print(f"| {name} | {counts['before']} | {counts['computed']} | {waited:.2f} |", flush=True)
    print(f"{seconds[1] / seconds[0]:.1f} times sooner")
    return seconds[1] >= TARGET * seconds[0]


def answers_to_changed_fact(server: Server, place: str, trial: int) -> dict[bool, str]:
    """Whether the answer has the new value, the old one or neither, with and without deferring."""
    rng = random.Random(trial)
    statement, question = FACTS[trial % len(FACTS)]
    old, new = rng.sample(NAMES, 2)
    text = filler(rng, 500)

    def ask(value: str, *later: tuple[str, str], **fields: object) -> Json:
        turns = [*PLACES[place](statement.format(value), text), *later]
        messages = [{"role": role, "content": content} for role, content in turns]
        return server.post(CHAT, {"messages": messages, "temperature": 0, "cache_salt": f"{place}{trial}", **fields})

    ask(old, max_tokens=1)
    outcomes = {}
    for defers in (True, False):
        reply = ask(new, ("assistant", "Hello."), ("user", question), max_tokens=ANSWER_TOKENS, defer_edits=defers)
        if ("deferred" in reply) != defers:
            raise RuntimeError("the server did not defer the edit as it was asked to")
        answer = reply["choices"][0]["message"]["content"] or ""
        outcomes[defers] = "old" if old in answer else "new" if new in answer else "neither"
    return outcomes


def facts(args: argparse.Namespace) -> bool:
    print("| fact in | prompt | new value | old value | neither |\n|---|---|--:|--:|--:|")
    with serve(args.server, args.model, "-c", 8192, "--defer-edits", "--no-work-ahead") as server:
        for place in PLACES:
            trials = [answers_to_changed_fact(server, place, trial) for trial in range(args.trials)]
            for defers, name in ((False, "exact"), (True, "deferred")):
                counts = [sum(trial[defers] == outcome for trial in trials) for outcome in ("new", "old", "neither")]
                print(f"| {place} | {name} | " + " | ".join(map(str, counts)) + " |", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["pruning", "facts"])
    parser.add_argument("-m", "--model", type=Path, required=True)
    parser.add_argument("--server", default="build/reprise", help="(default: %(default)s)")
    parser.add_argument("--peer", default=str(DEBIAN / "bin/llama-server"), help="llama-server")
    parser.add_argument("--tokens", type=int, default=16000, help="before the pruning (default: %(default)s)")
    parser.add_argument("--trials", type=int, default=40, help="for each place of a fact (default: %(default)s)")
    args = parser.parse_args()
    return int(not {"pruning": pruning, "facts": facts}[args.what](args))


if __name__ == "__main__":
    sys.exit(main())
