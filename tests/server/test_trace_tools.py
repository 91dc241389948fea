"""The tools that record an agent's requests, replace their prose and replay them."""

import json
import shlex
import threading
import urllib.request
from functools import partial
from http.server import ThreadingHTTPServer

from tools.replay.agents import replay_on_fresh_server
from tools.replay.filler import fill, fill_record
from tools.replay.floor import History
from tools.replay.record import Proxy, Recorder
from tools.replay.trace import TRACES, history_field, read_causes, read_trace

from .harness import CHAT, CHEAP_SPLITS, MESSAGES, PICO, RESPONSES, command, serve, user, words


def record(path, body):
    return {"path": path, "headers": {}, "body": body}


def test_new_text_leaves_out_what_was_seen_at_any_position():
    history, old = History(), list(range(100))
    assert history.new_text(old) == 100
    history.add(old)
    assert history.new_text([*old[50:], -1, *old[:16]]) == 1
    assert history.new_text([-1, *old[:15]]) == 16


def test_filler_replaces_prose_and_keeps_structure():
    call = {"type": "tool_use", "id": "call_x", "name": "Read", "input": {"name": "Secret\nwords"}}
    messages = [user("<note>Secret 42,\nwords</note>"), {"role": "assistant", "content": [call]}]
    sent = record(MESSAGES, {"messages": messages, "metadata": {"folder": "/home/Secret"}})
    filled = fill_record({**sent, "headers": {"X-Api-Key": "Secret"}})
    assert "Secret" not in json.dumps(filled)
    first, second = fill("Secret"), fill("words")
    question, answer = filled["body"]["messages"]
    assert question == user(f"<note>{first} 42,\n{second}</note>")
    assert answer["content"] == [{**call, "input": {"name": f"{first}\n{second}"}}]


def test_every_kept_request_has_a_cause():
    for trace in TRACES.glob("*.jsonl.xz"):
        assert len(read_causes(trace.name.partition(".")[0])) == len(read_trace(trace))


def test_replay_tells_new_text_from_the_floor(lean_model):
    document = user(words(3000))
    systems = [{"role": "system", "content": text} for text in ("It is Monday.", "It is Friday.")]
    records = [record(CHAT, {"messages": [system, document]}) for system in systems]
    first, second = replay_on_fresh_server(shlex.join(command(lean_model("qwen35"), *CHEAP_SPLITS)), records)
    assert first.prompt == first.computed == first.floor == first.new
    assert second.new < 32 < 3000 < second.floor
    assert (first.stalled, second.stalled, first.cause) == (False, True, "new_conversation")


def test_the_proxy_records_each_api_and_scripts_replies_while_it_has_some(tmp_path):
    script, trace = tmp_path / "script.json", tmp_path / "trace.jsonl"
    script.write_text(json.dumps({"Hello": [{"text": "Scripted."}] * 3}))
    routes, replies = [CHAT, MESSAGES, RESPONSES, CHAT], []
    with serve(PICO) as server:
        proxy = ThreadingHTTPServer(("127.0.0.1", 0), partial(Proxy, Recorder(trace, script), server.port))
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        for route in routes:
            body = json.dumps({history_field({"path": route}): [user("Hello")], "stream": True}).encode()
            url = f"http://127.0.0.1:{proxy.server_port}{route}"
            with urllib.request.urlopen(urllib.request.Request(url, body, {"Content-Type": "application/json"})) as got:
                replies.append(got.read())
        proxy.shutdown()
        proxy.server_close()
    assert [b"Scripted." in reply for reply in replies] == [True, True, True, False]
    assert [each["path"] for each in read_trace(trace)] == routes
