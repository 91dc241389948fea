"""A program that stands in for each coding agent, under that agent's name.

It reads its set-up from where the real one would, asks the server one question, and prints a report as one line of
JSON. Then it reads its input to the end, and exits with the status that it finds there.
"""

import json
import os
import re
import signal
import sys
import tomllib
import urllib.request
from pathlib import Path

ENV = os.environ
WORDS = sys.argv[1:]

SetUp = tuple[str, str, str, int]  # the address of the API, the key, the model and the size of the context


def value_of(flag: str) -> str:
    return WORDS[WORDS.index(flag) + 1]


def claude() -> SetUp:
    variables = json.loads(Path(value_of("--settings")).read_text())["env"]
    url, context = ENV["ANTHROPIC_BASE_URL"] + "/v1", int(variables["CLAUDE_CODE_MAX_CONTEXT_TOKENS"])
    return url, ENV.get("ANTHROPIC_API_KEY") or ENV["ANTHROPIC_AUTH_TOKEN"], ENV["ANTHROPIC_MODEL"], context


def codex() -> SetUp:
    settings = {}
    for name, text in (WORDS[at + 1].split("=", 1) for at, word in enumerate(WORDS) if word == "-c"):
        try:
            settings[name] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            settings[name] = text
    provider = f"model_providers.{settings['model_provider']}"
    key = ENV[settings[f"{provider}.env_key"]]
    return settings[f"{provider}.base_url"], key, settings["model"], settings["model_context_window"]


def opencode() -> SetUp:
    config = json.loads(re.sub(r"\{env:(\w+)\}", lambda found: ENV[found[1]], ENV["OPENCODE_CONFIG_CONTENT"]))
    name, model = config["model"].split("/", 1)
    provider = config["provider"][name]
    options = provider["options"]
    return options["baseURL"], options["apiKey"], model, provider["models"][model]["limit"]["context"]


def aider() -> SetUp:
    lines = os.path.expandvars(Path(value_of("--env-file")).read_text()).splitlines()
    variables = dict(line.split("=", 1) for line in lines)
    model = value_of("--model")
    context = json.loads(Path(value_of("--model-metadata-file")).read_text())[model]["max_input_tokens"]
    return variables["OPENAI_BASE_URL"], variables["AIDER_OPENAI_API_KEY"], model.removeprefix("openai/"), context


def pi() -> SetUp:
    call = re.search(r"registerProvider\((.*)\);", Path(value_of("--extension")).read_text(), re.DOTALL)
    name, provider = json.loads(f"[{call[1]}]")
    (model,) = (model for model in provider["models"] if f"{name}/{model['id']}" == value_of("--model"))
    return provider["baseUrl"], os.path.expandvars(provider["apiKey"]), model["id"], model["contextWindow"]


def qwen() -> SetUp:
    settings = json.loads(Path(ENV["QWEN_CODE_SYSTEM_SETTINGS_PATH"]).read_text())
    models = settings["modelProviders"][settings["security"]["auth"]["selectedType"]]
    (model,) = (model for model in models if model["id"] == settings["model"]["name"])
    return model["baseUrl"], ENV[model["envKey"]], model["id"], model["generationConfig"]["contextWindowSize"]


def main() -> int:
    url, key, model, context = globals()[Path(sys.argv[0]).name]()
    signal.signal(signal.SIGINT, lambda *_: os.write(1, b"interrupted\n"))
    question = {"role": "user", "content": "the of and to " * 100 + "My name is Robin."}
    body = json.dumps({"model": model, "messages": [question], "max_tokens": 2}).encode()
    request = urllib.request.Request(url + "/chat/completions", body, {"Authorization": f"Bearer {key}"})
    with urllib.request.urlopen(request) as response:
        cached = json.load(response)["usage"]["prompt_tokens_details"]["cached_tokens"]
    report = {"url": url, "key": key, "model": model, "context": context, "cached": cached}
    print(json.dumps(report | {"arguments": WORDS, "variables": dict(ENV), "pid": os.getpid()}), flush=True)
    return int(sys.stdin.read() or 0)


if __name__ == "__main__":
    sys.exit(main())
