"""What the log and the terminal show of a request while it is under way."""

import contextlib
import os
import pty
import re
import signal
import subprocess
import termios
import threading
from itertools import islice
from types import SimpleNamespace

import pytest

from .harness import (
    CHEAP_SPLITS,
    PATIENCE_S,
    PROGRAM,
    command,
    complete,
    logged_requests,
    sent,
    serve,
    streaming,
    wait_until,
    words,
)

CALL_TOKENS, CALL_SECONDS = 16, 0.05
FLAGS = ("-b", CALL_TOKENS, "-ub", CALL_TOKENS, "-c", 32768, "--log-progress", 1, "--spec-type", "none", *CHEAP_SPLITS)
ENDLESS = {"prompt": "Hello", "ignore_eos": True, "seed": 1}
SPEED = r"([\d.]+) tokens/s"
PACED_CALLS = """
#include <dlfcn.h>
#include <unistd.h>
int llama_process(void* context, int type, void* batch) {
    usleep(MICROSECONDS);
    return ((__typeof__(&llama_process))dlsym(RTLD_NEXT, "llama_process"))(context, type, batch);
}
"""


def long_prompt(seed, **fields):
    """It takes more than a minute."""
    return {"prompt": words(20000, seed), "n_predict": 1, **fields}


@pytest.fixture
def model(lean_model, preload, monkeypatch):
    """A model whose engine calls are slow."""
    path = lean_model("qwen3")
    monkeypatch.setenv("TERM", "xterm")
    preload(PACED_CALLS.replace("MICROSECONDS", str(round(1e6 * CALL_SECONDS))))
    return path


def awaited(read, pattern):
    wait_until(lambda: re.search(pattern, read()))
    return re.search(pattern, read())


def test_a_long_prompt_a_wait_and_a_long_reply_are_not_silent(model):
    with serve(model, *FLAGS, "-np", 1) as server, contextlib.ExitStack() as later:
        with sent(server, "/completion", long_prompt(1)):
            start = awaited(
                server.log_text, r"request 1 starts: prompt (\d+) tokens, 0 from the cache, \1 to compute\n"
            )
            for seed in (2, 3):
                later.enter_context(sent(server, "/completion", long_prompt(seed)))
            awaited(server.log_text, r"request 2 waits: \d+ s so far, with 1 running and 2 waiting\n")
            line = rf"request 1 prefills: ([1-9]\d*)% of {start[1]} tokens, {SPEED}, (?:(\d+) min )?(\d+) s left\n"
            percent, speed, minutes, seconds = map(float, awaited(server.log_text, line).groups("0"))
            assert speed <= CALL_TOKENS / CALL_SECONDS
            assert 60 * minutes + seconds == pytest.approx(int(start[1]) * (1 - percent / 100) / speed, rel=0.05)
            assert "request 3 waits" not in server.log_text()
            later.close()
            wait_until(lambda: len(logged_requests(server)) == 2)
        with streaming(server, "/completion", ENDLESS):
            tokens, speed = awaited(server.log_text, rf"request 4 decodes: (\d+) tokens so far, {SPEED}\n").groups()
        wait_until(lambda: len(logged_requests(server)) == 4)
        ends = {end.number: end for end in logged_requests(server)}
        log = server.log_text()
    assert 0 < float(speed) <= 1 / CALL_SECONDS
    assert 1 < int(tokens) <= ends[4].generated
    assert re.match(r"queue [\d.]+ s, prefill 0 ms$", ends[2].times)
    assert "request 2 starts" not in log
    assert "\x1b" not in log  # A file gets no bar.


HELD_READS = """
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
ssize_t read(int file, void* data, size_t size) {
    struct stat status;
    while (access("HOLD", F_OK) == 0 && fstat(file, &status) == 0 && status.st_size > 0) usleep(10000);
    return syscall(SYS_read, file, data, size);
}
"""


def test_a_slow_restore_is_not_silent(lean_model, preload, tmp_path):
    model, hold = lean_model("qwen3"), tmp_path / "hold"
    preload(HELD_READS.replace("HOLD", str(hold)))
    with serve(model, "--log-progress", 1, "--pin-read-ms", 0, *CHEAP_SPLITS) as server:
        complete(server, words(500))
        server.stop(signal.SIGTERM)
        server.start()
        hold.touch()
        with sent(server, "/completion", {"prompt": words(500), "n_predict": 1}) as connection:
            awaited(server.log_text, r"request 1 restores: reading its state from disk, \d+ s so far\n")
            hold.unlink()
            assert connection.getresponse().status == 200


