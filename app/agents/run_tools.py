"""The MCP server that each run gets: `python -P -m app.agents.run_tools FOLDER [GITHUB_SOCKET]`.

It leaves files in the folder, which Dawnrun reads when the turn is over, and passes reads of GitHub on.
"""

import json
import socket
import sys
from pathlib import Path

from app.core.limits import KIB, NOTES_BYTES
from app.core.mcp_servers import StdioServer
from app.core.permissions.actions import RUN_TOOLS_SERVER

NOTES_FILE = "notes.md"
QUIET_FILE = "nothing-to-report"


def run_tools_server(folder: Path, *, github: Path | None = None) -> StdioServer:
    paths = map(str, filter(None, (folder, github)))
    return StdioServer(RUN_TOOLS_SERVER, sys.executable, ("-P", "-m", "app.agents.run_tools", *paths))


def serve(folder: Path, github: Path | None = None) -> None:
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

    def read_github(path: str) -> str:
        """Read this repository on GitHub, as JSON. `path` is a REST path below it, with its query.

        issues?state=open&since=2026-01-01T00:00:00Z, issues/7, issues/7/comments, issues/7/timeline, labels,
        search/issues?q=WORDS, pulls?state=open, pulls/7, pulls/7/reviews, pulls/7/comments, pulls/7/commits,
        pulls/7/files, commits/SHA/check-runs, actions/runs, actions/runs/ID/jobs, releases, milestones.
        Lists take per_page and page.
        """
        answer = _ask(str(github), path)
        if "error" in answer:
            raise ToolError(answer["error"])
        return answer["text"]

    if github:
        server.tool(structured_output=False)(read_github)
    folder.mkdir(parents=True, exist_ok=True)
    server.run()


def _ask(address: str, request: str) -> dict[str, str]:
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(address)
            connection.sendall(json.dumps(request).encode() + b"\n")
            with connection.makefile("rb") as reply:
                return dict(json.loads(reply.readline()))
    except (OSError, ValueError):
        return {"error": "Dawnrun gave no answer. Try once more, with a shorter path."}


if __name__ == "__main__":
    serve(*map(Path, sys.argv[1:]))
