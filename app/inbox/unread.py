"""Counts what is in the Inbox for each automation, and lists it. The counts read only indexes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from sqlalchemy import ColumnElement
from sqlalchemy import select as select_columns
from sqlmodel import Session, col, func, or_, select

from app.core.runs.findings import Severity
from app.core.runs.statuses import Concern, Status
from app.store.runs import HAS_ENDED, IS_UNREAD
from app.store.tables import Automation, Change, ChangeState, Finding, Run


class Section(StrEnum):
    """The parts of the Inbox, with the one that asks most of the user first."""

    APPROVALS = "approvals"
    CHANGES = "changes"
    FAILURES = "failures"
    FINDINGS = "findings"
    ANSWERS = "answers"


_TO_REVIEW = select(Change.run_id).where(Change.state == ChangeState.AWAITING_REVIEW)
_FAILURES = (Concern.WARNINGS, Concern.APPROVAL_EXPIRED, Concern.FOLLOW_UP_FAILED)
# A run that is unread only for its findings has no row of its own.
HAS_A_ROW = col(Run.unread_for).is_distinct_from(Concern.FINDINGS)

_NOT_A_CHANGE = col(Run.id).not_in(_TO_REVIEW)
_NO_CONCERN = IS_UNREAD & col(Run.unread_for).is_(None)
_HAS_AN_ANSWER = _NO_CONCERN & col(Run.status).in_((Status.CANCELLED, Status.COMPLETED, Status.SKIPPED))
# Each is a range of one index, which their OR is not.
_KINDS_OF_RUN = {
    Section.CHANGES: [col(Run.id).in_(_TO_REVIEW) & HAS_ENDED],
    Section.FAILURES: [
        _NO_CONCERN & _NOT_A_CHANGE & (col(Run.status) == Status.FAILED),
        IS_UNREAD & _NOT_A_CHANGE & col(Run.unread_for).in_(_FAILURES) & HAS_ENDED,
    ],
    Section.ANSWERS: [_HAS_AN_ANSWER & _NOT_A_CHANGE],
}


@dataclass
class Group:
    """What one automation has in one section."""

    section: Section
    automation_id: int
    count: int = 0
    newest_run_id: int = 0
    # Of findings: how many there are of each severity, and one of the most severe.
    severities: dict[Severity, int] = field(default_factory=dict)
    worst_id: int | None = None

    @property
    def urgency(self) -> tuple[int, int]:
        return max(each.rank for each in self.severities) if self.severities else 0, self.newest_run_id

    def add(self, count: int, newest_run_id: int) -> None:
        self.count += count
        self.newest_run_id = max(self.newest_run_id, newest_run_id)


class Part(NamedTuple):
    """Some of a section's groups, and the size of the whole section."""

    groups: list[Group]
    all_groups: int
    all_items: int


def runs_in(section: Section) -> ColumnElement[bool]:
    return or_(*_KINDS_OF_RUN[section])


def groups(tx: Session, section: Section, *, now: datetime) -> list[Group]:
    """Returns a section's groups, the most severe first and then the newest."""
    found = _of_findings(tx, now) if section is Section.FINDINGS else _of_runs(tx, section)
    return sorted(found, key=lambda group: group.urgency, reverse=True)


def part_of(tx: Session, section: Section, span: slice, *, now: datetime) -> Part:
    if section is Section.ANSWERS:
        return _part_of_answers(tx, span)
    found = groups(tx, section, now=now)
    return Part(found[span], len(found), sum(group.count for group in found))


def run_ids(tx: Session, group: Group, *, limit: int) -> Sequence[int]:
    # Adding 0 keeps SQLite on the index of unread runs, and off that of all the automation's runs.
    query = select(Run.id).where(runs_in(group.section), Run.automation_id == group.automation_id)
    return tx.exec(query.order_by((col(Run.id) + 0).desc()).limit(limit)).all()


def count(tx: Session, *, now: datetime) -> int:
    """Counts the unread runs and findings, and the changes that were read and still wait, for the badge."""
    runs, stood_for, findings = (
        select(func.count()).where(condition).scalar_subquery()
        for condition in (
            IS_UNREAD,
            IS_UNREAD & (col(Run.unread_for) == Concern.FINDINGS),
            col(Finding.unread_since) <= now,
        )
    )
    changes = select(func.count().filter(~IS_UNREAD)).where(runs_in(Section.CHANGES)).scalar_subquery()
    # Subtracting is quicker than looking at each run.
    return int(tx.exec(select(runs - stood_for + findings + changes)).one())


def _part_of_answers(tx: Session, span: slice) -> Part:
    """Returns some groups of answers. These pile up, so only those that are shown are counted."""
    is_answer, connection = runs_in(Section.ANSWERS), tx.connection()
    newest = select(func.max(Run.id)).where(is_answer, Run.automation_id == Automation.id).scalar_subquery()
    found = connection.execute(select_columns(newest, col(Automation.id))).all()
    owners = [owner for _, owner in sorted((tuple(row) for row in found if row[0]), reverse=True)]
    shown = _of_runs(tx, Section.ANSWERS, col(Run.automation_id).in_(owners[span]))
    shown.sort(key=lambda group: group.urgency, reverse=True)
    return Part(shown, len(owners), _count_answers(tx))


def _count_answers(tx: Session) -> int:
    # Subtracting the few changes is twice as quick as asking of each run whether it is one.
    runs = select(func.count()).where(_HAS_AN_ANSWER).scalar_subquery()
    changes = select(func.count().filter(_HAS_AN_ANSWER)).where(col(Run.id).in_(_TO_REVIEW)).scalar_subquery()
    return int(tx.exec(select(runs - changes)).one())


def _of_runs(tx: Session, section: Section, *conditions: ColumnElement[bool]) -> list[Group]:
    by = col(Run.unread_for), col(Run.status), col(Run.automation_id)
    found: dict[int, Group] = {}
    for kind in _KINDS_OF_RUN[section]:
        query = select_columns(col(Run.automation_id), func.count(), func.max(Run.id))
        query = query.where(kind, *conditions)
        for automation_id, number, newest_run_id in tx.connection().execute(query.group_by(*by)).all():
            if automation_id in found:
                found[automation_id].add(number, newest_run_id)
            elif automation_id is not None:
                found[automation_id] = Group(section, automation_id, number, newest_run_id)
    return list(found.values())


def _of_findings(tx: Session, now: datetime) -> list[Group]:
    by = col(Finding.automation_id), col(Finding.severity)
    query = select_columns(*by, func.count(), func.max(Finding.news_run_id), func.max(Finding.id))
    rows = tx.connection().execute(query.where(col(Finding.unread_since) <= now).group_by(*by)).all()
    found: dict[int, Group] = {}
    for automation_id, severity, number, newest_run_id, finding_id in rows:
        group = found.get(automation_id) or found.setdefault(
            automation_id, Group(Section.FINDINGS, automation_id)
        )
        if all(severity.rank > other.rank for other in group.severities):
            group.worst_id = finding_id
        group.severities[severity] = number
        group.add(number, newest_run_id)
    return list(found.values())
