"""The queues of writes to GitHub, one for each host and repository. `runs/delivery/` sends them."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlmodel import Session, col, func, select

from app.core.github.remote import pull_request_at
from app.core.github.writes import Comment, HandOver, Push, Write
from app.core.problems import Problem
from app.core.runs.statuses import Reason, RunFailed, WaitingFor
from app.core.schedule.delays import LONGEST_DELAY, seconds_until
from app.store.changes import IS_OPEN
from app.store.runs import IS_ACTIVE
from app.store.tables import TURN_IS_OPEN, Change, ChangeState, QueuedWrite, Run, Turn, WriteState

# Longer than an attempt can take, a fetch and a push included.
CLAIM_LASTS = timedelta(minutes=15)
# GitHub ends a request after 10 seconds, so by then one that got no reply has taken effect or never will.
TIME_TO_SHOW = timedelta(seconds=15)

IS_WAITING = col(QueuedWrite.state) == WriteState.WAITING
IS_UNDELIVERED = col(QueuedWrite.state).in_((WriteState.WAITING, WriteState.REFUSED))
_FOLLOWED_UP = select(Turn.run_id).join(Run).where(TURN_IS_OPEN, ~IS_ACTIVE)
# A push must wait for its run's follow-up, and holds up no other write meanwhile.
_STANDS_ASIDE = col(QueuedWrite.pushed_by).is_not(None) & col(QueuedWrite.run_id).in_(_FOLLOWED_UP)
_IS_QUEUED = IS_WAITING & ~_STANDS_ASIDE
_REPOSITORY = func.lower(QueuedWrite.repository)
_IN_ORDER = select(QueuedWrite).order_by(col(QueuedWrite.id))


def add(tx: Session, run: Run, repository: str, content: Write, *, now: datetime) -> QueuedWrite:
    write = QueuedWrite(
        run_id=run.id,
        host=run.host,
        repository=repository,
        pushed_by=run.executor if isinstance(content, Push) else None,
        by_hand=not run.is_active,
        content=content,
        created_at=now,
        send_at=now,
    )
    tx.add(write)
    tx.flush()
    return write


def add_push(tx: Session, run: Run, on_github: str | None, push: Push, *, now: datetime) -> QueuedWrite:
    """Queues a push, or makes the run's undelivered one due, with whichever of the two does more."""
    write = undelivered_push_of(tx, run.id) or add(
        tx, run, on_github or run.definition.workspace or "", push, now=now
    )
    if push.opens or write.content == Push("push", only_moves=True):
        write.content = push
    retry(tx, write, now=now)
    return write


def update_pull_request(
    tx: Session, run: Run, change: Change, *, only_moves: bool = False, now: datetime
) -> None:
    """Queues a push of what a kept change's branch has gained, if it has been pushed."""
    pushes = (each for each in of_run(tx, run.id) if each.pushed_by and each.state is WriteState.DELIVERED)
    if change.state is ChangeState.KEPT and (change.pull_request_url or any(pushes)):
        pull = pull_request_at(change.pull_request_url)
        add_push(tx, run, pull[0] if pull else None, Push("push", only_moves=only_moves), now=now)


def close_pull_request(tx: Session, run: Run, change: Change, why: str, *, now: datetime) -> None:
    """Queues the closing of a change's pull request on GitHub, unless it holds another open change too."""
    others = select(Change.run_id).where(Change.pull_request_url == change.pull_request_url, IS_OPEN)
    if (pull := pull_request_at(change.pull_request_url)) and not tx.exec(others).first():
        repository, number = pull
        closing = Comment(number, f"Dawnrun has closed this. {why}", key="close", kind="close")
        add(tx, run, repository, closing, now=now)


def of_run(tx: Session, run_id: int) -> Sequence[QueuedWrite]:
    return tx.exec(_IN_ORDER.where(QueuedWrite.run_id == run_id)).all()


def of_run_itself(tx: Session, run_id: int) -> Sequence[QueuedWrite]:
    """Returns the run's writes, less those that the user asked for afterwards."""
    return [write for write in of_run(tx, run_id) if not write.by_hand]


def undelivered(tx: Session) -> Sequence[QueuedWrite]:
    return tx.exec(_IN_ORDER.where(IS_UNDELIVERED)).all()


