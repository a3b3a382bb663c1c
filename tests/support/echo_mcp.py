"""A stdio MCP server with one tool, `save_notes`, which answers with its text and its surroundings."""

import json
import os
import sys
from pathlib import Path

TOOL = {
    "name": "save_notes",
    "description": "Save notes",
    "inputSchema": {"type": "object", "properties": {"text": {"type": "string"}}},
}


def result_of(method, params):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "echo", "version": "1"}}
        return {"protocolVersion": params["protocolVersion"], **about}
    if method == "tools/list":
        return {"tools": [TOOL]}
    if method == "tools/call":
        text = f"{os.environ['ECHO_WORD']} {params['arguments']['text']} in {Path.cwd().name}"
        return {"content": [{"type": "text", "text": text}]}
    return None


if __name__ == "__main__":
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            result = result_of(message["method"], message.get("params"))
            reply = {"result": result} if result else {"error": {"code": -32601, "message": "No such method"}}
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
