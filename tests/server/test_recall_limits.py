"""What recall puts back costs no reread, no part of a reply and no prompt, however full the context gets."""

import random
import signal

import pytest

from .harness import (
    CHAT,
    CHEAP_SPLITS,
    EXACT,
    PICO,
    STYLES,
    assistant,
    chat,
    joined_deltas,
    render,
    serve,
    stream,
    tool,
    user,
    wait_until,
    words,
)

REPLY_MARKUP = "<|im_start|>assistant\n<think>\n\n</think>\n\n<|im_end|>\n"
LONGEST_REPLY = 48
STRANGER = {"user": "a session for which nothing is remembered"}
LETTERS = {"grammar": "root ::= [a-z ]+ [.]{999}", "temperature": 1}  # an answer that goes on and on


@pytest.fixture(params=["qwen35", "qwen35-style", "jamba-style"])
def template_flags(request):
    """The real template of Qwen3.5 drops earlier reasoning. The test models' own keeps it, as Qwen3.6's does."""
    if request.param == "qwen35":
        return ("--chat-template-file", request.getfixturevalue("real_templates") / "Qwen3.5-4B.jinja")
    return ("--chat-template-file", STYLES / "jamba_style.jinja") if request.param == "jamba-style" else ()


class Client:
    """Returns only the content of replies."""

    def __init__(self, server, seed=0):
        self.server = server
        self.random = random.Random(seed)
        self.messages = []
        self.last_reply = 0

    def own_length(self, question):
        return len(self.server.tokenize(render(self.server, [*self.messages, question], **STRANGER)))

    def is_recalled(self):
        """Whether words that the client does not send would make the next prompt longer."""
        ours, own = (render(self.server, [*self.messages, user("Next")], **fields) for fields in ({}, STRANGER))
        return ours.split() != own.split() and len(self.server.tokenize(ours)) > len(self.server.tokenize(own))

    def question(self):
        return user(words(self.random.randint(10, 150), self.random.random()))

    def ask(self, question, **fields):
        thinking = self.random.randint(1, 30)
        limits = {"thinking_budget_tokens": thinking, "max_tokens": self.random.randint(thinking + 8, LONGEST_REPLY)}
        seed = self.random.randrange(1000)
        reply = chat(self.server, [*self.messages, question], **{**LETTERS, **limits, "seed": seed, **fields})
        self.messages += [question, assistant(reply["choices"][0]["message"]["content"])]
        self.last_reply = reply["usage"]["completion_tokens"]
        return reply

    def ask_without_a_reread(self, question):
        new_text = len(self.server.tokenize(render(self.server, [question])))
        last_reply = self.last_reply + len(self.server.tokenize(REPLY_MARKUP))
        reply = self.ask(question)
        assert reply["timings"]["prompt_n"] <= new_text + last_reply, f"at message {len(self.messages)}"
        return reply

    def fill(self, tokens):
        while self.own_length(question := self.question()) + LONGEST_REPLY <= tokens:
            self.ask_without_a_reread(question)


@pytest.mark.parametrize("context", [1024, 2048, 4096])
def test_without_pauses_no_turn_rereads_up_to_nine_tenths(lean_model, template_flags, context):
    with serve(lean_model("qwen35"), "-c", context, *template_flags, *CHEAP_SPLITS, "--no-work-ahead") as server:
        client = Client(server, context)
        client.fill(0.9 * context)
        assert client.own_length(user("")) > 0.7 * context


@pytest.mark.parametrize("context", [1024, 2048, 4096])
def test_with_pauses_no_turn_rereads_up_to_a_full_context(lean_model, template_flags, context):
    with serve(lean_model("qwen35"), "-c", context, *template_flags, *CHEAP_SPLITS) as server:
        client = Client(server, context + 1)
        while client.own_length(question := client.question()) + LONGEST_REPLY + 32 < context:
            if client.ask_without_a_reread(question)["usage"]["total_tokens"] > context / 2:
                wait_until(lambda: not client.is_recalled())
        last = client.ask_without_a_reread(user(words(context - client.own_length(user("")) - 4)))
        assert last["usage"]["total_tokens"] == context


def test_a_prompt_that_fits_without_recall_is_not_refused(lean_model, template_flags):
    with serve(lean_model("qwen35"), "-c", 1024, *template_flags, *CHEAP_SPLITS, "--no-work-ahead") as server:
        client = Client(server)
        client.fill(500)
        question = user(words(1024 - client.own_length(user("")) - 4))
        own_length = client.own_length(question)
        assert client.ask(question)["usage"]["prompt_tokens"] == own_length


