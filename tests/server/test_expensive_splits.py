"""Where splitting a batch costs a second, checkpoints are placed to save time rather than tokens."""

import shlex

from bench.expensive_splits import totals

from .harness import PROGRAM


def test_simulated_time_is_no_worse_than_with_either_fixed_policy(lean_model):
    times = totals(lean_model("qwen35"), shlex.join([str(PROGRAM), "-t", "1"]))
    assert times.server_is_no_worse, times
