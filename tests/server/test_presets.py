"""--models-preset and --models-dir."""

import codecs
import re
import shlex
import shutil
import subprocess

import pytest

from tools.replay.server import Server

from .harness import CHAT, PATIENCE_S, PICO, PROGRAM, chat, fetch, user

FLAGS = "--temp 1.0 --top-p 1.0 --min-p 0.01 --top-k 0 --reasoning-budget 0 --no-mmap --metrics --reasoning off"
PRESET = r"""version = 1

; Shared by both
[*]
n-gpu-layers = 99
ctx-size = 262144
parallel = 1
threads = 1
batch-size = 512
ubatch-size = 256
cache-type-k = q8_0
cache-type-v = q8_0
flash-attn = on
cont-batching = true
no-warmup = true
jinja = on
presence-penalty = 0.5

[qwen3.5-35b-a3b.q4]
model = {moe}
override-tensor = blk\.(0|[2-9])\.ffn_.*_exps\.=CPU
checkpoint-every-n-tokens = 2048
ctx-checkpoints = 64
temperature = 0.6
top-p = 0.95
top-k = 20
min-p = 0.0
presence-penalty = 1.5  # against loops
repeat-penalty = 1.25

[qwen3.5-0.8b]
model = {dense}
parallel = 2
"""


def serve_several(*flags):
    return Server(shlex.join(map(str, (PROGRAM, *flags))))


def props(server, name):
    """A request loads the model first."""
    assert chat(server, [user("Hi")], model=name)["usage"]["completion_tokens"] > 0
    status, body = fetch(server, f"/props?model={name}")
    assert status == 200, body
    return body


def names(server):
    return sorted(model["id"] for model in fetch(server, "/v1/models")[1]["data"])


def refusal(folder, *flags):
    result = subprocess.run([PROGRAM, *flags], cwd=folder, capture_output=True, text=True, timeout=PATIENCE_S)
    assert result.returncode == 1, result.stderr
    return result.stderr


@pytest.mark.parametrize("windows", [False, True], ids=["plain", "BOM and CRLF"])
def test_a_preset_for_the_peer_serves_two_models(tiny_model, tmp_path, windows):
    moe, dense = tiny_model("qwen35moe"), tiny_model("qwen35")
    data = PRESET.format(moe=moe, dense=dense).encode()
    path = tmp_path / "models.ini"
    path.write_bytes(codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n") if windows else data)
    expected = {"qwen3.5-35b-a3b.q4": (moe, 1, 1.5, 1.25), "qwen3.5-0.8b": (dense, 2, 0.5, 1.0)}
    with serve_several("--models-preset", path, *FLAGS.split()) as server:
        assert names(server) == sorted(expected)
        for name, (model, slots, presence, repeat) in expected.items():
            assert chat(server, [user("Hello")], model=name)["model"] == name
            shown = props(server, name)
            settings = shown["default_generation_settings"]
            assert (shown["model_path"], shown["total_slots"], settings["n_ctx"]) == (str(model), slots, 262144)
            from_flags = {"temperature": 1.0, "top_p": 1.0, "min_p": 0.01, "top_k": 0}
            sampling = {**from_flags, "presence_penalty": presence, "repeat_penalty": repeat}
            assert {field: settings["params"][field] for field in sampling} == pytest.approx(sampling)
        noticed = re.findall(r"\] (\S+) is not needed", server.log_text())
        assert [noticed.count(key) for key in ("cont-batching", "ctx-checkpoints")] == [1, 1]


def test_keys_in_every_form(tmp_path, monkeypatch):
    monkeypatch.setenv("LLAMA_ARG_MIN_P", "0.25")
    monkeypatch.setenv("LLAMA_ARG_TOP_P", "0.125")
    path = tmp_path / "models.ini"
    path.write_text(
        f"[one]\nm = {PICO}\nc=512\nt=1\nLLAMA_ARG_TOP_K = 5; five\nRepeat_Penalty = 1.5\nalias = uno, eins\n"
        'samplers = "top_k;temperature" ; both\nignore-eos = False\nr = own\nport = 1\nstop-timeout = 5\n'
        "no-cache-prompt ; x = y\n"
        "[*]\ntop-p = 0.5\nignore-eos\nreverse-prompt = shared\n"
    )
    with serve_several("--models-preset", path) as server:
        settings = props(server, "eins")["default_generation_settings"]
        expected = {"top_k": 5, "repeat_penalty": 1.5, "min_p": 0.25, "top_p": 0.5, "ignore_eos": False}
        assert {**expected, "stop": ["own"], "samplers": ["top_k", "temperature"]}.items() <= settings["params"].items()
        assert settings["n_ctx"] == 512
        assert chat(server, [user("Hi")], model="one")["timings"]["cache_n"] == 0
        assert "[one] port has no effect" in server.log_text()
        assert "[one] stop-timeout is not needed" in server.log_text()


def test_a_folder_of_models_with_a_preset(tmp_path):
    folder = tmp_path / "models"
    for name in ("sharded", "nested", "empty"):
        (folder / name).mkdir(parents=True)
    shutil.copy(PICO, folder / "single.gguf")
    shutil.copy(PICO, folder / "nested/weights.gguf")
    shards = ("sharded/m-00001-of-00002.gguf", "sharded/m-00002-of-00002.gguf")
    for name in ("mmproj-f16.gguf", "notes.txt", "nested/mtp-weights.gguf", *shards):
        (folder / name).touch()
    (tmp_path / "models.ini").write_text("[*]\nc = 512\nt = 1\n[nested]\nc = 1024\n")
    with serve_several("--models-dir", folder, "--models-preset", tmp_path / "models.ini") as server:
        assert names(server) == ["nested", "sharded", "single"]
        assert props(server, "single")["default_generation_settings"]["n_ctx"] == 512
        nested = props(server, "nested")
        assert nested["model_path"] == str(folder / "nested/weights.gguf")
        assert nested["default_generation_settings"]["n_ctx"] == 1024


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[a.b]\nmodel = m\nctx-sise = 5", "models.ini: [a.b] has the unknown key 'ctx-sise'"),
        (
            "\ufeff[*]\r\nctx-size = big\r\n[a]\r\nmodel = m\r\n",
            "models.ini: [*] ctx-size: must be a number, not 'big'",
        ),
        ("[a]\nmodel = m\njinja = maybe", "models.ini: [a] jinja: must be on or off, not 'maybe'"),
        ("[a]\nmodel = m\ncontext-shift = on", "models.ini: [a] context-shift: is not supported"),
        ("[a]\nmodel = m\nctx-size 5", "models.ini: [a] 'ctx-size' must be followed by ="),
        ("[a]\nmodel = 5\njinja\nctx-size\n", "models.ini: [a] ctx-size: must be a number, not ''"),
        ("[*]\nctx-sise = 5\n[a]\nmodel = m", "models.ini: [*] has the unknown key 'ctx-sise'"),
        ("[*]\nload-on-startup = 1\n[a]\nm = m\n[b]\nm = n", "2 models have load-on-startup, but --models-max is 1"),
        ("[*]\ntemp = 1", "models.ini has no model"),
        ("[a]\nmodel = m".encode("utf-16"), "models.ini must be saved as UTF-8"),
    ],
    ids=range(10),
)
def test_a_preset_without_a_sound_section_is_refused_with_the_place(tmp_path, text, message):
    (tmp_path / "models.ini").write_bytes(text if isinstance(text, bytes) else text.encode())
    assert message in refusal(tmp_path, "--models-preset", "models.ini", "--models-max", "1")


