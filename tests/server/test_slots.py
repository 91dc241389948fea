"""/slots: a conversation's state is saved to a named file, restored from it, and erased."""

import json
import signal
import urllib.request

import pytest

from .harness import CHEAP_SPLITS, EXACT, MEMORY_KINDS, complete, fetch, serve, state_files, wait_until, words

PROMPT = words(1500)


def act(server, slot, action, name=None, **fields):
    return fetch(server, f"/slots/{slot}?action={action}", {"filename": name, **fields} if name is not None else b"")


def odds(reply):
    return [top["logprob"] for step in reply["completion_probabilities"] for top in step["top_logprobs"]]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("slots")


@pytest.fixture(scope="module")
def server(tiny_model, folder):
    with serve(tiny_model("qwen35"), *EXACT, "--slot-save-path", folder) as running:
        yield running


@pytest.mark.parametrize("family", MEMORY_KINDS)
def test_a_restored_slot_goes_on_with_a_cold_runs_logits(tiny_model, tmp_path, family):
    model = tiny_model(family, "--mute-gelu", *(["--mtp"] if family == "qwen35" else []))
    with serve(model, *EXACT, "--slot-save-path", tmp_path, "--cache-disk", 0) as server:
        first = complete(server, PROMPT, id_slot=1)
        assert first["id_slot"] == 1
        for seed in range(5):  # Its state leaves the context.
            complete(server, words(900, seed + 1), id_slot=2)
        _, saved = act(server, 1, "save", "chat.bin")
        assert saved["n_saved"] == first["tokens_cached"]
        assert saved["n_written"] == (tmp_path / "chat.bin").stat().st_size
        assert [path.name for path in tmp_path.iterdir()] == ["chat.bin"]
        server.stop(signal.SIGKILL)
        server.start()

        assert act(server, 0, "restore", "chat.bin")[1]["n_restored"] == saved["n_saved"]
        follow_up = [*server.tokenize(PROMPT), *first["tokens"], " and then"]
        warm, cold = (complete(server, follow_up, n_probs=5, cache_prompt=reuse) for reuse in (True, False))
        assert warm["timings"]["cache_n"] == saved["n_saved"]
        assert odds(warm) == pytest.approx(odds(cold), abs=1e-3)


def test_erasing_drops_a_conversation_from_every_tier_and_keeps_the_others(tiny_model, tmp_path):
    with serve(tiny_model("qwen35"), "--slot-save-path", tmp_path) as server:
        reply = complete(server, "One " + PROMPT)
        wait_until(lambda: len(state_files(server)) > 1)
        kept = complete(server, "Two " + PROMPT)
        assert kept["id_slot"] != reply["id_slot"]
        files = state_files(server)
        assert act(server, reply["id_slot"], "erase")[1]["n_erased"] == reply["tokens_cached"]
        wait_until(lambda: not all(path.exists() for path in files))
        assert "n_prompt_tokens" not in fetch(server, "/slots")[1][reply["id_slot"]]
        assert complete(server, "One " + PROMPT)["timings"]["cache_n"] == 0
        assert complete(server, "Two " + PROMPT)["timings"]["cache_n"] > 1400


def test_a_damaged_or_foreign_file_is_refused_and_leaves_no_state(server, folder, tiny_model):
    expected = complete(server, PROMPT, id_slot=0, n_probs=5)
    act(server, 0, "save", "whole")
    act(server, 0, "erase")
    whole = (folder / "whole").read_bytes()
    middle = len(whole) // 2
    for content, complaint in [
        (whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :], "damaged"),
        (whole[:-1], "damaged"),
        (b"ggsq" + bytes(100), "llama-server"),
    ]:
        (folder / "bad").write_bytes(content)
        status, reply = act(server, 0, "restore", "bad")
        assert status == 400
        assert complaint in reply["error"]["message"]
    again = complete(server, PROMPT, n_probs=5)
    assert again["timings"]["cache_n"] == 0
    assert odds(again) == pytest.approx(odds(expected), abs=1e-3)
    for flags, complaint in [(("-ctk", "f16"), "another model"), (("-c", 1024), "raise -c")]:
        with serve(tiny_model("qwen35"), *EXACT, *flags, "--slot-save-path", folder) as other:
            assert complaint in act(other, 0, "restore", "whole")[1]["error"]["message"]


def test_one_key_neither_sees_nor_saves_nor_restores_the_slot_of_another(tiny_model, tmp_path):
    ann, bob = ({"x-api-key": key} for key in ("a", "b"))
    with serve(tiny_model("qwen3"), "--slot-save-path", tmp_path, "--api-key", "a,b") as server:
        server.post("/completion", {"prompt": PROMPT, "n_predict": 2, "id_slot": 0}, ann)
        with urllib.request.urlopen(urllib.request.Request(server.url("/slots"), headers=bob)) as response:
            assert "n_prompt_tokens" not in json.load(response)[0]
        assert server.post("/slots/0?action=save", {"filename": "b"}, bob)["n_saved"] == 0
        assert server.post("/slots/0?action=erase", {}, bob)["n_erased"] == 0
        assert server.post("/slots/0?action=save", {"filename": "a"}, ann)["n_saved"] > 1500
        with pytest.raises(RuntimeError, match=r"400.*key or salt"):
            server.post("/slots/0?action=restore", {"filename": "a"}, bob)


@pytest.mark.parametrize("name", ["", "../a", "a/b", "a\\b", "..", "a\0", "x" * 300])
def test_a_name_that_is_no_plain_file_is_refused(server, name):
    status, reply = act(server, 0, "save", name)
    assert (status, "'filename' must be" in reply["error"]["message"]) == (400, True)


def test_wrong_slots_and_actions_are_refused_and_actions_need_the_flag(server, babbler):
    assert act(server, "x", "erase")[0] == act(server, 0, "burn")[0] == act(server, 0, "restore", "none")[0] == 400
    status, reply = act(babbler, 0, "erase")
    assert (status, reply["error"]["type"]) == (501, "not_supported_error")


def test_saving_a_slot_takes_nothing_from_what_a_stop_writes(tiny_model, tmp_path):
    with serve(tiny_model("qwen35"), *CHEAP_SPLITS, "--pin-read-ms", 0, "--slot-save-path", tmp_path) as server:
        first = complete(server, words(300), id_slot=0)
        assert act(server, 0, "save", "chat.bin")[0] == 200
        server.stop(signal.SIGTERM)
        server.start()
        assert complete(server, words(300))["timings"]["cache_n"] == first["tokens_evaluated"] - 1
