"""A request that does not extend an earlier one is explained, in the log and in /cache/requests."""

import json
import signal
import urllib.request

import pytest

from tools.replay.client import Client
from tools.replay.scenarios import SCENARIOS

from .harness import (
    CHAT,
    CHEAP_SPLITS,
    NO_THINKING,
    PICO,
    STYLES,
    assistant,
    await_progress,
    chat,
    complete,
    fetch,
    serve,
    streaming,
    system,
    tool,
    user,
    wait_until,
    words,
)

NEW, AGAIN = "new_conversation", "regenerated"
EDITED, SYSTEM, DROPPED = "history_edited", "system_text_changed", "reasoning_dropped"
PRUNED, SESSION = "history_pruned", "new_session"

# The cause of each request, or None where it extends an earlier one.
CAUSES = {
    "short_chat": [NEW] + [None] * 5,
    "chat": [NEW] + [None] * 7,
    "regenerate": [NEW] + [None] * 5 + [AGAIN] * 5,
    "edit": [NEW, EDITED, EDITED, EDITED, None],
    "agent": [NEW, None, None, None] + [DROPPED, None, None, None] * 2,
    "subagents": [NEW] + [NEW, SESSION, None, None] * 3,
    "pruned_tools": [NEW, None, None, None, PRUNED, PRUNED, PRUNED],
    "dated_system": [NEW] + [SYSTEM] * 5,
    "document_questions": [NEW] * 6,
    "many_users": [NEW] * 8 + [None] * 16,
    "restart": [NEW] + [None] * 4,
}

HISTORY = [system(words(200)), user(f"{words(50, 1)} apples {words(80, 2)}"), assistant(words(40, 3)), user("Go on.")]
EDITED_HISTORY = [HISTORY[0], user(HISTORY[1]["content"].replace("apples", "pears")), *HISTORY[2:]]


def get(server, path, **headers):
    with urllib.request.urlopen(urllib.request.Request(server.url(path), headers=headers)) as response:
        return json.load(response)


def records(server, query="", **headers):
    return get(server, f"/cache/requests{query}", **headers)["requests"]


def last_explanation(server):
    return records(server)[-1]["explanation"]


