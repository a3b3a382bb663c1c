"""Notices about the whole system, for the top of the Inbox, its API route and the morning brief.

To add one, write a function that yields it while it stands, and list that in `SOURCES`.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from sqlmodel import Session

from app.context import Context
from app.core.text import counted
from app.maintenance import stray_worktrees
from app.store import preferences


@dataclass(frozen=True)
class Notice:
    kind: str
    message: str
    # What to do about it, and the page of the dashboard on which to do that.
    advice: str | None = None
    path: str | None = None


def standing(ctx: Context, tx: Session) -> list[Notice]:
    return [notice for source in SOURCES for notice in source(ctx, tx)]


def _scheduler(ctx: Context, tx: Session) -> Iterator[Notice]:
    if trouble := ctx.heartbeat.trouble(awake=ctx.clock.awake()):
        yield Notice("scheduler", trouble)
    if preferences.read(tx).paused:
        yield Notice("paused", "All automations are paused.", "Resume them in Settings", "/settings#pause")


def _stray_worktrees(ctx: Context, _tx: Session) -> Iterator[Notice]:
    if strays := stray_worktrees.strays(ctx):
        message = f"No run owns {counted(len(strays), 'worktree')}, as happens after a restore."
        yield Notice("stray_worktrees", message, "Keep or discard the work", "/settings#worktrees")


SOURCES: tuple[Callable[[Context, Session], Iterable[Notice]], ...] = (_scheduler, _stray_worktrees)
