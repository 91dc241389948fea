"""Seeds, logit_bias and the samplers, judged by their effect."""

import pytest

from .harness import CHAT, NO_THINKING, complete, token_id, user, words

PROMPT = words(20)
UNFILTERED = {"temperature": 1.5, "top_k": 0, "top_p": 1, "min_p": 0, "seed": 1}


def sample(server, **fields):
    return complete(server, PROMPT, **{"n_predict": 24, **fields})["tokens"]


def test_same_seed_gives_the_same_sample(babbler):
    assert sample(babbler, **UNFILTERED) == sample(babbler, **UNFILTERED)


def test_other_seed_gives_another_sample(babbler):
    assert sample(babbler, **UNFILTERED) != sample(babbler, **{**UNFILTERED, "seed": 2})


@pytest.mark.parametrize("seed", [{}, {"seed": -1}], ids=["absent", "-1"])
def test_samples_differ_without_a_seed(babbler, seed):
    assert sample(babbler, temperature=2, **seed) != sample(babbler, temperature=2, **seed)


@pytest.mark.parametrize("narrowest", [{"top_k": 1}, {"top_p": 1e-6}, {"min_p": 1}, {"top_n_sigma": 1e-6}], ids=str)
def test_filter_at_its_narrowest_is_greedy(babbler, narrowest):
    assert sample(babbler, **{**UNFILTERED, **narrowest}) == sample(babbler) != sample(babbler, **UNFILTERED)


@pytest.mark.parametrize(
    "fields",
    [
        {"typical_p": 0.2},
        {"xtc_probability": 1, "xtc_threshold": 0.01},
        {"dynatemp_range": 1.4},
        {"mirostat": 1, "mirostat_tau": 1},
        {"mirostat": 2, "mirostat_tau": 1},
    ],
    ids=str,
)
def test_sampler_changes_the_sample(babbler, fields):
    assert sample(babbler, **UNFILTERED, **fields) != sample(babbler, **UNFILTERED)


def test_samplers_left_out_of_the_list_do_nothing(babbler):
    only_temperature = {**UNFILTERED, "top_k": 1, "samplers": ["temperature"]}
    assert sample(babbler, **only_temperature) == sample(babbler, **UNFILTERED)


@pytest.mark.parametrize(
    "penalty",
    [{"repeat_penalty": 100}, {"presence_penalty": 2}, {"frequency_penalty": 2}, {"dry_multiplier": 5}],
    ids=str,
)
def test_penalty_makes_a_repetitive_reply_more_varied(babbler, penalty):
    rut = {"logit_bias": [[token_id(babbler, word), 4] for word in (" water", " world", " house")], "n_predict": 60}
    assert len(set(sample(babbler, **rut, **penalty))) > len(set(sample(babbler, **rut)))


@pytest.mark.parametrize("form", ["pairs", "object", "text"])
def test_large_bias_forces_a_token(babbler, form):
    water = token_id(babbler, " water")
    bias = {"pairs": [[water, 100]], "object": {str(water): 100}, "text": [[" water", 100]]}[form]
    assert sample(babbler, logit_bias=bias, n_predict=3) == [water] * 3


@pytest.mark.parametrize("ban", [False, -100])
def test_negative_bias_bans_a_token(babbler, ban):
    favourite = sample(babbler)[0]
    assert favourite not in sample(babbler, logit_bias=[[favourite, ban]])


@pytest.mark.parametrize("path", [CHAT, "/v1/completions"])
def test_openai_routes_take_the_samplers_too(babbler, path):
    def choices(**fields):
        body = {"prompt": PROMPT} if path != CHAT else {"messages": [user(PROMPT)], **NO_THINKING}
        return babbler.post(path, {**body, "max_tokens": 16, **UNFILTERED, **fields})["choices"]

    assert choices() == choices() != choices(seed=2)
    assert choices(top_k=1) == choices(temperature=0)
    assert str(choices(logit_bias={token_id(babbler, " water"): 100})).count("water") == 16


def test_biases_on_one_token_add_up(babbler):
    (best,) = complete(babbler, words(20), n_predict=1)["tokens"]
    assert complete(babbler, words(20), n_predict=1, logit_bias=[[best, -0.0001], [best, False]])["tokens"] != [best]
