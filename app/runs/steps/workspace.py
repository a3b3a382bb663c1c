"""Prepares the directory that a run works in. Afterwards it stores the change, and may commit it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial

from app.core.problems import Conflict
from app.core.projects.artifacts import Artifact, artifact_of
from app.core.runs.statuses import CheckResult, RunEnded, Status
from app.core.runs.warnings import Effect, WarningKind, any_has, listed
from app.runs.execution import environment, setup
from app.runs.execution.live import LiveTurn
from app.runs.execution.working_directory import (
    WorkingDirectory,
    editing_in_place,
    level_allows_edits,
    no_new_repository,
    workspace_directory,
    worktree_directory,
)
from app.runs.review import actions, changes, committing, worktrees
from app.store.changes import outline
from app.store.tables import ChangeState
from app.system.cancellation import give_up_after
from app.system.git import GitFailed
from app.system.sandbox.availability import sandbox_status
from app.workspaces import branches
from app.workspaces.history import fetch_missing_files
from app.workspaces.other_copies import CHECKOUT_VARIABLE
from app.workspaces.repository import Repository
from app.workspaces.tracking.tracker import ChangeTracker
from app.workspaces.worktrees import Worktree, is_whole

# After a stop, the change gets this long to be collected. A worktree's is collected later otherwise.
COLLECT_AFTER_STOP_SECONDS = 2.0


def opened(turn: LiveTurn) -> AbstractContextManager[WorkingDirectory]:
    return _in_worktree(turn) if turn.definition.in_worktree else _in_place(turn)


@contextmanager
def provisional(turn: LiveTurn, base: str, patch: bytes = b"") -> Iterator[WorkingDirectory]:
    """Replaces the run's worktree with one on another base. The stored change stays as it is."""
    with worktrees.locked(turn.run.id):
        worktree = replace(worktrees.worktree_of(turn.ctx, turn.run), base_commit=base)
        worktree.remove()
        _create(turn, worktree, patch, provisional=True)
    with _lent(turn, worktree, is_new=True) as directory:
        yield directory


def _in_worktree(turn: LiveTurn) -> AbstractContextManager[WorkingDirectory]:
    if turn.is_fresh:
        turn.remember(worktree=worktrees.new_path(turn.ctx, turn.run), base_commit=turn.run.base_commit)
        if turn.definition.has_lasting_branch:
            _start_from_branch(turn)
    with worktrees.locked(turn.run.id):
        worktree = worktrees.worktree_of(turn.ctx, turn.run, repository=turn.repository)
        if worktree.is_provisional:
            worktree.remove()
        if is_new := not is_whole(worktree.path):
            patch, fate = changes.starting_patch(turn.ctx, turn.run.id)
            _create(turn, worktree, patch)
            turn.transcript.notice(fate)
        elif turn.row.cause.goes_on or turn.run.is_active:
            changes.collect(worktree)
        elif changes.take_in_edits(turn.ctx, turn.run, worktree):
            turn.reload()
    return _lent(turn, worktree, is_new=is_new)


@contextmanager
def _lent(turn: LiveTurn, worktree: Worktree, *, is_new: bool) -> Iterator[WorkingDirectory]:
    environment.use_worktree(turn.environment, worktree)
    _use_repository(turn, worktree.repository)
    by_mount = turn.definition.is_sandboxed and sandbox_status().can_mount
    lent = worktree.lent(by_mount=by_mount, tag=turn.control.processes.tag)
    with lent, _finally(turn, partial(_finish_worktree, turn, worktree)):
        directory = worktree_directory(turn, worktree, may_edit=level_allows_edits(turn))
        yield replace(directory, failed_setup=setup.set_up(turn, directory)) if is_new else directory


def _create(turn: LiveTurn, worktree: Worktree, patch: bytes, *, provisional: bool = False) -> None:
    worktrees.require_room(turn.ctx, worktree.path)
    notes = worktree.create(patch, branch=turn.definition.base_branch, provisional=provisional)
    for note in (f"Working in a new worktree at commit {worktree.base_commit[:10]}.", *notes):
        turn.transcript.notice(note)


def _finish_worktree(turn: LiveTurn, worktree: Worktree) -> None:
    tracker, notice = worktree.tracker, turn.transcript.notice
    if tracker.may_be_behind:
        changes.collect(worktree)
    if by_tools := tracker.state.omitted.keys() - tracker.omitted_work().keys():
        notice(f"Git ignores {listed(sorted(by_tools))}, now kept in {worktree.run_folder.left_out}.")
    if built := {name.partition("/")[0] for name in tracker.dropped if artifact_of(name) is Artifact.BUILD}:
        notice(f"Build output in {listed(sorted(built))} is not kept.")
    if tracker.state.change != tracker.state.base and not turn.definition.keep_changes:
        notice(f"This automation keeps no changes, so {listed(tracker.changed_files())} is discarded.")
    # The error that is on its way out may only postpone the run.
    goes_on = not turn.is_fresh and turn.goes_on_after(turn.control.interruption or sys.exception())
    changes.store_and_tidy(turn.ctx, turn.run, worktree, keep=goes_on and not worktree.is_provisional)


