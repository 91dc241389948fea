"""A request that asks not to be cached leaves no state in the engine, in RAM or on disk."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from .cache_folder import files_in
from .harness import CHEAP_SPLITS, EXACT, MEMORY_KINDS, PICO, chat, complete, fetch, serve, user, words


@pytest.mark.parametrize("family", MEMORY_KINDS)
def test_a_later_request_finds_nothing(lean_model, family):
    with serve(lean_model(family), *CHEAP_SPLITS) as server:
        complete(server, words(600), cache_prompt=False)
        assert fetch(server, "/cache/tree")[1]["nodes"] == []
        assert complete(server, words(600))["timings"]["cache_n"] == 0


@pytest.mark.parametrize(("flags", "fields"), [(["--no-cache-prompt"], {}), ([], {"cache_prompt": False})])
def test_nothing_is_written(flags, fields):
    with serve(PICO, *flags) as server:
        chat(server, [user("The password is plum.")], max_tokens=100, **fields)
        assert server.stop(signal.SIGTERM) == 0
        assert [path.name for path in files_in(server.cache_home) if path.name != "about"] == []


def test_requests_that_crowd_the_context_all_finish_rightly(tiny_model):
    def ask(seed):
        return complete(server, words(200, seed), n_predict=200, ignore_eos=True)["tokens"]

    with serve(tiny_model("qwen35"), *EXACT, "-c", 512, "--no-cache-prompt") as server, ThreadPoolExecutor() as pool:
        assert list(pool.map(ask, range(3))) == [ask(seed) for seed in range(3)]
