import asyncio
import json
import socket
import sys
from contextlib import contextmanager
from threading import Thread

import pytest
import uvicorn
from mcp.server import MCPServer
from starlette.responses import Response

from app.agents.builtin import mcp_tools
from app.agents.run_tools import NOTES_FILE, run_tools_server
from app.core.mcp_servers import HttpServer, StdioServer
from app.core.permissions.actions import ActionKind
from tests.support import echo_mcp
from tests.support.model.steps import Call, Say
from tests.support.watcher import Watcher


@contextmanager
def adder(transport):
    """A real MCP server on loopback that wants a token."""
    server = MCPServer("adder", log_level="ERROR")

    @server.tool()
    def add(a: int, b: int) -> int:
        return a + b

    app = server.sse_app() if transport == "sse" else server.streamable_http_app()

    async def guarded(scope, receive, send):
        signed_in = scope["type"] != "http" or (b"authorization", b"Bearer open") in scope["headers"]
        await (app if signed_in else Response(status_code=401))(scope, receive, send)

    web = uvicorn.Server(uvicorn.Config(guarded, log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = Thread(target=web.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/{'sse' if transport == 'sse' else 'mcp'}"
        finally:
            web.should_exit = True
            thread.join()


def test_it_calls_stdio_servers_and_leaves_out_those_that_fail(converse, model, launch):
    servers = (
        StdioServer("missing", "/no/such/program"),
        StdioServer("dying", "false"),
        StdioServer("my.echo", sys.executable, (echo_mcp.__file__,), {"ECHO_WORD": "Heard"}),
        run_tools_server(launch.scratch),
    )
    model.script(
        Call("my_echo__save_notes", {"text": "you"}),
        Call("dawnrun-run__save_notes", {"notes": "Seen up to 12"}),
        Say("Done."),
    )
    watcher = Watcher()

    with converse(watcher, mcp_servers=servers) as conversation:
        assert conversation.send("Go") == "Done."

    asked = watcher.asked[0]
    assert (asked.kind, asked.subject) == (ActionKind.MCP, "my.echo/save_notes")
    assert json.loads(asked.arguments) == {"text": "you"}
    assert watcher.calls[0].output == "Heard you in workspace"
    assert (launch.scratch / NOTES_FILE).read_text() == "Seen up to 12"
    assert "missing was left out" in watcher.text("thought")
    assert "dying was left out" in watcher.text("thought")


@pytest.mark.parametrize("transport", ["http", "sse"])
def test_a_server_gets_its_token_and_one_that_wants_a_sign_in_is_left_out(converse, model, transport):
    model.script(Call("open__add", {"a": 40, "b": 2}), Say("Done."))
    watcher = Watcher()

    with adder(transport) as url:
        signed_in = HttpServer("open", url, transport, {"Authorization": "Bearer open"})
        with converse(watcher, mcp_servers=(HttpServer("shut", url, transport), signed_in)) as conversation:
            conversation.send("Add")

    assert watcher.calls[0].output == "42"
    assert "shut was left out: it wants a sign-in" in watcher.text("thought")


def test_a_server_that_never_answers_is_given_up_on(tmp_path, monkeypatch):
    monkeypatch.setattr(mcp_tools, "CONNECT_SECONDS", 0.2)
    silent = {"name": "silent", "command": "/bin/sh", "args": ["-c", "cat >/dev/null"], "env": []}

    async def connect():
        connection = mcp_tools.Connection(silent, tmp_path, {})
        problems = [await connection.problem(), await connection.problem()]
        await connection.close()
        return problems

    assert asyncio.run(connect()) == ["it did not answer within 0.2 seconds", None]
