"""Reads changes. A patch can be 50 MiB, so a page loads only a small one whole."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, LargeBinary
from sqlalchemy.orm import aliased, defer
from sqlmodel import Session, col, func, select

from app.core.diffs.listing import PatchFile
from app.core.evidence.evidence import Evidence
from app.store.tables import Automation, Change, ChangeState, Run, RunEvidence
from app.store.tables.runs import OPEN_STATES

LARGE_COLUMNS = ("patch", "applied_patch", "kept_patch", "listing")
SMALL_PATCH_BYTES = 8192
# Those that may yet be merged, or taken back.
FOLLOWED = (*OPEN_STATES, ChangeState.APPLIED, ChangeState.MERGED)
_ON_BRANCH = (ChangeState.KEPT, ChangeState.MERGED)
REFUSED = (ChangeState.DISCARDED, ChangeState.CLOSED)
UPKEEP_LASTS = timedelta(days=30)
IS_OPEN = col(Change.state).in_(OPEN_STATES)


class Followed(NamedTuple):
    run: Run
    # Without its large columns.
    change: Change


def outline(tx: Session, run_id: int) -> Change | None:
    """Returns the change without its large columns."""
    return tx.get(Change, run_id, options=_without_large_columns())


def is_open(tx: Session, run_id: int) -> bool:
    return tx.exec(select(Change.run_id).where(Change.run_id == run_id, IS_OPEN)).first() is not None


def newest(tx: Session, *conditions: ColumnElement[bool] | bool, limit: int | None = None) -> list[Followed]:
    query = select(Run, Change).join(Change).where(*conditions).order_by(col(Run.id).desc()).limit(limit)
    return [Followed(*row) for row in tx.exec(query.options(*_without_large_columns()))]


def followed(tx: Session, *conditions: ColumnElement[bool] | bool, now: datetime) -> list[Followed]:
    """Returns the changes that upkeep still looks after, the newest first."""
    return newest(tx, col(Change.state).in_(FOLLOWED), is_recent(now), _stands_alone(), *conditions)


@cache
def _stands_alone() -> ColumnElement[bool]:
    """Leaves out the earlier parts of a lasting branch, since its newest run stands for the whole."""
    later, its_run = aliased(Change), aliased(Run)
    same_branch = later.branch == Change.branch, its_run.automation_id == Run.automation_id
    later_part = select(later.run_id).join(its_run).where(*same_branch, later.run_id > Run.id)
    has_later_part = later_part.where(col(later.state).in_(_ON_BRANCH)).exists()
    return (col(Change.state) == ChangeState.AWAITING_REVIEW) | ~has_later_part


def earlier_parts(tx: Session, run: Run, change: Change) -> list[Change]:
    """Returns the open changes that came before this one on its lasting branch."""
    same = Run.automation_id == run.automation_id, Change.branch == change.branch
    found = newest(tx, *same, Change.state == ChangeState.KEPT, Run.id < run.id)
    return [each.change for each in found if change.state in _ON_BRANCH]


def beside(tx: Session, run: Run, *, now: datetime) -> list[Followed]:
    """Returns the followed changes that other runs have made for the same branch, in any automation."""
    there = select(Automation.id).where(Automation.workspace == run.definition.workspace)
    found = followed(tx, col(Run.automation_id).in_(there), Run.host == run.host, Run.id != run.id, now=now)
    return [each for each in found if each.run.definition.base_branch == run.definition.base_branch]


class Tally(NamedTuple):
    """What has become of an automation's changes."""

    # The newest first. A run's cost is None where its agent does not report one.
    merged: Sequence[tuple[int, str, float | None]]
    refused: int
    # Still open when their upkeep ended.
    ignored: int


def tally(tx: Session, automation_id: int, *, now: datetime) -> Tally:
    its_own = Run.automation_id == automation_id
    merged = select(Run.id, Run.summary, Run.usd).join(Change).where(Change.state == ChangeState.MERGED)
    counts = (
        func.count().filter(col(Change.state).in_(REFUSED)),
        func.count().filter(IS_OPEN & ~is_recent(now)),
    )
    refused, ignored = tx.exec(select(*counts).select_from(Change).join(Run).where(its_own)).one()
    return Tally(tx.exec(merged.where(its_own).order_by(col(Run.id).desc())).all(), refused, ignored)


def is_recent(now: datetime) -> ColumnElement[bool]:
    return col(Run.created_at) > now - UPKEEP_LASTS


def _without_large_columns() -> list[Any]:
    return [defer(getattr(Change, name)) for name in LARGE_COLUMNS]


def files(tx: Session, run_id: int) -> tuple[PatchFile, ...]:
    return tuple(tx.exec(select(Change.listing).where(Change.run_id == run_id)).first() or ())


def part_of_patch(tx: Session, run_id: int, file: PatchFile) -> bytes:
    part = func.substr(Change.patch, file.start + 1, file.size, type_=LargeBinary)
    return bytes(tx.exec(select(part).where(Change.run_id == run_id)).one())


def patch_if_small(tx: Session, run_id: int) -> bytes:
    is_small = func.length(Change.patch) <= SMALL_PATCH_BYTES
    return tx.exec(select(Change.patch).where(Change.run_id == run_id, is_small)).first() or b""


def evidence_of(tx: Session, run_id: int) -> Evidence | None:
    return stored.evidence if (stored := tx.get(RunEvidence, run_id)) else None
