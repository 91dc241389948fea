"""return_progress: streamed reports while a prompt is read."""

import pytest

from .harness import CHAT, serve, stream, user, words

BODIES = {
    CHAT: {"messages": [user(words(1000, "chat"))], "max_tokens": 1},
    "/v1/completions": {"prompt": words(1000, "openai"), "max_tokens": 1},
    "/completion": {"prompt": words(1000, "native"), "n_predict": 1},
}


@pytest.fixture
def server(lean_model):
    with serve(lean_model("qwen35"), "-b", 256, "-ub", 256) as server:
        yield server


def reports(events):
    return [event["prompt_progress"] for event in events if "prompt_progress" in event]


@pytest.mark.parametrize("path", BODIES)
def test_progress_rises_to_the_length_of_the_prompt(server, path):
    events = stream(server, path, {**BODIES[path], "return_progress": True})
    total = events[-1]["timings"]["prompt_n"]
    processed = [report["processed"] for report in reports(events)]
    assert processed == sorted(processed)
    assert processed[-1] == total
    assert any(0 < count < total for count in processed)
    assert all((report["total"], report["cache"]) == (total, 0) and "time_ms" in report for report in reports(events))


def test_progress_starts_from_the_cached_tokens(server):
    stream(server, CHAT, BODIES[CHAT])
    events = stream(server, CHAT, {**BODIES[CHAT], "return_progress": True})
    first = reports(events)[0]
    assert first["processed"] >= first["cache"] == events[-1]["timings"]["cache_n"] >= 1000


def test_progress_is_sent_only_on_request(server):
    assert reports(stream(server, CHAT, BODIES[CHAT])) == []