@contextmanager
def _in_place(turn: LiveTurn) -> Iterator[WorkingDirectory]:
    directory, repository = workspace_directory(turn), turn.repository
    may_edit = turn.definition.workspace is not None and level_allows_edits(turn)
    if repository:
        _use_repository(turn, repository)
        if repository.git_dir == repository.top:
            turn.environment["GIT_DIR"] = str(repository.git_dir)
    with ExitStack() as stack:
        if may_edit:
            stack.enter_context(editing_in_place(turn, directory))
        if turn.is_fresh:
            with no_new_repository(turn, directory) if may_edit else nullcontext():
                setup.require_passed(turn, setup.set_up(turn, directory))
        if may_edit and repository and not repository.is_bare:
            tracker = ChangeTracker.in_place(repository, turn.folder.snapshots)
            tracker.start()
            directory = replace(directory, tracker=tracker)
            store = partial(changes.store_made_in_place, turn.ctx, turn.run, tracker)
            stack.enter_context(_finally(turn, store))
        if may_edit:
            stack.enter_context(no_new_repository(turn, directory))
        yield directory


def _use_repository(turn: LiveTurn, repository: Repository) -> None:
    variables, is_sandboxed = turn.environment, turn.definition.is_sandboxed
    variables[CHECKOUT_VARIABLE] = str(repository.top / repository.subfolder)
    if level_allows_edits(turn):
        environment.avoid_failing_signatures(variables, repository, is_sandboxed=is_sandboxed)
    if not is_sandboxed:
        return
    # At some reads git writes to the repository, which the sandbox would stop.
    if (repository.common_dir / "lfs").is_dir() and not turn.definition.in_worktree:
        environment.redirect_lfs(variables, turn.folder.scratch)
    with turn.control.calling_a_remote():
        turn.transcript.notice(fetch_missing_files(repository, variables.get("DAWNRUN_COMMIT_RANGE", "")))


@contextmanager
def _finally(turn: LiveTurn, finish: Callable[[], None]) -> Iterator[None]:
    """Calls `finish` after the block, once no process is left. A stop allows it a moment more."""
    try:
        yield
    finally:
        turn.control.processes.end()
        try:
            finish()
        except RunEnded as ending:
            if ending is not turn.control.interruption:
                raise
            with suppress(TimeoutError), give_up_after(COLLECT_AFTER_STOP_SECONDS):
                finish()


def _start_from_branch(turn: LiveTurn) -> None:
    """Replaces the base that was fetched with the lasting branch, brought up to date with it."""
    base = turn.run.base_commit
    assert turn.repository and base, "the briefing has fetched the base"
    with turn.control.calling_a_remote():
        start = committing.starting_commit(turn.ctx, turn.run, turn.repository, base)
    turn.remember(base_commit=start, base_branch_commit=base)
    if start != base:
        name = committing.lasting_branch(turn.ctx, turn.run)
        turn.transcript.notice(f"Going on from {name}, up to date with {turn.definition.base_branch}.")


def commit_to_lasting_branch(turn: LiveTurn, directory: WorkingDirectory) -> None:
    """Commits the stored change of a turn that has gone well. What cannot be committed awaits review."""
    if not (turn.definition.has_lasting_branch and (worktree := directory.worktree) and _is_complete(turn)):
        return
    change = turn.read(lambda tx: outline(tx, turn.run.id))
    if not (change and change.state is ChangeState.AWAITING_REVIEW):
        if name := committing.lasting_branch(turn.ctx, turn.run):
            branches.move(worktree.repository, name, worktree.base_commit, replacing=worktree.base_commit)
        return
    answer = turn.transcript.readable(turn.outcome.answer or "")
    try:
        branch = actions.keep_as_branch(turn.ctx, turn.run.id, once_ended=False, answer=answer)
    except (Conflict, GitFailed) as problem:
        turn.warn(WarningKind.NOT_COMMITTED, f"The change is not committed, and awaits review. {problem}")
    else:
        turn.transcript.notice(f"Committed to {branch}.")


def _is_complete(turn: LiveTurn) -> bool:
    """Returns whether the turn commits. A follow-up does where the run did, and Check Again never."""
    if not (turn.run.is_active or (turn.row.cause.has_agent and turn.run.status is Status.COMPLETED)):
        return False
    is_doubted = any_has(turn.run.warnings, Effect.NOT_CHECKED)
    return not turn.definition.check or (turn.run.check_result is CheckResult.PASSED and not is_doubted)
