"""An agent pays only for its new messages, on every API, although it returns replies in another form."""

import pytest

from .agents import AGENTS
from .harness import ALLOWED_WASTE, PICO, serve, tool, wait_until, worked_ahead

STEPS = 20
TOOLS = [tool("read_file", path={"type": "string"}), tool("search", query={"type": "string"})]
ORDERS = {"read_file": "path", "search": "query"}


def as_turn(server, text):
    return len(server.tokenize(f"<|im_start|>user\n{text}<|im_end|>\n"))


@pytest.mark.parametrize("answers", [False, True], ids=["calls only", "with answers"])
@pytest.mark.parametrize("preserve", [True, False], ids=["preserve", "no preserve"])
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("api", AGENTS)
def test_each_request_computes_only_its_new_messages(api, stream, preserve, answers):
    flags = [] if preserve else ["--no-reasoning-preserve"]
    # In a context that fills up, letting go of recall would add an idle prefill to those that are counted here.
    with serve(PICO, "-c", 16384, *flags) as server, AGENTS[api](server, TOOLS, stream) as agent:
        new_tokens, requests, guesses = 0, 0, 0

        def ask():
            nonlocal new_tokens, requests, guesses
            answer = agent.ask()
            assert requests == 0 or answer.computed <= new_tokens + ALLOWED_WASTE, f"request {requests}"
            new_tokens, requests = 0, requests + 1
            # After the first call, a client that waits for the answer is no longer expected to ask at once.
            if not preserve and not (answers and answer.calls and requests > 1):
                guesses += 1
                wait_until(lambda: len(worked_ahead(server)) == guesses)
            return answer

        for step in range(STEPS):
            name, key = list(ORDERS.items())[step % 2]
            order = f"Call {name} with {key} set to {api}{step}"
            agent.say(order)
            new_tokens += as_turn(server, order)
            answer = ask()
            ((call_id, called, arguments),) = answer.calls
            assert (called, list(arguments)) == (name, [key])
            assert answer.reasoning
            agent.report(call_id, f"found {step}")
            new_tokens += as_turn(server, f"<tool_response>\nfound {step}\n</tool_response>")
            if answers:
                assert ask().text.startswith("The tool said")
        assert bool(worked_ahead(server)) != preserve


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("api", AGENTS)
def test_parallel_calls_come_apart_with_ids_of_their_own(pico, api, stream):
    with AGENTS[api](pico, TOOLS, stream) as agent:
        agent.say("Call read_file with path set to notes and call search with query set to apples")
        first, second = agent.ask().calls
    assert (first[1:], second[1:]) == (("read_file", {"path": "notes"}), ("search", {"query": "apples"}))
    assert first[0] != second[0]
