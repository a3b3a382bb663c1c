"""Queries lists of runs. Each uses an index, and only `full_runs` reads a run's prompt or output."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, ColumnElement, Select, case, cast, extract, literal
from sqlalchemy import select as select_columns
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, func, select
from sqlmodel.sql.expression import SelectOfScalar

from app.core.runs.statuses import ACTIVE, Cause, CheckResult, Reason, Status, WaitingFor
from app.core.runs.warnings import RunWarning
from app.core.text.search import terms_in
from app.store import full_text
from app.store.automations import named_like
from app.store.pages import Page, page_of
from app.store.runs import IS_ACTIVE
from app.store.tables import Automation, Change, ChangeState, Run
from app.store.tables.columns import MAX_ID
from app.store.tables.findings import Finding, FindingMention

BY_IMPORTANCE = (Status.FAILED, *ACTIVE, Status.COMPLETED, Status.CANCELLED, Status.SKIPPED)


class RunSummary(NamedTuple):
    """The columns of a run that lists show."""

    automation_name: str
    change: ChangeState | None
    id: int
    automation_id: int
    cause: Cause
    status: Status
    reason: Reason | None
    created_at: datetime
    due_at: datetime | None
    started_at: datetime | None
    finished_at: datetime | None
    missed_count: int | None
    missed_until: datetime | None
    unread_since: datetime | None
    checked: bool
    tokens: int | None
    usd: float | None
    host: str
    executor: str | None
    summary: str
    message: str | None
    warnings: tuple[RunWarning, ...] | None
    check_before: CheckResult | None
    evidence: str | None
    measure_before: float | None
    measure_after: float | None
    waiting_for: WaitingFor | None

    @property
    def is_active(self) -> bool:
        return self.status in ACTIVE

    @property
    def at(self) -> datetime:
        """When the run started, or for missed slots when the last was due."""
        return self.started_at or self.missed_until or self.created_at


class Outcome(NamedTuple):
    id: int
    status: Status
    # Whether it has any.
    warnings: bool


@dataclass(frozen=True)
class RunFilter:
    automation_id: int | None = None
    status: Status | None = None
    name: str = ""
    # Words in its automation's name, its answer, its failure or one of its findings.
    text: str = ""


def newest_ids(tx: Session, wanted: RunFilter, *, cursor: int | None, limit: int) -> Page[int]:
    before = None if cursor is None else min(cursor, MAX_ID)
    queries = _searches(tx, wanted, before) if wanted.text.strip() else [_newest(wanted, before)]
    ids = {run_id for query in queries for run_id in tx.exec(query.limit(limit + 1))}
    return page_of(sorted(ids, reverse=True), limit, int)


def _newest(wanted: RunFilter, before: int | None) -> SelectOfScalar[int]:
    query = select(Run.id).where(_matching(wanted)).order_by(col(Run.id).desc())
    return query if before is None else query.where(Run.id < before)


def _searches(tx: Session, wanted: RunFilter, before: int | None) -> Iterator[SelectOfScalar[int]]:
    """Yields a query for each place that may have the words, since no index serves their OR."""
    # The index is then not read through the later runs, which the filters would refuse one by one.
    if (latest := tx.exec(_newest(wanted, before).limit(1)).first()) is None:
        return
    before = latest + 1
    by_name = _newest(replace(wanted, name=wanted.text, automation_id=None), before)
    is_narrowed = wanted.name or wanted.automation_id is not None
    yield by_name.where(_matching(wanted)) if is_narrowed else by_name
    if terms := terms_in(wanted.text):
        yield full_text.RUNS.narrow(tx, select(Run.id).where(_matching(wanted)), terms, before=before)
        findings = full_text.FINDINGS.narrow(tx, select(Finding.id), terms)
        mentions = select(FindingMention.run_id).where(col(FindingMention.finding_id).in_(findings))
        yield _newest(wanted, before).where(col(Run.id).in_(mentions))


def _matching(wanted: RunFilter) -> ColumnElement[bool]:
    owner, status = col(Run.automation_id), col(Run.status)
    if wanted.automation_id is not None:
        whose = owner == wanted.automation_id
    elif wanted.name:
        whose = owner.in_(select(Automation.id).where(named_like(wanted.name)))
        if wanted.status:
            # With a plain `=`, SQLite walks every run of that status in search of a rare name.
            return whose & status.in_(select(literal(str(wanted.status))))
    else:
        # Leaves out trials and assistant conversations. Adding 0 keeps the planner on the newest-first index.
        whose = (owner + 0).is_not(None)
    return whose & (status == wanted.status) if wanted.status else whose


def summaries(tx: Session, wanted: RunFilter, *, cursor: int | None = None, limit: int) -> Page[RunSummary]:
    ids = newest_ids(tx, wanted, cursor=cursor, limit=limit)
    return Page(summaries_of(tx, ids.items), ids.next)


def full_runs(tx: Session, wanted: RunFilter, *, cursor: int | None, limit: int) -> Page[Run]:
    ids = newest_ids(tx, wanted, cursor=cursor, limit=limit)
    query = select(Run).where(col(Run.id).in_(ids.items)).order_by(col(Run.id).desc())
    return Page(tx.exec(query).all(), ids.next)


def summaries_of(tx: Session, run_ids: Collection[int]) -> list[RunSummary]:
    rows = tx.connection().execute(_SUMMARIES.where(col(Run.id).in_(run_ids)))
    return [RunSummary._make(row) for row in rows]


def most_important_since(
    tx: Session, since: datetime, automation_ids: Collection[int], *, in_each: timedelta
) -> list[RunSummary]:
    """Returns each automation's most important run in each stretch of time, and its missed slots there."""
    at = extract("epoch", func.coalesce(Run.started_at, Run.missed_until, Run.created_at))
    stretch = cast(at, BigInteger) // int(in_each.total_seconds())
    importance = case(*((col(Run.status) == each, rank) for rank, each in enumerate(BY_IMPORTANCE)))
    place = func.row_number().over(
        partition_by=(col(Run.automation_id), stretch, col(Run.missed_count).is_(None)),
        order_by=(importance, col(Run.warnings).is_(None), col(Run.id).desc()),
    )
    recent = col(Run.created_at) >= since, (col(Run.automation_id) + 0).in_(automation_ids)
    ranked = select(Run.id, place.label("place")).where(*recent).subquery()
    return summaries_of(tx, tx.exec(select(ranked.c.id).where(ranked.c.place == 1)).all())


