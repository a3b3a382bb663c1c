"""Queries lists of runs. Each uses an index."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Row, case, cast, extract, literal
from sqlalchemy.orm import aliased, defer, undefer
from sqlmodel import Session, col, func, select
from sqlmodel.sql.expression import SelectOfScalar

from app.core.runs.statuses import ACTIVE, Status
from app.core.text.search import terms_in
from app.store import search
from app.store.automations import named_like
from app.store.pages import Listing, page_of
from app.store.runs import IS_ACTIVE
from app.store.tables import Automation, Change, ChangeState, Finding, FindingMention, Run
from app.store.tables.columns import MAX_ID

# Lists leave a run's large columns unread.
AS_LISTED = (
    *(defer(getattr(Run, name)) for name in ("check_output", "output", "failure_text", "config")),
    *(undefer(getattr(Run, name)) for name in ("automation_name", "change_state")),
)
_its_run = aliased(Run)
BY_IMPORTANCE = (Status.FAILED, *ACTIVE, Status.COMPLETED, Status.CANCELLED, Status.SKIPPED)


@dataclass(frozen=True)
class RunFilter:
    automation_id: int | None = None
    status: Status | None = None
    name: str = ""
    # Words in its automation's name, its answer, its failure or one of its findings.
    text: str = ""


def listed(tx: Session, run_ids: Collection[int], *, whole: bool = False) -> Sequence[Run]:
    """Returns these runs, the newest first."""
    query = select(Run).where(col(Run.id).in_(run_ids)).order_by(col(Run.id).desc())
    return tx.exec(query if whole else query.options(*AS_LISTED)).all()


def newest(
    tx: Session, wanted: RunFilter, *, cursor: int | None = None, limit: int, whole: bool = False
) -> Listing[Run]:
    ids = newest_ids(tx, wanted, cursor=cursor, limit=limit)
    return Listing(items=listed(tx, ids.items, whole=whole), next=ids.next)


def newest_ids(tx: Session, wanted: RunFilter, *, cursor: int | None, limit: int) -> Listing[int]:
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
        yield search.RUNS.narrow(tx, select(Run.id).where(_matching(wanted)), terms, before=before)
        findings = search.FINDINGS.narrow(tx, select(Finding.id), terms)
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


def most_important_since(
    tx: Session, since: datetime, automation_ids: Collection[int], *, in_each: timedelta
) -> Sequence[Run]:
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
    return listed(tx, tx.exec(select(ranked.c.id).where(ranked.c.place == 1)).all())


def automations_awaiting_review(tx: Session) -> Sequence[int | None]:
    """Returns an automation's id once for each of its unreviewed changes."""
    return tx.exec(
        select(Run.automation_id).join(Change).where(Change.state == ChangeState.AWAITING_REVIEW)
    ).all()


def count_active(tx: Session) -> int:
    return tx.exec(select(func.count()).select_from(Run).where(IS_ACTIVE)).one()


def recent_outcomes(
    tx: Session, automation_ids: Sequence[int], *, each: int
) -> dict[int, tuple[Row[Any], ...]]:
    """Returns the columns that decide the colour of each automation's last few runs, oldest first."""
    latest = (
        select(_its_run.id).where(_its_run.automation_id == Automation.id).order_by(col(_its_run.id).desc())
    )
    has_warnings = col(Run.warnings).is_not(None).label("warnings")
    shown: tuple[Any, ...] = Run.status, Run.reason, Run.check_before, Run.check_result, has_warnings
    query = (
        select(Run.automation_id, Run.id, *shown)
        .join_from(Automation, Run, col(Run.id).in_(latest.limit(each)))
        .where(col(Automation.id).in_(automation_ids))
    )
    outcomes = defaultdict[int, tuple[Row[Any], ...]](tuple)
    for run in tx.connection().execute(query.order_by(col(Run.id))).all():
        outcomes[run.automation_id] += (run,)
    return outcomes
