"""A session in a terminal: what the agent says on standard output, and all else on standard error."""

import json
import time
from collections.abc import Callable
from typing import Self

import typer

from app.cli.terminal import Exit, remark, say, warn
from app.core.runs.statuses import ACTIVE, found_passing
from app.system.client import Client, Json

POLL_SECONDS = 0.25


def is_busy(run: Json) -> bool:
    return run["status"] in ACTIVE or run["follow_up"] is not None


def outcome_of(run: Json) -> str:
    if run["reason"] == "check_failed" and run["checked"]:
        return "failed, then mended"
    if found_passing(run["reason"], run["check_before"]):
        return "passing"
    if run["status"] != "completed":
        return str(run["status"])
    if run["warnings"]:
        return "completed with warnings"
    return "found the check failing" if run["check_result"] == "failed" else "completed"


def read_session(
    client: Client, run_id: int, show: Callable[[Json], None], *, follow: bool, position: int = 0
) -> Json:
    """Shows each event after `position`, and returns the run as it then stands."""
    mentioned, run = set[int](), Json()
    try:
        while True:
            # Read before the events, so that none can come after the last look.
            run = client.get(f"/runs/{run_id}")
            for event in client.each(f"/runs/{run_id}/events", cursor=position):
                show(event)
                position = event["position"]
            if is_busy(run):
                _mention_approvals(client, run_id, mentioned)
            if not (follow and is_busy(run)):
                return run
            time.sleep(POLL_SECONDS)
    except KeyboardInterrupt:
        how = "on GitHub" if run.get("is_on_github") else f"with `dawnrun stop {run_id}`"
        remark(f"\nRun {run_id} goes on. End it {how}.")
        raise typer.Exit(Exit.INTERRUPTED) from None


def report(run: Json) -> None:
    reason = f" ({run['reason']})" if run["reason"] else ""
    evidence = run["evidence"] if run["status"] != "skipped" else None
    remark(" ".join(filter(None, (f"Run {run['id']}: {outcome_of(run)}{reason}.", evidence, run["message"]))))
    for warning in run["warnings"]:
        warn(warning["message"])


def print_json(value: Json) -> None:
    say(json.dumps(value))


class Printer:
    def __init__(self) -> None:
        # The message whose line is not yet ended.
        self._unended: int | None = None
        self._last_remark = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._end_line()

    def show(self, event: Json) -> None:
        text = event["text"]
        if event["kind"] in ("message", "output"):
            # A script's output is one stream, however many blocks it takes.
            if event["kind"] == "message" and event["block"] != self._unended:
                self._end_line()
            say(text, end="")
            self._unended = None if text.endswith("\n") else event["block"]
        elif (words := _in_words(event)) and words != self._last_remark:
            self._end_line()
            remark(words)
            self._last_remark = words

    def _end_line(self) -> None:
        if self._unended is not None:
            say("")
        self._unended = None


def _in_words(event: Json) -> str | None:
    data = event["data"]
    match event["kind"]:
        case "tool" if data["subject"]:
            return f"> {data['subject']}{' (failed)' if data['status'] == 'failed' else ''}"
        case "decision":
            return f"{data['verdict'].capitalize()} `{data['subject']}`. {data['why']}"
        case "step":
            return f"The {data['step']} command: {data['command']}"
        case "exit":
            return f"The {data['step']} command exited with {data['exit_code']}."
        case "notice" | "failure" | "cut" | "stderr":
            return str(event["text"]).rstrip()
    return None


def _mention_approvals(client: Client, run_id: int, mentioned: set[int]) -> None:
    for approval in client.each("/approvals"):
        if approval["run_id"] == run_id and approval["id"] not in mentioned:
            mentioned.add(approval["id"])
            address, _ = client.endpoint.address_and_key()
            ways = f"`dawnrun approve {approval['id']}` or `deny`, or at {address}/runs/{run_id}"
            remark(f"Waiting for approval of `{approval['subject']}`. Answer with {ways}")