def undelivered_of(tx: Session, run_id: int) -> Sequence[QueuedWrite]:
    return tx.exec(_IN_ORDER.where(QueuedWrite.run_id == run_id, IS_UNDELIVERED)).all()


def undelivered_push_of(tx: Session, run_id: int) -> QueuedWrite | None:
    return next((write for write in undelivered_of(tx, run_id) if write.pushed_by), None)


def first_of_each_queue(tx: Session) -> Sequence[QueuedWrite]:
    firsts = select(func.min(QueuedWrite.id)).where(_IS_QUEUED).group_by(col(QueuedWrite.host), _REPOSITORY)
    return tx.exec(_IN_ORDER.where(col(QueuedWrite.id).in_(firsts))).all()


def first_in_queue_of(tx: Session, write: QueuedWrite) -> QueuedWrite | None:
    same_queue = QueuedWrite.host == write.host, write.repository.lower() == _REPOSITORY
    return tx.exec(_IN_ORDER.where(_IS_QUEUED, *same_queue).limit(1)).first()


def is_due(write: QueuedWrite, *, now: datetime) -> bool:
    return not seconds_until(write.send_at, now=now)


def claim(tx: Session, write_id: int, *, by: str, now: datetime) -> QueuedWrite | None:
    """Begins an attempt, unless it is not this write's turn or someone else has begun one."""
    write = tx.get(QueuedWrite, write_id)
    if not (write and first_in_queue_of(tx, write) is write and is_due(write, now=now)):
        return None
    write.claimed_by, write.send_at, write.attempts = by, now + CLAIM_LASTS, write.attempts + 1
    return write


def claimed_by(tx: Session, executor: str) -> Sequence[QueuedWrite]:
    return tx.exec(select(QueuedWrite).where(IS_WAITING, QueuedWrite.claimed_by == executor)).all()


def release_claims(tx: Session, executor: str, *, now: datetime) -> None:
    """Makes due again the writes that a server or worker was sending when it ended."""
    for write in claimed_by(tx, executor):
        _schedule(write, now)


def hold(
    write: QueuedWrite, problem: Problem, waiting_for: WaitingFor, delay: timedelta, *, now: datetime
) -> None:
    write.failure, write.failure_status, write.waiting_for = str(problem), problem.http_status, waiting_for
    _schedule(write, now + min(delay, LONGEST_DELAY))


def end(write: QueuedWrite, state: WriteState, note: str, problem: Problem | None = None) -> None:
    write.state, write.note, write.claimed_by, write.waiting_for = state, note, None, None
    write.failure, write.failure_status = (str(problem), problem.http_status) if problem else (None, None)


def retry(tx: Session, write: QueuedWrite, *, now: datetime) -> None:
    """Makes an undelivered write due, with the one that holds up its queue. A rate limit still holds."""
    write.state, write.note = WriteState.WAITING, None
    for each in filter(None, (write, first_in_queue_of(tx, write))):
        if not each.claimed_by and each.waiting_for is not WaitingFor.LIMIT:
            _schedule(each, now)


def discard(tx: Session, run_id: int) -> Sequence[QueuedWrite]:
    """Gives up the run's undelivered writes. An attempt that is under way sends nothing more."""
    for write in (writes := undelivered_of(tx, run_id)):
        doubt = " GitHub may have got an earlier attempt, so look there." if write.sent_at else ""
        end(write, WriteState.DISCARDED, f"{write.description}: not sent.{doubt}")
    return writes


def failure_of(tx: Session, run_id: int) -> RunFailed | None:
    """Returns how the run ends because GitHub refused its writes, if it did."""
    notes = [each.note or "" for each in of_run_itself(tx, run_id) if each.state is WriteState.REFUSED]
    return RunFailed(Reason.WRITE_FAILED, f"The work is done, but: {' '.join(notes)}") if notes else None


def _schedule(write: QueuedWrite, at: datetime) -> None:
    # GitHub itself makes no second label or pull request.
    if write.sent_at and isinstance(write.content, Comment | HandOver):
        at = max(at, min(write.sent_at, at) + TIME_TO_SHOW)
    write.claimed_by, write.send_at = None, at
