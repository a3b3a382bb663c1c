"""Serves the tools to the agent of Create with Agent: `python -P -m app.mcp.chat ADDRESS NOTE`.

It runs inside the sandbox, with a key that can only read and propose.
"""

import os
import sys

from app.mcp.server import serve
from app.system.chat_endpoint import CHAT_KEY_VARIABLE, CHAT_TOOLS_SERVER, ChatEndpoint
from app.system.client import Client

if __name__ == "__main__":
    address, tool_note = sys.argv[1:]
    serve(
        CHAT_TOOLS_SERVER, Client(ChatEndpoint(address, os.environ[CHAT_KEY_VARIABLE])), tool_note=tool_note
    )
