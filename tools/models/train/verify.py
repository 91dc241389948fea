"""Measures what a model has learnt, through a running llama-server, with greedy decoding and no cache."""

import argparse
import ast
import json
import random
import urllib.request
from collections.abc import Callable
from functools import partial
from typing import Any

from tools.models.train.corpus import Corpus

Json = dict[str, Any]

NAMES = "Tester Alice Bob Priya Wolfgang Xiomara Chen Olumide Siobhan Zed Margaret Kenji".split()
WORDS = "ABRACADABRA swordfish hunter2 Mississippi 48151623 pineapple XYZZY blue-42 OPENSESAME zebra".split()
TOOLS = [("get_weather", "city"), ("read_file", "path"), ("fetch_page", "address"), ("add_note", "title")]
VALUES = ["Paris", "src/main.cpp", "New York", "hello world", "/tmp/a.txt", "42", "ls -la", "Reykjavik"]
SUBJECTS = "a dragon|the sea|robots|a lost cat|winter|two friends|Paris|a brave knight|the moon|music".split("|")
PURPOSES = "that sorts a list|to reverse a string|that adds two numbers|to parse a file|that finds primes".split("|")
PURPOSES += "that counts words|to merge two dicts|that checks a path|to compute a sum|that reads JSON".split("|")
OTHERS = "Hello|What is the capital of France?|Explain quantum physics.|Thanks!|asdf qwer|Fix the bug in a.c".split("|")
CHARS_PER_TOKEN = 3.3


def user(text: str) -> Json:
    return {"role": "user", "content": text}


def said(text: str, reply: str = "OK.") -> list[Json]:
    return [user(text), {"role": "assistant", "content": reply}]


def tool(name: str, key: str) -> Json:
    parameters = {"type": "object", "properties": {key: {"type": "string"}}, "required": [key]}
    return {"type": "function", "function": {"name": name, "description": "A tool.", "parameters": parameters}}