class Terminal:
    """A pseudo-terminal, and what its screen shows."""

    def __init__(self, columns):
        self._screen, self.device = pty.openpty()
        self.resize(columns)
        self.received = ""
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self):
        with contextlib.suppress(OSError):  # That is how a terminal says that it is closed.
            while data := os.read(self._screen, 65536):
                self.received += data.decode("latin-1")
        os.close(self._screen)

    def resize(self, columns):
        termios.tcsetwinsize(self.device, (24, columns))

    def close(self):
        os.close(self.device)
        self._reader.join()

    def rows(self):
        rows, column = [""], 0
        for part in re.split(r"(\r|\n|\x1b\[K)", re.sub(r"\x1b\[\d*m", "", self.received)):
            if part == "\r":
                column = 0
            elif part == "\n":
                rows.append("")
            elif part == "\x1b[K":
                rows[-1] = rows[-1][:column]
            else:
                rows[-1] = rows[-1][:column].ljust(column) + part + rows[-1][column + len(part) :]
                column += len(part)
        return rows

    def bars(self):
        """Each text that has been drawn in the last line."""
        return re.findall(r"\r([^\r\n\x1b]+)\x1b\[K", self.received)

    def await_bar(self, pattern):
        wait_until(lambda: any(re.fullmatch(pattern, bar) for bar in self.bars()))


@contextlib.contextmanager
def on_terminal(tmp_path, arguments):
    """Gives a server that also logs to a file, and its terminal."""
    log = tmp_path / "log"
    log.touch()
    arguments = [*map(str, arguments), "--port", "0", "--cache-disk", "0", "--log-file", log]
    with (
        contextlib.closing(Terminal(200)) as terminal,
        subprocess.Popen(arguments, stdout=terminal.device, stderr=terminal.device) as process,
    ):
        try:
            port = int(awaited(log.read_text, r"listening on http.*:(\d+)")[1])
            yield SimpleNamespace(port=port, process=process, log_text=log.read_text), terminal
        finally:
            process.kill()


def test_a_terminal_has_one_line_of_bars_for_all_models_below_the_log(model, tmp_path):
    preset = tmp_path / "models.ini"
    preset.write_text(f"[one]\nmodel = {model}\n[two]\nmodel = {model}\nparallel = 1\n")
    with on_terminal(tmp_path, (PROGRAM, "--models-preset", preset, "-t", 1, *FLAGS)) as (server, terminal):
        with (
            streaming(server, "/completion", {**ENDLESS, "model": "two"}) as events,
            streaming(server, "/completion", long_prompt(1, model="one")),
            streaming(server, "/completion", {**ENDLESS, "model": "two"}),
        ):
            prefill = rf"request 2 \[#* +\] \d+%, {SPEED}, [\d min]+ s left"
            terminal.await_bar(rf"{prefill} \| request 1: \d+ tokens, {SPEED} \| 1 waiting")
            assert re.search('request 1 starts: .*; model "two"\n', server.log_text())
            assert re.search('request 2 starts: .*; model "one"\n', server.log_text())

            terminal.resize(30)
            terminal.await_bar(r"request 2 \d+% \| 2 more")
            terminal.resize(9)
            terminal.await_bar("reques")

            # As after Ctrl+S: nothing can be written, and the model goes on.
            termios.tcflow(terminal.device, termios.TCOOFF)
            produced = int(re.findall(r"request 1 decodes: (\d+)", server.log_text())[-1])
            assert len(list(islice(events, produced + 70))) == produced + 70
            termios.tcflow(terminal.device, termios.TCOON)
            server.process.send_signal(signal.SIGINT)
        assert server.process.wait(PATIENCE_S) == 0
    assert terminal.rows() == [*server.log_text().splitlines(), ""]


@pytest.mark.parametrize(("term", "flags"), [("dumb", []), ("xterm", ["--log-jsonl"])], ids=["dumb", "json"])
def test_some_terminals_get_only_lines(model, tmp_path, monkeypatch, term, flags):
    monkeypatch.setenv("TERM", term)
    with (
        on_terminal(tmp_path, command(model, *FLAGS, *flags)) as (server, terminal),
        sent(server, "/completion", long_prompt(1)),
    ):
        awaited(lambda: terminal.received, "request 1 prefills")
    assert terminal.bars() == []


def test_the_start_and_the_end_agree_with_the_timings(babbler):
    prompt = babbler.tokenize(words(300, "start"))
    complete(babbler, prompt)
    timings = complete(babbler, [*prompt, *prompt[:50]])["timings"]
    end = logged_requests(babbler)[-1]
    start = f"starts: prompt {end.prompt} tokens, {timings['cache_n']} from the cache, {timings['prompt_n']} to compute"
    assert timings["cache_n"] > 0
    assert f"request {end.number} {start}\n" in babbler.log_text().partition(f"request {end.number}:")[0]
    for label, name in (("prefill", "prompt"), ("decode", "predicted")):
        time, unit, speed = re.search(rf"{label} ([\d.]+) (m?s) \({SPEED}\)", end.times).groups()
        assert float(time) * (1 if unit == "ms" else 1000) == pytest.approx(timings[f"{name}_ms"], rel=0.01, abs=1)
        assert float(speed) == pytest.approx(timings[f"{name}_per_second"], rel=0.01)
