"""Finding the workers that have joined, and the runs that wait for them."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, select

from app.core.definition import LOCAL_HOST
from app.core.problems import Invalid
from app.store.host_tables import Worker

IS_ONLINE = col(Worker.lease).is_not(None)


def every(tx: Session, *conditions: ColumnElement[bool] | bool) -> Sequence[Worker]:
    """Those online first, then the most recently seen."""
    return tx.exec(select(Worker).where(*conditions).order_by(~IS_ONLINE, col(Worker.seen_at).desc())).all()


def speaker_for(tx: Session, host: str) -> Worker:
    """The worker that answers for a host. It is offline only if all of them are."""
    known = every(tx)
    if worker := next((each for each in known if each.host == host), None):
        return worker
    names = ", ".join([LOCAL_HOST, *sorted({each.host for each in known})])
    raise Invalid(
        f"There is no host {host!r}. Choose one of {names}, or start a worker with that name.", field="host"
    )
