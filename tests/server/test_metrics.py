"""/metrics has llama-server's names, and its figures add up to those of the requests."""

import urllib.request

from prometheus_client.parser import text_string_to_metric_families

from .harness import PICO, chat, complete, fetch, serve, user, wait_until, words, worked_ahead


def read(server):
    with urllib.request.urlopen(server.url("/metrics")) as response:
        lines = response.read().decode()
    samples = (sample for family in text_string_to_metric_families(lines) for sample in family.samples)
    return {" ".join([sample.name, *sample.labels.values()]): sample.value for sample in samples}


def test_every_name_of_the_peer_is_there(peer):
    with serve(PICO, "--metrics") as ours, serve(PICO, "--metrics", program=peer) as theirs:
        assert set(read(theirs)) == {name for name in read(ours) if name.startswith("llamacpp:")}


def test_the_figures_are_those_of_the_requests(tiny_model):
    with serve(tiny_model("qwen35", "--mtp"), "--metrics", "--spec-draft-n-max", 2) as server:
        replies = [complete(server, words(400), n_predict=40, cache_prompt=reuse) for reuse in (True, True, False)]
        wait_until(lambda: read(server)["reprise:cache_bytes disk"] > 0)
        metrics = read(server)
    for name, field in {
        "prompt_tokens_total": "prompt_n",
        "prompt_tokens_cached_total": "cache_n",
        "tokens_predicted_total": "predicted_n",
        "spec_decode_num_draft_tokens_total": "draft_n",
        "spec_decode_num_accepted_tokens_total": "draft_n_accepted",
    }.items():
        assert metrics[f"llamacpp:{name}"] == sum(reply["timings"][field] for reply in replies) > 0
    assert metrics["reprise:wasted_tokens_total cache_off"] == replies[2]["timings"]["prompt_n"] - 1
    assert metrics["reprise:wasted_tokens_total evicted"] == metrics["llamacpp:requests_processing"] == 0
    assert 0.3 < metrics["reprise:reuse_ratio"] < 0.34
    assert 0 < metrics["reprise:draft_acceptance_ratio"] < 1
    assert metrics["reprise:cache_bytes ram"] > 0


def test_work_ahead_is_counted():
    with serve(PICO, "--metrics", "--no-recall") as server:
        chat(server, [user("Write a story about a fox")], max_tokens=300)
        wait_until(lambda: worked_ahead(server))
        wait_until(lambda: read(server)["reprise:ahead_tokens_total"] == sum(worked_ahead(server)))


def test_they_are_off_without_the_flag(pico):
    status, reply = fetch(pico, "/metrics")
    assert (status, "--metrics" in reply["error"]["message"]) == (501, True)
