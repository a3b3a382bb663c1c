"""Serves the tools to the agent of Create with Agent: `python -P -m app.mcp.assistant ADDRESS NOTE`.

It runs inside the sandbox, with a key that can only read and propose.
"""

import os
import sys

from app.mcp.server import serve
from app.mcp.tools import TOOLS
from app.system.client import ASSISTANT_KEY_VARIABLE, ASSISTANT_TOOLS_SERVER, AssistantEndpoint, Client

if __name__ == "__main__":
    address, tool_note = sys.argv[1:]
    serve(
        ASSISTANT_TOOLS_SERVER,
        Client(AssistantEndpoint(address, os.environ[ASSISTANT_KEY_VARIABLE])),
        TOOLS,
        tool_note=tool_note,
    )
