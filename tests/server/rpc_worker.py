"""A server for --rpc, on loopback."""

import pytest

from bench import link


class Worker(link.Worker):
    def __init__(self) -> None:
        if not link.DEBIAN.exists():
            pytest.skip("run scripts/unpack-debian")
        super().__init__()
