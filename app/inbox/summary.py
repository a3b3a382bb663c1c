"""The few lines that say what has happened since the user last looked, or since the last brief."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, Literal

from sqlalchemy import ColumnElement, Text, cast
from sqlmodel import Session, col, func, select

from app.context import Context
from app.core.runs.findings import FindingState, Severity
from app.core.runs.statuses import CUT_SHORT, Cause, Reason, Status, found_passing
from app.core.text.formatting import counted, dollars
from app.inbox import unread
from app.store import findings
from app.store.tables import Automation, Bookmark, Finding, Run

# Looks that are closer together than this are one visit, during which the lines keep their start.
BETWEEN_VISITS = timedelta(minutes=30)
FIRST_VISIT_COVERS = timedelta(days=7)
NAMED = 3

_FOUND_PASSING = found_passing(Run.reason, Run.check_before)
OUTCOMES = {
    "completed": (col(Run.status) == Status.COMPLETED) & col(Run.warnings).is_(None),
    "found the check passing": _FOUND_PASSING,
    "had nothing to do": (col(Run.reason) == Reason.NOTHING_NEW) & _FOUND_PASSING.is_not(True),
    "had warnings": (col(Run.status) == Status.COMPLETED) & col(Run.warnings).is_not(None),
    "failed": col(Run.status) == Status.FAILED,
    "stopped": col(Run.status) == Status.CANCELLED,
}
WHY_NOT: dict[Reason | None, str] = {
    Reason.MISSED: "passed while Dawnrun was off, asleep or paused",
    Reason.OVERLAP: "came while the run before was still active",
    Reason.OVER_BUDGET: "met a budget that was used up",
    Reason.AWAITING_REVIEW: "gave way to a change that awaits review",
}
WHY_NO_RUN = {
    Reason.MISSED: "still waited when it was disabled or given another trigger",
    Reason.OVERLAP: "came while too many were waiting",
}


@dataclass(frozen=True)
class Line:
    about: Literal["runs", "changes", "findings", "cost", "did_not_run"]
    text: str


class Moment(StrEnum):
    LAST_LOOK = "last_look"
    # The last look of the visit before the present one.
    LAST_VISIT = "last_visit"
    # The morning brief has covered all that came before.
    LAST_BRIEF = "last_brief"
    # When the brief's time was set. None is owed for an earlier day.
    BRIEF_CHOSEN = "brief_chosen"

    def read(self, tx: Session) -> datetime | None:
        return bookmark.at if (bookmark := tx.get(Bookmark, self.value)) else None

    def write(self, tx: Session, at: datetime) -> None:
        tx.merge(Bookmark(name=self.value, at=at))


def record_look(ctx: Context) -> None:
    now = ctx.clock.now()
    with ctx.db.write() as tx:
        Moment.LAST_VISIT.write(tx, last_looked(tx, now=now))
        Moment.LAST_LOOK.write(tx, now)


def last_looked(tx: Session, *, now: datetime) -> datetime:
    """Returns when the user last saw the Inbox, before the present visit."""
    if (look := Moment.LAST_LOOK.read(tx)) and now - look >= BETWEEN_VISITS:
        return look
    if visit := Moment.LAST_VISIT.read(tx):
        return visit
    first_saved = tx.exec(select(func.min(Automation.created_at))).one() or now
    # The lines cover only what ended after this moment.
    return max(now - FIRST_VISIT_COVERS, first_saved - timedelta(seconds=1))


def lines(tx: Session, since: datetime, *, now: datetime) -> list[Line]:
    # Adding 0 keeps the planner on the index of times. Trials and assistant conversations are left out.
    ended = (
        (col(Run.finished_at) > since)
        & (col(Run.finished_at) <= now)
        & (col(Run.automation_id) + 0).is_not(None)
    )
    is_unpriced = col(Run.usd).is_(None) & col(Run.session_id).is_not(None)
    totals: tuple[Any, ...] = func.sum(Run.usd), *map(func.count().filter, (is_unpriced, *OUTCOMES.values()))
    usd, unpriced, *counts = tx.connection().execute(select(*totals).where(ended)).one()
    found = [
        Line("runs", _runs(counts)),
        Line("changes", _changes(tx)),
        Line("findings", _findings(tx, since, now)),
        Line("cost", _cost(usd, unpriced)),
        *(Line("did_not_run", text) for text in _did_not_run(tx, ended)),
    ]
    return [line for line in found if line.text]


def _runs(counts: Sequence[int]) -> str:
    parts = [f"{count:,} {outcome}" for outcome, count in zip(OUTCOMES, counts, strict=True) if count]
    return f"{counted(sum(counts), 'run')}: {', '.join(parts)}." if parts else "No runs."


def _changes(tx: Session) -> str:
    is_whole = col(Run.reason).is_(None) | col(Run.reason).not_in(CUT_SHORT)
    is_ready = col(Run.checked) & col(Run.warnings).is_(None) & is_whole
    query = select(func.count().filter(is_ready), func.count().filter(~is_ready))
    ready, others = tx.exec(query.where(unread.runs_in(unread.Section.CHANGES))).one()
    fixes = f"{ready:,} checked {'fix is' if ready == 1 else 'fixes are'} ready."
    rest = f"{counted(others, 'other change' if ready else 'change')} to review."
    return " ".join(text for text, number in ((fixes, ready), (rest, others)) if number)


def _findings(tx: Session, since: datetime, now: datetime) -> str:
    by_severity = select(col(Finding.severity), func.count()).group_by(Finding.severity)
    new = dict(tx.exec(by_severity.where(findings.became_unread(since, now))).all())
    resolved = findings.count(tx, Finding.state == FindingState.RESOLVED, col(Finding.closed_at) > since)
    severities = ", ".join(f"{new[each]:,} {each}" for each in reversed(Severity) if each in new)
    sentences = (
        (f"{counted(sum(new.values()), 'new finding')}: {severities}.", new),
        (f"{counted(resolved, 'finding')} resolved.", resolved),
    )
    return " ".join(text for text, applies in sentences if applies)


def _cost(usd: float | None, unpriced: int) -> str:
    """Says what the runs cost, if any reported that. What another agent has not reported is unknown."""
    unknown = f", and unknown for {counted(unpriced, 'run')}" if unpriced else ""
    return "" if usd is None else f"Cost: {dollars(usd)}{unknown}."


def _did_not_run(tx: Session, ended: ColumnElement[bool]) -> Iterator[str]:
    """Says, for each reason, whose slots or events got no run. Those with the most come first."""
    # The cast keeps SQLite from walking every run that was ever skipped.
    is_skipped = cast(Run.status, Text) == Status.SKIPPED.value, Run.reason != Reason.NOTHING_NEW
    of_events = col(Run.cause).in_((Cause.EVENT, Cause.WEBHOOK, Cause.CHAIN)).label("of_events")
    slots = func.sum(func.coalesce(Run.missed_count, 1))
    query = (
        select(col(Run.reason), of_events, Automation.name, slots).join(Automation).where(ended, *is_skipped)
    )
    query = query.group_by(col(Run.reason), of_events, col(Automation.id)).order_by(
        slots.desc(), Automation.name
    )
    skipped = defaultdict(list)
    for reason, are_events, name, count in tx.exec(query):
        skipped[reason, are_events].append((name, count))
    for (reason, are_events), theirs in skipped.items():
        names, counts = zip(*theirs, strict=True)
        what = "events" if are_events else counted(sum(counts), "slot")
        why = (WHY_NOT | WHY_NO_RUN if are_events else WHY_NOT).get(reason, f"had the reason {reason}")
        yield f"Did not run: {what} of {_names(names)} {why}."
    is_paused = col(Automation.enabled).is_(False), col(Automation.paused_because).is_not(None)
    if paused := tx.exec(select(Automation.name).where(*is_paused).order_by(Automation.sort_name)).all():
        yield f"Paused until you enable {'it' if len(paused) == 1 else 'them'}: {_names(paused)}."


def _names(names: Sequence[str]) -> str:
    shown = [*names[:NAMED], counted(len(names) - NAMED, "other")] if len(names) > NAMED else list(names)
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
