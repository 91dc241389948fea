"""A stream that waits gets real events of its API, since clients ignore comments."""

import itertools
import signal

import pytest

from .harness import CHAT, MESSAGES, RESPONSES, serve, streaming, user

ENDLESS = {"prompt": "Hello", "ignore_eos": True}
WAITING = {
    CHAT: ({"messages": [user("Hello")]}, lambda event: event["choices"][0]["delta"] == {}),
    MESSAGES: ({"messages": [user("Hello")]}, lambda event: event == {"type": "ping"}),
    RESPONSES: ({"input": "Hello"}, lambda event: event["type"] == "response.in_progress"),
}


@pytest.mark.parametrize("path", WAITING)
def test_a_queued_request_gets_heartbeats_and_then_an_error_at_shutdown(tiny_model, path):
    body, is_heartbeat = WAITING[path]
    flags = ("-np", 1, "-c", 65536, "--sse-ping-interval", 0.05)
    with serve(tiny_model("qwen35"), *flags) as server, streaming(server, "/completion", ENDLESS) as running:
        next(running)
        with streaming(server, path, body) as events:
            assert all(map(is_heartbeat, itertools.islice(events, 2, 5)))
            server.stop(signal.SIGTERM)
            *_, last = events
    assert "shutting down" in last.get("response", last)["error"]["message"]
