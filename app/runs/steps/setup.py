"""Runs the setup command, which installs what the project needs."""

from app.core.projects.detection import is_dependency_file
from app.core.statuses import Reason, RunFailed
from app.runs.execution import commands
from app.runs.execution.commands import StepResult
from app.runs.execution.live import LiveRun
from app.runs.execution.working_directory import WorkingDirectory, worktree_directory
from app.workspaces.other_copies import installed_copies
from app.workspaces.worktrees import Worktree


def set_up(run: LiveRun, directory: WorkingDirectory) -> None:
    if (result := _run(run, directory)) and not result.passed:
        run.answer = result.output
        raise RunFailed(
            Reason.SETUP_FAILED, f"{result.in_words()} The agent was not started. Edit the setup command."
        )


def again_if_stale(run: LiveRun, directory: WorkingDirectory) -> StepResult | None:
    """Remake a worktree from its base and its change, where the agent's work has outdated what setup made."""
    worktree, has_setup = directory.worktree, run.definition.setup_command is not None
    if worktree is None or not (cause := _why_stale(run, worktree)):
        return None
    run.transcript.notice(f"{cause}, so the worktree is made again from the base and the change alone.")
    for note in worktree.rebuild(keep_dependencies=not has_setup):
        run.transcript.notice(note)
    result = _run(run, directory)
    worktree.tracker.state.needs_setup = result is not None and not result.passed
    return result


def _why_stale(run: LiveRun, worktree: Worktree) -> str | None:
    tracker = worktree.tracker
    if tracker.state.needs_setup:
        return "The agent wrote files that the change does not hold"
    if not run.definition.setup_command or not (changed := tracker.changed_files()):
        return None
    if any(map(is_dependency_file, changed)):
        return "The change edits the project's dependencies"
    own_sites = worktree.cwd.glob(".venv/lib/python*/site-packages")
    if tracker.state.setup_builds or installed_copies(worktree, changed, own_sites):
        return "Setup builds from the project's files"
    return None


def _run(run: LiveRun, directory: WorkingDirectory) -> StepResult | None:
    if not (command := run.definition.setup_command):
        return None
    if not (worktree := directory.worktree):
        return commands.run_step(run, "setup", command, directory)
    with directory.outside_the_change():
        # Installing dependencies writes the worktree, also where the agent may not.
        result = commands.run_step(run, "setup", command, worktree_directory(run, worktree, may_edit=True))
    worktree.tracker.note_what_setup_built()
    return result
