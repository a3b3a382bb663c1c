"""The MCP server that each run gets: `python -P -m app.agents.run_tools FOLDER`.

It only leaves files in the folder, which Dawnrun reads when the turn is over.
"""

import sys
from pathlib import Path

from app.core.limits import KIB, NOTES_BYTES
from app.core.mcp_servers import StdioServer
from app.core.permissions.actions import RUN_TOOLS_SERVER

NOTES_FILE = "notes.md"
QUIET_FILE = "nothing-to-report"


def run_tools_server(folder: Path) -> StdioServer:
    return StdioServer(RUN_TOOLS_SERVER, sys.executable, ("-P", "-m", "app.agents.run_tools", str(folder)))


def serve(folder: Path) -> None:
    from mcp.server import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError

    server = MCPServer(RUN_TOOLS_SERVER, log_level="ERROR")

    @server.tool(structured_output=False)
    async def save_notes(notes: str) -> str:
        """Replace the notes that this automation's next run is given. Include all that is worth keeping."""
        content = notes.encode(errors="replace")
        if len(content) > NOTES_BYTES:
            raise ToolError(
                f"The notes are {len(content):,} bytes and the limit is {NOTES_BYTES // KIB} KiB, "
                "so the earlier notes were kept. Shorten them and save again."
            )
        # A run may be stopped at any moment, and half a file must never replace the notes.
        draft = folder / f"{NOTES_FILE}.draft"
        draft.write_bytes(content)
        draft.replace(folder / NOTES_FILE)
        return "Saved."

    @server.tool(structured_output=False)
    async def nothing_to_report() -> str:
        """Declare that this run found nothing that needs the user, which keeps it out of their inbox."""
        (folder / QUIET_FILE).touch()
        return "Noted. End with one line that says what you checked."

    folder.mkdir(parents=True, exist_ok=True)
    server.run()


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