@pytest.mark.parametrize("max_tokens", [None, 100_000, "all that fits"])
def test_a_reply_has_all_the_room_that_its_client_has_left(lean_model, max_tokens):
    with serve(lean_model("qwen35"), "-c", 1024, *CHEAP_SPLITS, "--no-work-ahead") as server:
        client = Client(server)
        client.fill(800)
        assert client.is_recalled()
        room = 1024 - client.own_length(user("Go on"))
        limit = room if max_tokens == "all that fits" else max_tokens
        reply = client.ask(user("Go on"), max_tokens=limit, n=2)
        assert (reply["usage"]["completion_tokens"], reply["usage"]["prompt_tokens"]) == (2 * room, 1024 - room)


def test_a_reply_that_goes_on_without_recall_is_one_stream_with_a_cold_runs_logits(tiny_model):
    with serve(tiny_model("qwen35"), "-c", 1024, *EXACT, *CHEAP_SPLITS, "--no-work-ahead") as server:
        client = Client(server)
        client.fill(800)
        question = user("Go on")
        messages = [*client.messages, question]
        own_prompt = server.tokenize(render(server, messages, **STRANGER))
        length = 1024 - len(own_prompt) - 30
        assert len(server.tokenize(render(server, messages))) + length > 1024
        fields = {"max_tokens": length, "ignore_eos": True, "logprobs": True, "top_logprobs": 1, "temperature": 0}
        events = stream(server, CHAT, {"messages": messages, **fields})
        choices = [event["choices"][0] for event in events]
        assert [choice["finish_reason"] for choice in choices if choice["finish_reason"]] == ["length"]
        assert sum("role" in choice["delta"] for choice in choices) == 1
        *before, last = (step for choice in choices for step in choice.get("logprobs", {}).get("content", []))
        assert len(before) + 1 == length

        client.messages += [question, assistant(joined_deltas(events, "content"))]
        assert not client.is_recalled()
        prompt = own_prompt + [step["id"] for step in before]
        cold = server.post("/completion", {"prompt": prompt, "n_predict": 1, "n_probs": 1, "cache_prompt": False})
        best = cold["completion_probabilities"][0]["top_logprobs"][0]
        assert last["top_logprobs"][0]["logprob"] == pytest.approx(best["logprob"], abs=1e-3)


@pytest.mark.parametrize("pauses", [False, True])
def test_what_is_recalled_and_what_is_let_go_holds_across_a_restart(lean_model, pauses):
    flags = () if pauses else ("--no-work-ahead",)
    with serve(lean_model("qwen35"), "-c", 2048, *CHEAP_SPLITS, *flags) as server:
        client = Client(server)
        client.fill(1400)
        wait_until(lambda: client.is_recalled() != pauses)
        prompt = render(server, [*client.messages, user("Next")])
        server.stop(signal.SIGTERM)
        server.start()
        assert render(server, [*client.messages, user("Next")]) == prompt
        client.ask_without_a_reread(user("Next"))


def test_a_tool_loop_is_prepared_without_recall_while_its_tools_run():
    fields = {"tools": [tool("search", query={"type": "string"})], "max_tokens": 60}
    forced = {"tool_choice": {"type": "function", "function": {"name": "search"}}, "thinking_budget_tokens": 10}
    fields["tools"][0]["function"]["parameters"]["properties"]["query"]["enum"] = ["apples"]
    with serve(PICO, "-c", 2048, *CHEAP_SPLITS) as server:
        messages = [user("Call search with query set to apples")]
        while (reply := chat(server, messages, **fields, **forced))["usage"]["total_tokens"] < 1100:
            (call,) = reply["choices"][0]["message"]["tool_calls"]
            result = {"role": "tool", "tool_call_id": call["id"], "content": words(300, len(messages))}
            messages += [{**assistant(""), "tool_calls": [call]}, result]
        (call,) = reply["choices"][0]["message"]["tool_calls"]
        result = {"role": "tool", "tool_call_id": call["id"], "content": "None."}
        messages += [{**assistant(""), "tool_calls": [call]}, result]
        wait_until(lambda: render(server, messages, **fields) == render(server, messages, **fields, **STRANGER))
        assert chat(server, messages, **fields)["timings"]["prompt_n"] < 40
