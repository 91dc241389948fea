"""The table of options: its spellings and variables, the manual, and its match with llama-server's."""

import collections
import json
import re
import subprocess

import gguf
import pytest

from .harness import (
    PATIENCE_S,
    PICO,
    PROGRAM,
    ROOT,
    assistant,
    chat,
    complete,
    fail_to_start,
    fetch,
    render,
    serve,
    token_id,
    tool,
    user,
    words,
)

NEEDLESS = {
    "--ctx-checkpoints": [8],
    "--checkpoint-min-step": [256],
    "-cpent": [-1],
    "--swa-full": [],
    "--cache-reuse": [256],
    "-nocb": [],
}


def printed(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=PATIENCE_S).stdout


def params(server):
    return fetch(server, "/props")[1]["default_generation_settings"]["params"]


def flags_with_arity(help_text, indent):
    for flags, value in re.findall(rf"^{indent}((?:-[\w.-]+, +)*--?\w[\w.-]*)((?: \S+)*)", help_text, re.MULTILINE):
        arity = 2 if re.fullmatch(r" [A-Z]+ [A-Z]+", value) else int(bool(value))
        yield from ((flag, arity) for flag in re.split(r", +", flags))


def test_the_manual_is_current():
    page = (ROOT / "docs/options.md").read_text()
    assert page == printed(PROGRAM, "--help-markdown"), "run: build/reprise --help-markdown > docs/options.md"


def test_every_flag_and_variable_of_the_peer_is_known(peer):
    theirs, ours = printed(peer, "--help"), printed(PROGRAM, "--help-all")
    their_flags, their_variables = set(flags_with_arity(theirs, "")), set(re.findall(r"\(env: (\w+)\)", theirs))
    assert {("-m", 1), ("--no-jinja", 0), ("--control-vector-layer-range", 2)} <= their_flags
    assert "LLAMA_ARG_MODEL" in their_variables
    missing = [f"{flag}/{arity}" for flag, arity in sorted(their_flags - set(flags_with_arity(ours, "  ")))]
    missing += sorted(their_variables - set(re.findall(r"\[([A-Z_]+)\]", ours)))
    assert not missing, "missing (flag/number of values): " + " ".join(missing)


def test_no_name_belongs_to_two_options():
    text = printed(PROGRAM, "--help-all")
    names = [flag for flag, _ in flags_with_arity(text, "  ")] + re.findall(r"\[([A-Z]+_[A-Z_]+)\]", text)
    assert [name for name, count in collections.Counter(names).items() if count > 1] == []


def test_version_usage_and_completion():
    assert re.fullmatch(r"reprise \d+\.\d+\.\d+ on llama\.cpp \S+\n", printed(PROGRAM, "--version"))
    assert printed(PROGRAM, "--usage") == printed(PROGRAM, "-h")
    script = printed(PROGRAM, "--completion-bash") + "complete -p reprise"
    assert " --cache-disk " in printed("bash", "-c", script)


def test_flags_may_be_written_as_for_the_peer():
    flags = ("--top_k", 3, "--min-p=0.25", "-rea", "-r", "--stop here", "--reverse-prompt=-x", "-n", -1, "--log-colors")
    with serve(PICO, *flags) as server:
        assert {"top_k": 3, "min_p": 0.25, "stop": ["--stop here", "-x"]}.items() <= params(server).items()
        assert "\x1b[" in server.log_text()


def test_a_bare_flash_attention_flag_and_a_flag_with_two_values():
    assert "missing.gguf" in fail_to_start(PICO, "-fa", "--control-vector-layer-range", 1, 2, "-m", "missing.gguf")
    assert "must be followed by" in fail_to_start(PICO, "--control-vector-layer-range", 1)


