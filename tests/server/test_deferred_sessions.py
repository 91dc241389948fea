"""Seeded agents edit their sessions at random, under --defer-edits and beside a server without it."""

import random
import time

import pytest

from .harness import (
    CHAT,
    CHEAP_SPLITS,
    EXACT,
    assistant,
    complete,
    render,
    serve,
    system,
    tool,
    user,
    wait_until,
    words,
)

TURNS = 7
FLAGS = (*EXACT, *CHEAP_SPLITS, "-c", 16384, "--no-reasoning-preserve")


class Session:
    """Each text holds a mark of its own, such as `m7x`, by which it is found in a prompt."""

    def __init__(self, rng, name):
        self.random = rng
        self.name = name
        self.marks = 0
        self.lines = [f"{words(40, line)} shared{line}x" for line in range(5)]
        self.context = [f"{words(40, -line)} context{line}x" for line in range(1, 3)]
        self.tools = [tool(name, path={"type": "string"}) for name in ("read", "write", "search")]
        self.question = self.text(5)
        self.turns = []
        self.retracted = []  # The user's words that an edit has replaced.

    def text(self, length):
        self.marks += 1
        return f"{words(length, self.random.random())} {self.name}{self.marks}x"

    def body(self):
        first = "<system-reminder>\n" + "\n".join(self.context) + "\n</system-reminder>\n" + self.question
        return {"messages": [system("\n".join(self.lines)), user(first), *self.turns], "tools": self.tools}

    def go_on(self):
        if self.random.random() < 0.3:
            self.turns += [assistant(self.text(10)), user(self.text(10))]
            return
        call = {"id": f"{self.name}{self.marks}", "type": "function", "function": {"name": "read", "arguments": "{}"}}
        result = {"role": "tool", "tool_call_id": call["id"], "content": self.text(80)}
        self.turns += [{**assistant(""), "reasoning_content": words(10), "tool_calls": [call]}, result]

    def edit(self):
        lines = self.random.choice([self.lines, self.context])
        place = self.random.randrange(len(lines))
        results = [turn for turn in self.turns if turn["role"] == "tool"]
        match self.random.randrange(7):
            case 0:
                lines[place] = f"fact{self.random.randrange(10**6)}x"
            case 1:
                lines.insert(place, f"fact{self.random.randrange(10**6)}x")
            case 2 if results:
                self.random.choice(results)["content"] = f"[Cleared: {self.text(0)}]"
            case 3 if len(self.tools) > 1:
                self.tools = self.tools[:-1]
            case 4:
                self.tools = [*self.tools, tool(f"tool{self.random.randrange(10**6)}x")]
            case 5:
                self.retracted.append(self.question)
                self.question = self.text(5)

    def sent_texts(self):
        names = [entry["function"]["name"] for entry in self.tools]
        return [*self.lines, *self.context, self.question, *names, *(turn["content"] for turn in self.turns)]


def wait_for_exact_prompt(server, plain, body):
    server.post(CHAT, {**body, "max_tokens": 1})
    expected = render(plain, **body)
    wait_until(lambda: render(server, **body) == expected)


def top_logprobs(position):
    return {top["id"]: top["logprob"] for top in position["top_logprobs"]}


@pytest.mark.parametrize(("family", "seed"), [("qwen35", 1), ("gemma4", 2), ("gpt-oss", 3), ("jamba", 4)])
def test_the_model_is_told_everything_from_exact_state_and_the_exact_prompt_takes_over(
    tiny_model, tmp_path, family, seed
):
    rng = random.Random(seed)
    sessions = [Session(rng, name) for name in ("ann", "bob")]
    model, deferrals = tiny_model(family), 0
    with serve(model, *FLAGS, "--defer-edits", "--log-prompts-dir", tmp_path) as server, serve(model, *FLAGS) as plain:
        answered = []
        for _ in range(2 * TURNS):
            mine, other = rng.sample(sessions, 2)
            mine.edit()
            fields = {"max_tokens": 1, "temperature": 0, "logprobs": True, "top_logprobs": 8}
            reply = server.post(CHAT, {**mine.body(), **fields})
            (logged,) = tmp_path.iterdir()
            prompt = logged.read_text()
            logged.unlink()
            assert [text for text in mine.sent_texts() if text.strip() not in prompt] == []
            assert [text for text in mine.retracted if text in prompt] == []
            assert f" {other.name}" not in prompt
            if "deferred" in reply:
                deferrals += 1
                answered.append((prompt, reply))
            else:
                assert prompt == render(plain, **mine.body())
            time.sleep(rng.choice([0, 0, 0.1]))
            mine.go_on()

        for session in sessions:
            wait_for_exact_prompt(server, plain, session.body())

        assert deferrals >= 3
        for prompt, reply in answered[-3:]:
            cold = complete(plain, prompt, n_predict=1, n_probs=32, cache_prompt=False)
            assert cold["timings"]["prompt_n"] == reply["usage"]["prompt_tokens"]
            warm = top_logprobs(reply["choices"][0]["logprobs"]["content"][0])
            expected = top_logprobs(cold["completion_probabilities"][0])
            assert warm == pytest.approx(
                {token: expected.get(token) for token in warm}, abs=2e-3 if family == "gemma4" else 1e-4
            )
