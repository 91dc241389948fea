"""A proxy on loopback that appends a client's chat requests to a trace, and passes them on to a local server.

With --script it also gives replies that a small model cannot. The script maps cues to lists of replies:

    {"Fix the test": [{"reasoning": "...", "call": {"name": "read", "arguments": {"path": "a.py"}}}, {"text": "Done."}]}

The cue that comes last in a request's messages gets its next reply. The server answers if none is left, or if the reply
is a call and the request has no tools. It computes every prompt either way, so the client sees true token counts.
"""

import argparse
import json
import shutil
import threading
import uuid
from collections import Counter
from contextlib import closing, suppress
from functools import partial
from http.client import HTTPConnection, HTTPResponse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from tools.replay.reply_streams import Reply, event_stream
from tools.replay.server import Json
from tools.replay.trace import history_field, is_chat, short_body

TRANSPORT_HEADERS = {"host", "connection", "content-length", "accept-encoding"}


class Recorder:
    """Threads may share it."""

    def __init__(self, trace: Path, script: Path | None) -> None:
        self._trace, self._script = trace, script
        self._given = Counter[str]()
        self._lock = threading.Lock()

    def add(self, record: Json) -> Reply | None:
        """Returns the scripted reply, if the request has one."""
        with self._lock, self._trace.open("a", encoding="utf-8") as file:
            print(json.dumps(record), file=file)
            return self._next_reply(record)

    def _next_reply(self, record: Json) -> Reply | None:
        if not self._script or not record["body"].get("stream"):
            return None
        script = json.loads(self._script.read_bytes())  # Read each time, so that it can grow with the session.
        history = json.dumps(record["body"][history_field(record)], ensure_ascii=False)
        cue = max((cue for cue in script if cue in history), key=history.rfind, default=None)
        if cue is None or self._given[cue] >= len(script[cue]):
            return None
        step = script[cue][self._given[cue]]
        if "call" in step and not record["body"].get("tools"):
            return None
        self._given[cue] += 1
        return Reply(uuid.uuid4().hex[:16], step.get("reasoning", ""), step.get("text", ""), step.get("call"))


class Proxy(BaseHTTPRequestHandler):
    def __init__(self, recorder: Recorder, server_port: int, *arguments: Any) -> None:
        self._recorder, self._server_port = recorder, server_port
        super().__init__(*arguments)

    def do_GET(self) -> None:
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name: value for name, value in self.headers.items() if name.lower() not in TRANSPORT_HEADERS}
        reply = None
        if self.command == "POST" and is_chat(self.path):
            record: Json = {"path": self.path, "headers": headers, "body": json.loads(data)}
            if reply := self._recorder.add(record):
                self.log_message("the next reply is scripted")
                data = json.dumps(short_body(record, 1)).encode()
        with closing(HTTPConnection("127.0.0.1", self._server_port)) as server, suppress(BrokenPipeError):
            server.request(self.command, self.path, data, headers)
            self._answer(server.getresponse(), reply)

    do_HEAD = do_POST = do_GET

    def _answer(self, response: HTTPResponse, scripted: Reply | None) -> None:
        self.send_response(response.status)
        if scripted and response.status == 200:
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            real = json.load(response)
            self.wfile.write(event_stream(self.path, scripted, real["model"], real["usage"]).encode())
        else:
            self.send_header("Content-Type", response.headers.get_content_type())
            self.end_headers()
            shutil.copyfileobj(response, self.wfile)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("trace", type=Path, help="gets each request as it was sent, keys and prose included")
    parser.add_argument("--port", type=int, default=8081, help="where the client connects")
    parser.add_argument("--server-port", type=int, default=8080)
    parser.add_argument("--script", type=Path, help="a JSON file of replies")
    args = parser.parse_args()
    handler = partial(Proxy, Recorder(args.trace, args.script), args.server_port)
    with ThreadingHTTPServer(("127.0.0.1", args.port), handler) as proxy, suppress(KeyboardInterrupt):
        proxy.serve_forever()


if __name__ == "__main__":
    main()
