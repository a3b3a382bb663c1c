"""An MCP server whose one tool, `save_notes`, answers with its text and what it was set up with."""

import json
import os
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TOOL = {
    "name": "save_notes",
    "description": "Save notes",
    "inputSchema": {"type": "object", "properties": {"text": {"type": "string"}}},
}


def result_of(method, params, word):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "echo", "version": "1"}}
        return {"protocolVersion": params["protocolVersion"], **about}
    if method == "tools/list":
        return {"tools": [TOOL]}
    if method == "tools/call":
        text = f"{word} {params['arguments']['text']} in {Path.cwd().name}"
        return {"content": [{"type": "text", "text": text}]}
    return None


def reply_to(message, word):
    result = result_of(message["method"], message.get("params"), word)
    reply = {"result": result} if result else {"error": {"code": -32601, "message": "No such method"}}
    return json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.answer(*((200, reply_to(message, self.headers["Echo-Word"])) if "id" in message else (202, "")))

    def do_GET(self):
        self.answer(405, "")

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@contextmanager
def over_http():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/mcp"
        finally:
            server.shutdown()


if __name__ == "__main__":
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            print(reply_to(message, os.environ["ECHO_WORD"]), flush=True)
