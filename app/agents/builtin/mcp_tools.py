"""The tools of a session's MCP servers."""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

import httpx2
import mcp
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import TextContent

from app.agents.acp.calls import Json
from app.agents.builtin.proxies import ProxyTransport
from app.agents.builtin.toolbox import COMMAND_SECONDS, Call, CallFailed, Tool
from app.core.text.formatting import shorten

CONNECT_SECONDS = 20


class Connection:
    """Connects in the background, in a task of its own, so that a failure takes nothing else along."""

    def __init__(self, server: Json, cwd: Path, environment: Mapping[str, str]) -> None:
        self.name = server["name"]
        self.tools: list[Tool] = []
        self._attempt_ended = asyncio.Event()
        self._problem: str | None = None
        self._task = asyncio.create_task(self._stay_connected(server, cwd, environment))

    async def problem(self) -> str | None:
        """Waits for the connection. If that failed, it returns why, the first time that it is asked."""
        try:
            await asyncio.wait_for(self._attempt_ended.wait(), CONNECT_SECONDS)
        except TimeoutError:
            self._task.cancel()
            self._attempt_ended.set()
            return f"it did not answer within {CONNECT_SECONDS} seconds"
        problem, self._problem = self._problem, None
        return problem

    async def close(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _stay_connected(self, server: Json, cwd: Path, environment: Mapping[str, str]) -> None:
        try:
            async with _client(server, cwd, environment) as client:
                self.tools = [self._tool(client, listed) async for listed in _listed_tools(client)]
                self._attempt_ended.set()
                await asyncio.Future()
        except Exception as error:
            self.tools, self._problem = [], _cause(error)
            self._attempt_ended.set()

    def _tool(self, client: mcp.Client, listed: mcp.Tool) -> Tool:
        def prepare(arguments: Json) -> Call:
            shown = {"server": self.name, "tool": listed.name, "arguments": arguments}
            perform = partial(_call, client, listed.name, arguments)
            return Call("other", f"{self.name}/{listed.name}", perform, input=shown)

        return Tool(f"{self.name}__{listed.name}", listed.description, listed.input_schema, prepare)


@asynccontextmanager
async def _client(server: Json, cwd: Path, environment: Mapping[str, str]) -> AsyncIterator[mcp.Client]:
    # Its variables, or its headers.
    given = {each["name"]: each["value"] for each in server.get("env") or server.get("headers", ())}
    async with AsyncExitStack() as stack:
        if "command" in server:
            program = server | {"env": {**environment, **given}, "cwd": cwd}
            transport = mcp.stdio_client(mcp.StdioServerParameters.model_validate(program))
        elif server["type"] == "sse":
            transport = sse_client(server["url"], given, httpx_client_factory=_http_client)
        else:
            http = await stack.enter_async_context(_http_client(given))
            http.event_hooks["response"].append(_raise_on_401)
            transport = streamable_http_client(server["url"], http_client=http)
        yield await stack.enter_async_context(mcp.Client(transport, read_timeout_seconds=COMMAND_SECONDS))


def _http_client(
    headers: dict[str, str] | None = None,
    timeout: httpx2.Timeout | None = None,
    auth: httpx2.Auth | None = None,
) -> httpx2.AsyncClient:
    timeout = timeout or httpx2.Timeout(30, read=COMMAND_SECONDS)
    return httpx2.AsyncClient(headers=headers, timeout=timeout, auth=auth, transport=ProxyTransport())


async def _raise_on_401(response: Any) -> None:
    # The library would report this as any other error, with no status.
    if response.status_code == 401:
        response.raise_for_status()


async def _listed_tools(client: mcp.Client) -> AsyncIterator[mcp.Tool]:
    cursor = None
    while True:
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            yield tool
        if not (cursor := page.next_cursor):
            return


async def _call(client: mcp.Client, name: str, arguments: Json) -> str:
    try:
        result = await client.call_tool(name, arguments)
    except Exception as error:
        raise CallFailed(f"The MCP server failed: {_cause(error)}.") from error
    blocks = [each.text if isinstance(each, TextContent) else f"[{each.type}]" for each in result.content]
    text = "\n".join(blocks) or str(result.structured_content or "[No output]")
    if result.is_error:
        raise CallFailed(text)
    return text


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if re.search(r"\b401 Unauthorized", f"{error} {error.__cause__}"):
        return "it wants a sign-in. Give it a token in its headers"
    return shorten(str(error) or type(error).__name__, 300).rstrip(".")
