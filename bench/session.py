"""A coding agent's whole session, made of what the replay scenarios do one at a time. Sizes are tokens at scale 1."""

from tools.replay.client import Client
from tools.replay.scenarios import work
from tools.replay.server import Json


def agent_session(client: Client) -> None:
    """Three tasks, with a title, a sub-agent, a rewritten instruction, pruned results and a compaction."""
    tools, rules = client.tools("read", "edit", "bash", "task"), client.text(1500)
    system = {"role": "system", "content": rules + client.text(300)}

    def task(history: list[Json], steps: int) -> list[Json]:
        messages = [*history, client.say("user", 60)]
        client.ask(messages, tools=tools)
        return work(client, messages, tools, steps, tokens=250)

    main = task([system], steps=3)
    client.ask([client.say("system", 40), main[1]])  # The title.
    task([{"role": "system", "content": rules + client.text(100)}], steps=2)  # The sub-agent.
    main = [*work(client, main, tools, steps=1, tokens=150), client.say("assistant", 80)]

    task(main, steps=1)  # The user interrupts this, and asks in other words.
    main = task(main, steps=2)
    main[3] = {**main[3], "content": "[cleared]"}
    main = [*work(client, main, tools, steps=1, tokens=250), client.say("assistant", 80)]

    client.ask([*main, client.say("user", 100)], tools=tools)  # Asks for the summary that replaces the history.
    task([system, client.say("user", 300), client.say("assistant", 20)], steps=2)
