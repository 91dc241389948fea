"""/cache/requests sorts requests into named conversations, /cache/tree says where those lie, and keys stay apart."""

import itertools
import json
import signal

import pytest

from tools.replay.trace import TRACES, read_trace, short_body

from .harness import CHAT, CHEAP_SPLITS, assistant, serve, system, tool, user, words
from .test_explanations import get
from .test_kinds_of_requests import shortened

SALTS = itertools.count()
REMINDER = "<system-reminder>\nToday is Monday.\n</system-reminder>\n"
AIDER_OPENING = [
    system("Act as an expert software developer."),
    user("Change the greeting to be more casual"),
    assistant("Ok, I will."),
    user("I switched to a new code base. Please don't consider the above files or try to edit them any longer."),
    assistant("Ok."),
    user("I am not sharing any files that you can edit yet."),
    assistant("Ok."),
]


@pytest.fixture(scope="module")
def server(lean_model):
    with serve(lean_model("qwen3"), *CHEAP_SPLITS, "-c", 65536, "--cache-disk", 0) as started:
        yield started


class Scope:
    """A client whose salt gives it an empty part of a shared server."""

    def __init__(self, server):
        self.server, self.salt = server, str(next(SALTS))

    def post(self, body, path=CHAT, headers=None):
        self.server.post(path, {"max_tokens": 1, **body, "cache_salt": self.salt}, headers)

    def say(self, *messages, headers=None, **fields):
        self.post({"messages": messages, **fields}, headers=headers)

    def listing(self):
        return get(self.server, f"/cache/requests?cache_salt={self.salt}")

    def names(self):
        """That of each request's conversation."""
        listing = self.listing()
        names = {conversation["id"]: conversation["name"] for conversation in listing["conversations"]}
        return [names.get(request["conversation"]) for request in listing["requests"]]


@pytest.fixture
def scope(server):
    return Scope(server)


@pytest.mark.parametrize(
    ("messages", "name"),
    [
        ([system("Be brief."), user("  Why is\r\nthe sky  blue? ")], "Why is the sky blue?"),
        ([user(REMINDER), user(f"{REMINDER}Fix the test\n{REMINDER}")], "Fix the test"),
        ([user("<command-name>/init</command-name>\nDescribe this project")], "Describe this project"),
        ([user("<task>\nAdd a flag\n</task>\n<environment_details>x</environment_details>")], "Add a flag"),
        ([user("<b>Bold</b> or not?")], "<b>Bold</b> or not?"),
        ([user(f"{'語' * 200} Who wrote this?")], f"{'語' * 33} … {'語' * 14} Who wrote this?"),
    ],
)
def test_a_conversation_is_named_by_its_users_first_words(scope, messages, name):
    scope.say(*messages)
    scope.say(*messages, assistant("Well."), user("Go on."))
    assert scope.names() == [name, name]
    assert len(scope.listing()["conversations"]) == 1


def test_the_examples_and_rules_of_aider_neither_name_nor_join_its_sessions(scope):
    rules = "\n\nTo suggest changes to a file you MUST return the entire content."
    scope.say(*AIDER_OPENING, user(f"Add a flag{rules}"))
    scope.say(*AIDER_OPENING, user(f"Fix the test{rules}"))
    scope.say(*AIDER_OPENING, user("Add a flag"), assistant("Done."), user(f"Another{rules}"))
    assert scope.names() == ["Add a flag", "Fix the test", "Add a flag"]
    assert [conversation["client"] for conversation in scope.listing()["conversations"]] == ["aider"] * 2


def test_titles_choices_and_a_shortened_history_stay_with_their_conversation(scope):
    turns = [user("What is the capital of France?"), assistant("Paris."), user("And of Peru?"), assistant("Lima.")]
    scope.say(turns[0], n=2)
    scope.say(user(f"Write a title for this chat:\n{turns[0]['content']}"))
    scope.say(*turns, user("And of Chad?"))
    scope.say(*turns[2:], user("And of Chad?"), assistant("N'Djamena."), user("Thanks."))
    assert scope.names() == [turns[0]["content"]] * 5
    assert [request["is_side_request"] for request in scope.listing()["requests"]] == [False, False, True, False, False]


def test_an_agents_sessions_stay_apart_and_its_title_request_does_not_name_them(scope):
    for session, question in (("one", "Explain the harness"), ("two", "Run the tests"), ("three", "Run the tests")):
        headers = {"User-Agent": "opencode/1.19", "X-Session-Id": session}
        if session == "one":
            scope.say(user("Generate a title for this conversation:\n"), user(question), headers=headers)
        scope.say(system(words(50)), user(question), tools=[tool("read")], headers=headers)
    listed = [(it["name"], it["client"], it["kind"]) for it in scope.listing()["conversations"]]
    assert listed == [(name, "OpenCode", "chat") for name in ("Explain the harness", "Run the tests", "Run the tests")]


