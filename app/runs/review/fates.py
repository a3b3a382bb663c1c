"""Learns from git and GitHub what has become of open changes, and records it with all that follows."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from sqlmodel import Session, select

from app.context import Context
from app.core.github.remote import pull_request_at
from app.core.problems import Problem
from app.core.runs.events import untrusted_block
from app.core.runs.findings import FindingState, Mention
from app.core.runs.statuses import Status
from app.core.runs.warnings import WarningKind, replacing
from app.core.text.formatting import counted
from app.core.text.secrets import Mask
from app.outbox import github_writes
from app.runs.review import changes, whereabouts, worktrees
from app.store import changes as stored
from app.store import findings, runs, sessions
from app.store.tables import Change, ChangeState, Run
from app.workspaces.base import Base
from app.workspaces.merging import Presence
from app.workspaces.repository import Repository

# They ask the user to act on a change that is still open.
_WHILE_OPEN = (WarningKind.NOT_COMMITTED, WarningKind.CONFLICTS, WarningKind.UNCHECKED_FOLLOW_UP)
# Among what has been heard of a pull request: that it is no longer open.
ENDED = "ended"


def record(tx: Session, run: Run, state: ChangeState, reason: str | None, *, now: datetime) -> None:
    """Ends a change. The finding that it was to fix is resolved by a merge, and otherwise returns."""
    change = stored.outline(tx, run.id)
    assert change, "only a change has a fate"
    for each in (change, *stored.earlier_parts(tx, run, change)):
        each.state, each.reason, each.is_behind = state, reason, False
    run.unread_since, run.unread_for, run.warnings = None, None, replacing(run.warnings, _WHILE_OPEN)
    for finding, _ in findings.of_run(tx, run.id, [Mention.FIXING]):
        if state is ChangeState.MERGED:
            findings.resolve(finding, f"Its fix, from run {run.id}, is merged.", now=now)
        elif state is not ChangeState.OBSOLETE and finding.state is not FindingState.DISMISSED:
            findings.reopen(finding, now=now)
    if state is ChangeState.MERGED and run.checked and (evidence := stored.evidence_of(tx, run.id)):
        findings.resolve_mended(tx, run, set(evidence.mends), now=now)
    # Discarding a follow-up's edits leaves those that were kept. The user's reason is not for the public.
    if state is ChangeState.OBSOLETE or (state is ChangeState.DISCARDED and not change.kept_patch):
        why = reason if state is ChangeState.OBSOLETE else "The change was discarded."
        github_writes.close_pull_request(tx, run, change, why or "", now=now)
    if not run.is_busy:
        sessions.append(tx, run.id, "notice", f"The change is {state}. {reason or ''}".strip(), at=now)


def end(ctx: Context, run: Run, state: ChangeState, reason: str) -> None:
    """Records a fate, and removes the worktree. Call it while the run is `locked`."""
    with ctx.db.write() as tx:
        record(tx, runs.get(tx, run.id), state, reason, now=ctx.clock.now())
    worktrees.remove(ctx, run)


def end_as_obsolete(ctx: Context, run_id: int, reason: str) -> None:
    """Retires another run's change, unless it is in use or has edits by hand."""
    with suppress(Problem), worktrees.locked(run_id):
        run, _ = changes.with_run(ctx, run_id)
        if run.is_busy or run.executor != ctx.executor:
            return
        changes.take_in_edits(ctx, run, worktrees.worktree_of(ctx, run))
        if (change := changes.find(ctx, run_id)) and change.is_open and not change.by_hand:
            end(ctx, run, ChangeState.OBSOLETE, reason)


def compare_all(
    ctx: Context, repository: Repository, base: Base, followed: Sequence[stored.Followed]
) -> None:
    """Compares changes with their base branch, unless nothing has moved since the last time."""
    tips = repository.tips()
    for run, change in followed:
        branches = tips.get(run.definition.base_branch or ""), tips.get(change.branch or "")
        facts = f"{change.version} {base.commit} {bool(base.stale_because)} {branches}"
        if run.executor != ctx.executor or (change.compared_with == facts and not change.is_split):
            continue
        # A worktree or a commit that has gone is told when the user next acts on the change.
        with suppress(Problem), worktrees.locked(run.id):
            run, _ = changes.with_run(ctx, run.id)
            if not run.is_busy:
                compare(ctx, run, repository, base)
                _note_comparison(ctx, run, repository, base, facts)


