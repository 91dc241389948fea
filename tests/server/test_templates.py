"""Real chat templates render as they do in Hugging Face transformers."""

import html
import itertools
import json
import re
from datetime import datetime

import jinja2
import jinja2.ext
import jinja2.sandbox
import pytest

from .harness import ROOT, TEMPLATES, assistant, fetch, render, serve, system, tool, user

BOS, EOS = "<|endoftext|>", "<|im_end|>"  # of the test model
CALL = {"id": "abcdefghi", "type": "function", "function": {"name": "read", "arguments": {"path": "é<a>", "line": 7}}}
TOOLS = [tool("read", path={"type": "string", "description": "Where."}, line={"type": "integer", "description": "é"})]
TOOL_LOOP = [
    user("Read it."),
    {**assistant(""), "tool_calls": [CALL]},
    {"role": "tool", "name": "read", "tool_call_id": CALL["id"], "content": 'A "line".\n'},
]
# What reprise gives a template unless told otherwise.
DEFAULTS = {
    "preserve_thinking": True,
    "clear_thinking": False,
    "drop_thinking": False,
    "truncate_history_thinking": False,
}
# docs/chat.md has the reasons.
EXCEPTIONS = {
    "Kimi-K2-Instruct": "only reprise renders",
    "Kimi-K2-Thinking": "only reprise renders",
    "fireworks-ai-llama-3-firefunction-v2": "both refuse",
    "google-gemma-2-2b-it": "only reprise renders",
    "llama-cpp-deepseek-r1": "only reprise renders",
    "meetkai-functionary-medium-v3.2": "only reprise renders",
    "meetkai-functionary-medium-v3.1": "jinja2 escapes HTML",
    "mistralai-Mistral-Nemo-Instruct-2407": "the system text comes first",
    "HuggingFaceTB-SmolLM3-3B": "jinja2 drops the call",
    "LFM2-8B-A1B": "jinja2 drops the call",
    "LFM2.5-Instruct": "jinja2 drops the call",
    "deepseek-ai-DeepSeek-R1-Distill-Llama-8B": "jinja2 drops the call",
    "ibm-granite-granite-3.3-2B-Instruct": "jinja2 drops the call",
    "llama-cpp-rwkv-world": "jinja2 drops the call",
    "microsoft-Phi-3.5-mini-instruct": "jinja2 drops the call",
}
CONVERSATIONS = [
    [user("Hello")],
    [system("Be brief."), user("Hello")],
    [system("Be brief."), user("One"), assistant("Two"), user("Three"), assistant("Four"), user("Five")],
    [user('  Padded, "quoted" & <angled>\n\n{{ not a tag }} \\ é€🦊 \n'), assistant(" Yes \n"), user("More")],
    [user("One"), {**assistant("Two"), "reasoning_content": "Hm.", "thinking": "Hm."}, user("Three")],
    TOOL_LOOP,
    [system("Be brief."), *TOOL_LOOP, assistant("Done."), user("Thanks.")],
]


class Generation(jinja2.ext.Extension):
    """transformers' `generation` block, which only marks text for training."""

    tags = frozenset({"generation"})

    def parse(self, parser):
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def transformers_template(source: str) -> jinja2.Template:
    def raise_exception(message):
        raise jinja2.TemplateError(message)

    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols", Generation]
    )
    environment.filters["tojson"] = lambda value, **options: json.dumps(value, **{"ensure_ascii": False, **options})
    environment.globals["raise_exception"] = raise_exception
    environment.globals["strftime_now"] = lambda pattern: datetime.now().strftime(pattern)
    return environment.from_string(source)


def comparable(prompt: str) -> str:
    """Drops the date and time, which move on."""
    return re.sub(r"\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d", "DATE", prompt)


def render_with_jinja2(template, body):
    """None if it fails."""
    variables = {"add_generation_prompt": True, "bos_token": BOS, "eos_token": EOS, **DEFAULTS}
    try:
        return comparable(template.render(**body, **body["chat_template_kwargs"], **variables))
    except (jinja2.TemplateError, TypeError):
        return None


