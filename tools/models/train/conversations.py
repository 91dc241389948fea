"""Synthetic conversations, written out as chat_template.jinja renders them."""

import json
import math
import random
from enum import IntEnum, auto
from typing import Any

from tools.models.train import grammar
from tools.models.train.corpus import Corpus


class Task(IntEnum):
    """What a span of text teaches; it sets the span's weight in the loss."""

    IGNORED = 0
    PROMPT = auto()
    CHAT = auto()
    RECALL = auto()
    CALL = auto()
    QUOTE = auto()
    COPY = auto()
    STORY = auto()
    CODE = auto()


Span = tuple[str, Task]

FACTS = ["my name", "the password", "the secret word", "the code", "my city", "my favorite color"]
TOOLS_HEAD = "# Tools\n\n<tools>\n"
TOOLS_TAIL = (
    "\n</tools>\n\nTo call a tool, write:\n\n<tool_call>\n<function=NAME>\n<parameter=KEY>\nVALUE\n"
    "</parameter>\n</function>\n</tool_call>"
)
_TOOL_NAMES = "get_weather read_file write_file search bash run lookup echo Read Bash list_dir get_time grep".split()
_TOOL_KEYS = "city path query command location text name value key content file_path url pattern id".split()
_SYSTEM_PROMPTS = ["You are a helpful assistant.", "You are a coding agent.", "Be brief.", "Answer the user."]
_SMALL_TALK = [
    (["Hello", "Hi", "Hey", "Hello there", "Hi there", "Good morning", "Say hello"], "Hello! How can I help you?"),
    (["Thanks", "Thank you", "Thanks a lot", "Great, thanks"], "You are welcome."),
    (["Who are you", "What are you", "What is your name", "How are you"], "I am a small test model."),
    (["Bye", "Goodbye", "See you"], "Goodbye!"),
]
_QUESTIONS = "What is the|What is|What are|What is my|How do I|Why is the|Can you|Where is|Who wrote|Is it".split("|")
_ORDERS = "Explain|Tell me about|Summarize|Please fix|Describe|List|Write a|Continue|I like|The|My|Say|Now".split("|")
_LEAD_INS = ["Hello. ", "Hi! ", "Hi, ", "OK. ", "Now: ", "Thanks. "]
_ACKNOWLEDGEMENTS = ["OK", "OK.", "Noted.", "Got it.", "Sure.", "Understood.", "Hello!", "Done.", "Nice to meet you."]
_CHARS_PER_TOKEN = 2.8


def log_uniform(rng: random.Random, low: float, high: float) -> int:
    return int(math.exp(rng.uniform(math.log(low), math.log(max(low, high)))))


def _message(role: str, text: str) -> Span:
    return f"<|im_start|>{role}\n{text.strip()}<|im_end|>\n", Task.PROMPT


def _sentence_case(text: str) -> str:
    return text[0].upper() + text[1:]