def compare(ctx: Context, run: Run, repository: Repository, base: Base) -> None:
    """Records that git has merged a change, taken it back or lost its branch. Call it while `locked`."""
    changes.take_in_edits(ctx, run, worktrees.worktree_of(ctx, run, repository=repository))
    if not ((change := changes.find(ctx, run.id)) and change.patch):
        return
    name = run.definition.base_branch
    # What the user has merged counts before it is pushed.
    tips = {base.commit, repository.tip(name) or base.commit}
    state = whereabouts.state_in_git(repository, run, change, tips)
    if state is ChangeState.MERGED and state is not change.state:
        end(ctx, run, state, f"{name} has it.")
    elif base.stale_because:
        return
    elif state is ChangeState.CLOSED and state is not change.state:
        end(ctx, run, state, f"It was taken back out of {name}.")
    elif state is ChangeState.KEPT and not repository.tip(change.branch):
        # Deleting a lasting branch is the way to start it again.
        state = ChangeState.OBSOLETE if run.definition.has_lasting_branch else ChangeState.CLOSED
        end(ctx, run, state, f"Its branch {change.branch} was deleted.")


def _note_comparison(ctx: Context, run: Run, repository: Repository, base: Base, facts: str) -> None:
    """Stores whether a change needs a turn, and forgets an applied part that the user has undone."""
    if not (change := changes.find(ctx, run.id)):
        return
    is_behind = base.commit != run.commit_of_base_branch or (
        change.state is ChangeState.KEPT and whereabouts.on_branch(repository, run, change) != "exactly"
    )
    in_checkout = whereabouts.in_checkout(repository, run, change) if change.is_split else {}
    with ctx.db.write() as tx:
        run, change = runs.get(tx, run.id), tx.get_one(Change, run.id)
        if in_checkout and Presence.THERE not in in_checkout.values():
            change.is_split, run.checked = False, changes.is_checked(run, None)
        # A kill or an edit by hand leaves it unchecked, and early releases gathered no evidence.
        is_unchecked = run.definition.check and not (run.check_result and run.evidence)
        if change.compared_with != facts:
            change.is_behind = is_behind or bool(is_unchecked and run.status is not Status.CANCELLED)
        change.compared_with = facts


class News(NamedTuple):
    """What has come of a pull request, and has gone to no turn and to no row of the Inbox yet."""

    keys: tuple[str, ...]
    in_words: str
    for_agent: str


def follow_pull_requests(ctx: Context, followed: Iterable[stored.Followed]) -> None:
    """Records the pull requests that have ended, and has those with news refreshed."""
    for run, change in followed:
        # GitHub is asked again next time.
        with suppress(Problem):
            if change.pull_request_url and not run.is_busy and news_of(ctx, run.id, in_its_turn=False):
                with ctx.db.write() as tx:
                    tx.get_one(Change, run.id).is_behind = True


def news_of(ctx: Context, run_id: int, *, in_its_turn: bool) -> News | None:
    """Records that the run's pull request has ended, or else returns its news, if it has any."""
    with ctx.db.read() as tx:
        change = stored.outline(tx, run_id)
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
            _end_likewise(ctx, run_id, is_merged=pull.merged_at is not None, in_its_turn=in_its_turn)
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
    is_merged_by_git = change.state is ChangeState.MERGED and change.reason != whereabouts.MERGED_ON_GITHUB
    return change.state is ChangeState.KEPT or (is_merged_by_git and ENDED not in (change.heard or ()))


def _close_if_passed_by(ctx: Context, run_id: int, *, is_open: bool) -> None:
    """Closes a merged change's pull request once the remote's base has it too, as by a cherry-pick."""
    run, change = changes.with_run(ctx, run_id)
    assert change, "only a change has a pull request"
    if is_open and not whereabouts.is_in_remote_base(worktrees.repository_of(ctx, run), run, change):
        return
    with ctx.db.write() as tx:
        tx.get_one(Change, run_id).heard = (*(change.heard or ()), ENDED)
        if is_open:
            why = f"{run.definition.base_branch} has its change already."
            github_writes.close_pull_request(tx, run, change, why, now=ctx.clock.now())


def _end_likewise(ctx: Context, run_id: int, *, is_merged: bool, in_its_turn: bool) -> None:
    """Gives a kept change the fate of its pull request."""
    with worktrees.locked(run_id):
        with ctx.db.read() as tx:
            run, change = runs.get(tx, run_id), stored.outline(tx, run_id)
            is_unpushed = github_writes.undelivered_push_of(tx, run_id)
        if not (change and change.state is ChangeState.KEPT) or (run.is_busy and not in_its_turn):
            return
        if not is_merged:
            end(ctx, run, ChangeState.CLOSED, "Its pull request was closed.")
        elif not is_unpushed:
            end(ctx, run, ChangeState.MERGED, whereabouts.MERGED_ON_GITHUB)
