"""Follows a kept change's pull request on GitHub: to its end, and for its failed CI and review comments."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from sqlmodel import select

from app.context import Context
from app.core.github.remote import pull_request_at
from app.core.problems import Problem
from app.core.runs.events import untrusted_block
from app.core.text.formatting import counted
from app.core.text.secrets import Mask
from app.outbox import github_writes
from app.runs.review import fates, worktrees
from app.runs.review.whereabouts import MERGED_ON_GITHUB, is_in_remote_base
from app.store import changes, runs
from app.store.tables import Change, ChangeState

# Among what has been heard of a pull request: that it is no longer open.
ENDED = "ended"


class News(NamedTuple):
    """What has come of a pull request, and has gone to no turn and to no row of the Inbox yet."""

    keys: tuple[str, ...]
    in_words: str
    for_agent: str


def look_at_each(ctx: Context, followed: Iterable[changes.Followed]) -> None:
    """Records the pull requests that have ended, and has those with news refreshed."""
    for run, change in followed:
        # GitHub is asked again next time.
        with suppress(Problem):
            if change.pull_request_url and not run.is_busy and look(ctx, run.id, in_its_turn=False):
                with ctx.db.write() as tx:
                    tx.get_one(Change, run.id).is_behind = True


def look(ctx: Context, run_id: int, *, in_its_turn: bool) -> News | None:
    """Records that the run's pull request has ended, or else returns its news, if it has any."""
    with ctx.db.read() as tx:
        change = changes.outline(tx, run_id)
        if not (change and _is_followed(change) and (at := pull_request_at(change.pull_request_url))):
            return None
        # The runs on a lasting branch share theirs.
        heard = tx.exec(select(Change.heard).where(Change.pull_request_url == change.pull_request_url))
        known = {key for keys in heard for key in keys or ()}
    # Imported here, since httpx slows the start.
    from app.github import client, feedback, issues

    with client.connect_signed_in(ctx.settings) as github:
        pull = issues.get_pull_request(github, *at)
        if change.state is ChangeState.MERGED:
            _close_if_passed_by(ctx, run_id, is_open=pull.state == "open")
            return None
        if pull.state != "open":
            _end(ctx, run_id, is_merged=pull.merged_at is not None, in_its_turn=in_its_turn)
            return None
        failed = feedback.failed_ci(github, at[0], pull, known=known)
        comments = feedback.review_comments(github, at[0], pull, known=known)
    if not (failed or comments):
        return None
    counts = {"failed workflow": len(failed), "review comment": len(comments)}
    has = f"Its pull request has {' and '.join(counted(n, noun) for noun, n in counts.items() if n)}."
    facts = {"failed_workflows": list(failed.values()), "review_comments": list(comments.values())}
    task = f"{has} Edit your change as far as they call for that, and say what you left as it was."
    block = Mask(ctx.secrets() | github.secrets).apply(untrusted_block("feedback", facts, opening=task))
    return News((*failed, *comments), has, block)


def _is_followed(change: Change) -> bool:
    is_merged_by_git = change.state is ChangeState.MERGED and change.reason != MERGED_ON_GITHUB
    return change.state is ChangeState.KEPT or (is_merged_by_git and ENDED not in (change.heard or ()))


def _close_if_passed_by(ctx: Context, run_id: int, *, is_open: bool) -> None:
    """Closes a merged change's pull request once the remote's base has it too, as by a cherry-pick."""
    with ctx.db.read() as tx:
        run, change = runs.get(tx, run_id), tx.get_one(Change, run_id)
    if is_open and not is_in_remote_base(worktrees.repository_of(ctx, run), run, change):
        return
    with ctx.db.write() as tx:
        tx.get_one(Change, run_id).heard = (*(change.heard or ()), ENDED)
        if is_open:
            why = f"{run.definition.base_branch} has its change already."
            github_writes.close_pull_request(tx, run, change, why, now=ctx.clock.now())


def _end(ctx: Context, run_id: int, *, is_merged: bool, in_its_turn: bool) -> None:
    with worktrees.locked(run_id):
        with ctx.db.read() as tx:
            run, change = runs.get(tx, run_id), changes.outline(tx, run_id)
            is_unpushed = github_writes.undelivered_push_of(tx, run_id)
        if not (change and change.state is ChangeState.KEPT) or (run.is_busy and not in_its_turn):
            return
        if not is_merged:
            fates.end(ctx, run, ChangeState.CLOSED, "Its pull request was closed.")
        elif not is_unpushed:
            fates.end(ctx, run, ChangeState.MERGED, MERGED_ON_GITHUB)
