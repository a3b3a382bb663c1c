"""Queries the activity record. Only the journal writes it."""

from dataclasses import dataclass

from sqlmodel import Session, col, or_, select

from app.store.pages import Page, page_of
from app.store.tables import Activity


@dataclass(frozen=True)
class ActivityFilter:
    run_id: int | None = None
    kind: str = ""
    decision: str = ""
    text: str = ""


def entries(tx: Session, wanted: ActivityFilter, *, cursor: int | None, limit: int) -> Page[Activity]:
    query = select(Activity).order_by(col(Activity.id).desc()).limit(limit + 1)
    if cursor is not None:
        query = query.where(Activity.id < cursor)
    if wanted.run_id is not None:
        query = query.where(Activity.run_id == wanted.run_id)
    if wanted.kind:
        query = query.where(Activity.kind == wanted.kind)
    if wanted.decision:
        query = query.where(Activity.decision == wanted.decision)
    if wanted.text:
        searched = col(Activity.subject), col(Activity.automation_name)
        query = query.where(or_(*(column.icontains(wanted.text, autoescape=True) for column in searched)))
    return page_of(tx.exec(query).all(), limit, lambda entry: entry.id)
