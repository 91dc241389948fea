"""A server for --rpc, on loopback."""

import socket
import subprocess

import pytest

from .harness import ROOT, wait_until

DEBIAN = ROOT / ".deps/debian"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Worker:
    """Debian's ggml-rpc-server, on one CPU thread."""

    def __init__(self) -> None:
        if not DEBIAN.exists():
            pytest.skip("run scripts/unpack-debian")
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.start()

    def start(self) -> None:
        (loader,) = DEBIAN.glob("usr/lib/*/ld-linux*.so.*")
        (program,) = DEBIAN.glob("usr/libexec/*/llama/bin/ggml-rpc-server")
        flags = ["-H", "127.0.0.1", "-p", str(self.port), "-d", "CPU", "-t", "1"]
        self._process = subprocess.Popen([loader, "--library-path", loader.parent, program, *flags])
        wait_until(self._listens)

    def _listens(self) -> bool:
        assert self._process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
