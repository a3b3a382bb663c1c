"""Queries the registered workers, and renews their leases."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, func, select, update

from app.core.definition import LOCAL_HOST
from app.core.problems import Invalid
from app.store.tables import Worker

IS_ONLINE = col(Worker.lease).is_not(None)


def list_all(tx: Session, *conditions: ColumnElement[bool] | bool) -> Sequence[Worker]:
    """Returns the workers: those online first, then the most recently seen."""
    return tx.exec(select(Worker).where(*conditions).order_by(~IS_ONLINE, col(Worker.seen_at).desc())).all()


def for_host(tx: Session, host: str) -> Worker:
    """Returns the worker to ask about a host. It is an offline one only if all of them are offline."""
    known = list_all(tx)
    if worker := next((each for each in known if each.host == host), None):
        return worker
    names = ", ".join([LOCAL_HOST, *sorted({each.host for each in known})])
    raise Invalid(
        f"There is no host {host!r}. Choose one of {names}, or start a worker with that name.", field="host"
    )


def expired(tx: Session) -> Sequence[Worker]:
    """Returns the workers whose leases have run out, and locks their rows.

    The lock makes a renewal at the last moment either come first or fail.
    """
    query = select(Worker).where(IS_ONLINE, Worker.expires_at < func.clock_timestamp())
    return tx.exec(query.with_for_update(key_share=True)).all()


def lease_times(seconds: float) -> dict[str, Any]:
    return {
        "seen_at": func.clock_timestamp(),
        "expires_at": func.clock_timestamp() + timedelta(seconds=seconds),
    }


def renew(tx: Session, lease: str, *, seconds: float, **report: Any) -> bool:
    """Extends a lease, and returns False if it has ended.

    It does not take the write lock, so that one frozen worker cannot cost another its lease.
    """
    connection = tx.connection(execution_options={"isolation_level": "AUTOCOMMIT"})
    renewal = update(Worker).where(col(Worker.lease) == lease).values(**lease_times(seconds), **report)
    return connection.execute(renewal).rowcount == 1
