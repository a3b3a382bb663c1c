"""Marks runs and findings read, snoozes, dismisses, resolves and reopens findings, and undoes any of that."""

import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime, time, timedelta
from enum import StrEnum

from sqlalchemy import ColumnElement, false
from sqlmodel import Session, col, delete, or_, update

from app.context import Context
from app.core.problems import Invalid, NotFound
from app.core.runs.findings import FindingState
from app.core.runs.statuses import Concern
from app.core.text.formatting import counted
from app.inbox import unread
from app.inbox.unread import Section
from app.store import findings, runs
from app.store.signals import RUNS, announce
from app.store.tables import Finding, Run, Undo
from app.store.tables.columns import MAX_ID
from app.store.tables.findings import FindingEdit, Standing

ITEMS_AT_ONCE = 500
REASON_CHARACTERS = 500
SNOOZE_DAYS = 7
LONGEST_SNOOZE = timedelta(days=3650)
UNDOS_KEPT = 20

_ONE = re.compile(r"(run|finding):([0-9]{1,100})")
_ROW = re.compile(r"(changes|failures|findings|answers):([0-9]{1,10}):([0-9]{1,10})")


class Action(StrEnum):
    READ = "read"
    SNOOZE = "snooze"
    DISMISS = "dismiss"
    RESOLVE = "resolve"
    REOPEN = "reopen"


@dataclass(frozen=True)
class Done:
    runs: int
    findings: int
    # None if nothing was changed.
    undo_id: int | None

    def in_words(self) -> str:
        parts = [counted(self.runs, "run")] * bool(self.runs)
        return " and ".join(parts + [counted(self.findings, "finding")] * bool(self.findings))


def act(
    ctx: Context,
    action: Action,
    items: Sequence[str],
    *,
    reason: str = "",
    until: datetime | None = None,
    days: int = SNOOZE_DAYS,
) -> Done:
    """Does the action to each item, which is `run:ID`, `finding:ID`, or the `item` of a row."""
    now = ctx.clock.now()
    if action is Action.SNOOZE:
        # At midnight, so that the finding is there when the user starts that day.
        zone = ctx.clock.zone()
        until = until or datetime.combine(now.astimezone(zone) + timedelta(days=days), time.min, zone)
        if not now < until <= now + LONGEST_SNOOZE:
            raise Invalid("Choose a time to come, within ten years.", field="until")
    if len(reason) > REASON_CHARACTERS:
        raise Invalid(f"A reason can have {REASON_CHARACTERS} characters. Shorten it.", field="reason")
    if action is not Action.READ and items and not any(item.startswith("finding") for item in items):
        raise Invalid(f"Choose a finding to {action}. A run can only be marked read.", field="items")
    with ctx.db.write() as tx:
        chosen_runs, chosen_findings = _choose(tx, items, now=now)
        read = runs.mark_read(tx, chosen_runs) if action is Action.READ else {}
        change = _changes(now, reason.strip() or None, until)[action]
        return _finish(tx, read, _edit(tx, chosen_findings, change), now=now)


def read_all(ctx: Context) -> Done:
    now = ctx.clock.now()
    with ctx.db.write() as tx:
        edits = _edit(tx, findings.is_unread(now), _changes(now)[Action.READ])
        return _finish(tx, runs.mark_read(tx, unread.HAS_A_ROW), edits, now=now)


def set_read(ctx: Context, run_id: int, *, read: bool) -> None:
    """Marks one run read or unread. One that waits for an approval stays unread until it is answered."""
    with ctx.db.write() as tx:
        run = runs.get(tx, run_id)
        if not run.is_active and run.automation_id:
            run.unread_since = None if read else ctx.clock.now()
            if not read and run.unread_for is Concern.FINDINGS:
                # Its findings may have left the Inbox, so it needs a row of its own.
                run.unread_for = None


