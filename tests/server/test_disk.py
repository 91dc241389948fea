"""What the disk tier gives a user: state that outlives RAM and the process, at no risk to the service."""

import resource
import shutil
import signal
import time

import pytest

from .chatter import ask, assert_as_cold, tokens
from .harness import (
    CHEAP_SPLITS,
    EXACT,
    MEMORY_KINDS,
    MIB,
    PICO,
    fail_to_start,
    logged_requests,
    serve,
    state_files,
    state_sizes,
    wait_until,
)

FLAGS = (*EXACT, *CHEAP_SPLITS, "--pin-read-ms", 0)


def next_turn(server, answer, size=10):
    return ask(server, answer.prompt + answer.reply + tokens(size, len(answer.prompt)))


def restart(server):
    assert server.stop(signal.SIGTERM) == 0
    server.start()


@pytest.mark.parametrize("family", MEMORY_KINDS)
def test_a_conversation_larger_than_ram_survives_a_switch_and_a_restart(tiny_model, family):
    model = tiny_model(family, "--mute-gelu")
    with serve(model, *FLAGS, "-np", 1, "--cache-ram", 1) as server:
        first = ask(server, tokens(3500))
        assert 3500 * state_sizes(server)[1] > MIB
        ask(server, tokens(100, "another"))
        second = next_turn(server, first)
        restart(server)
        third = next_turn(server, second)
    assert second.reused >= len(first.prompt) - 1
    assert third.reused >= len(second.prompt) - 1
    assert_as_cold(model, [second, third])


def test_a_turn_writes_only_what_is_new(tiny_model):
    with serve(tiny_model("qwen35"), *FLAGS) as server:
        checkpoint, row = state_sizes(server)
        first = ask(server, tokens(3000))
        restart(server)
        before = {path: path.stat().st_ino for path in state_files(server)}
        next_turn(server, first, 50)
        restart(server)
        assert before == {path: path.stat().st_ino for path in before}
        written = sum(path.stat().st_size for path in state_files(server) if path not in before)
        assert 50 * row < written < 60 * row + 3 * checkpoint


def test_a_disk_slower_than_the_engine_is_not_read(tiny_model):
    with serve(tiny_model("qwen35"), *CHEAP_SPLITS, "--pin-read-ms", 100_000) as server:
        first = ask(server, tokens(500))
        restart(server)
        assert state_files(server)
        assert next_turn(server, first).reused == 0
        wait_until(lambda: len(logged_requests(server)) == 2)
        assert "faster than reading it from disk" in logged_requests(server)[-1].remarks


def test_two_servers_share_a_folder_while_they_run(tiny_model, tmp_path):
    model = tiny_model("qwen35")
    with serve(model, *FLAGS, "--cache-dir", tmp_path) as one, serve(model, *FLAGS, "--cache-dir", tmp_path) as other:
        answers = []
        for writer, reader in ((one, other), (other, one)):
            # A question that came too early leaves state of its own, so each try has a new text.
            begun = [ask(writer, tokens(150, (writer.port, n))) for n in range(12)]

            def is_shared(reader=reader, begun=begun):
                time.sleep(1)
                answers.append(next_turn(reader, begun.pop()))
                return answers[-1].reused >= 149

            wait_until(is_shared)
    assert_as_cold(model, answers)


def test_an_empty_folder_name_is_refused():
    assert "--cache-dir: must name a folder" in fail_to_start(PICO, "--cache-dir", "")


def test_a_folder_that_is_emptied_fills_again(tiny_model):
    model = tiny_model("qwen35")
    with serve(model, *FLAGS) as server:
        first = ask(server, tokens(500))
        restart(server)
        shutil.rmtree(server.cache_home / "reprise")
        second = next_turn(server, first)
        restart(server)
        third = next_turn(server, second)
    assert second.reused == 0
    assert third.reused >= len(second.prompt) - 1
    assert_as_cold(model, [second, third])


def test_a_disk_that_takes_nothing_costs_only_the_tier(tiny_model):
    model = tiny_model("qwen35")
    with serve(model, *FLAGS, "-np", 1) as server:
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (30_000, 30_000))  # room for the log alone
        first = ask(server, tokens(500))
        wait_until(lambda: "warning" in server.log_text())
        ask(server, tokens(100, "another"))
        second = next_turn(server, first)
        assert server.stop(signal.SIGTERM) == 0
        assert server.log_text().count("warning") == 1
    assert second.reused >= 500
    assert_as_cold(model, [second])