@pytest.mark.parametrize(
    ("trace", "client"),
    [("claude", "Claude Code"), ("codex", "Codex"), ("opencode", "OpenCode"), ("qwen", "Qwen Code")],
)
def test_recorded_agents_get_names_without_their_context(scope, trace, client):
    for record in read_trace(TRACES / f"short-{trace}.jsonl.xz")[:4]:
        scope.post(shortened(short_body(record, 1)), record["path"], record["headers"])
    (conversation,) = (it for it in scope.listing()["conversations"] if it["kind"] == "chat")
    assert conversation["client"] == client
    assert conversation["name"][0] != "#"  # Codex heads its context so.
    assert "<" not in conversation["name"]


def test_raw_prompts_are_listed_by_client_and_uncached_requests_leave_no_text(scope):
    for prompt in ("one apple", "two apples"):
        scope.post({"prompt": prompt}, "/v1/completions", {"User-Agent": "curl/8.0"})
    scope.say(user("My PIN is 7391."), cache_prompt=False, headers={"User-Agent": "banker/1.0"})
    listing = scope.listing()
    assert listing["conversations"] == [{"id": 1, "name": "", "client": "curl", "kind": "raw_prompts"}]
    assert [request["conversation"] for request in listing["requests"]] == [1, 1, None]
    assert "PIN" not in json.dumps(listing)


def test_time_saved_is_the_reused_tokens_at_the_speed_of_a_long_prefill(scope):
    scope.post({"prompt": words(100)}, "/v1/completions")
    scope.post({"prompt": f"{words(100)} {words(5, 1)}"}, "/v1/completions")
    scope.say(user(words(600)))
    scope.say(user(words(600)), assistant("Well."), user("Go on."))
    cold, short, long, warm = scope.listing()["requests"]
    assert cold["saved_seconds"] == 0
    assert short["saved_seconds"] == pytest.approx(short["reused"] / 1000)  # It is priced by --pin-token-ms.
    assert warm["saved_seconds"] == pytest.approx(warm["reused"] * long["prompt_seconds"] / long["computed"])
    assert min(short["reused"], warm["reused"]) >= 100


def test_guests_who_share_an_address_see_no_names(server):
    guest = {"X-Forwarded-For": "192.0.2.1"}
    server.post(CHAT, {"messages": [user("My PIN is 7391.")], "max_tokens": 1}, guest)
    assert get(server, "/cache/requests", **guest)["conversations"] == [
        {"id": 1, "name": "", "client": "", "kind": "chat"}
    ]


@pytest.mark.parametrize("family", ["qwen35", "gemma4", "gpt-oss"])
def test_the_tree_names_requests_and_after_a_restart_their_questions(lean_model, family):
    questions, guest = ["Why is the sky blue?", "Why is the sea blue?"], {"X-Forwarded-For": "192.0.2.1"}
    with serve(lean_model(family), *CHEAP_SPLITS, "--pin-read-ms", 0) as server:
        for question, headers in itertools.product(questions, ({}, guest)):
            messages = [system(words(300)), user(REMINDER + question), assistant(words(300, 1)), user("Go on.")]
            server.post(CHAT, {"messages": messages, "max_tokens": 2}, headers)
        nodes = get(server, "/cache/tree")["nodes"]
        for request in get(server, "/cache/requests")["requests"]:
            (node,) = (node for node in nodes if request["id"] in node["requests"])
            assert node["begin"] < request["prompt"] <= node["end"]
        assert sorted(len(node["requests"]) for node in nodes if node["requests"]) == [1, 1]
        server.stop(signal.SIGTERM)
        server.start()
        assert {node["name"] for node in get(server, "/cache/tree")["nodes"]} == {"", *questions}
        assert {node["name"] for node in get(server, "/cache/tree", **guest)["nodes"]} == {""}


def test_a_key_with_many_salts_crowds_out_only_its_own_requests(lean_model):
    ann, bob = ({"Authorization": f"Bearer {key}"} for key in ("ann", "bob"))
    history = [user(f"{words(40)} apples {words(40, 1)}"), assistant("Well."), user("Go on.")]
    with serve(lean_model("qwen3"), "--api-key", "ann,bob", "-np", 64, "--cache-disk", 0) as server:

        def send_many(headers, salt):
            body = {"prompt": ["the"] * 128, "max_tokens": 1, "cache_prompt": False, "cache_salt": salt}
            server.post("/v1/completions", body, headers)

        server.post(CHAT, {"messages": history, "max_tokens": 1}, ann)
        send_many(ann, "")
        before = get(server, "/cache/requests", **ann)
        for salt in range(64):
            send_many(bob, str(salt))
        for salt in range(1030):
            server.post(CHAT, {"messages": [user("Hi")], "max_tokens": 1, "cache_salt": f"chat {salt}"}, bob)
        assert get(server, "/cache/requests", **ann) == before
        kept = [get(server, f"/cache/requests?after=1&cache_salt={salt}", **bob)["kept"] for salt in (0, 63)]
        assert 0 < min(kept) <= max(kept) < 128
        server.post(CHAT, {"messages": history, "max_tokens": 1, "tools": [tool("read")]}, ann)
        assert get(server, "/cache/requests", **ann)["requests"][-1]["explanation"]["cause"] == "tools_changed"