def automations_awaiting_review(tx: Session) -> Sequence[int | None]:
    """Returns an automation's id once for each of its unreviewed changes."""
    return tx.exec(
        select(Run.automation_id).join(Change).where(Change.state == ChangeState.AWAITING_REVIEW)
    ).all()


def count_active(tx: Session) -> int:
    return tx.exec(select(func.count()).select_from(Run).where(IS_ACTIVE)).one()


def recent_outcomes(tx: Session, automation_ids: Sequence[int], *, each: int) -> dict[int, list[Outcome]]:
    """Returns the last few outcomes of each automation, oldest first."""
    latest = (
        select(_ITS_RUN.id).where(_ITS_RUN.automation_id == Automation.id).order_by(col(_ITS_RUN.id).desc())
    )
    query = (
        select(Automation.id, Run.id, Run.status, col(Run.warnings).is_not(None))
        .join(Run, col(Run.id).in_(latest.limit(each)))
        .where(col(Automation.id).in_(automation_ids))
    )
    outcomes = defaultdict(list)
    for automation_id, *outcome in tx.connection().execute(query.order_by(col(Run.id))).all():
        outcomes[automation_id].append(Outcome._make(outcome))
    return outcomes


_ITS_RUN = aliased(Run)
_SUMMARIES: Select[Any] = (
    select_columns(
        col(Automation.name), col(Change.state), *(getattr(Run, name) for name in RunSummary._fields[2:])
    )
    .select_from(Run)
    .join(Automation)
    .outerjoin(Change)
    .order_by(col(Run.id).desc())
)
