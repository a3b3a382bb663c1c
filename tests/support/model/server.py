"""A scripted model on loopback.

    with ModelServer([Call("run_command", {"command": "git log"}), Say("Done.")]) as model:
        ...  # point an agent at model.url, then look at model.requests

Each request that offers tools takes the next step. Side requests, such as an agent naming
its session, offer none: they get plain text and leave the script alone.
"""

import json
import re
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.model.dialects import ChatCompletions, GenerateContent, Messages, Responses
from tests.support.model.steps import INPUT_TOKENS, OUTPUT_TOKENS, Call, CutOff, Fail, Reply, Say

__all__ = ["INPUT_TOKENS", "OUTPUT_TOKENS", "Call", "Fail", "ModelServer", "Say"]

SIDE_ANSWER = "A side answer"
DIALECTS = [ChatCompletions(), Messages(), Responses(), GenerateContent()]


class ModelServer:
    """A step is a Say, a Call, a Fail, a CutOff, a Reply, or a function from the request's body to one."""

    def __init__(self, steps=()):
        # The bodies of the requests that took a step, and the headers of each.
        self.requests = []
        self.headers = []
        # The model that each request named, side requests included. Gemini names it in the path.
        self.models = []
        self._afterwards = Fail(400, "The script has no more steps")
        self._steps = deque(steps)
        self._lock = threading.Lock()

    def script(self, *steps):
        self._steps.extend(steps)

    def forget_script(self):
        self._steps.clear()

    def answer_always(self, step):
        """Once the script is over. Agents retry a failure, each a different number of times."""
        self._afterwards = step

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
        self.models.append(request.get("model", path))
        step = self._next_step(request, headers) if request.get("tools") else Say(SIDE_ANSWER)
        if isinstance(step, Reply):
            return step
        if isinstance(step, CutOff):
            return dialect.cut_off(step, request, path)
        return dialect.fail(step) if isinstance(step, Fail) else dialect.answer(step, request, path)

    def _next_step(self, request, headers):
        with self._lock:
            self.requests.append(request)
            self.headers.append({name.lower(): value for name, value in headers.items()})
            step = self._steps.popleft() if self._steps else self._afterwards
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
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(payload)
        except ConnectionError:
            pass  # The agent was stopped while it waited.

    def log_message(self, *_):
        pass