def undo(ctx: Context, undo_id: int) -> None:
    """Puts back what an action changed, except where a run or another action has changed it since."""
    with ctx.db.write() as tx:
        if not (undone := tx.get(Undo, undo_id) if undo_id <= MAX_ID else None):
            raise NotFound(f"This was undone already, or is not among the last {UNDOS_KEPT} actions.")
        # A range and a statement for each run, since there may be more ids than one statement can name.
        edits = {edit.finding_id: edit for edit in undone.findings}
        for finding in findings.worst_first(
            tx, col(Finding.id).between(min(edits, default=0), max(edits, default=0))
        ):
            edit = edits.get(finding.id)
            if edit and (_standing(finding), finding.news_run_id) == (edit.after, edit.news_run_id):
                finding.sqlmodel_update(asdict(edit.before))
        if unread_again := [{"id": run_id, "unread_since": at} for run_id, at in undone.runs.items()]:
            tx.exec(
                update(Run).where(~runs.IS_UNREAD),
                params=unread_again,
                execution_options={"synchronize_session": None},
            )
        tx.delete(undone)
        announce(tx, RUNS)


def _changes(
    now: datetime, reason: str | None = None, until: datetime | None = None
) -> dict[Action, Callable[[Standing], Standing]]:
    def read(before: Standing) -> Standing:
        is_snoozed = before.unread_since and before.unread_since > now
        return before if is_snoozed else replace(before, unread_since=None)

    return {
        Action.READ: read,
        Action.SNOOZE: lambda _: Standing(FindingState.OPEN, until, None, None),
        Action.DISMISS: lambda _: Standing(FindingState.DISMISSED, None, now, reason),
        Action.RESOLVE: lambda _: Standing(FindingState.RESOLVED, None, now, reason),
        Action.REOPEN: lambda _: Standing(FindingState.OPEN, now, None, None),
    }


def _choose(
    tx: Session, items: Sequence[str], *, now: datetime
) -> tuple[ColumnElement[bool], ColumnElement[bool]]:
    """Returns the conditions that select the items' runs, and their findings."""
    if not 1 <= len(items) <= ITEMS_AT_ONCE:
        raise Invalid(f"Choose from 1 to {ITEMS_AT_ONCE} items.", field="items")
    of_runs, of_findings = [], []
    for item in items:
        if one := _ONE.fullmatch(item):
            if one[1] == "run":
                of_runs.append(col(Run.id) == runs.get(tx, int(one[2])).id)
            else:
                of_findings.append(col(Finding.id) == findings.get(tx, int(one[2])).id)
        elif row := _ROW.fullmatch(item):
            section, owner, newest = Section(row[1]), min(int(row[2]), MAX_ID), min(int(row[3]), MAX_ID)
            if section is Section.FINDINGS:
                held = (col(Finding.automation_id) == owner) & (col(Finding.news_run_id) <= newest)
                of_findings.append(held & findings.is_unread(now))
            else:
                held = (col(Run.automation_id) == owner) & (col(Run.id) <= newest)
                of_runs.append(held & unread.runs_in(section))
        else:
            raise Invalid(
                f"{item[:80]!r} names nothing. Give run:ID, finding:ID, or the `item` of a row.",
                field="items",
            )
    return or_(false(), *of_runs), or_(false(), *of_findings)


def _edit(
    tx: Session, chosen: ColumnElement[bool], change: Callable[[Standing], Standing]
) -> dict[int, list[FindingEdit]]:
    """Changes the chosen findings, and returns the edits by automation."""
    edits: dict[int, list[FindingEdit]] = {}
    for finding in findings.worst_first(tx, chosen):
        before = _standing(finding)
        if (after := change(before)) != before:
            finding.sqlmodel_update(asdict(after))
            edit = FindingEdit(finding.id, finding.news_run_id, before, after)
            edits.setdefault(finding.automation_id, []).append(edit)
    return edits


def _finish(
    tx: Session, read: dict[int, datetime], edits: dict[int, list[FindingEdit]], *, now: datetime
) -> Done:
    every_edit = [edit for theirs in edits.values() for edit in theirs]
    if not (read or every_edit):
        return Done(0, 0, None)
    finished = findings.read_finished_runs(tx, edits, now=now)
    tx.add(undoing := Undo(runs=read | finished, findings=every_edit))
    tx.flush()
    tx.exec(delete(Undo).where(col(Undo.id) <= undoing.id - UNDOS_KEPT))
    announce(tx, RUNS)
    return Done(len(read), len(every_edit), undoing.id)


def _standing(finding: Finding) -> Standing:
    return Standing(finding.state, finding.unread_since, finding.closed_at, finding.reason)
