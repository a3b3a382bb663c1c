import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import psutil
import pytest

from app.core.mcp_servers import HttpServer, StdioServer
from app.library.contributions import contributions_of
from app.library.mcp_probe import probe
from tests.support.plugins import make_plugin


class TokenServer(BaseHTTPRequestHandler):
    """An MCP server that wants a token."""

    def do_GET(self):
        self.send_error(405 if self.headers["Authorization"] else 401)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["Authorization"] != "Bearer right":
            self.send_error(401)
            return
        self.send_response(200 if "id" in request else 202)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        if "id" in request:
            result = {
                "protocolVersion": request["params"]["protocolVersion"],
                "capabilities": {},
                "serverInfo": {"name": "guarded", "version": "1"},
            }
            self.wfile.write(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}).encode())


@pytest.fixture
def url(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), TokenServer) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/mcp"
        server.shutdown()


def python(code):
    return StdioServer("x", sys.executable, ("-c", code))


def test_a_plugins_own_server_passes(tmp_path):
    (server,) = contributions_of(
        make_plugin(tmp_path / "copy"), data=tmp_path / "data", environment={}
    ).mcp_servers

    assert probe(server, timeout=60) is None


def test_a_server_that_exits_is_reported_with_its_last_line_of_stderr():
    assert "No API key" in probe(python("raise SystemExit('No API key')"), timeout=60)


def test_a_missing_program_is_reported(tmp_path):
    assert "could not be started" in probe(StdioServer("x", str(tmp_path / "gone")), timeout=60)


def test_a_silent_server_is_given_up_on_and_ended(tmp_path):
    code = f"import time; time.sleep(600)  # {tmp_path}"

    assert "within 0.2 seconds" in probe(python(code), timeout=0.2)
    assert not [
        child for child in psutil.Process().children() if str(tmp_path) in str(child.as_dict(["cmdline"]))
    ]


def test_a_remote_server_passes_with_its_token(url):
    assert probe(HttpServer("x", url, headers={"Authorization": "Bearer right"}), timeout=60) is None


@pytest.mark.parametrize("transport", ["http", "sse"])
def test_a_401_needs_a_sign_in(url, transport):
    assert "needs a sign-in" in probe(HttpServer("x", url, transport), timeout=60)
