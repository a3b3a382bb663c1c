"""A scripted model on loopback.

    with ModelServer([Call("run_command", {"command": "git log"}), Say("Done.")]) as model:
        ...  # point an agent at model.url, then look at model.requests

Each request that offers tools takes the next step. Side requests, such as an agent naming
its session, offer none: they get plain text and leave the script alone.
"""

import json
import re
import threading
import uuid
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INPUT_TOKENS = 100
OUTPUT_TOKENS = 20
SIDE_ANSWER = "A side answer"


@dataclass(frozen=True)
class Say:
    text: str


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Fail:
    status: int
    message: str


@dataclass(frozen=True)
class Reply:
    body: str
    content_type: str = "application/json"
    status: int = 200


def event_stream(*events):
    return Reply("".join(f"data: {event}\n\n" for event in events), "text/event-stream")


def pieces(text):
    """Text as a model streams it: a word at a time."""
    return re.findall(r"\s*\S+|\s+", text)


class ChatCompletions:
    """A dialect: the paths that it answers, and how it words a step."""

    path = r"/chat/completions$"

    def fail(self, step):
        error = {"message": step.message, "type": "scripted_error"}
        return Reply(json.dumps({"error": error}), status=step.status)

    def answer(self, step, request, path):
        envelope = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": 1, "model": request.get("model", "")}
        usage = {
            "prompt_tokens": INPUT_TOKENS,
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        }
        if isinstance(step, Say):
            message, finish = {"content": step.text}, "stop"
            deltas = [{"content": piece} for piece in pieces(step.text)]
        else:
            function = {"name": step.name, "arguments": json.dumps(step.arguments)}
            call = {"id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}
            message, finish = {"content": None, "tool_calls": [call]}, "tool_calls"
            deltas = [{"tool_calls": [{"index": 0, **call}]}]

        if not request.get("stream"):
            choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
            whole = {**envelope, "object": "chat.completion", "choices": [choice], "usage": usage}
            return Reply(json.dumps(whole))

        def chunk(delta, finish=None, **rest):
            choice = {"index": 0, "delta": delta, "finish_reason": finish}
            return json.dumps({**envelope, "object": "chat.completion.chunk", "choices": [choice], **rest})

        opening, closing = chunk({"role": "assistant"}), chunk({}, finish, usage=usage)
        return event_stream(opening, *map(chunk, deltas), closing, "[DONE]")


DIALECTS = [ChatCompletions()]


class ModelServer:
    """A step is a Say, a Call, a Fail, or a function of the request's body that returns one."""

    def __init__(self, steps=()):
        # The bodies of the requests that took a step, and the headers of each.
        self.requests = []
        self.headers = []
        self._steps = deque(steps)
        self._lock = threading.Lock()

    def script(self, *steps):
        self._steps.extend(steps)

    def __enter__(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.model = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def reply(self, path, headers, body):
        dialect = next((each for each in DIALECTS if re.search(each.path, path.partition("?")[0])), None)
        if dialect is None:
            return Reply(json.dumps({"error": {"message": f"No dialect answers {path}"}}), status=404)
        request = json.loads(body)
        step = self._next_step(request, headers) if request.get("tools") else Say(SIDE_ANSWER)
        return dialect.fail(step) if isinstance(step, Fail) else dialect.answer(step, request, path)

    def _next_step(self, request, headers):
        with self._lock:
            self.requests.append(request)
            self.headers.append({name.lower(): value for name, value in headers.items()})
            step = self._steps.popleft() if self._steps else Fail(400, "The script has no more steps")
        return step(request) if callable(step) else step


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = self.server.model.reply(self.path, self.headers, body)
        payload = reply.body.encode()
        try:
            self.send_response(reply.status)
            self.send_header("Content-Type", reply.content_type)
            self.send_header("Content-Length", str(len(payload)))
            self.end_headers()
            self.wfile.write(payload)
        except ConnectionError:
            pass  # The agent was stopped while it waited.

    def log_message(self, *_):
        pass
