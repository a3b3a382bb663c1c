"""Checks that an MCP server works, so that an agent does not wait for a broken one. It is slow to import."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from tempfile import TemporaryFile
from typing import Any, TextIO

import anyio
import httpx2
from mcp import ClientSession
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from app.core.mcp_servers import HttpServer, McpServer, StdioServer

_SHOWN_CHARACTERS = 300


def probe(server: McpServer, *, timeout: float) -> str | None:
    """Returns why the server can't be used, or None if it answers `initialize`.

    It blocks, so call it from a thread.
    """
    statuses: list[int] = []
    with TemporaryFile("w+", errors="replace") as stderr:
        try:
            asyncio.run(_initialize(server, timeout, stderr, statuses))
        except Exception as error:  # A third party's server can make the client raise anything.
            return _reason(_first_cause(error), timeout, statuses, _last_line(stderr))
    return None


async def _initialize(server: McpServer, timeout: float, stderr: TextIO, statuses: list[int]) -> None:
    if isinstance(server, StdioServer):
        connection = stdio_client(StdioServerParameters.model_validate(server, from_attributes=True), stderr)
    else:
        connection = _connect(server, statuses)
    with anyio.fail_after(timeout):
        async with connection as streams, ClientSession(*streams) as session:
            await session.initialize()


@asynccontextmanager
async def _connect(server: HttpServer, statuses: list[int]) -> AsyncIterator[tuple[Any, Any]]:
    # The client's own errors don't say which status caused them.
    async def note(response: httpx2.Response) -> None:
        statuses.append(response.status_code)

    client = httpx2.AsyncClient(headers=dict(server.headers), timeout=None, event_hooks={"response": [note]})
    if server.transport == "sse":
        async with sse_client(server.url, httpx_client_factory=lambda *_, **__: client) as streams:
            yield streams
    else:
        async with client, streamable_http_client(server.url, http_client=client) as streams:
            yield streams


def _reason(error: BaseException, timeout: float, statuses: list[int], last_line: str) -> str:
    refusal = next((status for status in statuses if status >= 400), None)
    if refusal == 401:
        return "It needs a sign-in, and no run waits for one. Give it a token in its headers."
    if refusal:
        return f"It answered HTTP {refusal}. Check its address and credentials."
    if isinstance(error, TimeoutError):
        return f"It did not answer within {timeout:g} seconds. Check that it starts without asking anything."
    if isinstance(error, OSError) and error.strerror:
        return f"It could not be started ({error.strerror}). Check its command and folder."
    cause = last_line or str(error) or type(error).__name__
    return f"It failed to connect ({cause[:_SHOWN_CHARACTERS]}). Check that it works on its own."


def _first_cause(error: BaseException) -> BaseException:
    return _first_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _last_line(stderr: TextIO) -> str:
    stderr.seek(max(0, stderr.seek(0, 2) - 4096))
    return stderr.read().strip().rpartition("\n")[2]
