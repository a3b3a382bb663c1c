"""The few lines that say what has happened since the user last looked."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from sqlmodel import Session

from app.context import Context
from app.core.runs.findings import Severity
from app.core.runs.statuses import Reason, Status
from app.core.text.formatting import counted, dollars
from app.inbox import happenings
from app.inbox.happenings import Ended, Moment
from app.store import findings

# Looks that are closer together than this are one visit, during which the lines keep their start.
BETWEEN_VISITS = timedelta(minutes=30)
FIRST_VISIT_COVERS = timedelta(days=7)
NAMED = 3

WHY_NOT = {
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


def record_look(ctx: Context) -> None:
    now = ctx.clock.now()
    with ctx.db.write() as tx:
        happenings.remember(tx, Moment.LAST_VISIT, last_looked(tx, now=now))
        happenings.remember(tx, Moment.LAST_LOOK, now)


def last_looked(tx: Session, *, now: datetime) -> datetime:
    """Returns when the user last saw the Inbox, before the present visit."""
    look = happenings.time_of(tx, Moment.LAST_LOOK)
    if look and now - look >= BETWEEN_VISITS:
        return look
    return happenings.time_of(tx, Moment.LAST_VISIT) or now - FIRST_VISIT_COVERS


def lines(tx: Session, since: datetime, *, now: datetime) -> list[Line]:
    ended = happenings.ended(tx, since, now)
    found = [
        Line("runs", _runs(ended)),
        Line("changes", _changes(happenings.changes_to_review(tx))),
        Line("findings", _findings(tx, since, now)),
        Line("cost", _cost(ended)),
        *(Line("did_not_run", text) for text in _did_not_run(tx, ended, since, now)),
    ]
    return [line for line in found if line.text]


def _runs(ended: Sequence[Ended]) -> str:
    tally: Counter[str] = Counter()
    for each in ended:
        if each.status is Status.COMPLETED:
            tally.update({"completed": each.runs - each.with_warnings, "had warnings": each.with_warnings})
        elif each.reason is Reason.NOTHING_NEW:
            tally["had nothing to do"] += each.runs
        elif each.status is not Status.SKIPPED:
            tally["failed" if each.status is Status.FAILED else "stopped"] += each.runs
    order = ("completed", "had nothing to do", "had warnings", "failed", "stopped")
    parts = [f"{tally[outcome]:,} {outcome}" for outcome in order if tally[outcome]]
    return f"{counted(tally.total(), 'run')}: {', '.join(parts)}." if parts else "No runs."


def _changes(are_checked: Sequence[bool]) -> str:
    ready = sum(are_checked)
    others = len(are_checked) - ready
    fixes = f"{ready:,} checked {'fix is' if ready == 1 else 'fixes are'} ready."
    rest = f"{counted(others, 'other change' if ready else 'change')} to review."
    return " ".join(text for text, number in ((fixes, ready), (rest, others)) if number)


def _findings(tx: Session, since: datetime, now: datetime) -> str:
    new, resolved = findings.count_unread_between(tx, since, now), happenings.count_resolved(tx, since)
    severities = ", ".join(f"{new[each]:,} {each}" for each in reversed(Severity) if each in new)
    sentences = (
        (f"{counted(sum(new.values()), 'new finding')}: {severities}.", new),
        (f"{counted(resolved, 'finding')} resolved.", resolved),
    )
    return " ".join(text for text, applies in sentences if applies)


def _cost(ended: Sequence[Ended]) -> str:
    """Says what the runs cost, if any reported that. What another agent has not reported is unknown."""
    known, unpriced = (
        [each.usd for each in ended if each.usd is not None],
        sum(each.unpriced for each in ended),
    )
    unknown = f", and unknown for {counted(unpriced, 'run')}" if unpriced else ""
    return f"Cost: {dollars(sum(known))}{unknown}." if known else ""


def _did_not_run(tx: Session, ended: Sequence[Ended], since: datetime, now: datetime) -> Iterator[str]:
    any_skipped = any(
        each.status is Status.SKIPPED and each.reason is not Reason.NOTHING_NEW for each in ended
    )
    skipped = happenings.skipped(tx, since, now) if any_skipped else []
    for reason, are_events in dict.fromkeys((each.reason, each.are_events) for each in skipped):
        theirs = [each for each in skipped if (each.reason, each.are_events) == (reason, are_events)]
        what = "events" if are_events else counted(sum(each.slots for each in theirs), "slot")
        why = (WHY_NOT | WHY_NO_RUN if are_events else WHY_NOT).get(reason, f"had the reason {reason}")
        yield f"Did not run: {what} of {_names([each.automation_name for each in theirs])} {why}."
    if paused := happenings.paused_automations(tx):
        yield f"Paused until you enable {'it' if len(paused) == 1 else 'them'}: {_names(paused)}."


def _names(names: Sequence[str]) -> str:
    shown = [*names[:NAMED], counted(len(names) - NAMED, "other")] if len(names) > NAMED else list(names)
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
