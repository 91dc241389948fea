"""A model's file may have a template of its own for conversations with tools."""

import gguf
import pytest

from tools.models.gguf_file import gguf_file

from .harness import NO_THINKING, PICO, assistant, chat, render, serve, tool, user
from .scripted_model import metadata_of

PLAIN = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
)
TOOLS = [tool("search", query={"type": "string"})]
ORDER = [user("Call search with query set to apples")]
WARNING = "does not show them to the model"


def write_pico(path, templates):
    reader = gguf.GGUFReader(PICO)
    metadata = metadata_of(reader)
    del metadata["tokenizer.chat_template"]
    with gguf_file(path, metadata.pop("general.architecture")) as writer:
        for name, value in metadata.items():
            writer.add_key_value(name, value, *reader.fields[name].types)
        writer.add_chat_template([{"name": name, "template": source} for name, source in templates.items()])
        for tensor in reader.tensors:
            writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    return path


@pytest.fixture(scope="module")
def two_templates(tmp_path_factory):
    own = metadata_of(gguf.GGUFReader(PICO))["tokenizer.chat_template"]
    return write_pico(tmp_path_factory.mktemp("templates") / "two.gguf", {"default": PLAIN, "tool_use": own})


def test_tools_are_shown_called_and_cached_by_their_own_template(two_templates):
    with serve(two_templates) as server:
        first = chat(server, ORDER, tools=TOOLS, max_tokens=100)
        (call,) = first["choices"][0]["message"]["tool_calls"]
        assert call["function"] == {"name": "search", "arguments": '{"query":"apples"}'}
        result = {"role": "tool", "tool_call_id": call["id"], "content": "None."}
        second = chat(server, [*ORDER, {**assistant(""), "tool_calls": [call]}, result], tools=TOOLS)
        assert second["timings"]["cache_n"] == first["usage"]["total_tokens"] - 1
        forced = chat(server, ORDER, tools=TOOLS, tool_choice="required", max_tokens=100)
        assert forced["choices"][0]["finish_reason"] == "tool_calls"
        assert WARNING not in server.log_text()


def test_the_choice_of_template_is_the_peers(two_templates, peer):
    with serve(two_templates) as ours, serve(two_templates, program=peer) as theirs:
        for fields in ({}, {"tools": TOOLS}, {"tools": TOOLS, "tool_choice": "none"}):
            assert render(ours, ORDER, **fields, **NO_THINKING) == render(theirs, ORDER, **fields, **NO_THINKING)


def test_a_template_from_a_flag_replaces_both_and_tools_that_it_cannot_show_are_warned_of(two_templates):
    with serve(two_templates, "--chat-template", PLAIN) as server:
        chat(server, ORDER)
        assert WARNING not in server.log_text()
        assert render(server, ORDER, tools=TOOLS) == render(server, ORDER)
        chat(server, ORDER, tools=TOOLS)
        assert WARNING in server.log_text()


def test_a_broken_template_for_tools_costs_only_itself(tmp_path):
    with serve(write_pico(tmp_path / "broken.gguf", {"default": PLAIN, "tool_use": "{% if %}"})) as server:
        assert render(server, ORDER, tools=TOOLS) == render(server, ORDER)
        assert "tokenizer.chat_template.tool_use is ignored" in server.log_text()