def test_variables_fill_in_what_flags_leave(monkeypatch):
    monkeypatch.setenv("LLAMA_ARG_TOP_K", "7")
    monkeypatch.setenv("LLAMA_ARG_TEMPERATURE", "not even read")
    monkeypatch.setenv("LLAMA_ARG_MIN_P", "")
    monkeypatch.setenv("LLAMA_ARG_NO_CACHE_PROMPT", "1")
    monkeypatch.setenv("LLAMA_ARG_SWA_FULL", "false")
    monkeypatch.setenv("LLAMA_ARG_CONTEXT_SHIFT", "0")
    monkeypatch.setenv("LLAMA_ARG_CACHE_REUSE", "256")
    with serve(PICO, "--temp", 0.25) as server:
        assert {"top_k": 7, "temperature": 0.25}.items() <= params(server).items()
        assert [complete(server, words(40))["timings"]["cache_n"] for _ in range(2)] == [0, 0]
        assert [complete(server, words(40), cache_prompt=True)["timings"]["cache_n"] for _ in range(2)][1] > 0
        assert re.findall(r"(\S+) is not needed", server.log_text()) == ["LLAMA_ARG_CACHE_REUSE"]


@pytest.mark.parametrize(("name", "value"), [("LLAMA_ARG_TOP_K", "many"), ("LLAMA_ARG_JINJA", "maybe")])
def test_a_bad_variable_is_refused_by_name(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert re.search(f"{name}: must be .*{value}", fail_to_start(PICO))


def test_a_key_file_shuts_out_the_key_variable(monkeypatch, tmp_path):
    monkeypatch.setenv("LLAMA_API_KEY", "stale")
    (tmp_path / "keys").write_text("fresh\n")
    with serve(PICO, "--api-key-file", tmp_path / "keys") as server:
        assert server.post("/tokenize", {"content": "Hi"}, {"Authorization": "Bearer fresh"})["tokens"]
        with pytest.raises(RuntimeError, match="401"):
            server.post("/tokenize", {"content": "Hi"}, {"Authorization": "Bearer stale"})


def test_each_needless_flag_gets_one_notice():
    flags = [word for flag, value in NEEDLESS.items() for word in (flag, *value)]
    with serve(PICO, *flags, *flags, "--no-jinja", "--no-context-shift") as server:
        assert re.findall(r"(\S+) is not needed: \w", server.log_text()) == list(NEEDLESS)
        assert "--no-jinja has no effect" in server.log_text()


def test_a_missing_convenience_or_speed_up_is_a_notice():
    drafts = ("--spec-type", "draft-eagle3,ngram-mod,draft-simple", "-md", "absent.gguf", "--spec-replace", "a", "b")
    tools = ("--tools", "all", "--mcp-servers-json", "{}", "--agent", "--no-ui-mcp-proxy")
    limits = ("--timeout", -1, "--threads-http", 5000, "--n-cpu-moe", 9999, "--models-max", -1)
    with serve(PICO, *drafts, *tools, *limits, "--no-warmup") as server:
        noticed = set(re.findall(r"(\S+) is ignored: \w", server.log_text()))
        assert noticed == {"draft-eagle3", "absent.gguf", "--spec-replace", "--tools", "--mcp-servers-json", "--agent"}
        assert "drafts: copies from the context" in server.log_text()
        assert complete(server, "Hi")["tokens"]


def test_a_foreign_draft_head_is_known_by_its_file(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "head.gguf", "eagle3")
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    with serve(PICO, "-md", tmp_path / "head.gguf", "--no-warmup") as server:
        assert "head.gguf is ignored" in server.log_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--context-shift",), "--context-shift: is not supported: "),
        (("-mv", "voice.gguf"), "no speech"),
        (("--chat-template", "llama3"), "must be Jinja text or chatml, not 'llama3'"),
        (("--chat-template", "{% if %}"), "--chat-template: "),
        (("--grammar", "root ::= ("), "--grammar: "),
        (("--grammar-file", "missing.gbnf"), "cannot read missing.gbnf"),
        (("-j", "[]"), "must be a JSON object"),
        (("--log-file", "."), "--log-file: "),
        (("--api-key", "--jinja"), "--api-key: must be followed by"),
        (("--jinja=off",), "--jinja: takes no value"),
        (("--jinja", "off"), "'off' belongs to no flag"),
        (("--api-kye=secret",), "unknown flag --api-kye: did you mean --api-key?\n"),
        (("-ve",), "unknown flag -ve"),
        (("--log-disable", "-m", "missing.gguf"), "missing.gguf"),
    ],
    ids=lambda case: case[0] if isinstance(case, tuple) else "",
)
def test_a_refusal_says_why(flags, message):
    assert message in fail_to_start(PICO, *flags)


