"""Deletes old runs, leftover folders and setup caches. It never removes an unread run or unreviewed work."""

import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from pathlib import Path

from filelock import Timeout
from sqlalchemy import ColumnElement
from sqlalchemy.orm import Mapped
from sqlmodel import Session, col, delete, select

from app.context import Context
from app.core.limits import MIB
from app.core.problems import Conflict, Problem
from app.core.runs.statuses import Cause
from app.maintenance import old_worktrees, stray_worktrees
from app.outbox.github_writes import IS_UNDELIVERED
from app.runs.review import actions as review
from app.runs.review import changes, worktrees
from app.store import preferences
from app.store.changes import IS_OPEN, is_recent
from app.store.runs import IS_UNREAD
from app.store.tables import Alert, Automation, Change, ChangeState, QueuedWrite, Run, Spending
from app.store.tables.runs import TURN_IS_OPEN, Turn
from app.system.cancellation import give_up_after
from app.system.data_folder import DataFolder
from app.system.folders import bytes_in, remove_folder
from app.workspaces.files import empty_trash
from app.workspaces.folders import folder_lock

EVERY_SECONDS = 300.0
COLLECT_SECONDS = 120.0
# Small enough that no other writer notices.
BATCH = 200
LEDGERS_KEPT = timedelta(days=31)
TRIALS_KEPT = timedelta(days=1)

_IS_TRIAL = col(Run.automation_id).is_(None), Run.cause == Cause.TRIAL
_UNREVIEWED = select(Change.run_id).where(Change.state == ChangeState.AWAITING_REVIEW)

CACHES_BYTES = 10 * 1024 * MIB
CACHES_KEPT = timedelta(days=30)


def clean_up(ctx: Context) -> float:
    """Applies retention and collects abandoned worktrees. Returns the seconds until the next clean-up."""
    now = ctx.clock.now()
    with ctx.db.write() as tx:
        tx.exec(delete(Spending).where(col(Spending.at) < now - LEDGERS_KEPT))
        tx.exec(delete(Alert).where(col(Alert.sent_at) < now - LEDGERS_KEPT))
        trials = _remove_runs(tx, *_IS_TRIAL, now=now, kept=TRIALS_KEPT)
        days = preferences.read(tx).retention_days
        if days is not None and len(_remove_runs(tx, now=now, kept=timedelta(days=days))) == BATCH:
            return 0.05
    for run_id in trials:
        remove_folder(ctx.folder.run(run_id).root)
    clean_up_files(ctx, remove_orphans=days is not None)
    return EVERY_SECONDS


def clean_up_files(ctx: Context, *, remove_orphans: bool) -> None:
    """Cleans up this machine's worktrees and folders. Workers call it too."""
    _collect_abandoned_worktrees(ctx)
    for root in (*stray_worktrees.roots(ctx), ctx.folder.runs):
        empty_trash(root)
    trim_setup_caches(ctx.folder, now=time.time())
    if remove_orphans:
        remove_orphaned_folders(ctx)


def unreviewed_runs(tx: Session, automation_id: int) -> list[int]:
    return list(tx.exec(_UNREVIEWED.join(Run).where(Run.automation_id == automation_id)))


def keep_unreviewed_work(ctx: Context, automation_id: int) -> None:
    with ctx.db.read() as tx:
        run_ids = unreviewed_runs(tx, automation_id)
    for run_id in run_ids:
        try:
            review.keep_as_branch(ctx, run_id, aside=True)
        except Problem as problem:
            raise Conflict(
                f"The unreviewed change of run {run_id} could not be kept as a branch, "
                "so nothing was deleted. "
                f"Download its patch and discard it first. {problem}"
            ) from problem


def remove_orphaned_folders(ctx: Context) -> None:
    """Removes the folders of runs and automations that no longer exist."""
    _remove_orphans(ctx, ctx.folder.runs, col(Run.id))
    _remove_orphans(ctx, ctx.folder.plugin_data, col(Automation.id))


def trim_setup_caches(folder: DataFolder, *, now: float, most_bytes: int = CACHES_BYTES) -> None:
    """Keeps the most recently used setup caches that fit, and empties the rest."""
    used_at = {cache: cache.stat().st_mtime for cache in folder.setup_caches.glob("*")}
    room = most_bytes
    for cache in sorted(used_at, key=used_at.__getitem__, reverse=True):
        with suppress(Timeout), folder_lock(folder.locks, cache).acquire(timeout=0):
            if now - used_at[cache] < CACHES_KEPT.total_seconds() and _size(cache, used_at[cache]) <= room:
                room -= _size(cache, used_at[cache])
            else:
                # The folder itself stays, since an active run has its home folder mounted there.
                for entry in cache.glob("home/*"):
                    (remove_folder if entry.is_dir() and not entry.is_symlink() else Path.unlink)(entry)


def _remove_runs(
    tx: Session, *conditions: ColumnElement[bool] | bool, now: datetime, kept: timedelta
) -> Sequence[int]:
    before = now - kept
    old = select(Run.id).where(Run.created_at < before, col(Run.finished_at) < before)
    done_with = (
        ~IS_UNREAD,
        col(Run.id).not_in(select(Turn.run_id).where(TURN_IS_OPEN)),
        col(Run.id).not_in(_UNREVIEWED),
        ~(col(Run.id).in_(select(Change.run_id).where(IS_OPEN)) & is_recent(now)),
        col(Run.id).not_in(select(QueuedWrite.run_id).where(IS_UNDELIVERED)),
    )
    if removable := tx.exec(old.where(*done_with, *conditions).limit(BATCH)).all():
        tx.exec(delete(Run).where(col(Run.id).in_(removable)))
    return removable


def _collect_abandoned_worktrees(ctx: Context) -> None:
    for path, run_id in stray_worktrees.worktrees_on_disk(ctx).items():
        if run_id is None:
            old_worktrees.convert(ctx, path, None)
            continue
        # The run's record already says what is in the way.
        with suppress(Problem, TimeoutError), give_up_after(COLLECT_SECONDS), worktrees.locked(run_id):
            with ctx.db.read() as tx:
                run = tx.get(Run, run_id)
                is_in_review = tx.exec(_UNREVIEWED.where(Change.run_id == run_id)).first()
            if run is None or run.is_busy or run.executor != ctx.executor:
                continue
            old_worktrees.convert(ctx, path, run)
            if not is_in_review:
                changes.collect_abandoned(ctx, run)


def _remove_orphans(ctx: Context, parent: Path, owner_id: Mapped[int]) -> None:
    # Listed before the database is asked, so that a folder made meanwhile is not mistaken for one.
    folders = {int(folder.name): folder for folder in parent.glob("*") if folder.name.isdecimal()}
    ids = sorted(folders)
    for start in range(0, len(ids), BATCH):
        batch = ids[start : start + BATCH]
        with ctx.db.read() as tx:
            owned = set(tx.exec(select(owner_id).where(owner_id.in_(batch))))
        for orphan in (folders[each] for each in batch if each not in owned):
            # After a backup is restored, a worktree may be work that the database never heard of.
            if not (orphan / "worktree").exists():
                remove_folder(orphan)


@lru_cache(maxsize=1024)
def _size(cache: Path, used_at: float) -> int:
    return bytes_in(cache)
