"""What happens to the state that is live in the engine."""

import random

import pytest

from .harness import EXACT, MEMORY_KINDS, complete, serve


@pytest.mark.parametrize("family", ["gemma4", "gpt-oss"])
def test_edit_at_the_oldest_window_row_gives_a_cold_runs_reply(tiny_model, family):
    """The window ring has 512 cells here, so one of these edits lands exactly on the last state that it holds."""
    generator = random.Random(1)
    with serve(tiny_model(family), "-np", 1, "-ub", 64, *EXACT) as server:
        for kept in range(312, 320):
            prompt = generator.choices(range(32, 500), k=700)
            complete(server, prompt, n_predict=1)
            edited = [*prompt[:kept], 10, 11]
            assert complete(server, edited)["tokens"] == complete(server, edited, cache_prompt=False)["tokens"]


@pytest.mark.parametrize("family", MEMORY_KINDS)
@pytest.mark.parametrize("shared", [0, 100])
def test_empty_sequence_is_used_before_a_conversation_is_lost(lean_model, family, shared):
    opening = list(range(100, 100 + shared))
    prompt = [*opening, *range(300, 320 + shared)]
    with serve(lean_model(family), "--cache-ram", 0) as server:
        reply = complete(server, prompt, n_predict=200)["tokens"]
        complete(server, [*opening, 40, 41, 42])
        assert complete(server, [*prompt, *reply, 50])["timings"]["prompt_n"] == 2
