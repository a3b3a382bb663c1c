"""Queues jobs in Procrastinate. A job only holds a row's id, and a worker must still claim that row."""

from collections.abc import Sequence
from hashlib import sha256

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
    _defer(
        tx,
        [
            Job(
                task_name=RUN,
                task_kwargs={"row_id": run_id},
                queue=queue_of(RUN, worker_id or host),
                # Follow-ups first, since someone is watching them.
                priority=1 if worker_id else 0,
                queueing_lock=f"run:{run_id}",
                lock=None,
            )
            for run_id, host, worker_id in waiting
        ],
    )


def defer_remote_call(tx: Session, remote_call: RemoteCall) -> None:
    queue = queue_of(REMOTE_CALL, remote_call.worker_id)
    _defer(
        tx,
        [
            Job(
                task_name=REMOTE_CALL,
                task_kwargs={"row_id": remote_call.id},
                queue=queue,
                queueing_lock=None,
                lock=None,
            )
        ],
    )


def remove_abandoned(tx: Session) -> None:
    """Deletes the jobs that a dead worker had fetched, which Procrastinate would keep."""
    tx.exec(delete(_JOBS).where(text("status = 'doing'"), _JOBS.c.worker_id.is_(None)))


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
