"""A llama-server-compatible process on loopback, with an empty cache folder of its own."""

import contextlib
import json
import os
import re
import shlex
import signal
import socket
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

Json = dict[str, Any]
START_TIMEOUT_S = 300


def cpu_ticks(root: int) -> int:
    """User and system time of a process and all its descendants."""
    stats: dict[int, list[str]] = {}
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # the process has just ended
            stats[int(path.name)] = (path / "stat").read_text(errors="replace").rpartition(")")[2].split()

    def total(pid: int) -> int:
        children = (child for child, fields in stats.items() if int(fields[1]) == pid)
        return sum(map(int, stats.get(pid, [])[11:15])) + sum(map(total, children))

    return total(root)


class Refused(RuntimeError):
    """The server answered with an error status."""


class Server:
    """Runs `command` with --host and --port added, from entering the context to leaving it."""

    def __init__(self, command: str) -> None:
        self._command = shlex.split(command)
        self._folder = tempfile.TemporaryDirectory(prefix="replay-")
        self.cache_home = Path(self._folder.name) / "cache"
        self.cache_home.mkdir()
        self._earlier_cpu_seconds = 0.0
        self._log = Path(self._folder.name) / "server.log"

    def __enter__(self) -> "Server":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(signal.SIGKILL)
        self._folder.cleanup()

    def start(self, *more_flags: str) -> None:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                [*self._command, *more_flags, "--host", "127.0.0.1", "--port", str(self.port)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, "XDG_CACHE_HOME": str(self.cache_home)},
            )
        deadline = time.monotonic() + START_TIMEOUT_S
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                urllib.request.urlopen(self.url("/health"), timeout=5).close()
                return
            except OSError:
                time.sleep(0.05)
        self._process.kill()
        self._process.wait()
        raise RuntimeError("the server did not start:\n" + self.log_text()[-1500:])

    def stop(self, how: signal.Signals) -> int:
        """Returns the exit status."""
        self._earlier_cpu_seconds = self.cpu_seconds()
        self._process.send_signal(how)
        return self._process.wait(timeout=120)

    @property
    def pid(self) -> int:
        return self._process.pid

    def log_text(self) -> str:
        """Standard output and error over all starts. Leaving the context deletes them."""
        return self._log.read_text(errors="replace")

    def peak_resident_bytes(self) -> int:
        """The running process's largest resident set so far, mapped model pages included."""
        status = Path(f"/proc/{self.pid}/status").read_text(errors="replace")
        peak = re.search(r"^VmHWM:\s*(\d+) kB", status, re.MULTILINE)
        if peak is None:
            raise RuntimeError("the server has exited:\n" + self.log_text()[-1500:])
        return int(peak[1]) * 1024

    def cpu_seconds(self) -> float:
        """Processor time over all starts, by the kernel's count: neither load nor the server can bend it."""
        return self._earlier_cpu_seconds + cpu_ticks(self._process.pid) / os.sysconf("SC_CLK_TCK")

    def get(self, path: str) -> str | None:
        """None if the server has no such route, or has it turned off."""
        try:
            with urllib.request.urlopen(self.url(path), timeout=60) as response:
                return str(response.read().decode())
        except urllib.error.HTTPError as error:
            if error.code in (404, 501):
                return None
            raise Refused(f"{path}: {error.code} {error.read()[:300]!r}") from None

    def post(self, path: str, body: Json, headers: dict[str, str] | None = None) -> Json:
        headers = {"Content-Type": "application/json", **(headers or {})}
        request = urllib.request.Request(self.url(path), json.dumps(body).encode(), headers)
        try:
            with urllib.request.urlopen(request, timeout=1800) as response:
                return dict(json.load(response))
        except urllib.error.HTTPError as error:
            raise Refused(f"{path}: {error.code} {error.read()[:300]!r}") from None

    def tokenize(self, text: str) -> list[int]:
        return list(self.post("/tokenize", {"content": text, "add_special": True, "parse_special": True})["tokens"])

    def prompt_tokens(self, body: Json) -> list[int]:
        """A chat request as this server renders it."""
        return self.tokenize(self.post("/apply-template", body)["prompt"])

    def url(self, path: str) -> str:
        return f"http://127.0.0.1:{self.port}{path}"
