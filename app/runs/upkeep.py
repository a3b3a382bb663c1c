"""Looks after open changes in the background: compares them with their bases, and queues their turns."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime, timedelta

from sqlmodel import Session, col, select

from app.context import Context
from app.core.problems import Problem
from app.core.runs.statuses import Status, TurnCause
from app.core.schedule.delays import JUST_WOKE_SECONDS
from app.hosts.remote_calls import remote_call
from app.runs.review import fates, worktrees
from app.store import changes, preferences, runs, turns
from app.store.tables import Automation, Change, Run, Turn
from app.store.tables.runs import TURN_IS_OPEN
from app.workspaces.base import fetch_base

EVERY = timedelta(minutes=30)
# Sleep wakes no timer, so the clock is read at least this often.
LONGEST_WAIT_SECONDS = 60.0
# So that one slow remote does not hold up the others.
FETCHES_AT_ONCE = 4


class Upkeep:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._compared_at: datetime | None = None

    def tend(self) -> float:
        """Does what is due, unless all is paused. Returns the seconds until it should be called again."""
        ctx, now = self._ctx, self._ctx.clock.now()
        if ctx.heartbeat.just_woke:
            return JUST_WOKE_SECONDS
        with ctx.db.read() as tx:
            if preferences.read(tx).paused:
                return LONGEST_WAIT_SECONDS
        if not (self._compared_at and timedelta() <= now - self._compared_at < EVERY):
            self._compared_at = now
            compare_with_bases(ctx)
        # There is usually nothing to do, so check before taking the write lock.
        with ctx.db.read() as tx:
            is_due = _next_to_refresh(tx, now)
        if is_due:
            with ctx.db.write() as tx:
                if found := _next_to_refresh(tx, now):
                    found.change.is_behind, found.run.stop_requested = False, False
                    turns.enqueue(tx, found.run, TurnCause.REFRESH, now=now)
        return LONGEST_WAIT_SECONDS


def compare_with_bases(ctx: Context) -> None:
    """Fetches each base branch once, on the machine that has its changes."""
    groups: dict[tuple[str | None, ...], list[Run]] = defaultdict(list)
    with ctx.db.read() as tx:
        for run, _ in changes.followed(tx, now=ctx.clock.now()):
            groups[run.executor, run.definition.workspace, run.definition.base_branch].append(run)

    def compare(group: list[Run]) -> None:
        # A worker or a repository that is away is asked again next time.
        with suppress(Problem):
            _compare(ctx, group[0], [run.id for run in group])

    with ThreadPoolExecutor(FETCHES_AT_ONCE) as threads:
        list(threads.map(compare, groups.values()))


@remote_call
def _compare(ctx: Context, run_ids: list[int]) -> None:
    with ctx.db.read() as tx:
        followed = changes.newest(tx, col(Run.id).in_(run_ids))
    if followed and (run := followed[0].run).executor == ctx.executor:
        repository = worktrees.repository_of(ctx, run)
        fates.compare_all(ctx, repository, fetch_base(repository, run.definition.base_branch), followed)
        fates.follow_pull_requests(ctx, followed)


def _next_to_refresh(tx: Session, now: datetime) -> changes.Followed | None:
    """Returns a change that is behind. Upkeep takes one seat at most, and none while other work waits."""
    behind = changes.followed(tx, col(Change.is_behind).is_(True), changes.IS_OPEN, now=now)
    if not behind:
        return None
    is_upkeep = col(Turn.cause).in_((TurnCause.REFRESH, TurnCause.UPKEEP))
    waits = (col(Turn.status) == Status.PENDING) & col(Turn.not_before).is_(None)
    taken = set(tx.exec(select(Run.host).join(Turn).where(TURN_IS_OPEN, is_upkeep | waits)))
    free = (each for each in behind if not (each.run.is_busy or each.run.host in taken))
    return next(
        (each for each in free if _is_at_rest(tx, tx.get_one(Automation, each.run.automation_id))), None
    )


def _is_at_rest(tx: Session, automation: Automation) -> bool:
    """Returns False if the automation is turned off, or has a run at work, which may replace the change."""
    return (automation.enabled or automation.trigger_kind == "manual") and not runs.active_of(
        tx, automation.id
    )
