"""Prepares the directory that a run works in, and afterwards stores its change, however it ended."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial

from app.core.projects.artifacts import Artifact, artifact_of
from app.core.runs.statuses import RunEnded
from app.core.runs.warnings import listed
from app.runs.execution import environment, setup
from app.runs.execution.live import LiveTurn
from app.runs.execution.working_directory import (
    WorkingDirectory,
    level_allows_edits,
    no_new_repository,
    workspace_directory,
    worktree_directory,
)
from app.runs.review import changes, worktrees
from app.runs.steps import commit
from app.system.cancellation import give_up_after
from app.system.process.last_will import call_if_killed
from app.system.sandbox.availability import sandbox_status
from app.workspaces.other_copies import CHECKOUT_VARIABLE
from app.workspaces.partial_clones import fetch_missing_files
from app.workspaces.repository import Repository
from app.workspaces.tracking.tracker import ChangeTracker, finish_in_place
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
            commit.start_from_branch(turn)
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
    tracker = worktree.tracker
    if tracker.may_be_behind:
        changes.collect(worktree)
    if by_tools := tracker.state.omitted.keys() - tracker.omitted_work().keys():
        turn.transcript.notice(
            f"Git ignores {listed(sorted(by_tools))}, now kept in {worktree.run_folder.left_out}."
        )
    if built := {name.partition("/")[0] for name in tracker.dropped if artifact_of(name) is Artifact.BUILD}:
        turn.transcript.notice(f"Build output in {listed(sorted(built))} is not kept.")
    if tracker.state.change != tracker.state.base and not turn.definition.keep_changes:
        turn.transcript.notice(
            f"This automation keeps no changes, so {listed(tracker.changed_files())} is discarded."
        )
    # The error that is on its way out may only postpone the run.
    goes_on = not turn.is_fresh and turn.goes_on_after(turn.control.interruption or sys.exception())
    if goes_on and not worktree.is_provisional:
        changes.store_for_review(turn.ctx, turn.run, worktree)
    else:
        changes.store_and_tidy(turn.ctx, turn.run, worktree)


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
            stack.enter_context(turn.holding(directory.cwd))
        if turn.is_fresh:
            with no_new_repository(turn, directory) if may_edit else nullcontext():
                setup.require_passed(turn, setup.set_up(turn, directory))
        if may_edit and repository and not repository.is_bare:
            tracker = ChangeTracker.in_place(repository, snapshots := turn.folder.snapshots)
            tracker.start()
            directory, tag = replace(directory, tracker=tracker), turn.control.processes.tag
            stack.enter_context(call_if_killed(finish_in_place, directory.cwd, snapshots, tag=tag))
            stack.enter_context(
                _finally(turn, partial(changes.store_made_in_place, turn.ctx, turn.run, tracker))
            )
        if may_edit:
            stack.enter_context(no_new_repository(turn, directory))
        yield directory


def _use_repository(turn: LiveTurn, repository: Repository) -> None:
    turn.environment[CHECKOUT_VARIABLE] = str(repository.top / repository.subfolder)
    if turn.definition.is_sandboxed:
        _prepare_for_sandbox(turn, repository)
    if level_allows_edits(turn):
        environment.avoid_failing_signatures(
            turn.environment, repository, is_sandboxed=turn.definition.is_sandboxed
        )


def _prepare_for_sandbox(turn: LiveTurn, repository: Repository) -> None:
    """Provides for the reads at which git writes to the repository, which the sandbox would stop."""
    if (repository.common_dir / "lfs").is_dir() and not turn.definition.in_worktree:
        environment.redirect_lfs(turn.environment, turn.folder.scratch)
    with turn.control.calling_a_remote():
        turn.transcript.notice(
            fetch_missing_files(repository, turn.environment.get("DAWNRUN_COMMIT_RANGE", ""))
        )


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
