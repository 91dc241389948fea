"""Work ahead is done for the clients that use it, is counted, and is left out on battery power."""

import json
import re

import pytest

from bench.timing import wait_until_idle
from tools.replay.floor import History

from .agents import ChatAgent
from .harness import CHEAP_SPLITS, PICO, render, serve, tool, words, worked_ahead

# The template then drops the reasoning of a whole tool loop when the next question comes.
REWRITING = ("--no-reasoning-preserve", "--metrics", "-c", 16384, *CHEAP_SPLITS)
TOOLS = [tool("read_file", path={"type": "string"})]

POWER_SUPPLIES = """
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
static const char* moved(const char* path, char* room) {
    snprintf(room, 4096, "%s%s", strncmp(path, "/sys/class/power_supply", 23) == 0 ? "ROOT" : "", path);
    return room;
}
FILE* fopen(const char* path, const char* mode) {
    char room[4096];
    return ((FILE* (*)(const char*, const char*))dlsym(RTLD_NEXT, "fopen"))(moved(path, room), mode);
}
FILE* fopen64(const char* path, const char* mode) { return fopen(path, mode); }
int openat(int folder, const char* path, int flags, ...) {
    char room[4096];
    va_list more;
    va_start(more, flags);
    int (*real)(int, const char*, int, ...) = dlsym(RTLD_NEXT, "openat");
    return real(folder, moved(path, room), flags, va_arg(more, int));
}
"""


class Loop:
    """Asks for a call and reports its result, with a pause after each reply, and adds up the floor."""

    def __init__(self, server, agent):
        self.server, self.agent = server, agent
        self.seen, self.floor, self.steps = History(), 0, 0

    def ask(self):
        prompt = self.server.tokenize(render(self.server, self.agent.history, tools=TOOLS))
        self.floor += self.seen.floor(prompt, len(prompt))
        answer = self.agent.ask()
        # The reply has been computed too, so it is no part of the next floor.
        if answer.calls:
            self.agent.report(answer.calls[0][0], f"found {self.steps}\n{words(100, self.steps)}")
            following = render(self.server, self.agent.history, tools=TOOLS)
            prompt = self.server.tokenize(following[: following.rindex("<|im_end|>\n<|im_start|>user")])
        self.seen.add(prompt)
        wait_until_idle(self.server)
        return answer

    def turn(self):
        self.steps += 1
        self.agent.say(f"Call read_file with path set to notes{self.steps}")
        first = self.ask()
        self.ask()
        return first


def records(server):
    return json.loads(server.get("/cache/requests"))["requests"]


def metric(server, name):
    return float(re.search(rf"^reprise:{name} (\S+)", server.get("/metrics"), re.MULTILINE)[1])


@pytest.mark.parametrize("goes_on", [True, False], ids=["one conversation", "one for each question"])
def test_a_tool_loop_costs_little_more_than_the_floor(goes_on):
    with serve(PICO, *REWRITING) as server, ChatAgent(server, TOOLS, stream=False) as agent:
        loop = Loop(server, agent)
        for _ in range(15):
            agent.history = agent.history if goes_on else []
            loop.turn()
        total = sum(record["computed"] for record in records(server)) + metric(server, "ahead_tokens_total")
    assert total <= 1.1 * loop.floor


def test_a_client_that_begins_to_ask_again_wins_its_work_ahead_back():
    with serve(PICO, *REWRITING) as server, ChatAgent(server, TOOLS, stream=False) as agent:
        loop = Loop(server, agent)
        for _ in range(3):
            agent.history = []
            loop.turn()
        assert len(worked_ahead(server)) == 2  # One guess came after the first call, and one after the first answer.
        assert loop.turn().computed > 100
        assert loop.turn().computed < 40

        ahead = sum(record["ahead"] for record in records(server))
        assert ahead == sum(worked_ahead(server)[:-1])
        reused, prompts = (sum(record[name] for record in records(server)) for name in ("reused", "prompt"))
        assert metric(server, "reuse_ratio") == pytest.approx((reused - sum(worked_ahead(server))) / prompts, abs=1e-4)


@pytest.mark.parametrize(
    ("files", "works_ahead"),
    [
        ({"status": "Discharging\n"}, False),
        ({"status": "Charging\n"}, True),
        ({"status": "Discharging\n", "scope": "Device\n"}, True),
    ],
    ids=["on battery", "plugged in", "a mouse"],
)
def test_nothing_is_computed_ahead_on_battery_power(preload, tmp_path, files, works_ahead):
    battery = tmp_path / "sys/class/power_supply/BAT0"
    battery.mkdir(parents=True)
    for name, text in files.items():
        (battery / name).write_text(text)
    preload(POWER_SUPPLIES.replace("ROOT", str(tmp_path)))
    with serve(PICO, *REWRITING) as server, ChatAgent(server, TOOLS, stream=False) as agent:
        Loop(server, agent).turn()
        assert bool(worked_ahead(server)) == works_ahead
