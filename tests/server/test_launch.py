"""`reprise launch`, with a stand-in for the agents. test_real_agents.py runs the real ones."""

import contextlib
import http.server
import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

import pytest

from tools.replay.server import Json

from .harness import CHEAP_SPLITS, PATIENCE_S, PICO, PROGRAM, ROOT, serve, wait_until
from .launches import AGENTS, free_port, is_listening

KEY = "key-of-the-server"
CLOUD_KEY = "sk-key-of-the-cloud"
ODD_NAME = """it's "odd" $HOME `x` é/3.5:Q4"""
ODD_WORDS = ["-p", "two\nlines", "", "it's", '"$(exit)" \\', "*", "--print", "--", "--help"]
QUICK = ("-t", 1, *CHEAP_SPLITS)


class Desk:
    """A user's empty home folder, with the stand-in installed as each agent."""

    def __init__(self, folder: Path) -> None:
        self.home, self.programs = folder / "a user's home", folder / "bin"
        self.home.mkdir()
        self.programs.mkdir()
        source = Path(__file__).with_name("stand_in_agent.py").read_text()
        for agent in AGENTS:
            (self.programs / agent).write_text(f"#!{sys.executable} -IS\n{source}")
            (self.programs / agent).chmod(0o755)
        self.variables = {"HOME": str(self.home), "PATH": str(self.programs), "REPRISE_KERNELS": "0"}
        self.port = free_port()
        self.started: list[subprocess.Popen] = []

    def start(self, agent: str, *words: object, **streams: object) -> subprocess.Popen:
        command = [str(word) for word in (PROGRAM, "launch", agent, "--port", self.port, *words)]
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
        self.started.append(subprocess.Popen(command, env=self.variables, text=True, process_group=0, **streams))
        return self.started[-1]

    def run(self, agent: str, *words: object, status: int = 0) -> tuple[str, str]:
        launch = self.start(agent, *words)
        out, errors = launch.communicate(timeout=PATIENCE_S)
        assert launch.returncode == status, errors
        return out, errors

    def report(self, agent: str, *words: object) -> Json:
        return json.loads(self.run(agent, *words)[0])

    def refusal(self, agent: str, *words: object, status: int = 1) -> str:
        out, errors = self.run(agent, *words, status=status)
        assert out == ""
        return errors

    def files(self) -> dict[Path, bytes]:
        return {path.relative_to(self.home): path.read_bytes() for path in self.home.rglob("*") if path.is_file()}


def report_of(launch: subprocess.Popen) -> Json:
    line = launch.stdout.readline()
    assert line, launch.stderr.read()
    return json.loads(line)


def end(launch: subprocess.Popen, status: str = "") -> int:
    launch.communicate(status, timeout=PATIENCE_S)
    return launch.returncode


@pytest.fixture
def desk(tmp_path) -> Iterator[Desk]:
    desk = Desk(tmp_path)
    yield desk
    for launch in desk.started:
        if launch.poll() is None:
            os.killpg(launch.pid, signal.SIGKILL)
            launch.wait()


@pytest.fixture(scope="module")
def running():
    with serve(PICO, "-c", 65536, "-a", ODD_NAME, "--api-key", KEY, *QUICK) as server:
        yield server


@pytest.fixture
def served_desk(desk, running) -> Desk:
    desk.port = running.port
    desk.variables["LLAMA_API_KEY"] = f"{KEY},another"
    return desk


@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_gets_the_running_server_and_print_shows_the_same(served_desk, running, agent):
    desk = served_desk
    desk.variables |= {"ANTHROPIC_API_KEY": CLOUD_KEY, "OPENAI_API_KEY": CLOUD_KEY, "EDITOR": "ed"}
    out, errors = desk.run(agent, "--", *ODD_WORDS)
    report = json.loads(out)
    set_up = [report[name] for name in ("url", "key", "model", "context")]
    assert set_up == [running.url("/v1"), KEY, ODD_NAME, 65536]
    assert report["arguments"][-len(ODD_WORDS) :] == ODD_WORDS
    assert report["variables"]["EDITOR"] == "ed"
    assert "warning" not in errors

    script, _ = desk.run(agent, "--print", "--", *ODD_WORDS)
    check = 'test -z "$REPRISE_KEY$ANTHROPIC_BASE_URL"'
    shown = json.loads(subprocess.check_output(["/bin/sh", "-ec", script + check], env=desk.variables, input=b""))
    assert shown["arguments"] == report["arguments"]
    assert shown["variables"].items() >= report["variables"].items()

    files = desk.files()
    assert {path.parent for path in files} == {Path(".cache/reprise/launch")}
    assert KEY not in repr([report["arguments"], errors, script, files])


