"""The same valid requests to reprise, recall off, and llama-server give the same fields and the same greedy tokens."""

import re

import pytest

from .harness import (
    CHAT,
    EXACT,
    MESSAGES,
    NO_THINKING,
    PICO,
    RESPONSES,
    ROOT,
    assistant,
    fetch,
    serve,
    stream,
    system,
    tool,
    user,
)

STORY = [user("Write a story about a fox")]
RECALL = [system("Be brief."), user("The password is plum."), assistant("Got it."), user("What is the password?")]
WEATHER = [user("What is the weather in Paris?")]
TOOL = tool("get_weather", city={"type": "string"})
FUNCTION = TOOL["function"]
CLAUDES_TOOL = {
    "name": FUNCTION["name"],
    "description": FUNCTION["description"],
    "input_schema": FUNCTION["parameters"],
}

GENERATING = [
    (CHAT, {"messages": STORY}),
    (CHAT, {"messages": RECALL, "stream_options": {"include_usage": True}}),
    (CHAT, {"messages": STORY, "stop": ["fox"], **NO_THINKING}),
    (CHAT, {"messages": STORY, "logprobs": True, "top_logprobs": 2, **NO_THINKING}),
    (CHAT, {"messages": RECALL, "n": 2}),
    (CHAT, {"messages": WEATHER, "tools": [TOOL]}),
    (CHAT, {"messages": STORY, "grammar": 'root ::= "yes" | "no"', **NO_THINKING}),
    (MESSAGES, {"system": "Be brief.", "messages": RECALL[1:]}),
    (MESSAGES, {"messages": WEATHER, "tools": [CLAUDES_TOOL]}),
    (RESPONSES, {"input": [{"type": "message", **it} for it in RECALL[1:]], "instructions": "Be brief."}),
    (RESPONSES, {"input": WEATHER, "tools": [{"type": "function", **FUNCTION}]}),
    ("/v1/completions", {"prompt": "Once upon a time", "logprobs": 2}),
    ("/completion", {"prompt": "Once upon a time", "return_tokens": True, "n_probs": 2}),
    ("/completion", {"prompt": [300, " a", 301], "stop": ["."], "repeat_penalty": 1.3, "logit_bias": [[300, 2]]}),
]
OTHERS = [
    ("/tokenize", {"content": "Héllo <|im_end|>", "with_pieces": True}),
    ("/detokenize", {"tokens": [300, 301]}),
    ("/apply-template", {"messages": RECALL, "tools": [TOOL]}),
    ("/v1/messages/count_tokens", {"messages": STORY}),
    ("/health", None),
    ("/v1/models", None),
    ("/props", None),
    ("/slots", None),
]
# What the model wrote, why it stopped, and how many tokens that took.
SAID = re.compile(
    r"\b(content|reasoning_content|text|thinking|arguments|partial_json|delta|name|token|tokens\[\]|piece|prompt"
    r"|finish_reason|stop_reason|stop_type|stopping_word|(prompt|completion|output)_tokens"
    r"|tokens_predicted|tokens_evaluated)$"
)


@pytest.fixture(scope="module")
def both(peer):
    # The kernels round quantized products in their own way, which reorders tokens that are almost equally likely.
    flags = (*EXACT, "--no-repack")  # With AMX, the peer's logits for a hybrid model are otherwise wrong.
    with serve(PICO, *flags, "--no-recall", "--no-kernels") as ours, serve(PICO, *flags, program=peer) as theirs:
        yield ours, theirs


def leaves(value, path=""):
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from leaves(item, f"{path}.{key}".lstrip("."))
    elif isinstance(value, list) and value:
        for item in value:
            yield from leaves(item, f"{path}[]")
    else:
        yield path, value


def kind(value):
    return float if type(value) is int else type(value)


def documented(path):
    """Whether the manual names the start or the end of this path among the fields that differ."""
    section = (ROOT / "docs/compatibility.md").read_text().partition("## Fields")[2].partition("\n## ")[0]
    plain = path.replace("[]", "").strip(".")
    names = re.findall(r"`([\w.]+)`", section)
    return any(f"{plain}.".startswith(f"{name}.") or plain.endswith(f".{name}") for name in names)


def assert_alike(got, expected):
    ours, theirs = list(leaves(got)), list(leaves(expected))
    kinds = {(path, kind(value)) for path, value in ours}
    parents = {path[:end] for path, _ in ours for end in range(len(path) + 1) if path[end : end + 1] in ("", ".", "[")}
    lacking = {
        path
        for path, value in theirs
        if (path not in parents if value in (None, [], {}) else (path, kind(value)) not in kinds)
        and not documented(path)
    }
    assert not lacking, " ".join(sorted(lacking))
    said = {path for path, _ in theirs if SAID.search(path) and not documented(path)}
    ours, theirs = (
        {path: "".join(str(value) for at, value in side if at == path and value is not None).strip() for path in said}
        for side in (ours, theirs)
    )
    assert ours == theirs


@pytest.mark.parametrize("streams", [False, True], ids=["whole", "stream"])
@pytest.mark.parametrize(("path", "body"), GENERATING, ids=range(len(GENERATING)))
def test_replies_are_alike(both, path, body, streams):
    body = {**body, "temperature": 0, "max_output_tokens" if path == RESPONSES else "max_tokens": 120, "model": "pico"}
    if streams:
        # Choices interleave in any order.
        replies = [sorted(stream(server, path, body), key=choice_of) for server in both]
        replies[0] = [event for event in replies[0] if not repeats_reasoning(event)]
    else:
        replies = [server.post(path, body) for server in both]
        if "n" in body:
            replies[1]["usage"]["completion_tokens"] *= body["n"]  # The peer counts only one choice.
    assert_alike(*replies)


def repeats_reasoning(event):
    return event.get("type") == "response.reasoning_text.done" or event.get("part", {}).get("type") == "reasoning_text"


def choice_of(event):
    return (event.get("choices") or [{"index": 99}])[0]["index"]


@pytest.mark.parametrize(("path", "body"), OTHERS, ids=[path for path, _ in OTHERS])
def test_other_answers_are_alike(both, path, body):
    (status, got), (expected_status, expected) = (fetch(server, path, body) for server in both)
    assert status == expected_status == 200
    assert_alike(got, expected)
