"""The tool with which an agent chooses labels. It is offered where Dawnrun has listed the allowed ones."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from app.core.github.labels import among

if TYPE_CHECKING:
    from mcp.server import MCPServer

ALLOWED_FILE = "allowed-labels.json"
CHOSEN_FILE = "chosen-labels.txt"


def add_if_allowed(server: "MCPServer", folder: Path) -> None:
    from mcp.server.mcpserver.exceptions import ToolError

    if not (folder / ALLOWED_FILE).exists():
        return
    allowed = json.loads((folder / ALLOWED_FILE).read_bytes())

    @server.tool(structured_output=False)
    async def choose_labels(labels: list[str]) -> str:
        """Choose the labels to add to the event's issue or pull request. A later call replaces this one."""
        chosen, refused = among(allowed, labels)
        if refused:
            raise ToolError(f"Not allowed: {', '.join(refused)}. Choose again, from: {', '.join(allowed)}.")
        (folder / CHOSEN_FILE).write_text("\n".join(chosen), encoding="utf-8")
        return "Noted. Dawnrun adds them when the run has succeeded."