class Conversation:
    """Produces exchanges for as long as it is asked; `length` is the planned size in tokens."""

    def __init__(self, rng: random.Random, corpus: Corpus, length: int) -> None:
        self.rng, self.corpus = rng, corpus
        self.facts: dict[str, str] = {}
        self.keys = FACTS[:2] * 2 + FACTS if rng.random() < 0.5 else rng.choices(FACTS[:2] * 2 + FACTS, k=2)
        self.filler_tokens = log_uniform(rng, length / 30, length)
        self.filler_share = rng.choice([0.0, 0.1, 0.3] if length <= 1024 else [0.1, 0.3, 0.5])
        self.think_share = rng.choice([0.15, 0.4, 1.0])
        self.no_think_share = rng.choice([0.0, 0.0, 0.3, 1.0])
        self.room = length
        self.started = False
        self.tools: dict[str, list[str]] = {}
        if rng.random() < (0.45 if length > 256 else 0.1):
            self.tools = dict(self._tool() for _ in range(log_uniform(rng, 1, min(24, length / 200))))
        on_facts = rng.choice([0.5, 1, 4])
        self.kinds = {
            self._tell: 3 * on_facts,
            self._ask: 3.5 * on_facts,
            self._call: 6 if self.tools else 0.1,
            self._repeat: 2.5,
            self._chat: 2.5,
            self._story: 0.7,
            self._code: 0.6,
        }

    def exchange(self, room: int) -> list[Span]:
        """The next user message and all that answers it; `room` tokens are left in the row."""
        self.room = room
        spans = [] if self.started else self._system()
        self.started = True
        if self.facts and room < 120:
            return spans + self._ask()
        (kind,) = self.rng.choices(list(self.kinds), list(self.kinds.values()))
        return spans + kind()

    def _filler(self) -> str:
        tokens = max(8, min(int(self.filler_tokens * self.rng.uniform(0.2, 1)), int(self.room * 0.8) - 80))
        self.room -= tokens
        if self.rng.random() < 0.05:
            return " ".join(grammar.story(self.rng, self.corpus.word(self.rng)) for _ in range(1 + tokens // 400))
        return self.corpus.filler(self.rng, int(tokens * _CHARS_PER_TOKEN))

    def _separator(self) -> str:
        return self.rng.choice([" ", "\n", "\n\n"])

    def _system(self) -> list[Span]:
        rng = self.rng
        parts = [rng.choice(_SYSTEM_PROMPTS)] if rng.random() < 0.35 else []
        if rng.random() < 0.3:
            parts.append(self._filler())
        if rng.random() < 0.1:
            parts.insert(rng.randint(0, len(parts)), _sentence_case(self._statement()) + ".")
        text = self._separator().join(parts)
        if self.tools:
            listing = "\n".join(json.dumps(self._schema(name), ensure_ascii=False) for name in self.tools)
            text = f"{TOOLS_HEAD}{listing}{TOOLS_TAIL}\n\n{text}"
        return [_message("system", text)] if text else []

    def _user(self, text: str, padding: float = 0.3) -> Span:
        rng = self.rng
        if rng.random() < 0.08:
            text = text[0].lower() + text[1:]
        if rng.random() < self.filler_share * padding:
            text = self._filler() + rng.choice([". ", "\n", "\n\n"]) + text
        elif rng.random() < 0.08:
            text = rng.choice(_LEAD_INS) + text
        return _message("user", text)

    def _reply(self, thought: str, answer: str, task: Task) -> list[Span]:
        """Past turns lose their think block, so a reply comes with one, an empty one or none."""
        spans = [("<|im_start|>assistant\n", Task.PROMPT)]
        if self.rng.random() < self.think_share:
            if self.rng.random() < self.no_think_share:
                spans.append(("<think>\n\n</think>\n\n", Task.IGNORED))
            else:
                spans += [("<think>\n", Task.IGNORED), (f"{thought}\n</think>\n\n", Task.CHAT)]
        return [*spans, (f"{answer}<|im_end|>", task), ("\n", Task.PROMPT)]

    def _reply_or_canned(self, thought: str, answer: str) -> list[Span]:
        """Clients also send histories that the model did not write."""
        if self.rng.random() < 0.6:
            return self._reply(thought, answer, Task.CHAT)
        text = self.rng.choice(_ACKNOWLEDGEMENTS) if self.rng.random() < 0.6 else self.corpus.line(self.rng)
        if self.rng.random() < self.filler_share / 2:
            text = self._filler()
        return [(_message("assistant", text)[0], Task.IGNORED)]

    def _statement(self) -> str:
        key = self.rng.choice(self.keys)
        value = self.corpus.word(self.rng) if self.rng.random() < 0.6 else self.corpus.atom(self.rng)
        if key == "my name" and self.rng.random() < 0.7:
            value = " ".join(self.corpus.word(self.rng).capitalize() for _ in range(self.rng.choice([1, 1, 1, 1, 2])))
        self.facts[key] = value
        return f"{key} is {value}"

    def _tell(self) -> list[Span]:
        rng = self.rng
        lead = rng.choice([""] * 8 + ["remember: ", "remember that ", "actually, ", "now ", "hello, "])
        text = _sentence_case(lead + self._statement())
        if rng.random() < 0.15:
            more = self._statement()
            text += rng.choice([f" and {more}", f". {_sentence_case(more)}"])
        if rng.random() < self.filler_share:
            text += "." + self._separator() + self._filler()
            if rng.random() < 0.35:
                return self._ask(text + self._separator())
        elif rng.random() < 0.05:
            return self._ask(text + ". ")
        else:
            text += rng.choice([".", ".", ".", ".", "", "", "!", ". Remember it.", ". Please remember that."])
        return [self._user(text, 1), *self._reply_or_canned("I should remember this.", "Got it. I will remember that.")]

    def _ask(self, preamble: str = "") -> list[Span]:
        rng = self.rng
        key = rng.choice(list(self.facts) if self.facts and rng.random() < 0.75 else FACTS[:2] + FACTS)
        forms = ["What is {}?"] * 6 + ["What's {}?", "What is {}", "What was {}?", "Tell me {}.", "What is {} again?"]
        question = rng.choice(forms).format(key) + rng.choice([""] * 12 + [" Answer briefly.", " Reply in one word."])
        subject = key.replace("my ", "your ")
        known = key in self.facts
        answer = f"{_sentence_case(subject)} is {self.facts[key]}." if known else f"I don't know {subject}."
        reply = self._reply("Let me look back at what I was told.", answer, Task.RECALL)
        return [self._user(preamble + question, 1), *reply]

    def _tool(self) -> tuple[str, list[str]]:
        def pick(common: list[str]) -> str:
            return self.rng.choice(common) if self.rng.random() < 0.25 else self.corpus.identifier(self.rng)

        keys = [pick(_TOOL_KEYS) for _ in range(self.rng.choice([1, 1, 1, 2, 2, 3]))]
        return pick(_TOOL_NAMES), list(dict.fromkeys(keys))

    def _schema(self, name: str) -> dict[str, Any]:
        rng, keys = self.rng, self.tools[name]
        properties = {key: {"type": rng.choice(["string"] * 5 + ["integer"])} for key in keys}
        if rng.random() < 0.3:
            properties[keys[0]]["description"] = rng.choice(self.corpus.sentences)
        parameters: dict[str, Any] = {"type": "object", "properties": properties}
        if rng.random() < 0.7:
            parameters["required"] = keys[: rng.randint(1, len(keys))]
        description = rng.choice(self.corpus.sentences) if rng.random() < 0.7 else ""
        return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}

    def _argument(self) -> str:
        if self.rng.random() < 0.65:
            return self.corpus.atom(self.rng)
        return self.corpus.line(self.rng).replace(" and ", " ").rstrip(". ") or "x"

    def _call(self) -> list[Span]:
        rng = self.rng
        requests, calls = [], []
        for _ in range(rng.choice([1, 1, 2])):
            name, keys = rng.choice(list(self.tools.items())) if self.tools and rng.random() < 0.6 else self._tool()
            arguments = {key: self._argument() for key in keys[: rng.choice([1, 1, 3])]}
            requests.append(f"{name} with " + " and ".join(f"{k} set to {v}" for k, v in arguments.items()))
            body = "".join(f"<parameter={k}>\n{v}\n</parameter>\n" for k, v in arguments.items())
            calls.append(f"<tool_call>\n<function={name}>\n{body}</function>\n</tool_call>")
        joiner = rng.choice([" and call ", " and call ", ". Call ", ". Then call ", "\nCall "])
        spans = [self._user("Call " + joiner.join(requests) + rng.choice(["", "."]))]
        if not self.tools:
            return spans + self._reply("The user wants a tool call.", "I have no tools to call.", Task.CHAT)
        spans += self._reply("The user wants a tool call.", "\n".join(calls), Task.CALL)

        results = [self._tool_result() for _ in calls]
        spans.append(_message("user", "\n".join(f"<tool_response>\n{r}\n</tool_response>" for r in results)))
        first_line = results[-1].split("\n")[0]
        return spans + self._reply("I have the result.", f"The tool said: {first_line}", Task.QUOTE)

    def _tool_result(self) -> str:
        rng, corpus = self.rng, self.corpus
        text = corpus.line(rng)
        if rng.random() < 0.15:
            fields = {corpus.identifier(rng): rng.choice([corpus.atom(rng), rng.randrange(100)]) for _ in range(2)}
            text = json.dumps(fields, ensure_ascii=False)
        if rng.random() < self.filler_share:
            return f"{text}\n{self._filler()}"
        return "\n".join([text, *(corpus.line(rng) for _ in range(rng.choice([0, 0, 1, 2])))])

    def _repeat(self) -> list[Span]:
        rng, corpus = self.rng, self.corpus
        kind = rng.random()
        if kind < 0.65:
            text = corpus.line(rng)
        elif kind < 0.85:
            text = rng.choice(" \n").join(corpus.line(rng) for _ in range(log_uniform(rng, 2, min(12, self.room / 60))))
        else:
            text = corpus.snippet(rng, log_uniform(rng, 60, min(1200, self.room)))
        request = self._user("Repeat this:" + rng.choice("     \n") + text)
        return [request, *self._reply("I will copy the text.", text, Task.COPY)]

    def _phrase(self) -> str:
        rng, corpus = self.rng, self.corpus
        pool = [corpus.word(rng), *rng.choices(corpus.words, k=4), "a", "the"]
        return " ".join([*rng.choices(pool, k=rng.choice([0, 0, 1, 2, 3, 5])), corpus.word(rng)])

    def _story(self) -> list[Span]:
        subject = self.rng.choice(["", "", "a ", "the "]) + self._phrase()
        verb = self.rng.choice(["Write a"] * 5 + ["Tell me a", "Write a short", "Write a long", "Please write a"])
        request = self._user(f"{verb} story about {subject}{self.rng.choice(['', '.'])}")
        return [request, *self._reply("I will make up a story.", grammar.story(self.rng, subject), Task.STORY)]

    def _code(self) -> list[Span]:
        purpose = self.rng.choice(["that ", "that ", "to ", "for ", "which ", "called ", ""]) + self._phrase()
        request = self._user(f"Write a Python function {purpose}{self.rng.choice(['', '.'])}")
        code = grammar.function(self.rng, self.corpus, purpose)
        return [request, *self._reply("I will write the code.", code, Task.CODE)]

    def _chat(self) -> list[Span]:
        rng = self.rng
        kind = rng.random()
        if kind < 0.2:
            openers, answer = rng.choice(_SMALL_TALK)
            text = rng.choice(openers) + rng.choice(["", *".!?"])
            request = _message("user", text.lower() if rng.random() < 0.3 else text)
            return [request, *self._reply("This is small talk.", answer, Task.CHAT)]
        if kind < 0.45:
            text = f"{rng.choice(_QUESTIONS)} {self._phrase()}?"
        elif kind < 0.6:
            text = f"{rng.choice(_ORDERS)} {self._phrase()}{rng.choice(['', '.'])}"
        elif kind < 0.65:
            text = f"What is {rng.randrange(20)}{rng.choice(['+', ' + ', ' * ', ' - '])}{rng.randrange(20)}?"
        else:
            text = self._filler() if rng.random() < 2 * self.filler_share else self.corpus.line(rng)
        if text.endswith("?"):
            answer = "That is a good question, but I am too small to answer it."
        else:
            answer = "I have read your message. What should I do next?"
        return [self._user(text, 1), *self._reply_or_canned("A short reply will do.", answer)]