def test_settings_in_the_places_that_a_set_up_takes_still_apply(served_desk):
    desk = served_desk
    system = desk.home / "system.json"
    system.write_text('\ufeff// Policy\r\n{"tools": {"sandbox": true}, "model": {"name": "cloud"}}\r\n')
    desk.variables |= {
        "QWEN_CODE_SYSTEM_SETTINGS_PATH": str(system),
        "OPENCODE_CONFIG_CONTENT": '{"share": "disabled"}',
    }
    report = desk.report("qwen")
    assert report["model"] == ODD_NAME
    assert json.loads(Path(report["variables"]["QWEN_CODE_SYSTEM_SETTINGS_PATH"]).read_text())["tools"]["sandbox"]
    assert json.loads(desk.report("opencode")["variables"]["OPENCODE_CONFIG_CONTENT"])["share"] == "disabled"
    assert "only one --env-file" in desk.refusal("aider", "--", "--env-file", "mine.env")
    system.write_text("{")
    assert f"{system} does not hold a JSON object" in desk.refusal("qwen")


def test_the_agent_goes_past_a_proxy(served_desk):
    served_desk.variables |= {"http_proxy": f"http://127.0.0.1:{free_port()}", "NO_PROXY": "example.org"}
    assert served_desk.report("pi")["variables"]["no_proxy"] == "example.org,127.0.0.1"


def test_a_running_server_is_found_by_its_url_or_its_model(served_desk, running, tmp_path):
    desk = served_desk
    (tmp_path / "link.gguf").symlink_to(PICO)
    _, errors = desk.run("pi", "-m", tmp_path / "link.gguf", "-c", 512)
    assert "already running, so these have no effect: -c\n" in errors
    other = shutil.copy(PICO, tmp_path)
    assert desk.refusal("pi", "-m", other).endswith(f"one of its own:\n  {ODD_NAME}\n")
    desk.port = free_port()
    assert desk.report("pi", "--url", running.url("/v1/"))["url"] == running.url("/v1")


def test_a_missing_or_wrong_key_is_named(served_desk):
    assert "refuses that key" in served_desk.refusal("codex", "--api-key", "wrong")
    del served_desk.variables["LLAMA_API_KEY"]
    served_desk.variables["OPENAI_API_KEY"] = KEY
    assert "needs a key: give its key with LLAMA_API_KEY" in served_desk.refusal("codex")


def test_signals_and_the_exit_status_are_passed_on(served_desk):
    launch = served_desk.start("claude")
    agent = report_of(launch)["pid"]
    os.kill(agent, signal.SIGSTOP)  # An agent that reads Ctrl-Z as a key stops only itself.
    assert os.waitid(os.P_PID, launch.pid, os.WSTOPPED).si_code == os.CLD_STOPPED
    launch.send_signal(signal.SIGCONT)
    assert end(launch, "42") == 42

    launch = served_desk.start("claude")
    report_of(launch)
    launch.terminate()
    assert launch.wait(PATIENCE_S) == 128 + signal.SIGTERM


def test_a_started_server_outlives_ctrl_c_and_the_first_agent_and_saves_its_cache(desk):
    flags = ("-m", PICO, "-c", 4096, "--api-key", KEY, "--verbose-prompt", *QUICK)
    first, second = desk.start("aider", *flags), desk.start("aider", *flags)
    assert report_of(first)["model"] == report_of(second)["model"] == "pico"
    children = [Path(f"/proc/{launch.pid}/task/{launch.pid}/children").read_text() for launch in (first, second)]
    command_lines = [Path(f"/proc/{pid}/cmdline").read_text() for pid in " ".join(children).split()]
    assert len(command_lines) == 3  # two agents and one server
    assert KEY not in repr(command_lines)

    starter, other = (first, second) if len(children[0].split()) == 2 else (second, first)
    os.killpg(starter.pid, signal.SIGINT)
    assert starter.stdout.readline() == "interrupted\n"
    _, errors = starter.communicate("3", timeout=PATIENCE_S)
    log = Path(re.search("with its log in (.*)", errors)[1])
    assert starter.returncode == 3
    assert "listening on" in log.read_text()
    assert "listening on" not in errors
    assert "--verbose-prompt is not needed" in errors  # The warnings of the start are shown.
    assert desk.report("aider", "--api-key", KEY)["cached"] > 300

    assert end(other) == 0
    assert not is_listening(desk.port)
    assert desk.report("aider", *flags)["cached"] > 300


def test_launches_that_reach_a_server_by_other_addresses_share_it(desk):
    first = desk.start("aider", PICO, "--host", "127.0.0.1,127.0.0.2", "-c", 4096, *QUICK)
    report_of(first)
    second = desk.start("aider", "--url", f"127.0.0.2:{desk.port}")
    report_of(second)
    assert "give the same --host" in desk.refusal("aider", PICO, "--host", "127.0.0.3")
    assert end(first) == 0
    assert desk.report("aider", "pico")["model"] == "pico"
    assert end(second) == 0
    assert not is_listening(desk.port)


