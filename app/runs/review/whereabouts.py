"""Finds where a run's work is right now: in the base, the checkout or its branch, and in which folder."""

import shlex
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from app.agents.catalog import resume_command
from app.context import Context
from app.core.diffs.listing import shown_path
from app.core.problems import Conflict, Problem
from app.hosts.remote_calls import on_the_runs_host
from app.runs.review import changes, worktrees
from app.store import runs
from app.store.changes import FOLLOWED, outline
from app.store.tables import Change, ChangeState, Run
from app.workspaces.base import upstream_of
from app.workspaces.checkout import as_they_are
from app.workspaces.merging import Edits, Presence
from app.workspaces.repository import Repository, current_branch, find_repository
from app.workspaces.trees import differences, patched, scratch_objects
from app.workspaces.worktrees import StateFolder, is_whole

MERGED_ON_GITHUB = "Its pull request was merged."

OnBranch = Literal["exactly", "with other work", "another version", "no branch"]


@dataclass
class Whereabouts:
    # Of the whole change, on its own base.
    is_checked: bool
    # What upkeep would record, and the commits that the base branch has gained, both without a fetch.
    state: ChangeState
    newer_commits: int
    on_branch: OnBranch | None
    # Whether a remote had all of its branch when git last heard.
    is_pushed: bool
    # The ids of the files whose edits the checkout has.
    applied: list[str] = field(default_factory=list)
    note: str = ""


@on_the_runs_host
def whereabouts_of(ctx: Context, run_id: int) -> Whereabouts:
    run, change = changes.with_run(ctx, run_id)
    if not (change and run.base_commit and (name := run.definition.base_branch)):
        raise Conflict("This run has no change.")
    with worktrees.for_a_page():
        git = (repository := worktrees.repository_of(ctx, run)).git
        refs = f"refs/heads/{name}", f"refs/remotes/{upstream_of(repository, name)}"
        tips = set(filter(None, map(git.commit, refs)))
        found = Whereabouts(
            changes.is_checked(run, None),
            state_in_git(repository, run, change, tips),
            git.count(*tips, f"^{run.base_commit}"),
            on_branch(repository, run, change),
            repository.tip(change.branch) in _pushed_tips(repository, change),
        )
        if change.applied_to:
            there = in_checkout(repository, run, change)
            found.applied = [each.id for each in change.listing or () if there[each.path] is Presence.THERE]
        if change.state in (ChangeState.AWAITING_REVIEW, ChangeState.APPLIED):
            found.note = off_its_base(current_branch(worktrees.checkout_for(run, repository).top), name)
    return found


def state_in_git(repository: Repository, run: Run, change: Change, tips: Collection[str]) -> ChangeState:
    """Returns `merged` if one of the base's tips has taken a change, and `closed` if that was undone."""
    since = run.commit_of_base_branch or ""
    # A pull request may have been edited before its merge, and then git never had this patch.
    is_merged = change.state is ChangeState.MERGED and change.reason != MERGED_ON_GITHUB
    if change.state not in FOLLOWED or not tips or (set(tips) == {since} and not is_merged):
        return change.state
    with _edits(repository, run, change, since=since) as edits:
        # A branch that is only behind the other has no say.
        tips = repository.git("merge-base", "--independent", *tips).split()
        if takers := [tip for tip in tips if edits.were_taken(since=since, by=tip)]:
            is_undone = any(edits.are_all(Presence.ABSENT, tip) for tip in takers)
        elif is_merged:
            is_undone = all(edits.are_all(Presence.ABSENT, tip) for tip in tips)
        else:
            return change.state
    return ChangeState.CLOSED if is_undone else ChangeState.MERGED


def is_in_remote_base(repository: Repository, run: Run, change: Change) -> bool:
    upstream = upstream_of(repository, run.definition.base_branch or "")
    since = run.commit_of_base_branch or ""
    with _edits(repository, run, change, since=since) as edits:
        return edits.were_taken(since=since, by=f"refs/remotes/{upstream}")


