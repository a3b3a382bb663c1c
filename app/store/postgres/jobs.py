"""Queues jobs in Procrastinate. A job only holds a row's id, and a worker must still claim that row."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Any

from procrastinate import SyncPsycopgConnector
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Job
from procrastinate.manager import JobManager
from procrastinate.schema import SchemaManager
from sqlalchemy import column, exists, inspect, table, text
from sqlmodel import Session, delete, func

from app.core.definition import LOCAL_HOST
from app.store import turns
from app.store.database import Database, DatabaseAway
from app.store.tables import RemoteCall, Run

RUN, REMOTE_CALL = "run", "errand"

_JOBS = table("procrastinate_jobs", column("queueing_lock"), column("worker_id"))
# Run id, host, and for a follow-up the worker that had the run.
Waiting = tuple[int, str, str | None]


def queue_of(task: str, addressee: str) -> str:
    """Returns the queue's name for a host or a worker. It is hashed to fit in a channel's name."""
    return f"{task}:{sha256(addressee.encode()).hexdigest()[:24]}"


def install(db: Database) -> None:
    with db.write() as tx:
        if not inspect(tx.connection()).has_table(_JOBS.name):
            tx.connection().exec_driver_sql(SchemaManager.get_schema().replace("%", "%%"))


def without_job(tx: Session) -> list[Waiting]:
    """Returns the runs and follow-ups that wait for a worker and have no queued job.

    A job that was fetched does not count, since its worker may die before it claims the run.
    """
    queued = exists().where(
        text("procrastinate_jobs.status = 'todo'"), _JOBS.c.queueing_lock == func.concat("run:", Run.id)
    )
    due = turns.due(tx, Run.host != LOCAL_HOST, ~queued, now=func.now())
    return [(run.id, run.host, run.executor) for run in due]


def defer_runs(tx: Session, waiting: Sequence[Waiting]) -> None:
    # Follow-ups first, since someone is watching them.
    jobs = [
        _job(RUN, run_id, worker_id or host, queueing_lock=f"run:{run_id}", priority=1 if worker_id else 0)
        for run_id, host, worker_id in waiting
    ]
    _defer(tx, jobs)


def defer_remote_call(tx: Session, remote_call: RemoteCall) -> None:
    _defer(tx, [_job(REMOTE_CALL, remote_call.id, remote_call.worker_id, queueing_lock=None)])


def remove_abandoned(tx: Session) -> None:
    """Deletes the jobs that a dead worker had fetched, which Procrastinate would keep."""
    tx.exec(delete(_JOBS).where(text("status = 'doing'"), _JOBS.c.worker_id.is_(None)))


def _job(task: str, row_id: int | str, addressee: str, **options: Any) -> Job:
    return Job(
        task_name=task, task_kwargs={"row_id": row_id}, queue=queue_of(task, addressee), lock=None, **options
    )


def _defer(tx: Session, jobs: list[Job]) -> None:
    """Queues jobs on the transaction's own connection, so that they are committed with its rows."""
    if not jobs:
        return
    try:
        JobManager(SyncPsycopgConnector()).batch_defer_jobs(
            jobs, tx.connection().connection.driver_connection
        )
    except ConnectorException as error:
        raise DatabaseAway(error.__cause__) from error
