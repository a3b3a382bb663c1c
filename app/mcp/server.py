"""Serves the MCP tools over standard input and output."""

import json
from collections.abc import Mapping
from functools import partial
from importlib.metadata import version
from typing import Any

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from pydantic import ValidationError

from app.core.fields import first_error
from app.core.problems import NotFound, Problem
from app.mcp.tools import Tool
from app.system.client import Client, Json


def serve(name: str, client: Client, tools: Mapping[str, type[Tool]], *, tool_note: str = "") -> None:
    """Serves until the input ends.

    `tool_note` tells the model its context. It goes in the descriptions of the tools that change things,
    because not every agent passes a server's instructions on.
    """

    async def list_tools(_context: Any, _params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_describe_tool(*each, tool_note) for each in tools.items()])

    async def call_tool(_context: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            result = await anyio.to_thread.run_sync(
                partial(_call_tool, client, tools, call.name, call.arguments or {})
            )
        except Problem as problem:
            return types.CallToolResult(content=[types.TextContent(text=str(problem))], is_error=True)
        text = json.dumps(result, ensure_ascii=False)
        return types.CallToolResult(content=[types.TextContent(text=text)], structured_content=result)

    async def run() -> None:
        server = Server(name, version=version("dawnrun"), on_list_tools=list_tools, on_call_tool=call_tool)
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    anyio.run(run)


def _describe_tool(name: str, tool: type[Tool], tool_note: str) -> types.Tool:
    schema = tool.model_json_schema()
    description = " ".join(
        [*schema.pop("description").split(), *([] if tool.read_only else tool_note.split())]
    )
    annotations = types.ToolAnnotations(
        read_only_hint=tool.read_only,
        destructive_hint=not tool.read_only,
        open_world_hint=tool.open_world,
    )
    return types.Tool(name=name, description=description, input_schema=schema, annotations=annotations)


def _call_tool(client: Client, tools: Mapping[str, type[Tool]], name: str, arguments: Json) -> Json:
    if name not in tools:
        raise NotFound(f"There is no tool named {name!r}. The tools are {', '.join(tools)}.")
    try:
        tool = tools[name].model_validate(arguments)
    except ValidationError as error:
        mistake = first_error(error)
        raise Problem(f"{mistake.field}: {mistake}" if mistake.field else str(mistake)) from None
    return tool.call(client)
