"""The warning about a reply that repeats itself."""

import json
import re

import gguf
import pytest

from .harness import ROOT, complete, logged_requests, serve, streaming, wait_until
from .scripted_model import metadata_of, write_scripted_model

SENTENCE = "Wait, the password is swordfish, so let me check that again. "
PARAGRAPH = " ".join(f"Step {number} needs another look." for number in range(40)) + "\n\n"
LOOPS = {
    "sentence": (SENTENCE, 40),
    "paragraph": (PARAGRAPH, 6),
    "chinese": ("等一下，让我再检查一遍。", 70),  # noqa: RUF001
    "line ends": ("\n", 4200),
    "word": ("the ", 1100),
}
ORDINARY = {
    "code": (ROOT / "src/scheduler/scheduler.cpp").read_text()[:6000],
    "table": "".join(f"| item {number} | not measured yet | pending review | 0 |\n" for number in range(120)),
    "empty table": "|      |      |      |      |\n" * 100,
    "equal rows": "| TBD | not measured yet | pending review |\n" * 30,
    "zeros": "int grid[1024] = {" + "0, " * 1024,
    "matrix": "    [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0],\n" * 64,
    "records": json.dumps([{"id": number, "visible": False, "parent": None} for number in range(100)])[:-2],
    "refrain": PARAGRAPH * 4,
}
TEXTS = {name: "Well. " + unit * repeats for name, (unit, repeats) in LOOPS.items()} | ORDINARY
CYCLE = [" Wait, the password", " is swordfish,", " so let me check that again."]


def spelled(text):
    """As a byte-level vocabulary has it."""
    plain = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in plain]
    return "".join(chr(byte if byte in plain else 256 + others.index(byte)) for byte in text.encode())


@pytest.fixture(scope="module")
def parrot(tiny_model, tmp_path_factory):
    """A server, and for each name a prompt. The answer is its text as one token, and for `cycle` it has no end."""
    script = [piece for name, text in TEXTS.items() for piece in (f"<{name}>", text)]
    path = tmp_path_factory.mktemp("parrot") / "parrot.gguf"
    pieces = [spelled(piece) for piece in (*script, "<cycle>", *CYCLE, CYCLE[0])]
    write_scripted_model(tiny_model("qwen3", "--mixing", "0"), path, pieces)
    vocabulary = metadata_of(gguf.GGUFReader(path))["tokenizer.ggml.tokens"]
    with serve(path, "-c", 65536) as server:
        yield server, {name: [vocabulary.index(spelled(f"<{name}>"))] for name in (*TEXTS, "cycle")}


def last_warnings(server):
    return re.findall(f"warning: request {logged_requests(server)[-1].number} loops: (.*)", server.log_text())


@pytest.mark.parametrize("name", TEXTS)
def test_loops_are_told_from_ordinary_text(parrot, name):
    server, prompts = parrot
    assert complete(server, prompts[name], n_predict=1)["content"] == TEXTS[name]
    if name in LOOPS:
        unit, repeats = LOOPS[name]
        (warning,) = last_warnings(server)
        assert f"the same {f'{len(unit)} characters' if unit[1:] else 'character'} {repeats} times" in warning
    else:
        assert last_warnings(server) == []


def test_a_loop_is_pointed_out_once_while_it_runs_and_is_not_quoted(parrot):
    server, prompts = parrot
    before, ended = server.log_text().count(" loops: "), len(logged_requests(server))
    with streaming(server, "/completion", {"prompt": prompts["cycle"], "temperature": 0}):
        wait_until(lambda: server.log_text().count(" loops: ") > before)
    wait_until(lambda: len(logged_requests(server)) > ended)
    assert "cancelled" in logged_requests(server)[-1].remarks
    (warning,) = last_warnings(server)
    for part in (f"the same {len(''.join(CYCLE))} characters", "raise its temperature", "--dry-multiplier 0.8", " -n"):
        assert part in warning
    assert "swordfish" not in server.log_text()


def test_the_advice_leaves_out_what_the_request_does_already(parrot):
    server, prompts = parrot
    complete(server, prompts["sentence"], n_predict=1, temperature=0.1, dry_multiplier=0.1)
    (warning,) = last_warnings(server)
    assert "raise --dry-multiplier" in warning
    assert "temperature" not in warning
    assert "max_tokens" not in warning