def test_json_log_goes_to_the_file_too(tmp_path):
    path = tmp_path / "log"
    with serve(PICO, "--log-jsonl", "--log-file", path, "--swa-full") as server:
        lines = [json.loads(line) for line in path.read_text().splitlines()]
        assert json.loads(server.log_text().splitlines()[0]) == lines[0]
    assert (lines[0]["level"], lines[0]["msg"].split()[0]) == ("warn", "--swa-full")
    assert {line["level"] for line in lines} == {"warn", "info"}


def test_verbosity_and_prefixes():
    with serve(PICO, "-lv", 2, "--no-log-prefix", "--no-log-timestamps", "--swa-full") as server:
        assert server.log_text().startswith("--swa-full is not needed")
        assert "listening" not in server.log_text()
    with serve(PICO, "--log-disable", "--swa-full") as server:
        assert server.log_text() == ""
    with serve(PICO, "-v") as server:
        assert "debug: engine: " in server.log_text()


def test_escapes_are_read_unless_turned_off():
    flags = ("-r", r"a\n\x41\q", "--dry-sequence-breaker", r"\t", "--dry-sequence-breaker", "!")
    with serve(PICO, *flags) as server:
        assert (params(server)["stop"], params(server)["dry_sequence_breakers"]) == (["a\nA\\q"], ["\t", "!"])
    with serve(PICO, *flags, "--dry-sequence-breaker", "none", "--no-escape") as server:
        assert (params(server)["stop"], params(server)["dry_sequence_breakers"]) == ([r"a\n\x41\q"], [])


def test_grammar_and_stop_are_defaults_for_requests(tmp_path):
    path = tmp_path / "reply.gbnf"
    path.write_bytes(b'\xef\xbb\xbfroot ::= "one " rest\r\nrest ::= "two three"\r\n')
    with serve(PICO, "--grammar-file", path, "-r", " three") as server:
        assert complete(server, "Hi", n_predict=30)["content"] == "one two"
        assert complete(server, "Hi", n_predict=30, stop=[" two"])["content"] == "one"
        assert json.loads(complete(server, "Hi", n_predict=30, json_schema={"const": 7})["content"]) == 7


def test_schema_and_control_tokens():
    with serve(PICO, "-j", '{"const": "yes"}', "-sp") as server:
        assert complete(server, "Hi", n_predict=30)["content"].strip().startswith('"yes"')
        bias = [[token_id(server, "<|im_start|>"), 1000]]
        reply = complete(server, "Hi", n_predict=1, logit_bias=bias, grammar="root ::= <|im_start|>")
        assert reply["content"] == "<|im_start|>"


def test_template_text_and_no_prefill():
    template = "{% for m in messages %}<{{ m.content }}>{% endfor %}{% if add_generation_prompt %}>>{% endif %}"
    with serve(PICO, "--chat-template", template, "--no-prefill-assistant") as server:
        assert render(server, [user("Hi"), assistant("Yes")]) == "<Hi><Yes>>>"
    with serve(PICO, "--chat-template-file", "missing.jinja", "--chat-template", "chatml") as server:
        assert render(server, [user("Hi")]) == "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"


def test_skipped_parsing_leaves_reasoning_and_calls_in_the_content():
    with serve(PICO, "--skip-chat-parsing") as server:
        question = [user("Call read_file with path set to notes")]
        reply = chat(server, question, tools=[tool("read_file", path={"type": "string"})], max_tokens=100)
    message = reply["choices"][0]["message"]
    assert not message.get("tool_calls") and not message.get("reasoning_content")
    assert "</think>" in message["content"] and "<tool_call>" in message["content"]