FAULTS = {
    "default": ("temp = 1", "put keys for all models under [*]"),
    "empty": ("[empty]", "[empty] has no model"),
    "key": ("[key]\nm = m\nctx-sise = 5", "[key] has the unknown key 'ctx-sise'"),
    "value": ("[value]\nm = m\nctx-size = big", "[value] ctx-size: must be a number, not 'big'"),
    "refused": ("[refused]\nm = m\ncontext-shift = on", "[refused] context-shift: is not supported"),
    "open": ("[open\nm = m", "[open lacks its ]"),
    "thief": ("[thief]\nm = m\nalias = good", "[good] and [thief] both have the name 'good'"),
}


def test_a_bad_section_costs_only_itself_and_a_repeated_one_replaces_the_first(tmp_path):
    sections = [
        *(text for text, _ in FAULTS.values()),
        "[slip]\nm = m\nhf_SECRET123456 = 1",
        "[*]\ntop-p = 0.25",
        "[good]\nm = missing.gguf\ntop-k = 3\nctx-sise = 5",
        "[*]\nc = 512\nt = 1\nno-warmup",
        f"[good]\nm = {PICO}\nmin-p = 0.5\nspec-type = draft-eagle3\nmodel-draft = eagle3.gguf",
    ]
    (tmp_path / "models.ini").write_text("\n".join(sections))
    with serve_several("--models-preset", tmp_path / "models.ini", "--models-max", 1) as server:
        sampling = props(server, "good")["default_generation_settings"]["params"]
        assert [sampling[name] for name in ("min_p", "top_k", "top_p")] == pytest.approx([0.5, 40, 0.95])
        assert "[good] is repeated" in server.log_text()
        assert "[good] spec-type draft-eagle3 is ignored" in server.log_text()
        for name, (_, cause) in FAULTS.items():
            assert cause in server.log_text()
            assert fetch(server, f"/v1/models/{name}")[1]["status"]["failed"]
            for path in (CHAT, "/models/load"):
                status, reply = fetch(server, path, {"model": name, "messages": [user("Hi")]})
                assert status == 500
                assert cause in reply["error"]["message"]
        assert "unknown key 'hf_...'" in fetch(server, CHAT, {"model": "slip"})[1]["error"]["message"]
        assert "unloaded" not in server.log_text()


@pytest.mark.parametrize("flag", ["--models-preset", "--models-dir"])
def test_a_missing_source_is_refused(tmp_path, flag):
    assert f"{flag}: cannot read missing" in refusal(tmp_path, flag, "missing")