class Asking(Client):
    """Notes each cause at once, as a restart empties the list."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.causes = []

    def ask(self, *arguments, **fields):
        reply = super().ask(*arguments, **fields)
        self.causes.append((last_explanation(self.server) or {}).get("cause"))
        return reply


@pytest.fixture
def server(lean_model):
    with serve(lean_model("qwen35"), *CHEAP_SPLITS, "--log-text") as started:
        yield started


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.parametrize(("family", "seed"), [("qwen35", 1), ("qwen3", 2)])
def test_each_scenario_gets_the_right_causes(lean_model, family, seed, scenario):
    with serve(lean_model(family), "-c", 16384, "--no-reasoning-preserve", *CHEAP_SPLITS) as server:
        client = Asking(server, 0.4, seed)
        SCENARIOS[scenario](client)
    assert client.causes == CAUSES[scenario]


def test_an_edit_is_placed_quoted_and_priced(server):
    chat(server, HISTORY)
    timings = chat(server, EDITED_HISTORY)["timings"]
    record = records(server)[-1]
    why = record["explanation"]
    assert (why["cause"], why["message"], why["role"]) == (EDITED, 1, "user")
    assert why["shared"] + why["was"] in HISTORY[1]["content"]
    assert why["shared"] + why["now"] in EDITED_HISTORY[1]["content"]
    assert "apples" in why["was"]
    assert "pears" in why["now"]
    assert (record["reused"], record["computed"]) == (timings["cache_n"], timings["prompt_n"])
    assert record["computed"] - 24 <= why["tokens"] < record["computed"]  # all but the new word had been read before
    assert why["seconds"] == pytest.approx(record["prompt_seconds"] * why["tokens"] / record["computed"])
    (line,) = (line for line in server.log_text().splitlines() if f"why {record['id']}:" in line)
    for part in (why["summary"], "in message 1", json.dumps(why["was"]), json.dumps(why["now"]), why["advice"]):
        assert part in line


def test_quotes_are_whole_characters_and_stay_on_one_line_of_the_log(server):
    for end in ("語\nrequest 9: \x1b[2J", "誤\n"):  # the two characters begin with the same bytes
        chat(server, [system(f"{words(100)} 日本{end} {'日本語' * 20}"), user("Hello")])
    why = last_explanation(server)
    assert (why["shared"][-2:], why["was"][:2], why["now"][:2]) == ("日本", "語\n", "誤\n")
    assert "\ufffd" not in why["shared"] + why["was"] + why["now"]
    assert "\x1b[2J" not in server.log_text()
    assert "\nrequest 9" not in server.log_text()


@pytest.mark.parametrize(("flags", "cause"), [(["--no-recall"], "tools_reordered"), ([], None)])
def test_reordered_tools_are_named_unless_their_order_is_restored(lean_model, flags, cause):
    tools = [tool(name, path={"type": "string"}) for name in ("read", "write")]
    with serve(lean_model("qwen35"), *CHEAP_SPLITS, *flags) as server:
        chat(server, HISTORY[:2], tools=tools)
        chat(server, HISTORY, tools=tools[::-1])
        assert (last_explanation(server) or {}).get("cause") == cause
        chat(server, HISTORY, tools=[tool("delete"), *tools])
        assert last_explanation(server)["cause"] == "tools_changed"


def test_a_client_that_drops_the_reasoning_is_told_of_recall():
    template = ("--chat-template-file", STYLES / "jamba_style.jinja")
    with serve(PICO, *template, *CHEAP_SPLITS, "--no-recall", "--no-work-ahead") as server:
        messages = [user("My name is Tester.")]
        reply = chat(server, messages, max_tokens=100)["choices"][0]["message"]
        chat(server, [*messages, assistant(reply["content"]), user("What is my name?")])
        why = last_explanation(server)
    assert (why["cause"], why["message"], why["role"]) == (DROPPED, 1, "assistant")
    assert reply["reasoning_content"].strip()[:12] in why["was"]
    assert "--no-recall" in why["advice"]


def test_eviction_is_named_with_its_cure(tiny_model):
    with serve(tiny_model("qwen3"), "-np", 1, "-c", 512, "--cache-ram", 0, "--cache-disk", 0) as server:
        for messages in (HISTORY[:2], [system(words(400, 9)), user("Hello")], HISTORY):
            chat(server, messages)
        why = last_explanation(server)
        assert "evicted" in {node["rows"] for node in get(server, "/cache/tree")["nodes"]}
    assert why["cause"] == "evicted"
    assert why["tokens"] > 300
    assert "--cache-ram" in why["advice"]


def test_raw_prompts_are_explained_from_the_tree(server):
    first = f"{words(100)} apples {words(100, 1)}"
    for prompt in (first, first, f"{first} {words(50, 2)}", first.replace("apples", "pears")):
        complete(server, prompt, n_predict=1)
    assert [(record["explanation"] or {}).get("cause") for record in records(server)] == [NEW, AGAIN, None, EDITED]
    assert "apples" in last_explanation(server)["was"]


def test_an_edit_after_a_restart_is_explained_from_the_disk(lean_model):
    with serve(lean_model("qwen35"), *CHEAP_SPLITS, "--pin-read-ms", 0) as server:
        chat(server, HISTORY)
        server.stop(signal.SIGTERM)
        server.start()
        assert {node["rows"] for node in get(server, "/cache/tree")["nodes"]} == {"disk"}
        chat(server, EDITED_HISTORY)
        why = last_explanation(server)
    assert (why["cause"], why["message"]) == (EDITED, 1)
    assert "apples" in why["was"]


def test_after_lists_only_later_requests(server):
    for seed in range(3):
        complete(server, words(10, seed))
    first, *later = records(server)
    assert records(server, f"?after={first['id']}") == later
    assert records(server, f"?after={later[-1]['id']}") == []
    status, refusal = fetch(server, "/cache/requests?after=soon")
    assert status == 400
    assert "'after'" in refusal["error"]["message"]


def test_the_tree_has_the_branches_and_their_tiers(server):
    lengths = [chat(server, messages, max_tokens=1)["usage"]["prompt_tokens"] for messages in (HISTORY, EDITED_HISTORY)]
    wait_until(lambda: get(server, "/cache/tree")["disk"]["used"] > 0)  # so looking does not put off idle work
    tree = get(server, "/cache/tree")
    ends = {0: 0}
    for node in tree["nodes"]:
        assert node["begin"] == ends[node["parent"]] < node["end"]
        ends[node["id"]] = node["end"]
    assert set(lengths) <= set(ends.values())
    one, other = (node for node in tree["nodes"] if node["begin"] == last_explanation(server)["token"])
    assert one["parent"] == other["parent"]
    assert {"apples" in one["text"], "apples" in other["text"]} == {True, False}
    assert tree["nodes"][0]["rows"] == "live"
    assert any(node["checkpoint"] for node in tree["nodes"])
    assert 0 < tree["ram"]["used"] <= tree["ram"]["budget"]


@pytest.mark.parametrize(("key", "salt"), [("bob", ""), ("ann", "pepper")])
def test_another_key_or_salt_sees_nothing_and_the_log_has_no_text(lean_model, key, salt):
    ann, other = {"Authorization": "Bearer ann"}, {"Authorization": f"Bearer {key}"}
    with serve(lean_model("qwen35"), "--api-key", "ann,bob", *CHEAP_SPLITS, "--log-text") as server:
        for messages in (EDITED_HISTORY, HISTORY):
            server.post(CHAT, {"messages": messages, "max_tokens": 1}, ann)
        assert "apples" in records(server, **ann)[-1]["explanation"]["now"]
        server.post(CHAT, {"messages": EDITED_HISTORY, "max_tokens": 1, "cache_salt": salt}, other)
        (record,) = records(server, f"?cache_salt={salt}", **other)
        tree = json.dumps(get(server, f"/cache/tree?cache_salt={salt}", **other))
        assert (record["explanation"]["cause"], record["explanation"]["was"]) == (NEW, "")
        assert "apples" not in tree
        assert "apples" in json.dumps(get(server, "/cache/tree", **ann))
        assert "apples" not in server.log_text()
        assert [fetch(server, path)[0] for path in ("/cache/requests", "/cache/tree")] == [401, 401]


def test_a_request_is_not_set_beside_the_text_of_another_named_user(server):
    chat(server, HISTORY, user="ann")
    chat(server, EDITED_HISTORY, user="bob")
    assert "pears" in last_explanation(server)["now"]
    assert last_explanation(server)["was"] == ""
    assert "pears" in server.log_text()
    assert "apples" not in server.log_text()
    complete(server, server.prompt_tokens({"messages": HISTORY})[: last_explanation(server)["token"] + 1] + [40] * 20)
    assert (last_explanation(server)["cause"], last_explanation(server)["was"]) == (EDITED, "")


def test_a_title_request_is_no_earlier_form_of_the_agents_request(server):
    chat(server, [system("Write a title for this conversation."), HISTORY[1]])
    chat(server, HISTORY[:2], tools=[tool("read")])
    assert last_explanation(server)["cause"] == NEW


def test_going_on_from_the_second_of_two_replies_is_no_edit(pico):
    messages = [user("Write a story about a fox")]
    reply = chat(pico, messages, n=2, max_tokens=40, temperature=2, seed=1, **NO_THINKING)
    first, second = (choice["message"]["content"] for choice in reply["choices"])
    assert first != second
    chat(pico, [*messages, assistant(second), user("Go on.")], **NO_THINKING)
    assert last_explanation(pico) is None


def test_a_request_that_is_given_up_is_priced_by_what_it_computed_and_its_repeat_is_no_regeneration(tiny_model):
    def dated(minute):
        return [system(f"{words(200)} Time: 10:{minute}"), user(words(6000, 1))]

    with serve(tiny_model("qwen35"), "-c", 8192, "-b", 64, "-t", 1, *CHEAP_SPLITS) as server:
        chat(server, dated(17))
        with streaming(server, CHAT, {"messages": dated(27), "return_progress": True}) as events:
            next(event for event in events if event.get("prompt_progress", {}).get("processed", 0) > 500)
        wait_until(lambda: len(records(server)) == 2)
        record = records(server)[-1]
        assert (record["generated"], record["explanation"]["cause"]) == (0, SYSTEM)
        assert record["explanation"]["tokens"] <= record["computed"] < 6000
        assert 0 < record["explanation"]["seconds"] <= record["prompt_seconds"]
        chat(server, dated(27))
        assert (last_explanation(server) or {}).get("cause") != AGAIN


@pytest.mark.parametrize("headers", [{"Host": "llm.test"}, {"X-Forwarded-For": "192.0.2.1"}, {"Via": "1.1 a"}], ids=str)
def test_those_who_share_a_name_without_a_key_see_no_text(server, headers):
    for messages in (HISTORY, EDITED_HISTORY):
        server.post(CHAT, {"messages": messages, "max_tokens": 2}, headers)
    why = records(server, **headers)[-1]["explanation"]
    assert (why["cause"], why["shared"], why["was"], why["now"]) == (EDITED, "", "", "")
    assert {node["text"] for node in get(server, "/cache/tree", **headers)["nodes"]} == {""}


def test_a_cancelled_prefill_of_known_text_counts_as_wasted_and_saves_nothing(tiny_model):
    with serve(tiny_model("qwen3"), "-np", 1, "-c", 4096, "-b", 64, "--cache-ram", 0, "--cache-disk", 0) as server:
        for seed in (1, 2):
            complete(server, words(3000, seed), n_predict=1)
        body = {"prompt": f"{words(3000, 1)} {words(1000, 3)}", "return_progress": True}
        with streaming(server, "/completion", body) as events:
            await_progress(events, 100)
        wait_until(lambda: len(records(server)) == 3)
        *finished, cancelled = records(server)
    assert [record["outcome"] for record in (*finished, cancelled)] == ["finished", "finished", "cancelled"]
    assert cancelled["wasted"] == pytest.approx(min(cancelled["computed"], 3000), abs=3)
    assert cancelled["saved_seconds"] == 0
