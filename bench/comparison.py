"""A row of the benchmark's table: paired figures of the server and its peer, and how sure their ratio is."""

from collections.abc import Iterable, Sequence
from math import comb
from statistics import median

HEADER = "unit | server | peer | ratio | 95% interval |\n|---|---|--:|--:|--:|--:|"
RISK = 0.05


def median_interval(values: list[float]) -> tuple[float, float] | None:
    """The sign test's interval, which assumes nothing of the noise. Fewer than six values give none."""
    size = len(values)
    tail = 0.0
    for outside in range(size):
        tail += comb(size, outside) / 2**size
        if tail > RISK / 2:
            ordered = sorted(values)
            return (ordered[outside - 1], ordered[size - outside]) if outside > 0 else None
    return None


class Row:
    def __init__(self, label: str, unit: str, pairs: Iterable[Sequence[float]]) -> None:
        self.label, self.unit, self.pairs = label, unit, list(pairs)

    def __str__(self) -> str:
        decimals = int(self.unit in ("ms", "tokens/s"))
        ours, theirs = (f"{median(figures):,.{decimals}f}" for figures in zip(*self.pairs, strict=True))
        # A pair is measured close in time, so its ratio is free of the machine's drift.
        ratios = [server / peer for server, peer in self.pairs if peer]
        ratio = f"{median(ratios):.3f}" if ratios else ""
        interval = " to ".join(f"{end:.3f}" for end in median_interval(ratios) or ())
        return f"| {self.label} | {self.unit} | {ours} | {theirs} | {ratio} | {interval} |"
