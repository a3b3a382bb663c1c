"""`dawnrun runs`, `status`, `inbox` and `findings`."""

from itertools import groupby
from typing import Annotated, Literal

import typer

from app.cli.lookup import WhichName, automation_ids
from app.cli.runs.session import outcome_of
from app.cli.terminal import AsJson, answer, local_time, table
from app.core.runs.statuses import Status
from app.core.text.formatting import shorten
from app.system.client import Json, connect

# Each section's heading, which says what to do about its rows.
SECTIONS = {
    "approvals": "Waiting for approval (dawnrun approve N, dawnrun deny N)",
    "changes": "Changes to review (dawnrun diff RUN, dawnrun change merge RUN)",
    "failures": "Failures and warnings (dawnrun logs RUN)",
    "findings": "Findings (dawnrun findings)",
    "answers": "Answers (dawnrun logs RUN)",
}
NIGHTS = {"completed": "+", "warned": "!", "tests_failed": "x", "failed": "X", "running": ">", "skipped": "-"}


def list_runs(
    name: Annotated[str | None, WhichName] = None,
    status: Annotated[Status | None, typer.Option(help="Only runs with this status.")] = None,
    search: Annotated[str | None, typer.Option(help="Only runs that have these words.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="How many to list.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List runs, the newest first."""
    client = connect()
    filters = {"status": status and status.value, "q": search, "limit": limit}
    pages = [client.get("/runs", automation_id=each, **filters) for each in automation_ids(client, name)]
    runs = sorted((run for page in pages for run in page["items"]), key=lambda run: -run["id"])[:limit]
    titles = client.titles()
    rows = [
        (
            str(run["id"]),
            titles.get(run["automation_id"], ""),
            local_time(run["started_at"] or run["created_at"]),
            outcome_of(run) + (", checked" if run["checked"] else ""),
            shorten(run["message"] or run["evidence"] or run["output"] or "", 90),
        )
        for run in runs
    ]
    words = (
        table([("RUN", "AUTOMATION", "WHEN", "OUTCOME", "RESULT"), *rows])
        if rows
        else "There is no such run."
    )
    answer(runs, words, as_json=as_json)


def status(as_json: AsJson = False) -> None:
    """Show how each repository stands: its tests, what waits for you, and its last 14 nights."""
    found = list(connect().each("/repositories"))
    headings = ("REPOSITORY", "TESTS", "WHEN", "KNOWN", "FLAKY", "UPDATES", "HELD", "CHANGES", "FINDINGS")
    legend = "  ".join(f"{sign} {outcome.replace('_', ' ')}" for outcome, sign in NIGHTS.items())
    words = f"{table([(*headings, 'NIGHTS'), *map(_status_row, found)])}\n\nNights: {legend}"
    answer(found, words if found else "There is no repository. Add one in the dashboard.", as_json=as_json)


def inbox(as_json: AsJson = False) -> None:
    """Show what needs you. That is approvals, changes to review, failures, findings and answers."""
    client = connect()
    overview = client.get("/inbox", limit=10_000)
    lines = [each["text"] for each in overview["summary"]]
    lines += [each["message"] for each in overview["notices"]]
    parts = ["\n".join(lines)] if lines else []
    for section, rows in groupby(overview["items"], key=lambda row: row["section"]):
        parts.append(f"{SECTIONS.get(section, section)}\n{table([*map(_inbox_row, rows)])}")
    empty = [] if overview["items"] else ["Nothing needs you."]
    answer(overview, "\n\n".join([*parts, *empty]), as_json=as_json)


def findings(
    name: Annotated[str | None, WhichName] = None,
    state: Annotated[
        Literal["open", "snoozed", "dismissed", "resolved"], typer.Option(help="Those in this state.")
    ] = "open",
    severity: Annotated[
        Literal["low", "medium", "high", "critical"] | None, typer.Option(help="Only these.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List what runs have found, each finding once."""
    client = connect()
    found = [
        finding
        for each in automation_ids(client, name)
        for finding in client.each("/findings", automation_id=each, state=state, severity=severity)
    ]
    titles = client.titles()
    rows = [
        (
            each["severity"],
            titles.get(each["automation_id"], ""),
            str(each["last_run_id"]),
            shorten(each["title"], 80),
            ":".join(str(part) for part in (each["path"], each["line"]) if part) or each["url"] or "",
        )
        for each in found
    ]
    headings = ("SEVERITY", "AUTOMATION", "RUN", "FINDING", "WHERE")
    answer(found, table([headings, *rows]) if rows else f"There is no {state} finding.", as_json=as_json)


def _status_row(row: Json) -> tuple[str, ...]:
    tests = row["tests"] or {"summary": "Not run", "at": None}
    updates, changes = (
        " ".join(f"run {each['run_id']}" for each in row[kind]) for kind in ("updates", "changes")
    )
    cells = (
        row["known_failures"],
        row["flakes"],
        updates,
        row["updates_held_back"],
        changes,
        row["findings"],
    )
    strip = "".join(NIGHTS.get(night["outcome"], ".") for night in row["nights"])
    return (
        row["name"],
        tests["summary"],
        local_time(tests["at"]),
        *(str(each or "-") for each in cells),
        strip,
    )


def _inbox_row(row: Json) -> tuple[str, ...]:
    number = f"approval {row['approval_id']}" if row["approval_id"] else f"run {row['run_id']}"
    # What is to be approved is never cut.
    text = row["text"] if row["approval_id"] else shorten(row["text"], 80)
    more = f" (and {row['count'] - 1:,} more)" if row["count"] > 1 else ""
    severity = f"{row['severity']}: " if row["severity"] else ""
    return "", number, row["automation_name"] or "Chat", f"{row['evidence'] or ''} {severity}{text}{more}"
