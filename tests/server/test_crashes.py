"""Whatever happens to the process or its files, it starts again and gives the logits of a cold run.

REPRISE_TEST_KILLS and REPRISE_TEST_SOAK_SECONDS make the runs longer.
"""

import http.client
import os
import random
import re
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tools.replay.server import Server

from .chatter import Chatter, ask, assert_as_cold, tokens
from .harness import CHEAP_SPLITS, EXACT, MEMORY_KINDS, MIB, serve, state_files

KILLS = int(os.environ.get("REPRISE_TEST_KILLS", "6"))
SOAK_SECONDS = float(os.environ.get("REPRISE_TEST_SOAK_SECONDS", "6"))
MOST_JUDGED = 3000


def alarms(server: Server) -> list[str]:
    """The warnings and errors, but for the engine's remarks on a test model's vocabulary."""
    return re.findall(r".*(?:warning|error): (?!engine: load: ).*", server.log_text())


def talk_until_cut_off(chatter: Chatter, server: Server) -> None:
    try:
        while True:
            chatter.turn(server)
            time.sleep(chatter.random.choice([0, 0, 0.1, 0.3]))
    except (OSError, http.client.HTTPException):
        pass


@pytest.mark.parametrize("family", MEMORY_KINDS)
def test_kills_under_load_leave_only_sound_state(tiny_model, family):
    model, moments = tiny_model(family, "--mute-gelu"), random.Random(1)
    chatters = [Chatter(seed) for seed in range(3)]
    resumed = 0
    # With so little RAM, files are written, read and evicted all the time.
    with serve(model, *EXACT, *CHEAP_SPLITS, "-np", 2, "--cache-ram", 2, "--cache-disk", 24) as server:
        for chatter in chatters:
            chatter.turn(server)
        server.stop(signal.SIGTERM)
        for _ in range(KILLS):
            server.start()
            chatters[0].turn(server)
            resumed += chatters[0].answers[-1].reused > 0
            with ThreadPoolExecutor(len(chatters)) as pool:
                talks = [pool.submit(talk_until_cut_off, chatter, server) for chatter in chatters]
                time.sleep(moments.uniform(0.05, 0.9))
                assert server.stop(signal.SIGKILL) == -signal.SIGKILL
            for talk in talks:
                talk.result()
        assert alarms(server) == []
    answers = [answer for chatter in chatters for answer in chatter.answers]
    print(f"{len(answers)} answers; {resumed} of {KILLS} starts resumed from disk")
    assert resumed >= KILLS / 2
    assert_as_cold(model, answers)


def truncate(data: bytes, place: random.Random) -> bytes:
    return data[: place.randrange(len(data))]


def flip(data: bytes, at: int, place: random.Random) -> bytes:
    return data[:at] + bytes([data[at] ^ (1 << place.randrange(8))]) + data[at + 1 :]


DAMAGES = (
    truncate,
    lambda data, place: flip(data, place.randrange(200), place),
    lambda data, place: flip(data, place.randrange(len(data)), place),
)


@pytest.mark.parametrize("family", MEMORY_KINDS)
def test_each_damaged_file_is_dropped_and_recomputed(tiny_model, family, tmp_path):
    model, place = tiny_model(family, "--mute-gelu"), random.Random(2)
    with serve(model, *EXACT, *CHEAP_SPLITS, "--pin-read-ms", 0) as server:
        history: list[int] = []
        for turn in range(2):
            answer = ask(server, history + tokens(100, turn))
            history = answer.prompt + answer.reply
            server.stop(signal.SIGTERM)
            server.start()
        answers = [ask(server, history + tokens(9))]
        assert answers[0].reused == len(history) - 1
        server.stop(signal.SIGKILL)
        sound = shutil.copytree(server.cache_home, tmp_path / "sound")

        noticed = 0
        for path in state_files(server):
            for damage in DAMAGES:
                shutil.rmtree(server.cache_home)
                shutil.copytree(sound, server.cache_home)
                path.write_bytes(damage(path.read_bytes(), place))
                earlier = len(server.log_text())
                server.start()
                answers.append(ask(server, answers[0].prompt))
                server.stop(signal.SIGKILL)
                noticed += path.name in server.log_text()[earlier:]
                assert "the state at token" not in server.log_text()[earlier:], "it reached the engine"
    assert noticed >= 6
    assert min(answer.reused for answer in answers) == 0
    assert_as_cold(model, answers)


def own_memory(server: Server) -> int:
    return 1024 * int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1])


def test_soak_with_32_clients_under_eviction(tiny_model):
    """Text of another conversation would show in the logits."""
    model = tiny_model("qwen35")
    chatters = [Chatter(seed, cache_salt=f"team {seed % 3}") for seed in range(32)]
    over = threading.Event()

    def talk(chatter: Chatter) -> None:
        while not over.wait(chatter.random.choice([0, 0.05, 1])):
            chatter.turn(server)

    with serve(model, *EXACT, "--cache-ram", 4, "--cache-disk", 12) as server, ThreadPoolExecutor(32) as pool:
        talks = [pool.submit(talk, chatter) for chatter in chatters]
        memory = []
        try:
            for _ in range(6):
                time.sleep(SOAK_SECONDS / 6)
                memory.append(own_memory(server))
        finally:
            over.set()
        for finished in talks:
            finished.result()
        assert server.stop(signal.SIGTERM) == 0
        assert alarms(server) == []
        assert 6 * MIB < sum(path.stat().st_size for path in state_files(server)) <= 12 * MIB
    answers = [answer for chatter in chatters for answer in chatter.answers]
    print(f"{len(answers)} answers; memory in MiB: {[round(size / MIB, 1) for size in memory]}")
    assert memory[-1] <= memory[2] + 16 * MIB  # the tokens of evicted paths may take 8
    assert_as_cold(model, random.Random(3).sample(answers, min(len(answers), MOST_JUDGED)))