def test_a_namesake_of_the_served_file_is_another_model(desk, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in "ab":
        Path(folder).mkdir()
        shutil.copy(PICO, folder)
    launch = desk.start("aider", "a/pico.gguf", "-c", 4096, *QUICK)
    report_of(launch)
    assert "lacks that model" in desk.refusal("aider", "b/pico.gguf")
    assert end(launch) == 0


def test_a_killed_launch_leaves_no_server(desk):
    launch = desk.start("aider", "-m", PICO, "-c", 4096, *QUICK)
    report_of(launch)
    os.killpg(launch.pid, signal.SIGKILL)
    wait_until(lambda: not is_listening(desk.port))


def test_several_models_are_listed_and_one_is_chosen_by_name(desk, tmp_path):
    preset = tmp_path / "models.ini"
    preset.write_text(f"[small]\nmodel = {PICO}\nc = 2048\n[large]\nmodel = {PICO}\nc = 16384\nalias = big\n")
    flags = ("--models-preset", preset, "--no-models-autoload", *QUICK)
    assert desk.refusal("codex", *flags).endswith("`reprise launch codex MODEL`:\n  small\n  large\n")
    assert not is_listening(desk.port)

    launch = desk.start("codex", "big", *flags)
    report = report_of(launch)
    assert (report["model"], report["context"]) == ("large", 16384)
    assert desk.report("codex")["model"] == "large"  # It is the only one that is loaded.
    assert desk.refusal("codex", "medium").endswith("one of its own:\n  small\n  large\n")
    out, errors = desk.run("codex", "--model=small")
    assert json.loads(out)["context"] == 2048
    assert "a context of 2048 tokens is too small for Codex, which needs 13000" in errors

    # On a terminal, where the agent would clear the screen, the warning waits to be read.
    keyboard, terminal = pty.openpty()
    waiting = desk.start("codex", "small", stdin=terminal, stderr=terminal)
    os.close(terminal)
    with os.fdopen(keyboard, "r+b", buffering=0) as screen:
        shown = b""
        while b"Press Enter" not in shown:
            shown += screen.read(1000)
        screen.write(b"\n7\n\x04")
        assert waiting.wait(PATIENCE_S) == 7
    assert end(launch) == 0


@pytest.mark.parametrize("agent", AGENTS)
def test_print_starts_nothing_and_the_least_contexts_are_the_manuals(desk, agent):
    shutil.rmtree(desk.programs)
    script, errors = desk.run(agent, "--print", "-m", PICO, "-c", 512)
    assert f"http://127.0.0.1:{desk.port}" in script
    assert "no server is ready" in errors
    assert [path for path in desk.files() if path.suffix == ".log"] == []
    title, least = re.search(r"too small for (.*), which needs (\d+)", errors).groups()
    row = re.search(rf"^\| {title} \|[^|]*\|[^|]*\| ([\d,]*\d)", (ROOT / "docs/clients.md").read_text(), re.MULTILINE)
    assert row[1].replace(",", "") == least


def test_mistakes_are_named_before_an_agent_runs(desk, tmp_path):
    assert "unknown agent 'cursor': choose one of claude, codex" in desk.refusal("cursor")
    assert "Arguments for Claude Code go after --" in desk.refusal("claude", "--resume")
    assert re.search("no server is running at .*no model", desk.refusal("claude"))
    assert "no server answers at" in desk.refusal("claude", "--url", f"127.0.0.1:{desk.port}", "-m", PICO)
    assert "must be like http" in desk.refusal("claude", "--url", "")
    assert "there is no file typo.gguf" in desk.refusal("claude", "--print", "typo.gguf")
    assert "cannot be 0" in desk.refusal("claude", "--port", 0)
    assert "Unix socket" in desk.refusal("claude", "--host", tmp_path / "server.sock")
    (tmp_path / "broken.gguf").write_text("no model")
    assert re.search(
        "(?s)the server did not start.*broken.gguf", desk.refusal("claude", "-m", tmp_path / "broken.gguf")
    )
    (desk.programs / "qwen").unlink()
    errors = desk.refusal("qwen", "-m", PICO, status=127)
    assert "Qwen Code is not installed" in errors
    assert "starting" not in errors


def test_another_program_on_the_port_gets_no_key(desk):
    heard = []

    class Stranger(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(str(self.headers))
            self.send_response(200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", desk.port), Stranger) as other, contextlib.ExitStack() as stack:
        threading.Thread(target=other.serve_forever, args=(0.01,)).start()
        stack.callback(other.shutdown)
        assert "another program answers at" in desk.refusal("claude", "-m", PICO, "--api-key", KEY)
    assert len(heard) == 1
    assert KEY not in heard[0]


def test_the_help_is_short_and_has_examples():
    text = subprocess.check_output([PROGRAM, "launch", "--help"], text=True)
    assert len(text.splitlines()) <= 20
    assert "|".join(AGENTS) in text
    assert text.count("\n  reprise launch ") >= 3
