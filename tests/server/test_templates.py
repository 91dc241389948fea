"""Real chat templates render as they do in Hugging Face transformers."""

import json
import re
from datetime import datetime

import jinja2
import jinja2.sandbox
import pytest

from .harness import assistant, render, serve, system, user

# A template, a test model that has its special tokens, and that model's start and end tokens.
MODELS = {
    "Qwen-Qwen3-0.6B.jinja": ("qwen3", "<|endoftext|>", "<|im_end|>"),
    "Qwen3.5-4B.jinja": ("qwen35", "<|endoftext|>", "<|im_end|>"),
    "google-gemma-4-31B-it.jinja": ("gemma4", "<bos>", "<turn|>"),
    "openai-gpt-oss-120b.jinja": ("gpt-oss", "<|startoftext|>", "<|return|>"),
}
CONVERSATIONS = [
    [user("Hello")],
    [system("Be brief."), user("Hello")],
    [system("Be brief."), user("One"), assistant("Two"), user("Three"), assistant("Four"), user("Five")],
    [user('  Padded, "quoted" & <angled>\n\n{{ not a tag }} \\ é€🦊 \n'), assistant(" Yes \n"), user("More")],
]


def transformers_template(source: str) -> jinja2.Template:
    def raise_exception(message):
        raise jinja2.TemplateError(message)

    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = lambda value, **options: json.dumps(value, **{"ensure_ascii": False, **options})
    environment.globals["raise_exception"] = raise_exception
    environment.globals["strftime_now"] = lambda pattern: datetime.now().strftime(pattern)
    return environment.from_string(source)


def comparable(prompt: str, bos: str) -> str:
    """Drops the start token, which a server may leave to the tokenizer, and the date, which changes at midnight."""
    return re.sub(r"\d{4}-\d\d-\d\d", "DATE", prompt.removeprefix(bos))


@pytest.mark.parametrize("name", MODELS)
def test_prompt_equals_jinja2s(real_templates, lean_model, name):
    family, bos, eos = MODELS[name]
    template = transformers_template((real_templates / name).read_text(encoding="utf-8"))
    with serve(lean_model(family), "--chat-template-file", real_templates / name) as server:
        for messages in CONVERSATIONS:
            for options in ({"enable_thinking": True}, {"enable_thinking": False}):
                expected = template.render(
                    messages=messages, add_generation_prompt=True, bos_token=bos, eos_token=eos, **options
                )
                prompt = render(server, messages, chat_template_kwargs=options)
                assert comparable(prompt, bos) == comparable(expected, bos)


def test_start_token_is_not_doubled_when_the_template_writes_it(real_templates, lean_model):
    with serve(lean_model("gemma4"), "--chat-template-file", real_templates / "google-gemma-4-31B-it.jinja") as server:
        body = {"messages": [user("Hello")], "max_tokens": 1}
        once = server.tokenize(render(server, body["messages"]).removeprefix("<bos>"))
        assert server.post("/v1/chat/completions", body)["usage"]["prompt_tokens"] == len(once)
