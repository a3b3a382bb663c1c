"""Queries the activity record. Only the journal writes it."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqlmodel import Session, col, or_, select

from app.core.text.search import terms_in
from app.store import search
from app.store.pages import Listing, page_of
from app.store.tables import Activity, Run


@dataclass(frozen=True)
class ActivityFilter:
    run_id: int | None = None
    kind: str = ""
    decision: str = ""
    text: str = ""


def entries(tx: Session, wanted: ActivityFilter, *, cursor: int | None, limit: int) -> Listing[Activity]:
    query = select(Activity).limit(limit + 1)
    if terms := terms_in(wanted.text):
        query = search.ACTIVITY.narrow(tx, query, terms, before=cursor)
    else:
        query = query.order_by(col(Activity.id).desc())
        if cursor is not None:
            query = query.where(Activity.id < cursor)
    if wanted.run_id is not None:
        query = query.where(Activity.run_id == wanted.run_id)
    if wanted.kind:
        query = query.where(Activity.kind == wanted.kind)
    if wanted.decision:
        query = query.where(Activity.decision == wanted.decision)
    if wanted.text and not terms:
        # The index has only words, and this is something like `&&`.
        searched = col(Activity.subject), col(Activity.automation_name)
        query = query.where(or_(*(column.icontains(wanted.text, autoescape=True) for column in searched)))
    return page_of(tx.exec(query).all(), limit, lambda entry: entry.id)


def surviving_runs(tx: Session, listed: Iterable[Activity]) -> set[int]:
    """Returns the ids of the entries' runs that have not been deleted."""
    return set(tx.exec(select(Run.id).where(col(Run.id).in_({entry.run_id for entry in listed}))))
