"""Sends a run's writes as soon as it has stored them."""

from contextlib import suppress

from app.core.runs.statuses import RunFailed
from app.outbox import github_writes
from app.runs.delivery import sender
from app.runs.execution.live import LiveRun
from app.store.database import DatabaseAway

WAIT_SECONDS = 30


def start(run: LiveRun) -> None:
    # The server's own sender makes up for it.
    with suppress(DatabaseAway):
        sender.send_due(run.ctx, host=run.row.host)


def wait_for_writes(run: LiveRun) -> None:
    """Lets a run end with the outcome of its writes, if GitHub answers in time."""
    # The work is done, so the time limit or a restart ends only the wait. Stop still stops the run.
    with suppress(RunFailed):
        sender.send_and_wait(run.ctx, run.id, seconds=WAIT_SECONDS)
    for write in run.write(lambda tx, _: github_writes.of_run(tx, run.id)):
        run.transcript.notice(write.note or f"{write.description}: in the outbox until GitHub takes it.")
