"""Notices about the whole system, for the top of the Inbox, its API route and the morning brief.

To add one, write a function that yields it while it stands, and list that in `SOURCES`.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from sqlmodel import Session

from app.context import Context
from app.core.runs.warnings import listed
from app.core.text.formatting import counted, shorten
from app.maintenance import stray_worktrees
from app.runs import budgets
from app.store import github, outages, preferences
from app.store.tables import Automation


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


def _outage(ctx: Context, tx: Session) -> Iterator[Notice]:
    if waiting := outages.waited_out(tx):
        since, first = waiting[0]
        when = f"{since.astimezone(ctx.clock.zone()):%a %d %b %H:%M}"
        message = (
            f"The network or a service has been away since {when}, "
            f"with {counted(len(waiting), 'run')} waiting for it. {shorten(first.message or '', 200)}"
        )
        yield Notice("outage", message, "Open the run", f"/runs/{first.id}")


def _github(_ctx: Context, tx: Session) -> Iterator[Notice]:
    for problem, names in github.refused_watches(tx).items():
        yield Notice("github", f"{listed(names)}: {problem}", "Check the connection", "/settings#github")


def _budgets(ctx: Context, tx: Session) -> Iterator[Notice]:
    for automation, limit in budgets.holding_runs_back(ctx, tx):
        if automation is None:
            message = f"The overall budget of {limit} a day is used up, so nothing runs until midnight."
            yield Notice("budget", message, "Raise it in Settings", "/settings#budget")
        else:
            message = f"{automation.name} has used up its budget of {limit} a day, until midnight."
            yield Notice("budget", message, "Raise it", f"/automations/{automation.id}/edit")


def _stray_worktrees(ctx: Context, _tx: Session) -> Iterator[Notice]:
    if strays := stray_worktrees.strays(ctx):
        message = f"No run owns {counted(len(strays), 'worktree')}, as happens after a restore."
        yield Notice("stray_worktrees", message, "Keep or discard the work", "/settings#worktrees")


def _upgraded_sandboxes(_ctx: Context, tx: Session) -> Iterator[Notice]:
    found = (tx.get(Automation, each) for each in preferences.read(tx).upgraded_sandboxes)
    moved = [each for each in found if each]
    sentences = []
    if strict := [each.name for each in moved if each.definition.is_sandboxed]:
        sentences.append(
            f"These now run in the strict sandbox, which hides your files and closes the network: "
            f"{', '.join(strict)}. A run lists what it is refused, with Allow for Later Runs."
        )
    if off := [each.name for each in moved if not each.definition.is_sandboxed]:
        sentences.append(f"These have the sandbox off: {', '.join(off)}.")
    if sentences:
        yield Notice("upgraded_sandboxes", " ".join(sentences))


SOURCES: tuple[Callable[[Context, Session], Iterable[Notice]], ...] = (
    _scheduler,
    _outage,
    _github,
    _budgets,
    _stray_worktrees,
    _upgraded_sandboxes,
)
