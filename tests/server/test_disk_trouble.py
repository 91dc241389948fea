"""A disk that blocks or fills up holds up no reply, and costs the least valuable state."""

import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tools.replay.readings import SIZE, in_bytes

from .chatter import ask, assert_as_cold, tokens
from .harness import CHEAP_SPLITS, EXACT, MEMORY_KINDS, MIB, fetch, serve, streaming, wait_until

FLAGS = (*EXACT, *CHEAP_SPLITS, "--pin-read-ms", 0)
ENDLESS = {"prompt": tokens(8, "stream"), "n_predict": -1, "ignore_eos": True}

# While the file BLOCK exists, the call waits, and makes the file BLOCK.reached.
BLOCKING = """
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>
static void pass(void) {
    while (access("BLOCK", F_OK) == 0) {
        close(open("BLOCK.reached", O_CREAT, 0600));
        usleep(10000);
    }
}
"""
CALLS = {
    "rename": "int rename(const char *a, const char *b) { pass(); return renameat(AT_FDCWD, a, AT_FDCWD, b); }",
    # A file stream writes its large records so.
    "writev": "ssize_t writev(int f, const struct iovec *v, int n) { pass(); return syscall(SYS_writev, f, v, n); }",
}

# A write fails if the files in FOLDER would then take more than LIMIT bytes.
FILLING = """
#include <errno.h>
#include <ftw.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
static __thread long used;
static int add(const char *path, const struct stat *status, int kind) {
    used += kind == FTW_F ? status->st_size : 0;
    return 0;
}
ssize_t write(int file, const void *data, size_t size) {
    struct stat status;
    if (file > 2 && fstat(file, &status) == 0 && S_ISREG(status.st_mode)) {
        used = size;
        ftw("FOLDER", add, 8);
        if (used > LIMIT) { errno = ENOSPC; return -1; }
    }
    return syscall(SYS_write, file, data, size);
}
"""


@pytest.fixture
def block(preload, tmp_path):
    """Gives the file whose existence blocks a system call."""

    def install(call="rename"):
        preload(BLOCKING.replace("BLOCK", str(tmp_path / "block")) + CALLS[call])
        return tmp_path / "block"

    return install


def is_reached(block):
    return block.with_suffix(".reached").exists()


def next_turn(server, answer):
    return ask(server, answer.prompt + answer.reply + tokens(10, len(answer.prompt)))


@pytest.mark.parametrize("family", MEMORY_KINDS)
def test_replies_go_on_while_writes_block(tiny_model, block, family):
    model, switch = tiny_model(family, "--mute-gelu"), block()
    with serve(model, *FLAGS, "-np", 2, "--cache-ram", 2) as server:
        switch.touch()
        answers = [ask(server, tokens(600, n)) for n in range(12)]
        answers.append(next_turn(server, answers[-1]))
        assert is_reached(switch)
        assert answers[-1].reused >= 600
        assert server.log_text().count("the disk does not finish a write") == 1

        switch.unlink()
        last = ask(server, tokens(600, "after"))
        assert server.stop(signal.SIGTERM) == 0
        server.start()
        answers.append(next_turn(server, last))
        assert answers[-1].reused >= 600
    assert_as_cold(model, answers[-3:])


@pytest.mark.parametrize("call", CALLS)
def test_a_slot_that_cannot_be_saved_yet_holds_up_no_request(tiny_model, block, tmp_path, call):
    model, switch = tiny_model("qwen35"), block(call)
    flags = (*FLAGS, "-np", 1, "-c", 8192, "--cache-disk", 0, "--slot-save-path", tmp_path)
    with serve(model, *flags) as server, ThreadPoolExecutor() as pool:
        first = ask(server, tokens(4200), id_slot=0)
        switch.touch()
        saving = pool.submit(fetch, server, "/slots/0?action=save", {"filename": "slot"})
        try:
            wait_until(lambda: is_reached(switch))
            with streaming(server, "/completion", ENDLESS) as events:
                assert all(next(events) for _ in range(20))
            assert not saving.done()
        finally:
            switch.unlink()
        assert saving.result()[1]["n_saved"] >= 4199

        server.stop(signal.SIGKILL)
        server.start()
        assert fetch(server, "/slots/0?action=restore", {"filename": "slot"})[0] == 200
        second = next_turn(server, first)
        cold = ask(server, second.prompt, cache_prompt=False)
    assert second.reused >= 4199
    assert second.last_logprobs == pytest.approx(cold.last_logprobs, abs=1e-3)


def test_a_stop_that_runs_out_of_time_says_what_is_lost(tiny_model, block):
    switch = block()
    with serve(tiny_model("qwen35"), *FLAGS) as server:
        switch.touch()
        ask(server, tokens(3000))
        assert server.stop(signal.SIGTERM) == 0
        lost = re.search(f"out of time: ({SIZE}) of KV cache are not written", server.log_text())
    assert in_bytes(lost[1]) > 3000 * 1024


def test_a_full_disk_gives_up_old_state_for_new(tiny_model, preload, tmp_path):
    model, folder = tiny_model("qwen35"), tmp_path / "cache"
    preload(FILLING.replace("FOLDER", str(folder)).replace("LIMIT", str(6 * MIB)))
    with serve(model, *FLAGS, "--cache-dir", folder, "--cache-disk", 1000) as server:
        answers = []
        for n in range(24):
            files = set(folder.rglob("*.checkpoint"))
            answers.append(ask(server, tokens(100, n)))
            wait_until(lambda files=files: set(folder.rglob("*.checkpoint")) - files)
        assert server.stop(signal.SIGTERM) == 0
        assert server.log_text().count("the disk is full") == 1
        server.start()
        newest, oldest = next_turn(server, answers[-1]), next_turn(server, answers[0])
    assert (newest.reused >= 99, oldest.reused) == (True, 0)
    assert_as_cold(model, [newest])


@pytest.mark.parametrize("family", MEMORY_KINDS)
def test_a_stop_with_full_ram_and_several_live_sequences_loses_nothing(tiny_model, family):
    with serve(tiny_model(family, "--mute-gelu"), *FLAGS, "-np", 4, "--cache-ram", 2) as server:
        for n in range(10):
            ask(server, tokens(200, n))
        with ThreadPoolExecutor() as pool:
            last = list(pool.map(lambda n: ask(server, tokens(300, n), n_predict=200), range(10, 14)))
        assert server.stop(signal.SIGTERM) == 0
        assert "out of time" not in server.log_text()
        server.start()
        assert [next_turn(server, answer).reused for answer in last] == [499] * 4
