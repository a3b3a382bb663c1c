"""Records how an attempt at a write went, with all that follows for its run, in one transaction."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlmodel import Session

from app.context import Context
from app.core.github.cloud import ON_GITHUB
from app.core.github.writes import Push
from app.core.permissions.actions import ActionKind
from app.core.problems import Problem, Unavailable
from app.core.runs.statuses import Reason, RunFailed, Status, WaitingFor
from app.core.schedule.delays import back_off
from app.core.text.formatting import storable
from app.outbox import github_writes
from app.runs import settling
from app.runs.review.pull_requests import NothingToPush
from app.store import runs, sessions
from app.store.signals import EVENTS, announce
from app.store.tables import Activity, Change, CloudTask, QueuedWrite, Run, WriteState


@dataclass(frozen=True)
class Result:
    url: str | None = None
    remark: str = ""
    # For a hand-over.
    task: CloudTask | None = None


def record_result(ctx: Context, attempt: QueuedWrite, result: Result) -> None:
    """It counts even if the write was discarded meanwhile, since GitHub has it."""
    now = ctx.clock.now()
    with ctx.db.write() as tx:
        write = tx.get(QueuedWrite, attempt.id)
        if write is None or write.state is WriteState.DELIVERED:
            return
        run, write.url = runs.get(tx, write.run_id), result.url
        note = f"{write.description}: done. {result.remark or result.url or ''}".strip()
        github_writes.end(write, WriteState.DELIVERED, note)
        report(tx, run, write, now=now)
        if isinstance(write.content, Push) and (change := tx.get(Change, run.id)):
            change.pull_request_url = result.url
            # Keeping the change has marked the run as read, though nobody has seen the pull request.
            if not (write.by_hand or run.is_active):
                run.unread_since = now
        if result.task:
            tx.merge(result.task).handed_over_at = now
        if run.is_in_outbox:
            run.executor, run.waiting_for = ON_GITHUB, None
            # The automation's next event need not wait for Copilot.
            announce(tx, EVENTS)
        elif run.reason is Reason.WRITE_FAILED and _all_are_delivered(tx, run):
            settling.conclude(tx, run, None, now=now, zone=ctx.clock.zone())


def record_failure(ctx: Context, attempt: QueuedWrite, problem: Problem) -> None:
    """`attempt` is the write as it was when the attempt began. If it has moved on since, nothing changes."""
    now = ctx.clock.now()
    problem.args = (storable(str(problem)),)
    with ctx.db.write() as tx:
        write = tx.get(QueuedWrite, attempt.id)
        if not (write and write.state is WriteState.WAITING and write.attempts == attempt.attempts):
            return
        run, write.sent_at = runs.get(tx, write.run_id), attempt.sent_at
        if isinstance(problem, Unavailable):
            _hold(ctx, run, write, problem, now=now)
            return
        state = WriteState.DISCARDED if isinstance(problem, NothingToPush) else WriteState.REFUSED
        github_writes.end(write, state, f"{write.description} failed. {problem}", problem)
        report(tx, run, write, now=now)
        if run.is_in_outbox:
            ending = RunFailed(Reason.AGENT_UNAVAILABLE, str(problem))
            settling.conclude(tx, run, ending, now=now, zone=ctx.clock.zone())
        elif state is WriteState.REFUSED and not write.by_hand:
            _fail_ended_run(ctx, tx, run)


def report(tx: Session, run: Run, write: QueuedWrite, *, now: datetime) -> None:
    """Puts the write's outcome in the activity record and the session."""
    tx.add(
        Activity(
            at=now,
            run_id=run.id,
            automation_id=run.automation_id,
            automation_name=run.definition.name,
            kind=ActionKind.OTHER,
            subject=write.description,
            detail=write.note,
        )
    )
    # A session has one writer at a time. A run that is still in its publish step adds the note itself.
    if run.is_in_outbox or not run.is_busy:
        sessions.append(tx, run.id, "notice", write.note or "", at=now)


def _all_are_delivered(tx: Session, run: Run) -> bool:
    return all(each.state is WriteState.DELIVERED for each in github_writes.of_run_itself(tx, run.id))


def _hold(ctx: Context, run: Run, write: QueuedWrite, problem: Unavailable, *, now: datetime) -> None:
    waiting_for = WaitingFor.LIMIT if problem.wait_seconds else WaitingFor.NETWORK
    seconds = problem.wait_seconds or back_off(write.attempts, most=ctx.settings.github_poll_seconds)
    github_writes.hold(write, problem, waiting_for, timedelta(seconds=seconds), now=now)
    if run.is_in_outbox:
        run.waiting_for = waiting_for


def _fail_ended_run(ctx: Context, tx: Session, run: Run) -> None:
    """A run that is still active finds its refused writes when it is settled."""
    if run.is_active or not (failure := github_writes.failure_of(tx, run.id)):
        return
    if run.status is Status.COMPLETED:
        settling.conclude(tx, run, failure, now=ctx.clock.now(), zone=ctx.clock.zone())
    elif run.reason is Reason.WRITE_FAILED:
        run.message, run.unread_since, run.unread_for = str(failure), ctx.clock.now(), None
