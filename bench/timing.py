"""Times streamed chat replies by the client's clock, on two servers in turn."""

import json
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from tools.replay.server import Json, Refused, Server

T = TypeVar("T")

REPLY_TIMEOUT_S = 1800
IDLE_PROBE_S = 0.05
IDLE_TIMEOUT_S = 2.0


@dataclass(frozen=True)
class Reply:
    """Times are readings of `time.perf_counter`; counts are the server's own."""

    sent: float
    first_token: float
    last_token: float
    computed: int
    generated: int
    drafted: int
    accepted: int

    @property
    def wait_s(self) -> float:
        return self.first_token - self.sent


def stream(server: Server, body: Json) -> Reply:
    """Sends a chat request, greedy unless it says otherwise, that runs to its `max_tokens`."""
    data = json.dumps({"temperature": 0, **body, "stream": True, "ignore_eos": True}).encode()
    request = urllib.request.Request(server.url("/v1/chat/completions"), data, {"Content-Type": "application/json"})
    arrivals: list[float] = []
    timings: Json = {}
    sent = time.perf_counter()
    try:
        with urllib.request.urlopen(request, timeout=REPLY_TIMEOUT_S) as response:
            for line in response:
                now = time.perf_counter()
                if not line.startswith(b"data: {"):
                    continue
                chunk = json.loads(line.removeprefix(b"data: "))
                if "error" in chunk:
                    raise Refused(f"the stream broke off: {chunk['error']}")
                timings = chunk.get("timings", timings)
                for choice in chunk.get("choices", []):
                    # The chunk that only names the role may be sent before the prompt is read.
                    has_text = choice["delta"].get("content") or choice["delta"].get("reasoning_content")
                    if has_text or (choice.get("finish_reason") and not arrivals):
                        arrivals.append(now)
    except urllib.error.HTTPError as error:
        raise Refused(f"{error.code} {error.read()[:300]!r}") from None
    if not arrivals or not timings:
        raise RuntimeError("the stream ended without tokens or timings:\n" + server.log_text()[-1500:])
    drafts = timings.get("draft_n", 0), timings.get("draft_n_accepted", 0)
    return Reply(sent, arrivals[0], arrivals[-1], timings["prompt_n"], timings["predicted_n"], *drafts)


def wait_until_idle(server: Server) -> None:
    """Work that a server does after its reply must not take processor time from the other one."""
    deadline = time.monotonic() + IDLE_TIMEOUT_S
    while time.monotonic() < deadline:
        before = server.cpu_seconds()
        time.sleep(IDLE_PROBE_S)
        if server.cpu_seconds() == before:
            return


class Pair:
    """Gives two servers the same work in the order A B B A, which cancels a steady drift in the machine's speed."""

    def __init__(self, server: Server, peer: Server) -> None:
        self.servers = (server, peer)
        self._order = [0, 1]

    def run(self, work: Callable[[Server], T]) -> tuple[T, T]:
        """The server's result and the peer's."""
        results = {}
        for index in self._order:
            wait_until_idle(self.servers[1 - index])
            results[index] = work(self.servers[index])
        self._order.reverse()
        return results[0], results[1]
