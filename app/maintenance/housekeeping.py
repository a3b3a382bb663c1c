"""Retention and clean-up. Neither ever removes an unread run or unreviewed work."""

import os
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from sqlalchemy.orm import Mapped
from sqlmodel import Session, col, delete, select

from app.context import Context
from app.core.problems import Conflict, Invalid, Problem
from app.runs.review import actions as review
from app.runs.review import changes
from app.store import preferences
from app.store.history import IS_UNREAD
from app.store.signals import RUNS, announce
from app.store.tables import Alert, Automation, Change, ChangeState, Run, Spending
from app.system.folders import remove_folder

EVERY_SECONDS = 300.0
# Small enough that no other writer notices.
BATCH = 200
LEDGERS_KEPT = timedelta(days=31)

_UNREVIEWED = select(Change.run_id).where(Change.state == ChangeState.AWAITING_REVIEW)


def clean_up(ctx: Context) -> float:
    """Apply retention, see to stray worktrees, and return the seconds until that is next worth doing."""
    now = ctx.clock.now()
    with ctx.db.write() as tx:
        tx.exec(delete(Spending).where(col(Spending.at) < now - LEDGERS_KEPT))
        tx.exec(delete(Alert).where(col(Alert.sent_at) < now - LEDGERS_KEPT))
        days = preferences.read(tx).retention_days
        if days is not None and _remove_runs(tx, before=now - timedelta(days=days)) == BATCH:
            return 0.05
    _collect_stray_worktrees(ctx)
    if days is not None:
        remove_orphaned_folders(ctx)
    return EVERY_SECONDS


def unreviewed_runs(tx: Session, automation_id: int) -> list[int]:
    return list(tx.exec(_UNREVIEWED.join(Run).where(Run.automation_id == automation_id)))


def keep_unreviewed_work(ctx: Context, automation_id: int) -> None:
    with ctx.db.read() as tx:
        run_ids = unreviewed_runs(tx, automation_id)
    for run_id in run_ids:
        try:
            review.keep_as_branch(ctx, run_id)
        except Problem as problem:
            raise Conflict(
                f"The unreviewed change of run {run_id} could not be kept as a branch, "
                "so nothing was deleted. "
                f"Download its patch and discard it first. {problem}"
            ) from problem


def remove_orphaned_folders(ctx: Context) -> None:
    """Remove the folders of runs and automations that no longer exist."""
    _remove_orphans(ctx, ctx.folder.runs, col(Run.id))
    _remove_orphans(ctx, ctx.folder.plugin_data, col(Automation.id))


def back_up(ctx: Context, target: Path) -> None:
    if os.path.lexists(target):
        raise Invalid(f"{target} exists, and is never overwritten. Choose another name.")
    try:
        target.touch(mode=0o600)
    except OSError as error:
        raise Invalid(f"{target} cannot be written: {error.strerror}. Choose another place.") from None
    try:
        ctx.db.back_up(target)
    except BaseException:
        target.unlink()
        raise


def _remove_runs(tx: Session, *, before: datetime) -> int:
    old = select(Run.id).where(Run.created_at < before, col(Run.finished_at) < before)
    done_with = ~IS_UNREAD, col(Run.follow_up).is_(None), col(Run.id).not_in(_UNREVIEWED)
    if removable := tx.exec(old.where(*done_with).limit(BATCH)).all():
        tx.exec(delete(Run).where(col(Run.id).in_(removable)))
        announce(tx, RUNS)
    return len(removable)


def _collect_stray_worktrees(ctx: Context) -> None:
    for name in {path.parent.name for path in ctx.folder.runs.glob("*/worktree*")}:
        # The run's record already says what is in the way.
        with suppress(Problem):
            if name.isdecimal():
                changes.collect_left_behind(ctx, int(name))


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
