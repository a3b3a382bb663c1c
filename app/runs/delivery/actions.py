"""What the user can do with the outbox's writes: retry them, discard them, and ask for a pull request."""

from collections.abc import Sequence

from sqlmodel import Session

from app.context import Context
from app.core.github.writes import HandOver, Push
from app.core.problems import Conflict, Unavailable, problem_with_status
from app.outbox import github_writes
from app.runs import queue
from app.runs.delivery import outcomes, sender
from app.runs.review import actions as review
from app.runs.review import pull_requests
from app.store import runs
from app.store.tables import QueuedWrite, Run, WriteState

RETRY_WAIT_SECONDS = 30
# Enough for a fetch and a push.
PUSH_WAIT_SECONDS = 300


def retry(ctx: Context, run_id: int) -> Run:
    """Sends the run's undelivered writes now, and returns the run.

    A refused hand-over has ended its run, so it is retried as a new run, which is returned.
    """
    with ctx.db.write() as tx:
        writes = _undelivered(tx, run_id)
        needs_new_run = _needs_new_run(writes[0])
        for write in () if needs_new_run else writes:
            github_writes.retry(tx, write, now=ctx.clock.now())
    if needs_new_run:
        return queue.run_again(ctx, run_id).run
    sender.send_and_wait(ctx, run_id, seconds=RETRY_WAIT_SECONDS)
    return review.find(ctx, run_id)


def retry_all(ctx: Context) -> None:
    """Makes every undelivered write due, except a refused hand-over, which would start a new run."""
    with ctx.db.write() as tx:
        for write in github_writes.undelivered(tx):
            if not _needs_new_run(write):
                github_writes.retry(tx, write, now=ctx.clock.now())


def discard(ctx: Context, run_id: int) -> Run:
    """Gives up the run's undelivered writes. A run that still has to be handed over is stopped."""
    with ctx.db.write() as tx:
        _undelivered(tx, run_id)
        run = runs.get(tx, run_id)
        for write in github_writes.discard(tx, run_id):
            outcomes.report(tx, run, write, now=ctx.clock.now())
        if run.is_in_outbox:
            queue.cancel(ctx, tx, run)
    return review.find(ctx, run_id)


def wait_for_push(ctx: Context, run_id: int) -> str:
    """Call it after Keep. Returns a sentence on what became of the pull request, if the change has one."""
    with ctx.db.read() as tx:
        pushes = [write for write in github_writes.of_run(tx, run_id) if write.pushed_by]
    if not pushes:
        return ""
    sender.send_and_wait(ctx, run_id, seconds=RETRY_WAIT_SECONDS)
    with ctx.db.read() as tx:
        write = tx.get_one(QueuedWrite, pushes[-1].id)
    if write.state is WriteState.WAITING:
        return "It is pushed as soon as it can be."
    if write.state is WriteState.DELIVERED:
        return "Its pull request is up to date." if write.url else "It is pushed."
    return f"It was not pushed. {write.failure}"


def open_pull_request(ctx: Context, run_id: int) -> str | None:
    """Pushes a change, and returns its pull request's address, or None for a remote that opens none.

    If the remote is away, it raises, and the push stays in the outbox.
    """
    run = review.find(ctx, run_id)
    pull_requests.require_checked(run)
    if run.is_busy:
        raise Conflict("The agent is still at work on this change. Wait for it, or stop it.")
    pull_requests.to_push(ctx, run_id)
    on_github = pull_requests.repository_on_github(ctx, run, run_id)
    with ctx.db.write() as tx:
        push = Push("pull_request", run.output or "")
        write = github_writes.add_push(tx, run, on_github, push, now=ctx.clock.now())
    sender.send_and_wait(ctx, run_id, seconds=PUSH_WAIT_SECONDS)
    with ctx.db.read() as tx:
        write = tx.get_one(QueuedWrite, write.id)
        holding_up = github_writes.first_in_queue_of(tx, write)
    if write.state is WriteState.DELIVERED:
        return write.url
    if write.state is WriteState.WAITING:
        cause = (holding_up or write).failure or "The remote is slow to answer."
        raise Unavailable(f"The pull request is not open yet, and Dawnrun keeps trying. {cause}")
    raise problem_with_status(write.failure or write.note or "", write.failure_status or Conflict.http_status)


def _needs_new_run(write: QueuedWrite) -> bool:
    return isinstance(write.content, HandOver) and write.state is WriteState.REFUSED


def _undelivered(tx: Session, run_id: int) -> Sequence[QueuedWrite]:
    if writes := github_writes.undelivered_of(tx, runs.get(tx, run_id).id):
        return writes
    raise Conflict("This run has no write to GitHub that waits or was refused.")
