"""Starts the attempts that are due. Each has a thread, so that one repository never holds up another."""

import logging
import threading
from contextlib import suppress
from datetime import timedelta

from sqlmodel import Session

from app.context import Context
from app.core.definition import LOCAL_HOST
from app.core.problems import Problem
from app.core.schedule.delays import seconds_until
from app.hosts.remote_calls import remote_call
from app.outbox import github_writes
from app.runs.delivery import outcomes
from app.store import runs
from app.store.database import DatabaseAway, Fenced, retry_while_away
from app.store.signals import WRITES
from app.store.tables import QueuedWrite, WriteState
from app.system.cancellation import POLL_SECONDS, checkpoint

# Sleep wakes no timer, so never go longer than this without looking.
LONGEST_WAIT_SECONDS = 30.0
# Of several servers, the one that has a run's repository gets this long to take its push.
HEAD_START = timedelta(seconds=5)

log = logging.getLogger(__name__)


def send_due(ctx: Context, *, host: str | None = None) -> float:
    """Starts the attempts that are due, on one host or all. Returns the seconds until the next check."""
    with ctx.db.read() as tx:
        firsts = [write for write in github_writes.first_of_each_queue(tx) if host in (None, write.host)]
    now, wait = ctx.clock.now(), LONGEST_WAIT_SECONDS
    for write in firsts:
        is_anothers = write.host == LOCAL_HOST and write.pushed_by not in (None, ctx.executor)
        if seconds := seconds_until(write.send_at + HEAD_START if is_anothers else write.send_at, now=now):
            wait = min(wait, seconds)
        else:
            threading.Thread(target=_attempt_on_its_host, args=(ctx, write), daemon=True).start()
    return wait


def send_and_wait(ctx: Context, run_id: int, *, seconds: float) -> None:
    """Sends the run's writes, and waits until each has ended or is held up, for so long at most."""
    woken, deadline = threading.Event(), ctx.clock.awake() + seconds
    with ctx.db.signals.calling(woken.set, on={WRITES}):
        while ctx.clock.awake() < deadline:
            woken.clear()
            # Nothing is lost by not waiting.
            try:
                with ctx.db.read() as tx:
                    if not (write := _next_to_send(ctx, tx, run_id)):
                        return
                send_due(ctx, host=write.host)
            except DatabaseAway:
                return
            while not woken.wait(POLL_SECONDS) and ctx.clock.awake() < deadline:
                checkpoint()


def _next_to_send(ctx: Context, tx: Session, run_id: int) -> QueuedWrite | None:
    for write in github_writes.undelivered_of(tx, run_id):
        first = github_writes.first_in_queue_of(tx, write) if write.state is WriteState.WAITING else None
        if first and (first.claimed_by or github_writes.is_due(first, now=ctx.clock.now())):
            return first
    return None


def _attempt_on_its_host(ctx: Context, write: QueuedWrite) -> None:
    try:
        with ctx.db.read() as tx:
            run = runs.get(tx, write.run_id)
        # Any worker of the host has its token, but only one has the run's repository.
        _attempt(ctx, run if write.pushed_by else write.host, write.id)
    except Problem as problem:
        # Without the database the write stays due, and so is tried at the next check.
        with suppress(DatabaseAway, Fenced):
            outcomes.record_failure(ctx, write, problem)


@remote_call
def _attempt(ctx: Context, write_id: int) -> None:
    with ctx.db.write() as tx:
        write = github_writes.claim(tx, write_id, by=ctx.executor, now=ctx.clock.now())
    if write is None:
        return
    try:
        # It loads GitHub's client, which most servers never need.
        from app.runs.delivery import requests

        result = requests.send(ctx, write)
    except Problem as problem:
        failure = problem
    except Exception as error:
        log.exception("The write %s of run %s met a fault in Dawnrun.", write.id, write.run_id)
        failure = Problem(f"Dawnrun met a fault of its own: {error!r}. Its log has more.")
    else:
        retry_while_away(lambda: outcomes.record_result(ctx, write, result))
        return
    retry_while_away(lambda: outcomes.record_failure(ctx, write, failure))
