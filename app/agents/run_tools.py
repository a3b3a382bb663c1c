"""The MCP server that each run gets: `python -P -m app.agents.run_tools FOLDER [GITHUB_SOCKET]`.

It leaves files in the folder, which Dawnrun reads when the turn is over, and passes reads of GitHub on.
"""

import json
import os
import socket
import sys
from pathlib import Path
from typing import Literal

from app.core.github.labels import among
from app.core.limits import KIB, NOTES_BYTES
from app.core.mcp_servers import StdioServer
from app.core.permissions.actions import RUN_TOOLS_SERVER
from app.core.problems import Invalid
from app.core.runs.findings import TOO_MANY, Report, Reported, Resolution

NOTES_FILE = "notes.md"
QUIET_FILE = "nothing-to-report"
FINDINGS_FILE = "findings.jsonl"
KNOWN_FINDINGS_FILE = "known-findings.jsonl"
ALLOWED_LABELS_FILE = "allowed-labels.json"
CHOSEN_LABELS_FILE = "chosen-labels.txt"
CANNOT_FIX_FILE = "cannot-fix.txt"
OBJECTIONS_FILE = "objections.jsonl"
REVIEWING = "DAWNRUN_REVIEWING"
LISTED_FINDINGS = 200


def run_tools_server(folder: Path, *, github: Path | None = None, reviewing: bool = False) -> StdioServer:
    paths = map(str, filter(None, (folder, github)))
    return StdioServer(
        RUN_TOOLS_SERVER,
        sys.executable,
        ("-P", "-m", "app.agents.run_tools", *paths),
        {REVIEWING: "1"} if reviewing else {},
    )


def serve(folder: Path, github: Path | None = None) -> None:
    from mcp.server import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError

    server = MCPServer(RUN_TOOLS_SERVER, log_level="ERROR")

    async def object_to_line(path: str, line: int, why: str) -> str:
        """Object to the change. `path` and `line` are of its new version, and `why` is the fault."""
        _append(folder / OBJECTIONS_FILE, {"path": path, "line": line, "why": why})
        return "Noted."

    if os.environ.get(REVIEWING):
        server.tool(structured_output=False)(object_to_line)
        server.run()
        return

    @server.tool(structured_output=False)
    async def cannot_fix(reason: str) -> str:
        """Say why you cannot mend what still fails. Use it rather than weaken a test or hide an error."""
        (folder / CANNOT_FIX_FILE).write_text(reason, encoding="utf-8", errors="replace")
        return "Noted. The user is told, and you will not be asked again. End with your answer."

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

    @server.tool(structured_output=False)
    async def report_finding(
        key: str,
        severity: Literal["low", "medium", "high", "critical"],
        title: str,
        body: str = "",
        path: str = "",
        line: int = 0,
        url: str = "",
    ) -> str:
        """Report one problem that the user should act on. They are told of each key only once.

        `key` names the problem, and must be the same in every run, so put no line number, date or count in
        it: `GHSA-1234:lodash`, `src/pay.py:refund:negative-amount`. `title` is one line. `body` is Markdown,
        with the evidence and the fix.
        """
        about = {"key": key, "severity": severity, "title": title, "body": body}
        try:
            return _report(folder, Report.read(about | {"path": path, "line": line or None, "url": url}))
        except Invalid as mistake:
            raise ToolError(str(mistake)) from None

    @server.tool(structured_output=False)
    async def resolve_finding(key: str, reason: str = "") -> str:
        """Declare that an open finding is gone, and how you know. Not having looked is no reason."""
        try:
            return _resolve(folder, Resolution.read({"key": key, "reason": reason}))
        except Invalid as mistake:
            raise ToolError(str(mistake)) from None

    @server.tool(structured_output=False)
    async def list_findings(containing: str = "") -> str:
        """List the open and dismissed findings of earlier runs, or those that contain some text."""
        lines = [each for each in _lines(folder / KNOWN_FINDINGS_FILE) if containing.lower() in each.lower()]
        more = ["There are more. Narrow the list with `containing`."] * (len(lines) > LISTED_FINDINGS)
        return "\n".join([*lines[:LISTED_FINDINGS], *more]) or "There are none."

    def read_github(path: str) -> str:
        """Read this repository on GitHub, as JSON. `path` is a REST path below it, with its query.

        issues?state=open&since=2026-01-01T00:00:00Z, issues/7, issues/7/comments, issues/7/timeline, labels,
        search/issues?q=WORDS, pulls?state=open, pulls/7, pulls/7/reviews, pulls/7/comments, pulls/7/commits,
        pulls/7/files, commits/SHA/check-runs, actions/runs, actions/runs/ID/jobs, releases, milestones.
        Lists take per_page and page. A search finds issues, or with is:pr, pull requests.
        """
        answer = _ask(str(github), path)
        if "error" in answer:
            raise ToolError(answer["error"])
        return answer["text"]

    async def choose_labels(labels: list[str]) -> str:
        """Choose the labels to add to the event's issue or pull request. A later call replaces this one."""
        allowed = json.loads((folder / ALLOWED_LABELS_FILE).read_bytes())
        chosen, refused = among(allowed, labels)
        if refused:
            raise ToolError(f"Not allowed: {', '.join(refused)}. Choose again, from: {', '.join(allowed)}.")
        (folder / CHOSEN_LABELS_FILE).write_text("\n".join(chosen), encoding="utf-8")
        return "Noted. Dawnrun adds them when the run has succeeded."

    if github:
        server.tool(structured_output=False)(read_github)
    if (folder / ALLOWED_LABELS_FILE).exists():
        server.tool(structured_output=False)(choose_labels)
    folder.mkdir(parents=True, exist_ok=True)
    server.run()


def _report(folder: Path, report: Report) -> str:
    if not Reported.read(_lines(folder / FINDINGS_FILE)).has_room_for(report.key):
        raise Invalid(f"{TOO_MANY} This one was not kept. Say in your answer that there are more.")
    _append(folder / FINDINGS_FILE, report.model_dump())
    return "Reported."


def _resolve(folder: Path, resolution: Resolution) -> str:
    known = {json.loads(line)["key"] for line in _lines(folder / KNOWN_FINDINGS_FILE)}
    if resolution.key not in known | Reported.read(_lines(folder / FINDINGS_FILE)).reports.keys():
        raise Invalid(f"No open finding has the key {resolution.key!r}. `list_findings` has the keys.")
    _append(folder / FINDINGS_FILE, resolution.model_dump() | {"resolved": True})
    return "It is resolved once this run has ended well."


def _lines(file: Path) -> list[str]:
    text = file.read_text(encoding="utf-8", errors="replace") if file.exists() else ""
    return list(filter(None, text.split("\n")))


def _append(path: Path, line: dict[str, object]) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.write(json.dumps(line) + "\n")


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
