"""The routes that generate nothing."""

import pytest

from .harness import NO_THINKING, PICO, fetch, render, serve, system, token_id, user


def test_health_is_ok(pico):
    assert fetch(pico, "/health") == (200, {"status": "ok"})


def test_model_list_has_the_one_model(sdk):
    (model,) = sdk.models.list()
    assert model.object == "model"
    assert PICO.stem in model.id


def test_props_describe_the_model_and_its_context(pico):
    status, props = fetch(pico, "/props")
    assert status == 200
    assert props["model_path"] == str(PICO)
    assert props["default_generation_settings"]["n_ctx"] == 4096
    assert props["total_slots"] >= 1
    assert "<|im_start|>" in props["chat_template"]


@pytest.mark.parametrize("text", ["Hello, world.", "", " é€🦊\n\n\ttabs ", "a\0b", "<|im_start|>user<|im_end|>"])
def test_detokenize_undoes_tokenize(pico, text):
    tokens = pico.post("/tokenize", {"content": text})["tokens"]
    assert pico.post("/detokenize", {"tokens": tokens}) == {"content": text}


def test_special_tokens_are_plain_text_without_parse_special(pico):
    plain = pico.post("/tokenize", {"content": "<|im_end|>", "parse_special": False})["tokens"]
    assert len(plain) > 1
    assert token_id(pico, "<|im_end|>") not in plain


def test_add_special_prepends_the_start_token(lean_model):
    with serve(lean_model("gemma4")) as server:
        plain = server.post("/tokenize", {"content": "Hello"})["tokens"]
        special = server.post("/tokenize", {"content": "Hello", "add_special": True})["tokens"]
        assert special == [token_id(server, "<bos>"), *plain]


def test_pieces_are_text_or_else_bytes(babbler):
    tokens = babbler.post("/tokenize", {"content": "aé", "with_pieces": True})["tokens"]
    assert tokens == [{"id": 0x61, "piece": "a"}, {"id": 0xC3, "piece": [0xC3]}, {"id": 0xA9, "piece": [0xA9]}]


def test_apply_template_renders_the_models_own_template(pico):
    messages = [system("Be brief."), user("Hi")]
    prompt = "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n<think>\n"
    assert render(pico, messages) == prompt
    assert render(pico, messages, **NO_THINKING) == prompt + "\n</think>\n\n"
