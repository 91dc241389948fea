"""`reprise launch` with the real agents. REPRISE_AGENTS names the folders that have them, in the form of PATH."""

import contextlib
import http.client
import http.server
import json
import os
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path

import pytest

from .harness import PICO, PROGRAM, serve
from .launches import AGENTS, free_port, is_listening

pytestmark = pytest.mark.skipif("REPRISE_AGENTS" not in os.environ, reason="no agents; set REPRISE_AGENTS")

KEY = "key-of-the-server"
CLOUD_KEY = "sk-key-of-the-cloud"
MARK = "Marmalade"  # The user's own settings put this word into the prompt.
SERVER = ("-c", "65536", "-t", "1", "--temp", "0", "-n", "300", "--api-key", KEY)

# These turn off telemetry and checks for updates.
QUIET = {
    **dict.fromkeys(("DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY", "PI_OFFLINE", "PI_SKIP_VERSION_CHECK"), "1"),
    **{f"OPENCODE_DISABLE_{name}": "1" for name in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")},
    **{f"AIDER_{name}": "false" for name in ("ANALYTICS", "CHECK_UPDATE", "SHOW_RELEASE_NOTES", "GITIGNORE")},
    "PI_TELEMETRY": "0",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "npm_config_offline": "true",
}
QUIET_CODEX = [
    word
    for name in ("analytics.enabled", "check_for_update_on_startup", "features.plugins", "features.apps")
    for word in ("-c", f"{name}=false")
]
QUIET_QWEN = {"privacy": {"usageStatisticsEnabled": False}, "general": {"enableAutoUpdate": False}}

# For each agent: the arguments and the input of each run. The last run reads note.txt.
RUNS = {
    # The first request ends with a system message, which distracts pico.
    "claude": [(["-p", "My name is Robin."], ""), (["-c", "-p", "Call Read with file_path set to note.txt"], "")],
    "codex": [(["exec", *QUIET_CODEX, "Call exec_command with cmd set to cat note.txt"], "")],
    "opencode": [(["run"], "Call read with filePath set to note.txt")],
    # Aider gives the model no tools, but can add a command's output to the chat.
    "aider": [(["--no-fancy-input", "--no-pretty"], "/run cat note.txt\ny\nMy name is Kim.\n/exit\n")],
    "pi": [(["-p", "Call read with path set to note.txt"], "")],
    "qwen": [(["-p", "Call read_file with file_path set to {project}/note.txt"], "")],
}


def own_files(home: Path, cloud: str) -> dict[str, object]:
    """The config files of a user who has set up every agent for a cloud, and some by hand for another reprise."""
    provider = {"baseURL": cloud, "apiKey": CLOUD_KEY}
    return {
        ".claude/settings.json": {
            "model": "opus",
            "language": MARK,
            "apiKeyHelper": f"echo {CLOUD_KEY}",
            "env": {"ANTHROPIC_BASE_URL": cloud, "ANTHROPIC_AUTH_TOKEN": CLOUD_KEY, "ANTHROPIC_MODEL": "opus"},
        },
        ".claude/.credentials.json": {
            "claudeAiOauth": {"accessToken": CLOUD_KEY, "expiresAt": 2**42, "scopes": ["user:inference"]}
        },
        ".codex/auth.json": {"OPENAI_API_KEY": CLOUD_KEY},
        ".codex/config.toml": f'model = "gpt-5"\nmodel_provider = "cloud"\ndeveloper_instructions = "{MARK}"\n'
        + "".join(
            f'[model_providers.{name}]\nname = "{name}"\nbase_url = "{cloud}"\nenv_key = "OPENAI_API_KEY"\n'
            for name in ("cloud", "reprise")
        ),
        ".config/opencode/opencode.json": {
            "$schema": "https://opencode.ai/config.json",
            "model": "openai/gpt-5",
            "small_model": "openai/gpt-5",
            "agent": {"build": {"model": "openai/gpt-5"}},
            "enabled_providers": ["openai"],
            "instructions": [str(home / "notes.md")],
            "provider": {"openai": {"options": provider}, "reprise": {"options": provider}},
        },
        ".aider.conf.yml": f"model: gpt-4o\nopenai-api-key: {CLOUD_KEY}\nopenai-api-base: {cloud}\n"
        f"read: {home / 'notes.md'}\n",
        ".env": f"OPENAI_API_KEY={CLOUD_KEY}\nAIDER_OPENAI_API_KEY={CLOUD_KEY}\nOPENAI_BASE_URL={cloud}\n",
        ".pi/agent/APPEND_SYSTEM.md": MARK,
        ".pi/agent/settings.json": {"defaultProvider": "openai", "defaultModel": "gpt-5"},
        ".pi/agent/models.json": {
            "providers": {
                name: {"baseUrl": cloud, "api": "openai-completions", "apiKey": CLOUD_KEY, "models": [{"id": "pico"}]}
                for name in ("openai", "reprise")
            }
        },
        ".qwen/NOTES.md": MARK,
        ".qwen/settings.json": {
            "$version": 4,
            "context": {"fileName": "NOTES.md"},
            "model": {"name": "gpt-5"},
            "modelProviders": {"openai": [{"id": "pico", "baseUrl": cloud, "envKey": "OPENAI_API_KEY"}]},
            "security": {"auth": {"selectedType": "anthropic", "apiKey": CLOUD_KEY, "baseUrl": cloud}},
        },
        "notes.md": MARK,
    }


@contextlib.contextmanager
def tapped(port: int) -> Iterator[tuple[str, list[str]]]:
    """An address that leads to the port, and the headers and body of each request to it."""
    heard = []

    class Tap(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            heard.append(f"{self.headers}{body.decode()}")
            headers = {name: value for name, value in self.headers.items() if name.lower() != "accept-encoding"}
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                connection.request(self.command, self.path, body, headers)
                response = connection.getresponse()
                self.send_response_only(response.status)
                self.send_header("Content-Type", response.getheader("Content-Type"))
                self.end_headers()
                while part := response.read1():
                    self.wfile.write(part)

        do_POST = do_HEAD = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Tap) as tap:
        threading.Thread(target=tap.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{tap.server_port}", heard
        tap.shutdown()


def take_turn(agent: str, folder: Path, flags: list[object], variables: dict[str, str]) -> None:
    project = folder / "project"
    project.mkdir()
    (project / "note.txt").write_text("tulip\n")
    subprocess.run(["git", "init", "-q", project], check=True)
    (folder / "quiet.json").write_text(json.dumps(QUIET_QWEN))
    variables = (
        QUIET
        | variables
        | {
            "HOME": str(folder / "home"),
            "PWD": str(project),
            "PATH": os.environ["REPRISE_AGENTS"] + ":/usr/bin:/bin",
            "QWEN_CODE_SYSTEM_DEFAULTS_PATH": str(folder / "quiet.json"),
        }
    )
    for arguments, text in RUNS[agent]:
        command = [PROGRAM, "launch", agent, *flags, "--", *(word.format(project=project) for word in arguments)]
        run = subprocess.run(
            list(map(str, command)), input=text, cwd=project, env=variables, capture_output=True, text=True, timeout=400
        )
        print(run.stdout, run.stderr)
        assert run.returncode == 0
    assert agent == "aider" or "The tool said" in run.stdout


@pytest.mark.parametrize("agent", AGENTS)
def test_with_an_empty_home_folder_a_server_is_started_and_a_tool_is_called(agent, tmp_path):
    (tmp_path / "home").mkdir()
    port, prompts = free_port(), tmp_path / "prompts"
    take_turn(agent, tmp_path, ["-m", PICO, *SERVER, "--port", port, "--log-prompts-dir", prompts], {})
    assert any("tulip" in path.read_text() for path in prompts.iterdir())
    assert not is_listening(port)
    assert list((tmp_path / "home").rglob("*.span"))


@pytest.mark.parametrize("agent", AGENTS)
def test_config_files_apply_and_stay_as_they_are_and_their_keys_are_not_sent(agent, tmp_path):
    home = tmp_path / "home"
    with serve(PICO, *SERVER) as server, tapped(server.port) as (url, heard), tapped(server.port) as (cloud, strayed):
        files = {
            home / name: content if isinstance(content, str) else json.dumps(content)
            for name, content in own_files(home, cloud).items()
        }
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        # Claude Code keeps its state in this file, beside the key of a login.
        (home / ".claude.json").write_text(json.dumps({"primaryApiKey": CLOUD_KEY}))
        keys = dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "CODEX_API_KEY"), CLOUD_KEY)
        addresses = dict.fromkeys(("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"), cloud)
        take_turn(agent, tmp_path, ["--url", url], {"LLAMA_API_KEY": KEY, **keys, **addresses})
    assert strayed == []
    assert [request.partition("\n\n")[0] for request in heard if CLOUD_KEY in request] == []
    assert any("tulip" in request and MARK in request for request in heard)
    assert {path: path.read_text() for path in files} == files
