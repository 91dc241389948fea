"""Command-line flags."""

import codecs
import subprocess

import pytest

from .harness import (
    CHAT,
    EXACT,
    PICO,
    PROGRAM,
    chat,
    complete,
    fail_to_start,
    fetch,
    render,
    serve,
    stream,
    system,
    user,
    words,
)

DOCUMENTED = (
    "-m -c -b -ub -t -ngl -np -fa -ctk -ctv -ot --n-cpu-moe --host --port --alias --chat-template-file "
    "--log-prompts-dir --cache-ram --temp --top-k --top-p --min-p --seed"
).split()
SAMPLING_DEFAULTS = {
    "--temp": ("temperature", 0.25),
    "--top-k": ("top_k", 7),
    "--top-p": ("top_p", 0.5),
    "--min-p": ("min_p", 0.125),
    "--seed": ("seed", 42),
    "--repeat-penalty": ("repeat_penalty", 1.25),
    "--presence-penalty": ("presence_penalty", 0.75),
    "--frequency-penalty": ("frequency_penalty", 0.375),
}
TEMPLATE = """\
{% for message in messages %}
[{{ message.role }}]
{{ message.content }}
{% endfor %}
[{{ speaker | default('assistant') }}]:"""


def settings(server):
    return fetch(server, "/props")[1]["default_generation_settings"]


def test_help_lists_the_flags():
    text = subprocess.run([PROGRAM, "--help-all"], capture_output=True, text=True, check=True).stdout
    assert set(DOCUMENTED) <= set(text.replace(",", " ").split())


def test_last_of_a_repeated_flag_wins(tmp_path):
    flags = ("-m", PICO, "-c", 1024, "--ctx-size", 512, "--temp", 0.5, "--temp", 0.25, "--alias", "a", "--alias", "b")
    with serve(tmp_path / "missing.gguf", *flags) as server:
        assert (settings(server)["n_ctx"], settings(server)["params"]["temperature"]) == (512, 0.25)
        assert fetch(server, "/props")[1]["model_alias"] == "b"


def test_alias_names_the_model_everywhere():
    with serve(PICO, "--alias", "house-model") as server:
        assert [model["id"] for model in fetch(server, "/v1/models")[1]["data"]] == ["house-model"]
        assert fetch(server, "/props")[1]["model_alias"] == "house-model"
        assert chat(server, [user("Hi")])["model"] == "house-model"


def test_sampling_defaults_show_in_props():
    flags = [word for flag, (_, value) in SAMPLING_DEFAULTS.items() for word in (flag, value)]
    with serve(PICO, *flags) as server:
        assert dict(SAMPLING_DEFAULTS.values()).items() <= settings(server)["params"].items()


def test_sampling_defaults_apply_unless_the_request_overrides_them(tiny_model):
    with serve(tiny_model("qwen3"), *EXACT, "--temp", 2, "--seed", 5) as server:
        default = server.post("/completion", {"prompt": "Hello", "n_predict": 8})["content"]
        assert default == complete(server, "Hello", temperature=2, seed=5)["content"]
        assert default != complete(server, "Hello", temperature=2, seed=6)["content"]


@pytest.mark.parametrize(
    "data",
    [TEMPLATE.encode(), codecs.BOM_UTF8 + TEMPLATE.replace("\n", "\r\n").encode()],
    ids=["plain", "BOM and CRLF"],
)
def test_template_file_replaces_the_models_template(tmp_path, data):
    path = tmp_path / "template.jinja"
    path.write_bytes(data)
    with serve(PICO, "--chat-template-file", path) as server:
        assert render(server, [system("Be brief."), user("Hi")]) == "[system]\nBe brief.\n[user]\nHi\n[assistant]:"
        assert render(server, [user("Hi")], chat_template_kwargs={"speaker": "Bot"}) == "[user]\nHi\n[Bot]:"


def test_prompt_log_has_one_file_per_request_with_exactly_its_prompt(tmp_path):
    messages = [user("Two lines,\r\nand a fox: 🦊")]
    with serve(PICO, "--log-prompts-dir", tmp_path) as server:
        prompt = render(server, messages)
        chat(server, messages)
        chat(server, messages, n=2)
        stream(server, CHAT, {"messages": messages, "max_tokens": 2})
        complete(server, "A raw prompt")
        contents = [path.read_bytes().decode() for path in tmp_path.iterdir()]
    assert sorted(contents) == sorted([prompt] * 3 + ["A raw prompt"])


@pytest.mark.parametrize(
    "flags",
    [("-ot", r"ffn_.*_exps\.=CPU"), ("--n-cpu-moe", 2), ("-ngl", 0), ("-b", 32, "-ub", 16), ("-np", 1), ("-t", 2)],
    ids=lambda flags: flags[0],
)
def test_placement_and_batching_flags_leave_the_reply_alone(tiny_model, flags):
    model = tiny_model("qwen35moe")
    with serve(model, *EXACT) as plain, serve(model, *EXACT, *flags) as flagged:
        assert complete(flagged, words(70))["tokens"] == complete(plain, words(70))["tokens"]


@pytest.mark.parametrize(
    "flags",
    [
        ("--no-such-flag",),
        ("--port",),
        ("--port", 70000),
        ("-c", "many"),
        ("-c", "12abc"),
        ("-c", -5),
        ("-ub", "9" * 30),
        ("--temp", "warm"),
        ("--cache-ram", "lots"),
        ("--n-cpu-moe", -1),
        ("-fa", "maybe"),
        ("-ctk", "q3_x"),
        ("-ot", "no-equals-sign"),
        ("-ot", "exps=NoSuchDevice"),
    ],
    ids=lambda flags: " ".join(map(str, flags)),
)
def test_bad_flag_is_refused_by_name(flags):
    assert flags[0] in fail_to_start(PICO, *flags)


def test_missing_template_file_is_refused_by_path(tmp_path):
    path = tmp_path / "missing.jinja"
    assert str(path) in fail_to_start(PICO, "--chat-template-file", path)
