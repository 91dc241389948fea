"""What the benchmarks' command lines share."""

import argparse

DEFAULT_CONTEXT = 32768  # The servers' own defaults need not agree.


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)