def on_branch(repository: Repository, run: Run, change: Change) -> OnBranch | None:
    if not change.branch:
        return None
    if not (tip := repository.tip(change.branch)):
        return "no branch"
    with _edits(repository, run, change) as edits:
        if not differences(edits.git, edits.after, tip):
            return "exactly"
        return "with other work" if edits.are_all(Presence.THERE, tip) else "another version"


def keeps_its_history(repository: Repository, run: Run, change: Change, *, base: str, tip: str) -> bool:
    """Returns whether a kept change's branch is on `base` already, or others may have built on it."""
    is_shared = change.by_hand or run.definition.has_lasting_branch or _pushed_tips(repository, change)
    return bool(is_shared) or repository.git.is_ancestor(base, tip)


def _pushed_tips(repository: Repository, change: Change) -> list[str]:
    refs = (f"refs/remotes/{remote}/{change.branch}" for remote in repository.remotes)
    return list(filter(None, map(repository.git.commit, refs)))


def in_checkout(repository: Repository, run: Run, change: Change) -> dict[str, Presence]:
    """Says for each file of a change whether the checkout has its edits."""
    with _edits(worktrees.checkout_for(run, repository), run, change) as edits:
        files = as_they_are(edits.git, edits.before, edits.files)
        return {shown_path(path): presence for path, presence in edits.presence_in(files)}


def off_its_base(branch: str | None, base_branch: str | None) -> str:
    """Returns a sentence that names the checkout's branch, unless that is the run's base."""
    where = f"the branch {branch}" if branch else "a detached HEAD"
    sentence = f"The workspace is on {where}, and the run began on {base_branch}."
    return "" if branch == base_branch else sentence


@contextmanager
def _edits(repository: Repository, run: Run, change: Change, *, since: str = "") -> Iterator[Edits]:
    """Yields a change's edits. Those `since` the base branch include a lasting branch's earlier work."""
    with scratch_objects(repository) as git:
        base = run.base_commit or ""
        yield Edits(git, since or base, patched(git, base, change.patch))


class Places(BaseModel):
    """Where the user can take a run's work further: in an editor, and in the agent's own terminal."""

    folder: str | None = Field(None, description="Where the run's files are on its host, if anywhere.")
    terminal_command: str | None = Field(None, description="Continues the conversation in a terminal.")


@on_the_runs_host
def places_of(ctx: Context, run_id: int) -> Places:
    with ctx.db.read() as tx:
        run, change = runs.get(tx, run_id), outline(tx, run_id)
    if run.is_on_github:
        return Places()
    if not run.definition.workspace:
        chat = ctx.folder.run(run_id).chat
        return _at(ctx, run, chat, chat)
    workspace = Path(run.definition.workspace)
    with suppress(Problem), worktrees.for_a_page():
        repository = find_repository(workspace)
        if not run.definition.in_worktree:
            return _at(ctx, run, repository.top if repository else workspace, workspace)
        if repository and (path := worktrees.path_of(ctx, run)) and is_whole(path):
            # An editor runs git in each repository that it finds, and the run's are there while it works.
            is_lent = StateFolder(path).lent.exists()
            return Places() if is_lent else _at(ctx, run, path, path / repository.subfolder)
        if repository and not repository.is_bare and change and change.state is ChangeState.APPLIED:
            return Places(folder=str(repository.top))
    return Places()


def _at(ctx: Context, run: Run, top: Path, cwd: Path) -> Places:
    if not cwd.is_dir():
        return Places()
    places, definition = Places(folder=str(top)), run.definition
    # A strict run's conversation lies among settings that the run could write, so it stays in the sandbox.
    session = None if run.is_busy or definition.is_sandboxed else run.session_id
    if session and (command := resume_command(definition.agent or "", ctx.settings, session)):
        places.terminal_command = f"cd {shlex.quote(str(cwd))} && {shlex.join(command)}"
    return places
