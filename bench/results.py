"""All that a run of `scripts/bench` has measured, as `results.json` holds it."""

from dataclasses import dataclass, field
from statistics import median

from bench.player import Requests
from bench.streams import Speed


@dataclass
class Results:
    """Wherever a list has an entry for each server, they are in the order of `commands`: reprise, then its peers."""

    model: str
    cores: int
    scale: float
    commands: dict[str, str]  # By the server's name.
    scenarios: dict[str, Requests] = field(default_factory=dict)
    refusals: dict[str, str] = field(default_factory=dict)  # Why a scenario has no figures.
    streams: int = 4
    stream_rounds: list[list[Speed]] = field(default_factory=list)

    def name(self, server: int) -> str:
        return list(self.commands)[server]

    def seconds(self, scenario: str, server: int) -> float:
        """How long the client waited, from each request to the end of its reply."""
        return sum(request[server].total_s for request in self.scenarios[scenario])

    def best_peer(self, scenario: str) -> int:
        return min(range(1, len(self.commands)), key=lambda peer: self.seconds(scenario, peer))

    def best_streaming_peer(self) -> int:
        peers = range(1, len(self.commands))
        return max(peers, key=lambda peer: median(speeds[peer].decoding or 0 for speeds in self.stream_rounds))
