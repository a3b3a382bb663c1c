"""Runs the setup command, which installs what the project needs."""

import os
import re
from collections.abc import Collection
from dataclasses import replace
from glob import glob

from app.core.projects.detection import is_dependency_file
from app.core.runs.statuses import Reason, RunFailed
from app.core.runs.steps import StepResult
from app.runs.execution import commands, sandboxing
from app.runs.execution.live import LiveTurn
from app.runs.execution.working_directory import WorkingDirectory, level_allows_edits, worktree_directory
from app.system.sandbox.sandbox import Sandbox
from app.workspaces.other_copies import CHECKOUT_VARIABLE, installed_copies
from app.workspaces.trees import CommittedFiles
from app.workspaces.worktrees import Worktree

NOT_SET_UP = "It holds files that are neither the change's nor those of a finished setup"
SCRIPT = re.compile(r"(?<![\w$/.-])[\w.-]+(?:[/.][\w.-]+)+")
FROM_CHECKOUT = re.compile(rf"""{CHECKOUT_VARIABLE}}}?"?(?:(/[^\s"'`;&|()$]*)(?![^\s"'`;&|()]))?""")


def set_up(turn: LiveTurn, directory: WorkingDirectory) -> StepResult | None:
    """Sets up a new worktree, or the workspace itself. Returns the result if that has failed."""
    result = _run(turn, directory, is_trusted=_has_only_the_users_files(turn, directory))
    failed = None if result is None or result.passed else result
    if directory.worktree:
        directory.worktree.tracker.note_setup(passed=not failed)
    return failed


def require_passed(turn: LiveTurn, failed: StepResult | None) -> None:
    if failed:
        turn.outcome.answer = failed.output
        message = f"{failed.in_words()} The agent was not started. Edit the setup command."
        raise commands.as_outage_if_offline(turn, RunFailed(Reason.SETUP_FAILED, message), failed.output)


def on_other_files(turn: LiveTurn, directory: WorkingDirectory) -> StepResult | None:
    """Runs setup over what is there, while the worktree holds other versions of some files."""
    return _run(turn, directory, is_trusted=False)


def again_if_stale(turn: LiveTurn, directory: WorkingDirectory) -> StepResult | None:
    """Remakes a worktree from its base and its change, if the agent has outdated what setup made."""
    worktree, has_setup = directory.worktree, turn.definition.setup_command is not None
    if worktree is None or not (cause := _why_stale(turn, worktree)):
        return None
    had_copies = has_setup and _installs_copies(worktree, worktree.tracker.changed_files())
    turn.transcript.notice(f"{cause}, so the worktree is made again from the base and the change alone.")
    for note in worktree.rebuild(keep_dependencies=not has_setup):
        turn.transcript.notice(note)
    if has_setup and turn.definition.is_sandboxed:
        sandboxing.renew_home(turn)
    result = _run(turn, directory, is_trusted=False)
    worktree.tracker.note_setup(passed=result is None or result.passed)
    state = worktree.tracker.state
    state.setup_builds, state.remade_from = state.setup_builds or had_copies, state.change
    return result


def why_outdated(turn: LiveTurn, worktree: Worktree, paths: Collection[str]) -> str | None:
    """Returns why setup must run again for other versions of these files, if it must."""
    state = worktree.tracker.state
    if not turn.definition.setup_command:
        return None
    if any(map(is_dependency_file, paths)):
        return "The change edits the project's dependencies"
    if paths and (state.setup_builds or _installs_copies(worktree, paths)):
        return "Setup builds from the project's files"
    return NOT_SET_UP if state.needs_setup else None


def _why_stale(turn: LiveTurn, worktree: Worktree) -> str | None:
    state = worktree.tracker.state
    if state.remade_from == state.change and not state.needs_setup:
        return None
    cause = why_outdated(turn, worktree, worktree.tracker.changed_files())
    return cause or (NOT_SET_UP if state.needs_setup else None)


def _installs_copies(worktree: Worktree, paths: Collection[str]) -> bool:
    return bool(installed_copies(worktree, paths, worktree.cwd.glob(".venv/lib/python*/site-packages")))


def _has_only_the_users_files(turn: LiveTurn, directory: WorkingDirectory) -> bool:
    """Returns False where an earlier run may have written: on a lasting branch, or in place."""
    if directory.worktree:
        return directory.change_id is None and turn.run.base_commit == turn.run.commit_of_base_branch
    return not (turn.definition.workspace and level_allows_edits(turn))


def _run(turn: LiveTurn, directory: WorkingDirectory, *, is_trusted: bool) -> StepResult | None:
    if not (command := turn.definition.setup_command):
        return None
    if not (worktree := directory.worktree):
        return _run_command(turn, command, directory, is_trusted=is_trusted)
    # Until it has passed, so that no check trusts what a failure or a kill has left.
    worktree.tracker.state.needs_setup = True
    with worktree.tracker.command():
        # Installing dependencies writes the worktree, also where the agent may not.
        writable = worktree_directory(turn, worktree, may_edit=True)
        if writable.sandbox:
            writable = replace(
                writable, sandbox=_with_checkout(writable.sandbox, command, worktree, is_trusted)
            )
        return _run_command(turn, command, writable, is_trusted=is_trusted)


def _run_command(
    turn: LiveTurn, command: str, directory: WorkingDirectory, *, is_trusted: bool
) -> StepResult:
    if not (is_trusted and directory.sandbox):
        return commands.run_step(turn, "setup", command, directory)
    with sandboxing.for_trusted_setup(turn, directory.sandbox) as sandbox:
        return commands.run_step(
            turn, "setup", command, replace(directory, sandbox=sandbox), has_open_network=True
        )


def _with_checkout(sandbox: Sandbox, command: str, worktree: Worktree, is_trusted: bool) -> Sandbox:
    """Shows what the command, or a script that it names, takes from the user's checkout.

    Where that is not a plain path it is all of the checkout, unless setup may run the agent's code.
    """
    repository, tracker = worktree.repository, worktree.tracker
    base = CommittedFiles(tracker.git, tracker.state.base)
    scripts = (
        base.text(os.path.normpath(repository.subfolder / word)) for word in set(SCRIPT.findall(command))
    )
    checkout = repository.top / repository.subfolder
    text = "\n".join(filter(None, [command, *scripts])).replace(str(checkout), CHECKOUT_VARIABLE)
    named = {name.strip("/.") and name for name in FROM_CHECKOUT.findall(text)}
    if "" in named and is_trusted:
        private = tuple(path for path in sandbox.private if path != repository.top)
        return replace(sandbox, private=private).also(shown=[repository.top])
    found = (checkout / path for name in named - {""} for path in glob(name.lstrip("/"), root_dir=checkout))  # noqa: PTH207
    return sandbox.also(shown=found)
