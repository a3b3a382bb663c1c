"""Prepares the directory that a run works in, and afterwards stores its change, however it ended."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial

from app.core.projects.artifacts import Artifact, artifact_of
from app.core.runs.statuses import RunEnded
from app.core.runs.warnings import listed
from app.runs.execution import environment
from app.runs.execution.in_place import no_new_repository
from app.runs.execution.live import LiveRun
from app.runs.execution.locks import folder_locked
from app.runs.execution.working_directory import (
    WorkingDirectory,
    level_allows_edits,
    workspace_directory,
    worktree_directory,
)
from app.runs.review import changes, worktrees
from app.runs.steps import commit, setup
from app.system.cancellation import give_up_after
from app.system.sandbox.availability import sandbox_status
from app.workspaces.folders import require_folder
from app.workspaces.other_copies import CHECKOUT_VARIABLE
from app.workspaces.partial_clones import fetch_missing_files
from app.workspaces.repository import Repository, find_repository
from app.workspaces.tracking.tracker import ChangeTracker
from app.workspaces.worktrees import Worktree, is_whole

# After a stop, the change gets this long to be collected. A worktree's is collected later otherwise.
COLLECT_AFTER_STOP_SECONDS = 2.0


def prepared(run: LiveRun) -> AbstractContextManager[WorkingDirectory]:
    return _in_worktree(run) if run.definition.in_worktree else _in_place(run)


@contextmanager
def _in_worktree(run: LiveRun) -> Iterator[WorkingDirectory]:
    if not run.continues:
        run.remember(worktree=worktrees.new_path(run.ctx, run.row))
        if run.definition.has_lasting_branch:
            commit.start_from_branch(run)
    with worktrees.locked(run.id):
        worktree = worktrees.worktree_of(run.ctx, run.row, repository=run.repository)
        if is_new := not is_whole(worktree.path):
            _create(run, worktree)
        else:
            changes.collect(worktree)
    environment.use_worktree(run.environment, worktree)
    _use_repository(run, worktree.repository)
    by_mount = run.definition.is_sandboxed and sandbox_status().can_mount
    with worktree.lent(by_mount=by_mount), _finally(run, partial(_finish_worktree, run, worktree)):
        directory = worktree_directory(run, worktree, may_edit=level_allows_edits(run))
        if is_new:
            setup.set_up(run, directory)
        yield directory
    if run.definition.has_lasting_branch:
        commit.to_branch(run, worktree)


def _create(run: LiveRun, worktree: Worktree) -> None:
    worktrees.require_room(run.ctx, worktree.path)
    patch, fate = changes.starting_patch(run.ctx, run.id) if run.continues else (b"", None)
    notes = worktree.create(patch, branch=run.definition.base_branch)
    run.transcript.notice(f"Working in a new worktree at commit {worktree.base_commit[:10]}.")
    for note in (fate, *notes):
        run.transcript.notice(note)


def _finish_worktree(run: LiveRun, worktree: Worktree) -> None:
    tracker = worktree.tracker
    if tracker.may_be_behind:
        changes.collect(worktree)
    if by_tools := tracker.state.omitted.keys() - tracker.omitted_work().keys():
        run.transcript.notice(
            f"Git ignores {listed(sorted(by_tools))}, now kept in {worktree.run_folder.left_out}."
        )
    if built := {name.partition("/")[0] for name in tracker.dropped if artifact_of(name) is Artifact.BUILD}:
        run.transcript.notice(f"Build output in {listed(sorted(built))} is not kept.")
    if tracker.state.change != tracker.state.base and not run.definition.keep_changes:
        run.transcript.notice(
            f"This automation keeps no changes, so {listed(tracker.changed_files())} is discarded."
        )
    if _will_go_on(run):
        changes.store_for_review(run.ctx, run.row, worktree)
    else:
        changes.store_and_tidy(run.ctx, run.row, worktree)


def _will_go_on(run: LiveRun) -> bool:
    """Whether the error that is on its way out only postpones the run, whose agent has had a turn here."""
    ending = run.interruption or sys.exception()
    return run.continues and isinstance(ending, RunEnded) and run.wait_after(ending) is not None


@contextmanager
def _in_place(run: LiveRun) -> Iterator[WorkingDirectory]:
    if run.queued and run.definition.workspace:
        run.repository = find_repository(require_folder(run.definition.workspace))
    directory, repository = workspace_directory(run), run.repository
    may_edit = run.definition.workspace is not None and level_allows_edits(run)
    if repository:
        _use_repository(run, repository)
        if repository.git_dir == repository.top:
            run.environment["GIT_DIR"] = str(repository.git_dir)
    with ExitStack() as stack:
        if may_edit:
            stack.enter_context(folder_locked(run, directory.cwd))
        if not run.continues:
            with no_new_repository(run, directory) if may_edit else nullcontext():
                setup.set_up(run, directory)
        if (
            may_edit
            and (repository := repository or find_repository(directory.cwd))
            and not repository.is_bare
        ):
            git = repository.with_lfs_storage(repository.git, run.folder.snapshots / "lfs")
            indexes = [repository.git_dir / "index"]
            tracker = ChangeTracker(
                git, repository, run.folder.snapshots, indexes=indexes, under=repository.subfolder
            )
            tracker.start()
            directory = replace(directory, tracker=tracker)
            stack.enter_context(_finally(run, partial(_finish_in_place, run, tracker)))
        if may_edit:
            stack.enter_context(no_new_repository(run, directory))
        yield directory


def _finish_in_place(run: LiveRun, tracker: ChangeTracker) -> None:
    if tracker.may_be_behind:
        tracker.collect()
    changes.store_made_in_place(run.ctx, run.row, tracker)


def _use_repository(run: LiveRun, repository: Repository) -> None:
    run.environment[CHECKOUT_VARIABLE] = str(repository.top / repository.subfolder)
    if run.definition.is_sandboxed:
        _prepare_for_sandbox(run, repository)
    if level_allows_edits(run):
        environment.avoid_failing_signatures(
            run.environment, repository, is_sandboxed=run.definition.is_sandboxed
        )


def _prepare_for_sandbox(run: LiveRun, repository: Repository) -> None:
    """Git writes to the repository for these even when it only reads, and the sandbox would stop that."""
    if (repository.common_dir / "lfs").is_dir() and not run.definition.in_worktree:
        environment.redirect_lfs(run.environment, run.folder.scratch)
    with run.unseated_if_slow():
        run.transcript.notice(
            fetch_missing_files(repository, run.environment.get("DAWNRUN_COMMIT_RANGE", ""))
        )


@contextmanager
def _finally(run: LiveRun, finish: Callable[[], None]) -> Iterator[None]:
    """Call `finish` after the block, once no process is left. A stop allows it a moment more."""
    try:
        yield
    finally:
        run.processes.end()
        try:
            finish()
        except RunEnded as ending:
            if ending is not run.interruption:
                raise
            with suppress(TimeoutError), give_up_after(COLLECT_AFTER_STOP_SECONDS):
                finish()
