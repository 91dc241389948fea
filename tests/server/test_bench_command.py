"""What `scripts/bench` runs: the whole command on a lean model, and its report on made-up figures."""

import json
import shlex
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from bench.player import Cost
from bench.report import markdown
from bench.results import Results
from bench.streams import Speed, decoding_speed
from bench.timing import Reply

from .harness import CHAT, CHEAP_SPLITS, MESSAGES, PICO, PROGRAM, RESPONSES, ROOT, user, words

OURS = shlex.join(map(str, (PROGRAM, *CHEAP_SPLITS)))


def bench(*arguments: object) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "bench", "--program", OURS, "--flags=-t 1 -c 4096", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)


def write_trace(path, records):
    path.write_text("".join(json.dumps({"path": route, "headers": {}, "body": body}) + "\n" for route, body in records))
    return path


def test_plays_on_the_peer_at_both_settings_and_writes_three_files(lean_model, peer, tmp_path):
    sizes = ("--scale", 0.2, "--streams-repeats", 2)
    run = bench("-m", lean_model("qwen35"), "--llama-server", peer, "-o", tmp_path, *sizes, "restart", "streams")
    assert run.returncode == 0, run.stderr
    results = json.loads((tmp_path / "results.json").read_text())
    assert ["-cms 0" in command for command in results["commands"].values()] == [False, False, True]
    assert [[speed["generated"] for speed in speeds] for speeds in results["stream_rounds"]] == [[4 * 32] * 3] * 2

    ours, *theirs = results["scenarios"]["restart"][2]  # The first after a stop: the peer has kept nothing.
    assert ours["computed"] <= ours["floor"] + 8
    assert [cost["computed"] > 600 + cost["floor"] for cost in theirs] == [True, True]

    report = (tmp_path / "report.md").read_text()
    assert report in run.stdout
    assert "The peer wastes most on request 5 of `restart`" in report
    assert "## 4 streams at once" in report
    labels = {text.text for text in ElementTree.parse(tmp_path / "chart.svg").findall(".//{*}text")}
    assert {"restart", *results["commands"]} <= labels


def test_a_trace_counts_computed_tokens_on_each_api_and_a_refused_one_is_left_out(lean_model, peer, tmp_path):
    records = []
    for route, history in ((CHAT, "messages"), (MESSAGES, "messages"), (RESPONSES, "input")):
        first = [user(words(200, route))]
        records += [(route, {history: first}), (route, {history: [*first, user("Why?")]})]
    too_long = write_trace(tmp_path / "long", [(CHAT, {"messages": [user(words(5000))]})])
    traces = ("--trace", too_long, "--trace", write_trace(tmp_path / "apis", records))
    run = bench("-m", lean_model("qwen3"), "--peer", f"other={peer}", "-o", tmp_path, *traces)
    assert run.returncode == 1
    assert "`long` is left out:\n\n    other refused a request: /v1/chat/completions: 400" in run.stdout
    requests = json.loads((tmp_path / "results.json").read_text())["scenarios"]["apis"]
    assert [[cost["computed"] >= 200 for cost in costs] for costs in requests] == [[True, True], [False, False]] * 3
    assert [ours["new"] >= 200 for ours, _ in requests] == [True, False] * 3
    assert "## New text in the traces" in run.stdout


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["-m", "README.md"], "README.md is not a GGUF file"),
        (["edits"], "unknown scenario: edits"),
        (["--peer", "true"], "'true' is not NAME=COMMAND"),
        (["--peer", "reprise=true"], "more than one server is named reprise"),
        (["--trace", "README.md"], "README.md does not hold JSON lines"),
        (["-m", PICO, "--peer", "broken=false"], "broken: the server did not start"),
    ],
)
def test_bad_input_is_named(arguments, complaint, tmp_path):
    run = bench("-o", tmp_path, *arguments)
    assert run.returncode > 0
    assert complaint in run.stderr
    assert "Traceback" not in run.stderr


def test_each_part_is_compared_with_its_best_peer():
    def cost(seconds: float, computed: int) -> Cost:
        return Cost(seconds, seconds, between_s=0, computed=computed, generated=4, floor=100)

    results = Results("model", cores=2, scale=1, commands=dict.fromkeys(["reprise", "a", "b"], ""))
    results.scenarios["one"] = [[cost(1, 100), cost(4, 400), cost(90, 9000)]]
    results.scenarios["two"] = [[cost(3, 100), cost(8, 800), cost(2, 200)]]
    results.stream_rounds = [[Speed(speed, speed / 2, 128, 0) for speed in (30, 10, 20)]]
    report = markdown(results)
    assert "| `one` | a | 1.0 | 4.0 | 0.25 | 0.25 | 100 | 400 | 100 |" in report
    assert "| `two` | b | 3.0 | 2.0 | 1.50 | 1.50 | 100 | 200 | 100 |" in report
    assert "request 1 of `one`: it computes 400 tokens" in report
    assert "4.0 times as fast" in report
    assert "| while all decode | tokens/s | 30.0 | 20.0 | 1.500 |" in report


def test_a_trace_is_reported_with_its_new_text_idle_work_and_stalls():
    def request(new: int, computed: int, idle: int, peer: int) -> list[Cost]:
        return [Cost(1, 1, 0, computed, 1, new=new, idle=idle), Cost(1, 1, 0, peer, 1)]

    results = Results("model", cores=2, scale=1, commands=dict.fromkeys(["reprise", "a"], ""))
    results.scenarios["day"] = [request(900, 2948, 1000, 2949), request(100, 3052, 0, 5051)]
    assert "| `day` | 1,000 | 6,000 | 1,000 | 6.00 | 7.00 | 8.00 | 1 | 2 |" in markdown(results)


def test_decoding_speed_counts_only_the_time_in_which_all_replies_run():
    def reply(*arrivals: float) -> Reply:
        return Reply(0, list(arrivals), arrivals[-1], computed=1, generated=len(arrivals))

    assert decoding_speed([reply(0.1, 0.2, 1, 2, 3), reply(1, 2, 3, 3.1, 3.2)]) == 2
    assert decoding_speed([reply(1, 2), reply(3, 4)]) is None