def difference(prompt, expected):
    if prompt == html.unescape(expected):
        return "jinja2 escapes HTML"
    if "é<a>" in prompt and "é<a>" not in expected:
        return "jinja2 drops the call"
    rules = "Be brief.\n\n"
    assert prompt.replace(rules, "") == expected.replace(rules, "")
    assert prompt.index(rules) < expected.index(rules)
    return "the system text comes first"


@pytest.mark.parametrize("path", sorted(TEMPLATES.glob("*.jinja")), ids=lambda path: path.stem)
def test_prompt_equals_jinja2s(lean_model, path):
    template = transformers_template(path.read_text(encoding="utf-8"))
    outcomes = set()
    with serve(lean_model("qwen3"), "--chat-template-file", path) as server:
        for messages, thinks in itertools.product(CONVERSATIONS, (True, False)):
            tools = {"tools": TOOLS} if TOOL_LOOP[0] in messages else {}
            body = {"messages": messages, "chat_template_kwargs": {"enable_thinking": thinks}, **tools}
            expected = render_with_jinja2(template, body)
            status, reply = fetch(server, "/apply-template", body)
            if expected is None:
                outcomes.add("only reprise renders" if status == 200 else "both refuse")
            elif comparable(reply["prompt"]) != expected:
                outcomes.add(difference(comparable(reply["prompt"]), expected))
    assert outcomes == ({EXCEPTIONS[path.stem]} if path.stem in EXCEPTIONS else set())


def test_gemmas_shortened_searches_change_no_prompt(real_templates, lean_model):
    path = real_templates / "google-gemma-4-31B-it.jinja"
    calls = [CALL, {**CALL, "id": "jklmnopqr"}]
    step = [{**assistant(""), "tool_calls": calls}, *({**TOOL_LOOP[2], "tool_call_id": call["id"]} for call in calls)]
    messages = [system("Be brief."), *[user("Read it."), *step, *step, assistant("Done.")] * 2, user("Thanks.")]
    body = {"messages": messages, "tools": TOOLS, "chat_template_kwargs": {"enable_thinking": True}}
    with serve(lean_model("qwen3"), "--chat-template-file", path) as server:
        assert render(server, **body) == render_with_jinja2(transformers_template(path.read_text("utf-8")), body)


def test_every_shortcut_matches_gemmas_template(real_templates):
    """A shortcut replaces exact text, so one that no longer matches would only make long prompts slow."""
    table = (ROOT / "rust/src/shortcuts.rs").read_text().partition("const SHORTCUTS")[2]
    patterns = [json.loads(literal) for literal in re.findall(r'\(\s*(".*?"),', table)]
    assert len(patterns) == int(re.search(r"; (\d+)\]", table)[1])
    source = (real_templates / "google-gemma-4-31B-it.jinja").read_text("utf-8")
    assert [pattern for pattern in patterns if pattern not in source] == []


def test_values_reach_the_template_unchanged(lean_model, tmp_path):
    path = tmp_path / "values.jinja"
    path.write_text("{{ messages[0].content }}{{ (values or none) | tojson }}")
    values = {"z": [0.1, 0.5, 2.0, 1e300, -7, 2**64 - 1, -(2**63)], "a": [None, True, {}], "\\": '\0\\"' + "[" * 200}
    with serve(lean_model("qwen3"), "--chat-template-file", path) as server:
        assert render(server, [user("")], chat_template_kwargs={"values": values}) == json.dumps(values)


def test_start_token_is_not_doubled_when_the_template_writes_it(real_templates, lean_model):
    with serve(lean_model("gemma4"), "--chat-template-file", real_templates / "google-gemma-4-31B-it.jinja") as server:
        body = {"messages": [user("Hello")], "max_tokens": 1}
        once = server.tokenize(render(server, body["messages"]).removeprefix("<bos>"))
        assert server.post("/v1/chat/completions", body)["usage"]["prompt_tokens"] == len(once)
