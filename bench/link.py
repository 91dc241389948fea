"""A stand-in for a GPU: ggml's RPC server on the CPU, behind a relay that plays a link of a given speed."""

import contextlib
import queue
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

DEBIAN = Path(__file__).resolve().parents[1] / ".deps/debian"
CHUNK_BYTES = 1 << 16
START_S = 30


@dataclass
class Direction:
    rate: float  # Bytes a second.
    delay_s: float
    carried: int = 0  # Bytes so far.

    def relay(self, source: socket.socket, target: socket.socket) -> None:
        """Each chunk arrives once the link has carried all before it, and the delay has passed."""
        chunks: queue.Queue[tuple[float, bytes]] = queue.Queue(maxsize=64)

        def deliver() -> None:
            with contextlib.suppress(OSError):
                while (entry := chunks.get())[1]:
                    if (wait := entry[0] - time.monotonic()) > 0:
                        time.sleep(wait)
                    target.sendall(entry[1])
                target.shutdown(socket.SHUT_WR)

        threading.Thread(target=deliver, daemon=True).start()
        busy_until = 0.0
        with contextlib.suppress(OSError):
            while data := source.recv(CHUNK_BYTES):
                self.carried += len(data)
                busy_until = max(busy_until, time.monotonic()) + len(data) / self.rate
                chunks.put((busy_until + self.delay_s, data))
        chunks.put((0, b""))


class Link:
    """Listens on loopback, and relays each connection to `port`."""

    def __init__(self, port: int, rate: float, round_trip_s: float) -> None:
        self.to_device = Direction(rate, 0)
        self.to_host = Direction(rate, round_trip_s)
        self._port = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                host, _ = self._listener.accept()
                device = socket.create_connection(("127.0.0.1", self._port))
                for direction, source, target in ((self.to_device, host, device), (self.to_host, device, host)):
                    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=direction.relay, args=(source, target), daemon=True).start()

    def close(self) -> None:
        self._listener.close()


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Worker:
    """Debian's ggml-rpc-server, on one CPU thread."""

    def __init__(self) -> None:
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.start()

    def start(self) -> None:
        (loader,) = DEBIAN.glob("usr/lib/*/ld-linux*.so.*")
        (program,) = DEBIAN.glob("usr/libexec/*/llama/bin/ggml-rpc-server")
        flags = ["-H", "127.0.0.1", "-p", str(self.port), "-d", "CPU", "-t", "1"]
        command: list[str | Path] = [loader, "--library-path", loader.parent, program, *flags]
        self._process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.pid = self._process.pid
        deadline = time.monotonic() + START_S
        while not self._listens():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError("ggml-rpc-server does not start")
            time.sleep(0.02)

    def _listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()


@contextlib.contextmanager
def device_behind(rate: float, round_trip_s: float) -> Iterator[Link]:
    with contextlib.ExitStack() as stack:
        worker = Worker()
        stack.callback(worker.kill)
        yield stack.enter_context(contextlib.closing(Link(worker.port, rate, round_trip_s)))
