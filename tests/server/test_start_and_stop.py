"""How the process fails to start, and how it ends."""

import signal
from pathlib import Path

import pytest

from .harness import PICO, await_progress, complete, fail_to_start, fetch, serve, streaming, words

BROKEN_MODELS = {
    "missing": None,
    "empty": lambda data: b"",
    "not GGUF": lambda data: b"<html>Not found</html>\n" * 100,
    "cut in the metadata": lambda data: data[:1000],
    "cut in the weights": lambda data: data[: len(data) // 2],
}


@pytest.mark.parametrize("damage", BROKEN_MODELS.values(), ids=BROKEN_MODELS)
def test_unusable_model_gets_one_line_with_its_path(tmp_path, damage):
    path = tmp_path / "model.gguf"
    if damage:
        path.write_bytes(damage(PICO.read_bytes()))
    complaints = [line for line in fail_to_start(path).splitlines() if "error" in line]
    assert len(complaints) == 1
    assert str(path) in complaints[0]


def test_port_in_use_is_refused_and_its_owner_goes_on(pico):
    assert str(pico.port) in fail_to_start(PICO, "--host", "127.0.0.1", "--port", pico.port)
    assert fetch(pico, "/health")[0] == 200


def test_the_engine_has_one_team_of_threads(tiny_model):
    """With a second team, OpenMP's threads outnumber the cores and stop spinning, which slows every token."""

    def threads_with(engine_threads):
        with serve(tiny_model("qwen35"), "-t", engine_threads) as server:
            complete(server, words(100))
            return len(list(Path(f"/proc/{server.pid}/task").iterdir()))

    assert threads_with(3) - threads_with(1) == 2


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT], ids=lambda how: how.name)
def test_signal_ends_an_idle_server_cleanly(how):
    with serve(PICO) as server:
        assert server.stop(how) == 0


@pytest.mark.parametrize("prompt_tokens", [10, 30000], ids=["while generating", "while reading the prompt"])
def test_sigterm_ends_the_server_cleanly_mid_stream(tiny_model, prompt_tokens):
    body = {"prompt": words(prompt_tokens), "n_predict": -1, "return_progress": True}
    with (
        serve(tiny_model("qwen35"), "-c", 32768, "-b", 512) as server,
        streaming(server, "/completion", body) as events,
    ):
        await_progress(events, 10)
        assert server.stop(signal.SIGTERM) == 0
