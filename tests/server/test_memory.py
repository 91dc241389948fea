"""What the cache keeps, and how many bytes it takes."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tools.replay.client import Client

from .harness import (
    ALLOWED_WASTE,
    CHEAP_SPLITS,
    EXACT,
    MEMORY_KINDS,
    MIB,
    assistant,
    chat,
    complete,
    logged_requests,
    render,
    serve,
    state_sizes,
    system,
    user,
    wait_until,
    words,
)

pytestmark = pytest.mark.parametrize("family", MEMORY_KINDS)


def bytes_held(server):
    """The server's figure for its cache, after a pause in which it can copy new rows out."""
    time.sleep(0.2)
    complete(server, "Hello", n_predict=1)
    return logged_requests(server)[-1].cache_bytes


def test_system_prompt_of_sixteen_conversations_is_stored_once(tiny_model, family):
    shared, own = 3000, 60
    conversations = [[system(words(shared)), user(words(20, seed))] for seed in range(1, 17)]
    with serve(tiny_model(family), "-c", 8192, *CHEAP_SPLITS) as server, ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda messages: chat(server, messages), conversations))
        checkpoint_bytes, token_bytes = state_sizes(server)
        wait_until(lambda: bytes_held(server) >= 0.9 * shared * token_bytes)
        held = bytes_held(server)
        checkpoints = sum(line.checkpoints + 1 for line in logged_requests(server))  # one more for each reply's end
    allowed = 1.25 * (shared + 16 * own) * token_bytes + checkpoints * checkpoint_bytes
    assert held <= allowed < 16 * shared * token_bytes


def test_cache_stays_within_its_budget(tiny_model, family):
    budget, slack = 4 * MIB, 8 * MIB  # the slack is for the allocator and the HTTP threads
    flags = ("-np", 1, "-c", 1024, "-ub", 128, "--cache-ram", budget // MIB, *EXACT, *CHEAP_SPLITS)
    with serve(tiny_model(family), *flags) as server:
        chat(server, [user(words(900, "touch every buffer of the engine"))])
        peak_before = server.peak_resident_bytes()
        _, token_bytes = state_sizes(server)
        for seed in range(2 * (budget + slack) // (800 * token_bytes)):
            chat(server, [system(words(400, seed)), user(words(400, -seed))])
        bytes_held(server)
        growth = server.peak_resident_bytes() - peak_before
        fullest = max(line.cache_bytes for line in logged_requests(server))
    assert budget / 2 <= fullest <= budget
    assert growth <= budget + slack


def test_nearly_full_context_still_serves_append_edit_and_switch_from_the_cache(lean_model, family):
    context = 8192
    history = [system(words(4000))]
    for turn in range(4):
        history += [user(words(400, f"question {turn}")), assistant(words(200, f"answer {turn}"))]
    with serve(lean_model(family), "-np", 1, "-c", context, *CHEAP_SPLITS) as server:
        room = int(0.98 * context) - len(server.tokenize(render(server, [*history, user("")])))
        full = [*history, user(words(room + 2, "filler"))]
        appended = [*full, assistant("Yes"), user("Go on")]
        steps = {
            "fill": full,
            "append": appended,
            "edit": [*history[:5], user("Edited " + words(2500, "edit"))],
            "sub-agent": [history[0], user("Task " + words(3500, "task"))],
            "back": [*appended, assistant("No"), user("Why")],
        }
        client = Client(server, scale=1, seed=1)
        for messages in steps.values():
            client.ask(messages)
    assert len(client.exchanges[0].prompt) >= 0.98 * context
    waste = {name: exchange.wasted for name, exchange in zip(steps, client.exchanges, strict=True)}
    assert max(waste.values()) <= ALLOWED_WASTE, waste


def test_one_off_requests_do_not_push_out_a_conversation(tiny_model, family):
    budget = 4 * MIB
    with serve(tiny_model(family), "-np", 1, "-c", 1024, "--cache-ram", budget // MIB, *CHEAP_SPLITS) as server:
        client, messages = Client(server, scale=1, seed=1), [system(words(600))]

        def take_turn():
            messages.append(user(words(30, len(messages))))
            client.ask(messages)
            messages.append(assistant(words(20, len(messages))))
            return client.exchanges[-1]

        for _ in range(3):
            take_turn()
        _, token_bytes = state_sizes(server)
        for number in range(round(1.5 * budget / (150 * token_bytes))):  # more than evicting by age would survive
            chat(server, [user(f"Title {number}: {words(150, f'title {number}')}")])
        assert take_turn().wasted <= ALLOWED_WASTE
