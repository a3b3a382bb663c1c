"""The MCP server that each run gets: `python -P -m app.agents.run_tools FOLDER [GITHUB_SOCKET]`.

It leaves files in the folder, which Dawnrun reads when the turn is over, and passes reads of GitHub on.
"""

import json
import os
import socket
import sys
from collections.abc import Callable, Sequence
from inspect import getdoc, signature
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, validate_call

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
PROTOCOL_VERSION = "2025-06-18"


def run_tools_server(folder: Path, *, github: Path | None = None, reviewing: bool = False) -> StdioServer:
    paths = map(str, filter(None, (folder, github)))
    arguments = ("-P", "-m", "app.agents.run_tools", *paths)
    return StdioServer(RUN_TOOLS_SERVER, sys.executable, arguments, {REVIEWING: "1"} if reviewing else {})


class Tools:
    """The model reads each method's docstring as its description, and is told of any `Invalid`."""

    def __init__(self, folder: Path, github: Path | None = None) -> None:
        self._folder, self._github = folder, github

    def offered(self) -> list[Callable[..., str]]:
        if os.environ.get(REVIEWING):
            return [self.object_to_line]
        findings = (self.report_finding, self.resolve_finding, self.list_findings)
        return [
            *(self.cannot_fix, self.save_notes, self.nothing_to_report, *findings),
            *([self.read_github] if self._github else []),
            *([self.choose_labels] if (self._folder / ALLOWED_LABELS_FILE).exists() else []),
        ]

    def object_to_line(self, path: str, line: int, why: str) -> str:
        """Object to the change. `path` and `line` are of its new version, and `why` is the fault."""
        self._append(OBJECTIONS_FILE, {"path": path, "line": line, "why": why})
        return "Noted."

    def cannot_fix(self, reason: str) -> str:
        """Say why you cannot mend what still fails. Use it rather than weaken a test or hide an error."""
        (self._folder / CANNOT_FIX_FILE).write_text(reason, encoding="utf-8", errors="replace")
        return "Noted. The user is told, and you will not be asked again. End with your answer."

    def save_notes(self, notes: str) -> str:
        """Replace the notes that this automation's next run is given. Include all that is worth keeping."""
        content = notes.encode(errors="replace")
        if len(content) > NOTES_BYTES:
            raise Invalid(
                f"The notes are {len(content):,} bytes and the limit is {NOTES_BYTES // KIB} KiB, "
                "so the earlier notes were kept. Shorten them and save again."
            )
        # A run may be stopped at any moment, and half a file must never replace the notes.
        draft = self._folder / f"{NOTES_FILE}.draft"
        draft.write_bytes(content)
        draft.replace(self._folder / NOTES_FILE)
        return "Saved."

    def nothing_to_report(self) -> str:
        """Declare that this run found nothing that needs the user, which keeps it out of their inbox."""
        (self._folder / QUIET_FILE).touch()
        return "Noted. End with one line that says what you checked."

    def report_finding(
        self,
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
        report = Report.read(about | {"path": path, "line": line or None, "url": url})
        if not Reported.read(self._lines(FINDINGS_FILE)).has_room_for(report.key):
            raise Invalid(f"{TOO_MANY} This one was not kept. Say in your answer that there are more.")
        self._append(FINDINGS_FILE, report.model_dump())
        return "Reported."

    def resolve_finding(self, key: str, reason: str = "") -> str:
        """Declare that an open finding is gone, and how you know. Not having looked is no reason."""
        resolution = Resolution.read({"key": key, "reason": reason})
        known = {json.loads(line)["key"] for line in self._lines(KNOWN_FINDINGS_FILE)}
        if resolution.key not in known | Reported.read(self._lines(FINDINGS_FILE)).reports.keys():
            raise Invalid(f"No open finding has the key {resolution.key!r}. `list_findings` has the keys.")
        self._append(FINDINGS_FILE, resolution.model_dump() | {"resolved": True})
        return "It is resolved once this run has ended well."

    def list_findings(self, containing: str = "") -> str:
        """List the open and dismissed findings of earlier runs, or those that contain some text."""
        lines = [each for each in self._lines(KNOWN_FINDINGS_FILE) if containing.lower() in each.lower()]
        more = ["There are more. Narrow the list with `containing`."] * (len(lines) > LISTED_FINDINGS)
        return "\n".join([*lines[:LISTED_FINDINGS], *more]) or "There are none."

    def read_github(self, path: str) -> str:
        """Read this repository on GitHub, as JSON. `path` is a REST path below it, with its query.

        issues?state=open&since=2026-01-01T00:00:00Z, issues/7, issues/7/comments, issues/7/timeline, labels,
        search/issues?q=WORDS, pulls?state=open, pulls/7, pulls/7/reviews, pulls/7/comments, pulls/7/commits,
        pulls/7/files, commits/SHA/check-runs, actions/runs, actions/runs/ID/jobs, releases, milestones.
        Lists take per_page and page. A search finds issues, or with is:pr, pull requests.
        """
        try:
            with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as reply:
                connection.connect(str(self._github))
                connection.sendall(json.dumps(path).encode() + b"\n")
                answer: dict[str, str] = json.loads(reply.readline())
        except (OSError, ValueError):
            raise Invalid("Dawnrun gave no answer. Try once more, with a shorter path.") from None
        if "error" in answer:
            raise Invalid(answer["error"])
        return answer["text"]

    def choose_labels(self, labels: list[str]) -> str:
        """Choose the labels to add to the event's issue or pull request. A later call replaces this one."""
        allowed = json.loads((self._folder / ALLOWED_LABELS_FILE).read_bytes())
        chosen, refused = among(allowed, labels)
        if refused:
            raise Invalid(f"Not allowed: {', '.join(refused)}. Choose again, from: {', '.join(allowed)}.")
        (self._folder / CHOSEN_LABELS_FILE).write_text("\n".join(chosen), encoding="utf-8")
        return "Noted. Dawnrun adds them when the run has succeeded."

    def _lines(self, name: str) -> list[str]:
        file = self._folder / name
        text = file.read_text(encoding="utf-8", errors="replace") if file.exists() else ""
        return list(filter(None, text.split("\n")))

    def _append(self, name: str, line: dict[str, object]) -> None:
        with (self._folder / name).open("a", encoding="utf-8") as file:
            file.write(json.dumps(line) + "\n")


def serve(tools: Sequence[Callable[..., str]]) -> None:
    """Speaks MCP on standard input and output. Its library would add over a second to every agent's start."""
    for line in filter(bytes.strip, sys.stdin.buffer):
        reply: dict[str, object]
        match request := json.loads(line):
            case {"id": _, "method": "initialize", "params": {"protocolVersion": asked}}:
                about = {
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": RUN_TOOLS_SERVER, "version": "1"},
                }
                reply = {"result": {"protocolVersion": min(asked, PROTOCOL_VERSION), **about}}
            case {"id": _, "method": "ping"}:
                reply = {"result": {}}
            case {"id": _, "method": "tools/list"}:
                reply = {"result": {"tools": list(map(_listed, tools))}}
            case {"id": _, "method": "tools/call", "params": params}:
                text, is_error = _call(tools, params["name"], params.get("arguments") or {})
                reply = {"result": {"content": [{"type": "text", "text": text}], "isError": is_error}}
            case {"id": _, "method": _}:
                reply = {"error": {"code": -32601, "message": "Method not found"}}
            case _:
                continue
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


def _listed(tool: Callable[..., str]) -> dict[str, object]:
    # Given a function, pydantic describes its parameters.
    schema = TypeAdapter(tool).json_schema()  # type: ignore[arg-type]
    return {"name": tool.__name__, "description": getdoc(tool), "inputSchema": schema}


def _call(tools: Sequence[Callable[..., str]], name: str, arguments: dict[str, object]) -> tuple[str, bool]:
    """Returns what to tell the model, and whether that is an error."""
    if not (tool := next((each for each in tools if each.__name__ == name), None)):
        return f"There is no tool named {name}.", True
    # Models add arguments of their own, such as a description.
    known = {key: value for key, value in arguments.items() if key in signature(tool).parameters}
    try:
        return validate_call(tool)(**known), False
    except (Invalid, OSError, ValueError) as mistake:
        return str(mistake), True


if __name__ == "__main__":
    serve(Tools(*map(Path, sys.argv[1:])).offered())
