"""Tells an agent, besides its prompt, when its run was due, what started it, and what is new."""

from collections.abc import Iterator

from app.core.definition import SCRIPT_AGENT
from app.core.github.labels import how_to_pick
from app.core.permissions.actions import RUN_TOOLS_SERVER, Permission
from app.core.runs.statuses import TurnCause
from app.core.text.formatting import counted
from app.runs.execution.live import LiveTurn
from app.runs.steps import findings, other_changes
from app.store import events
from app.workspaces.history import Commits

OPENING = "From Dawnrun, the scheduler that started this run. Nobody may be there to answer questions."


def in_words(turn: LiveTurn, commits: Commits | None) -> str:
    """Returns the block that is added to a run's first prompt."""
    if (
        turn.row.cause is not TurnCause.FIRST
        or turn.automation is None
        or turn.definition.agent == SCRIPT_AGENT
    ):
        return ""
    event, notes = turn.read(lambda tx: events.event_of(tx, turn.run.id)), turn.automation.notes
    facts = (f"- {line}" for line in (*_facts(turn, commits), *_advice(turn, has_event=event is not None)))
    parts = [
        "\n".join([OPENING, *facts]),
        notes and f"Your notes from earlier runs:\n{notes}",
        findings.in_words(turn),
        other_changes.in_words(turn),
        event and event.as_untrusted_block(),
    ]
    return "\n\n".join(str(part) for part in parts if part)


def _facts(turn: LiveTurn, commits: Commits | None) -> Iterator[str]:
    clock, last = turn.ctx.clock, turn.environment["DAWNRUN_LAST_SUCCESS_AT"]
    yield f"Now: {clock.now().astimezone(clock.zone()).isoformat(timespec='seconds')}"
    yield f"Due: {turn.environment['DAWNRUN_DUE_AT'] if turn.run.due_at else 'not by the clock'}"
    yield f"Last successful run: {last or 'none; this is the first'}"
    if commits and commits.count:
        which = "since then" if last else "that are recent"
        line = f"Commits {which}: {counted(commits.count, 'commit')}, exactly `git log {commits.range}`."
        yield f"{line} {commits.note or ''}".strip()
    elif commits and not turn.definition.only_if_check_fails:
        yield f"Commits{' since then' if last else ''}: none. {commits.note or ''}".strip()


def _advice(turn: LiveTurn, *, has_event: bool) -> Iterator[str]:
    definition, writes = turn.definition, turn.definition.github_writes
    yield f"If nothing needs the user's attention, call `nothing_to_report` ({RUN_TOOLS_SERVER})."
    yield "If your task is to look for problems, call `report_finding` for each one that you leave."
    yield "To remember something for the next run, call `save_notes`. It replaces your notes."
    yield "Make those calls first: your last message is what the user reads."
    if definition.makes_changes:
        yield "If you change files, start that message with a commit subject in this repository's style."
    if definition.permission in (Permission.ASK, Permission.EDIT):
        yield "Prefer the file tools and plain commands. Loops and substitutions need an approval."
    if writes.pull_request:
        yield "Dawnrun opens a draft pull request from your change, described by your answer."
    if has_event and writes.comment:
        yield "Dawnrun posts your answer as a comment on the event's issue or pull request."
    if has_event and writes.labels:
        yield f"The event's issue or pull request can be labelled. {how_to_pick(writes.labels)}"
    if definition.has_lasting_branch:
        yield (
            "Your files hold the work of this automation's earlier runs, so go on from there. "
            "Dawnrun commits your change to its branch; do not switch branches or push."
        )
    if definition.is_sandboxed:
        yield (
            "You are in a sandbox: the user's own files are hidden, and only allowed hosts can be reached. "
            "If that stops you, say what was blocked."
        )
    if definition.reads_github:
        yield "Read this repository's issues, pull requests and CI results with `read_github`, not with `gh`."
