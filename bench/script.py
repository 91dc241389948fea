"""Writes the requests that all servers of a benchmark get alike."""

from collections.abc import Iterator

from tools.replay.client import Client
from tools.replay.server import Json, Server

SHORT_PROMPT = 16
SHORT_REPLY = 4  # gpt-oss spends three tokens on a header before the first that a client sees.


class Script(Client):
    """`server` only measures the filler's tokens. Scripts of different names share no text."""

    def __init__(self, server: Server, name: str, scale: float = 1) -> None:
        super().__init__(server, scale, seed=0)
        self.random.seed(name)

    def fresh(self, prompt_tokens: int, max_tokens: int = SHORT_REPLY) -> Json:
        """A request that shares only the template's opening with any other."""
        return {"messages": [self.say("user", prompt_tokens)], "max_tokens": max_tokens}

    def turns(self, context_tokens: int, turn_tokens: int) -> Iterator[Json]:
        """The requests of one conversation. Each after the first adds a reply and a new message."""
        half_turn = turn_tokens // 2
        messages = [self.say("system", context_tokens), self.say("user", half_turn)]
        while True:
            yield {"messages": messages, "max_tokens": SHORT_REPLY}
            messages = [*messages, self.say("assistant", half_turn), self.say("user", half_turn)]
