"""Runs `reprise plan`, and reads its report."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .harness import MIB, PATIENCE_S, PROGRAM, logged_size


@dataclass(frozen=True)
class Plan:
    """Sizes are in MiB."""

    report: str
    fits: bool
    context: int
    sequences: int
    cpu_layers: int
    cpu_expert_layers: int
    checkpoints: int
    rollback: int
    ram_cache: int
    memories: dict[str, int]
    state: dict[str, int]


def run(command: str, model: Path, *flags: object) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in (PROGRAM, command, "-m", model, "-t", 1, *flags)]
    return subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE_S)


def plan(model: Path, *flags: object) -> Plan:
    result = run("plan", model, *flags)
    report = result.stdout
    assert "result" in report, result.stderr

    def number(pattern: str) -> int:
        found = re.search(pattern, report)
        return int(found[1]) if found else 0

    memories = re.findall(r"(\S+) has (\d+) MiB: \d+ of weights, (\d+) of KV", report)
    return Plan(
        report=report,
        fits=result.returncode == 0,
        context=number(r"context +(\d+) tokens"),
        sequences=number(r"up to (\d+) request"),
        cpu_layers=number(r"of (\d+) on the GPU") - number(r"(\d+) of \d+ on the GPU"),
        cpu_expert_layers=number(r"experts of (\d+) in RAM"),
        checkpoints=number(r"(\d+) more checkpoints"),
        rollback=number(r"rollback (\d+)"),
        ram_cache=logged_size(report, "cache +up to ") // MIB if re.search("cache +up to ", report) else 0,
        memories={name: int(total) for name, total, _ in memories},
        state={name: int(state) for name, _, state in memories},
    )
