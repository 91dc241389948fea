"""A working day on one server: 300 requests in 40 conversations, from agents, a browser and a script."""

import random
from dataclasses import dataclass, field

from tools.replay.server import Json, Server

from ..harness import CHAT, NO_THINKING, assistant, system, tool, user

REQUESTS = 300
TASKS = """\
Why does the login test fail only in CI?
Add pagination to the orders endpoint
Find the memory leak in the image cache
Port the build from Make to CMake
Rename Customer to Account everywhere
Write tests for the date parser
Explain how retries work in the uploader
Upgrade the project to Python 3.13
Make the settings page work on a phone
Remove the unused feature flags
Why is the nightly import so slow?
Add a dark theme to the dashboard
Review my changes to the rate limiter
Fix the race in the job queue
Document the public API of the client
Split utils.py into sensible modules
Cache the exchange rates for an hour
Turn the TODO comments into issues
Handle a full disk in the backup script
Speed up the Docker build
Log the request id with every error
Check the migrations for missing indexes
Replace moment with Intl in the front end
Add a health check to the worker""".splitlines()
QUESTIONS = """\
What can I cook with leeks and two eggs?
Plan three days in Lisbon without a car
Explain compound interest to a child
Translate this letter to my landlord into German
Is it safe to freeze cooked rice?
Draft a polite reminder about an unpaid invoice
What is the difference between TCP and UDP?
Suggest a name for a grey cat
How do I get red wine out of wool?
Summarize the minutes of Monday's meeting
Wie spät ist es jetzt in 東京?
What does <b>bold</b> mean in HTML?
Which houseplants survive a dark hallway?
Classify this ticket: the printer is on fire
Extract the total from this receipt
Write a limerick about a cache""".splitlines()
SLOW_TASK = TASKS[0]
FOLLOW_UPS = ("Go on.", "Why?", "Show me an example.", "That is not quite it. Try again.", "Shorter, please.")
AGENTS = {"Claude Code": "claude-cli/2.1", "Codex": "codex-tui/0.177", "OpenCode": "opencode/1.19"}
OTHERS = {"Browser": "Mozilla/5.0", "OpenAI SDK": "OpenAI/Python 2.0"}
CONTEXT = "<system-reminder>\nThe branch is main, and the tree is clean.\n</system-reminder>\n"
TOOLS = [tool("read", path={"type": "string"})]


@dataclass
class Session:
    name: str
    client: str
    headers: dict[str, str]
    messages: list[Json]
    fields: Json = field(default_factory=dict)

    def say(self, server: Server, text: str) -> None:
        self.messages.append(user(text))
        body = {"messages": self.messages, "max_tokens": 8, "temperature": 0, **NO_THINKING, **self.fields}
        reply = server.post(CHAT, body, self.headers)["choices"][0]["message"]
        self.messages.append(assistant(reply["content"] or "Done."))


def output_of_tests(lines: int, dice: random.Random) -> str:
    return "".join(f"test {dice.randrange(900)} passed in {dice.randrange(90)} ms\n" for _ in range(lines))


def open_sessions() -> list[Session]:
    sessions = []
    for index, task in enumerate(TASKS):
        client, program = list(AGENTS.items())[index % len(AGENTS)]
        rules = f"You are {client}. " + "Read before you write, and keep each change small. " * (30 + 12 * (index % 3))
        headers = {"User-Agent": program, "X-Session-Id": f"session-{index}"}
        sessions.append(Session(task, client, headers, [system(f"The time is 09:14. {rules}")], {"tools": TOOLS}))
    for index, question in enumerate(QUESTIONS):
        client, program = list(OTHERS.items())[index >= len(QUESTIONS) - 3]
        sessions.append(Session(question, client, {"User-Agent": program}, []))
    return sessions


def play_day(server: Server) -> list[Session]:
    """Early in the day, the time in the longest session's system text changes, which costs all of its prompt."""
    dice = random.Random(26)
    sessions = open_sessions()
    for session in sessions:
        session.say(server, (CONTEXT if session.client in AGENTS else "") + session.name)
    slow = sessions[0]
    for _ in range(3):
        slow.say(server, output_of_tests(40, dice))
    slow.messages[0] = system(slow.messages[0]["content"].replace("09:14", "09:21"))
    slow.say(server, "So which one fails?")
    for _ in range(REQUESTS - len(sessions) - 4):
        session = dice.choice(sessions)
        results = output_of_tests(dice.randrange(6), dice) if session.client in AGENTS else ""
        session.say(server, results + dice.choice(FOLLOW_UPS))
    return sessions
