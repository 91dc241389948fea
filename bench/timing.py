"""Times streamed chat replies by the client's clock, on several servers in turn."""

import json
import os
import signal
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from tools.replay.server import Json, Refused, Server

T = TypeVar("T")

REPLY_TIMEOUT_S = 1800
IDLE_PROBE_S = 0.12  # Well over the 50 ms after which reprise begins its idle work.
IDLE_CPU_S = 0.015  # One tick of the kernel's count may be a stray one.


@dataclass(frozen=True)
class Reply:
    """Times are readings of `time.perf_counter`; counts are the server's own."""

    sent: float
    arrivals: list[float]  # Of each piece of the reply.
    ended: float
    computed: int
    generated: int
    drafted: int = 0
    accepted: int = 0

    @property
    def first_token(self) -> float:
        return self.arrivals[0]

    @property
    def last_token(self) -> float:
        return self.arrivals[-1]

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
                    has_text = any(map(choice["delta"].get, ("content", "reasoning_content", "tool_calls")))
                    if has_text or (choice.get("finish_reason") and not arrivals):
                        arrivals.append(now)
    except urllib.error.HTTPError as error:
        raise Refused(f"{error.code} {error.read()[:300]!r}") from None
    if not arrivals or not timings:
        raise RuntimeError("the stream ended without tokens or timings:\n" + server.log_text()[-1500:])
    drafts = timings.get("draft_n", 0), timings.get("draft_n_accepted", 0)
    return Reply(sent, arrivals, time.perf_counter(), timings["prompt_n"], timings["predicted_n"], *drafts)


def wait_until_idle(server: Server) -> float:
    """Lets a server finish what it does after a reply. Returns the seconds that this took."""
    began = time.monotonic()
    latest = server.cpu_seconds()
    while (busy_s := time.monotonic() - began) < REPLY_TIMEOUT_S:
        time.sleep(IDLE_PROBE_S)
        before, latest = latest, server.cpu_seconds()
        if latest - before < IDLE_CPU_S:
            return busy_s
    raise RuntimeError(f"a server still computes {REPLY_TIMEOUT_S} s after its last reply")


def restart_cold(server: Server, how: signal.Signals) -> float:
    """Afterwards, what the server has stored must come from the disk itself. Returns the seconds to stop and start."""
    began = time.perf_counter()
    server.stop(how)
    stopped = time.perf_counter()
    for path in server.cache_home.rglob("*.*"):
        with path.open("rb") as file:
            os.fsync(file.fileno())  # Only clean pages can be dropped.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    dropped = time.perf_counter()
    server.start()
    return stopped - began + time.perf_counter() - dropped


class Lineup:
    """Gives servers the same work in the order A B B A, which cancels a steady drift in the machine's speed.

    The server under test comes first. Each must be idle again before the next one starts.
    """

    def __init__(self, *servers: Server) -> None:
        self.servers = servers
        self._order = list(range(len(servers)))
        self.serving = 0  # Whose turn it is, or was last: the one to blame for an error.

    def run(self, work: Callable[[Server], T]) -> list[T]:
        """Each server's result."""
        return [result for result, _ in self.run_with_idle_work(work)]

    def run_with_idle_work(self, work: Callable[[Server], T]) -> list[tuple[T, float]]:
        """Each server's result, and the seconds that it went on working afterwards."""
        results = {}
        for index in self._order:
            self.serving = index
            results[index] = work(self.servers[index]), wait_until_idle(self.servers[index])
        self._order.reverse()
        return [results[index] for index in sorted(results)]
