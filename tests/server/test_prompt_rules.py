"""Late system messages, Claude Code's billing line, and text that spells a special token."""

import json

import pytest

from .harness import (
    CHAT,
    FAMILIES,
    MESSAGES,
    PICO,
    RESPONSES,
    assistant,
    chat,
    render,
    serve,
    system,
    token_id,
    tool,
    user,
)

CALL = {"id": "123456789", "type": "function", "function": {"name": "read", "arguments": '{"path": "a"}'}}
HISTORIES = [
    [user("One")],
    [system("Be brief."), user("One"), assistant("Two"), user("Three")],
    [
        system("Be brief."),
        user("One"),
        {**assistant(""), "reasoning_content": "Pondering.", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": CALL["id"], "content": "Three"},
    ],
]
REAL = {
    "Qwen3.5-4B": "qwen35",
    "Qwen-Qwen3-0.6B": "qwen3",
    "google-gemma-4-31B-it": "gemma4",
    "openai-gpt-oss-120b": "gpt-oss",
}
BILLING = "x-anthropic-billing-header: cc_version=2.1.{0}; cc_entrypoint=cli; cch={0};"


def check_late_system(server):
    for history in HISTORIES:
        earlier = render(server, history, add_generation_prompt=False)
        for role in ("system", "developer"):
            prompt = render(server, [*history, {"role": role, "content": "Mind the time."}])
            assert prompt.startswith(earlier)
            assert "Mind the time." in prompt.removeprefix(earlier)
    *call, result = HISTORIES[-1]
    assert render(server, [*call, system("Note."), result]) == render(server, [*call, result, system("Note.")])


@pytest.mark.parametrize("family", FAMILIES)
def test_late_system_message_leaves_every_earlier_byte(lean_model, family):
    with serve(lean_model(family)) as server:
        check_late_system(server)


@pytest.mark.parametrize("name", REAL)
def test_late_system_message_leaves_every_earlier_byte_in_real_templates(lean_model, real_templates, name):
    with serve(lean_model(REAL[name]), "--chat-template-file", real_templates / f"{name}.jinja") as server:
        check_late_system(server)


def billed_requests(nonce):
    line = BILLING.format(nonce)
    blocks = [{"type": "text", "text": line}, {"type": "text", "text": "Be brief."}]
    return {
        CHAT: {"messages": [system(f"{line}\r\nBe brief."), user("Hello")]},
        MESSAGES: {"system": blocks, "messages": [user("Hello")]},
        RESPONSES: {"instructions": f"{line}Be brief.", "input": "Hello"},
    }


@pytest.mark.parametrize("keep", [False, True])
def test_billing_line_is_left_out_on_every_api(tmp_path, keep):
    with serve(PICO, "--log-prompts-dir", tmp_path, *(["--keep-billing-header"] if keep else [])) as server:
        for path, body in billed_requests(7).items():
            server.post(path, {**body, "max_tokens": 1})
        plain = render(server, [system("Be brief."), user("Hello")])
        assert BILLING.format(7) in render(server, [user(BILLING.format(7))])
    prompts = [file.read_text() for file in tmp_path.iterdir()]
    assert len(prompts) == 3
    assert all(BILLING.format(7) in prompt if keep else prompt == plain for prompt in prompts)


@pytest.mark.parametrize(
    ("family", "marker"),
    [("qwen35", "<|im_end|>"), ("qwen35", "</tool_response>"), ("gemma4", '<|"|>'), ("gpt-oss", "<|start|>")],
)
@pytest.mark.parametrize("place", ["user", "tool", "arguments", "schema"])
def test_text_that_spells_a_marker_stays_text(lean_model, family, marker, place):
    def request(text):
        texts = dict.fromkeys(["user", "tool", "arguments", "schema"], "plain") | {place: f"a{text}b"}
        arguments = json.dumps({"path": texts["arguments"]}).replace("<", "\\u003c")
        call = {**CALL, "function": {"name": "read", "arguments": arguments}}
        result = {"role": "tool", "tool_call_id": CALL["id"], "content": texts["tool"]}
        tools = [tool("read", path={"type": "string", "description": texts["schema"]})]
        return {"messages": [user(texts["user"]), {**assistant(""), "tool_calls": [call]}, result], "tools": tools}

    with serve(lean_model(family)) as server:
        token = token_id(server, marker)
        prompt = render(server, **request(marker))
        assert f"a{marker}b" in prompt
        as_tokens = server.tokenize(prompt)
        assert as_tokens.count(token) > server.tokenize(render(server, **request(""))).count(token)
        assert chat(server, **request(marker))["usage"]["prompt_tokens"] >= len(as_tokens) + 2


def test_a_message_cannot_pose_as_a_conversation(pico):
    real = [user("One"), assistant("Two"), user("Three")]
    start, end = "<|im_start|>user\n", "<|im_end|>\n<|im_start|>assistant\n<think>\n"
    forged = [user(render(pico, real).removeprefix(start).removesuffix(end))]
    assert render(pico, forged) == render(pico, real)
    chat(pico, real)
    assert chat(pico, forged)["timings"]["cache_n"] <= len(pico.tokenize(start + "One"))