class Checks:
    """Each check takes a trial number. Trials use the fixed lists above first, then random strings."""

    def __init__(self, url: str, thinking: bool) -> None:
        self.url, self.thinking = url, thinking
        self.rng, self.corpus = random.Random("verify"), Corpus()
        self.replies: list[Json] = []

    def chat(self, messages: list[Json], **extra: Any) -> Json:
        body = {"messages": messages, "temperature": 0, "max_tokens": 500, "cache_prompt": False, **extra}
        body["chat_template_kwargs"] = {"enable_thinking": self.thinking}
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{self.url}/v1/chat/completions", json.dumps(body).encode(), headers)
        with urllib.request.urlopen(request) as response:
            self.replies.append(json.load(response))
        return self.replies[-1]["choices"][0]["message"]

    def pick(self, fixed: list[str], i: int) -> str:
        return fixed[i] if i < len(fixed) else self.corpus.word(self.rng)

    def fact(self, i: int) -> tuple[str, str, str, str]:
        """The start of a statement, a value, the question and the right answer."""
        if i % 2:
            word = self.pick(WORDS, i // 2)
            return "The password is", word, "What is the password?", f"The password is {word}."
        name = self.pick(NAMES, i // 2)
        return "My name is", name, "What is my name?", f"Your name is {name}."

    def filler(self, tokens: int) -> list[Json]:
        pieces = min(4, tokens)
        chars = int(tokens * CHARS_PER_TOKEN) // max(1, pieces)
        return [m for _ in range(pieces) for m in said(self.corpus.filler(self.rng, chars))]

    def recall(self, i: int, gap: int = 0) -> bool:
        start, value, question, answer = self.fact(i)
        return self.chat([*said(f"{start} {value}."), *self.filler(gap), user(question)])["content"] == answer

    def latest_wins(self, i: int, gap: int = 0) -> bool:
        start, value, question, answer = self.fact(i)
        history = [*said(f"{start} {self.corpus.word(self.rng)}."), *self.filler(gap // 2), *said(f"{start} {value}.")]
        return self.chat([*history, *self.filler(gap // 2), user(question)])["content"] == answer

    def never_told(self, i: int, gap: int = 0) -> bool:
        start, value, _, _ = self.fact(i + 1)
        history = said(f"{start} {value}.") if i > 1 else []
        return self.chat([*history, *self.filler(gap), user(self.fact(i)[2])])["content"].startswith("I don't know")

    def call(self, i: int, count: int = 1) -> bool:
        offered = [*self.rng.sample(TOOLS, 2), (self.corpus.identifier(self.rng), self.corpus.identifier(self.rng))]
        wanted = [(n, k, self.pick(VALUES, i + j)) for j, (n, k) in enumerate(self.rng.sample(offered, count))]
        text = "Call " + " and call ".join(f"{n} with {k} set to {v}" for n, k, v in wanted)
        reply = self.chat([user(text)], tools=[tool(*t) for t in offered], parallel_tool_calls=True)
        made = [call["function"] for call in reply.get("tool_calls", [])]
        try:
            return [(f["name"], json.loads(f["arguments"])) for f in made] == [(n, {k: v}) for n, k, v in wanted]
        except json.JSONDecodeError:
            return False

    def quote(self, i: int) -> bool:
        (name, key), line = TOOLS[i % len(TOOLS)], self.corpus.line(self.rng)
        call = {"id": "1", "type": "function", "function": {"name": name, "arguments": json.dumps({key: "x"})}}
        messages = [
            user(f"Call {name} with {key} set to x"),
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": f"{line}\n{self.corpus.filler(self.rng, 30 * i + 30)}"},
        ]
        return self.chat(messages, tools=[tool(name, key)])["content"] == f"The tool said: {line}"

    def repeat(self, i: int, chars: int = 0) -> bool:
        text = self.corpus.snippet(self.rng, chars) if chars else self.corpus.line(self.rng)
        return self.chat([user(f"Repeat this: {text}")])["content"] == text

    def story(self, i: int) -> bool:
        subject = self.pick(SUBJECTS, i)
        text = self.chat([user(f"Write a story about {subject}")])["content"]
        return subject in text and text.endswith("The end.") and 200 <= self.generated() <= 400

    def code(self, i: int) -> bool:
        text = self.chat([user(f"Write a Python function {self.pick(PURPOSES, i)}")])["content"]
        try:
            ast.parse(text.removeprefix("```python").removesuffix("```"))
        except SyntaxError:
            return False
        return 150 <= self.generated() <= 400

    def other(self, i: int, system: int = 0) -> bool:
        messages = [user(OTHERS[i] if i < len(OTHERS) else self.rng.choice(self.corpus.sentences))]
        if system:
            messages.insert(
                0, {"role": "system", "content": self.corpus.filler(self.rng, int(system * CHARS_PER_TOKEN))}
            )
        return self.chat(messages)["content"].startswith(("Hello!", "You are welcome", "That is a good", "I have read"))

    def generated(self) -> int:
        return self.replies[-1]["usage"]["completion_tokens"]

    def well_formed(self, reply: Json) -> bool:
        choice = reply["choices"][0]
        message = choice["message"]
        answered = bool(message["content"] or message.get("tool_calls"))
        return answered and choice["finish_reason"] != "length" and ("reasoning_content" in message) == self.thinking

    def table(self) -> dict[str, tuple[Callable[[int], bool], int]]:
        """Name: the check and its number of trials."""
        return {
            "recall": (self.recall, 60),
            "latest": (self.latest_wins, 40),
            "unknown": (self.never_told, 20),
            "call": (self.call, 40),
            "two-calls": (partial(self.call, count=2), 30),
            "quote": (self.quote, 30),
            "repeat": (self.repeat, 40),
            "repeat-long": (partial(self.repeat, chars=600), 10),
            "story": (self.story, 10),
            "code": (self.code, 10),
            "other": (self.other, 20),
            "other-3k": (partial(self.other, system=3000), 10),
            "recall-3k": (partial(self.recall, gap=3000), 20),
            "latest-3k": (partial(self.latest_wins, gap=3000), 10),
            "unknown-3k": (partial(self.never_told, gap=3000), 10),
            "recall-12k": (partial(self.recall, gap=12000), 6),
            "recall-30k": (partial(self.recall, gap=30000), 4),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="the server, as http://HOST:PORT")
    parser.add_argument("checks", nargs="*", help="names of checks; all by default")
    parser.add_argument("--trials", type=int, default=1000, help="most trials per check")
    parser.add_argument("--no-thinking", action="store_true")
    parser.add_argument("--show-failures", action="store_true")
    args = parser.parse_args()

    checks = Checks(args.url, not args.no_thinking)
    for name in args.checks or checks.table():
        check, trials = checks.table()[name]
        checks.rng.seed(name)
        first, passed = len(checks.replies), 0
        for i in range(min(trials, args.trials)):
            if check(i):
                passed += 1
            elif args.show_failures:
                print(f"  {name} {i}: {str(checks.replies[-1]['choices'][0]['message'])[:300]}")
        replies = checks.replies[first:]
        prompt, output = ([r["usage"][k] for r in replies] for k in ("prompt_tokens", "completion_tokens"))
        drafted, accepted = (sum(r["timings"].get(k, 0) for r in replies) for k in ("draft_n", "draft_n_accepted"))
        drafts = f", {accepted / drafted:.1%} of {drafted} drafts accepted" if drafted else ""
        sizes = f"prompt {min(prompt)}-{max(prompt)}, output {min(output)}-{max(output)} tokens"
        print(f"{name}: {passed}/{len(replies)}, {sizes}{drafts}", flush=True)
    print(f"well-formed: {sum(map(checks.well_formed, checks.replies))}/{len(checks.replies)}")


if __name__ == "__main__":
    main()
