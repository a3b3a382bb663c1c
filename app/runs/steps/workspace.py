"""Gives a run its directory to work, and afterwards collects what changed there, however it ended."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

from app.core.statuses import Reason, RunFailed
from app.runs.execution import commands
from app.runs.execution.in_place import folder_locked, no_new_repository
from app.runs.execution.live import LiveRun
from app.runs.execution.working_directory import (
    WorkingDirectory,
    level_allows_edits,
    workspace_directory,
    worktree_directory,
)
from app.runs.review import changes
from app.workspaces.folders import require_folder
from app.workspaces.snapshots import snapshot
from app.workspaces.worktrees import Worktree


def prepared(run: LiveRun) -> AbstractContextManager[WorkingDirectory]:
    worktree = changes.worktree_of(run.ctx, run.row)
    return _in_worktree(run, worktree) if worktree else _in_place(run)


@contextmanager
def _in_worktree(run: LiveRun, worktree: Worktree) -> Iterator[WorkingDirectory]:
    require_folder(worktree.repository)
    with changes.reviewing:
        is_new = not worktree.is_whole
    if is_new:
        worktree.create()
        run.transcript.notice(f"Working in a new worktree at commit {worktree.base_commit[:10]}.")
    directory = worktree_directory(run, worktree, may_edit=level_allows_edits(run))
    try:
        if is_new and run.follow_up_prompt is not None:
            with directory.littering():
                changes.bring_back_accepted(run, worktree)
        if is_new and run.definition.setup_command:
            with directory.littering():
                # Installing dependencies writes the new worktree, also where the agent may not.
                _set_up(run, run.definition.setup_command, worktree_directory(run, worktree, may_edit=True))
        yield directory
    finally:
        run.processes.end()
        changes.collect_from_worktree(run.ctx, run.row, litter=directory.litter)


@contextmanager
def _in_place(run: LiveRun) -> Iterator[WorkingDirectory]:
    directory = workspace_directory(run)
    if not (run.definition.workspace and level_allows_edits(run)):
        _set_up_once(run, directory)
        yield directory
        return
    with folder_locked(run, directory.cwd):
        with no_new_repository(run, directory):
            _set_up_once(run, directory)
        before = snapshot(directory.cwd, run.folder.snapshots)
        directory = replace(directory, changes=before.changes) if before else directory
        try:
            with no_new_repository(run, directory):
                yield directory
        finally:
            run.processes.end()
            if (found := directory.changes()) != directory.litter:
                changes.add_made_in_place(run.ctx, run.id, found)


def _set_up_once(run: LiveRun, directory: WorkingDirectory) -> None:
    if run.definition.setup_command and run.follow_up_prompt is None:
        _set_up(run, run.definition.setup_command, directory)


def _set_up(run: LiveRun, command: str, directory: WorkingDirectory) -> None:
    result = commands.run_step(run, "setup", command, directory)
    if result.exit_code != 0:
        run.answer = result.output
        raise RunFailed(
            Reason.SETUP_FAILED,
            f"{commands.failure_of('setup', result)} The agent was not started. Fix it under Advanced.",
        )
