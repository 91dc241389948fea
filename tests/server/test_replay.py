"""Replayed client behaviour: the server computes little more than it must, and reuse leaves the logits alone."""

from pathlib import Path

import pytest

from tools.replay.client import Client, Exchange
from tools.replay.scenarios import SCENARIOS

from .harness import ALLOWED_WASTE, CHEAP_SPLITS, EXACT, FAMILIES, MEMORY_KINDS, complete, serve

PREDICTABLE = ["short_chat", "chat", "regenerate", "edit", "agent"]  # they diverge only where messages start
ONE_QUANTIZED_SEQUENCE = ("-np", 1, "-fa", "on", "-ctk", "q8_0", "-ctv", "q8_0")


def follow_ups(model: Path, scenario: str, *flags: object, scale: float = 1, seed: int = 1) -> list[Exchange]:
    """Plays a scenario on a fresh server. The first request is cold on any server, and is left out."""
    with serve(model, "-c", 32768, *flags) as server:
        client = Client(server, scale, seed)
        SCENARIOS[scenario](client)
    return client.exchanges[1:]


def assert_predictable_waste_is_small(played: dict[str, list[Exchange]]) -> None:
    waste = {name: [exchange.wasted for exchange in played[name]] for name in PREDICTABLE}
    assert max(map(max, waste.values())) <= ALLOWED_WASTE, waste


@pytest.mark.parametrize("family", FAMILIES)
def test_scenarios_compute_little_more_than_the_floor(lean_model, family):
    played = {name: follow_ups(lean_model(family), name) for name in SCENARIOS}
    floor = sum(exchange.floor for exchanges in played.values() for exchange in exchanges)
    computed = sum(exchange.computed for exchanges in played.values() for exchange in exchanges)
    assert computed <= 1.05 * floor, {name: sum(e.wasted for e in exchanges) for name, exchanges in played.items()}
    assert_predictable_waste_is_small(played)
    assert max(exchange.wasted for exchange in played["restart"]) <= ALLOWED_WASTE


@pytest.mark.parametrize("family", MEMORY_KINDS)
def test_one_quantized_sequence_wastes_as_little(lean_model, family):
    model = lean_model(family)
    assert_predictable_waste_is_small(
        {name: follow_ups(model, name, *ONE_QUANTIZED_SEQUENCE, scale=0.25, seed=2) for name in PREDICTABLE}
    )


@pytest.mark.parametrize("sequences", [1, 4])
@pytest.mark.parametrize("family", FAMILIES)
def test_reused_state_gives_the_logits_of_a_cold_run(tiny_model, family, sequences):
    scenarios = ["edit", "subagents"] if sequences == 1 else ["regenerate", "dated_system"]
    with serve(tiny_model(family), *EXACT, "-np", sequences, *CHEAP_SPLITS) as server:
        client = Client(server, scale=0.06, seed=1)  # prompts still outgrow the 128-token windows
        for name in scenarios:
            SCENARIOS[name](client)
    reused = [exchange for exchange in client.exchanges if exchange.computed < len(exchange.prompt) - 128]
    assert len(reused) >= 6

    with serve(tiny_model(family), *EXACT, "-np", 1) as oracle:
        for exchange in reused[::2]:
            cold = complete(oracle, exchange.prompt, n_predict=1, n_probs=64, cache_prompt=False)
            expected = {top["id"]: top["logprob"] for top in cold["completion_probabilities"][0]["top_logprobs"]}
            got = exchange.first_token_logprobs
            assert cold["tokens"][0] in got
            for token in got.keys() & expected.keys():  # where one token is forced, the others' order is arbitrary
                assert got[token] == pytest.approx(expected[token], abs=1e-3)
