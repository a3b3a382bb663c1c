"""Where the user can take a run's work further: in an editor, and in the agent's own terminal."""

import shlex
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from app.agents.catalog import resume_command
from app.context import Context
from app.core.problems import Problem
from app.hosts.remote_calls import remote_call
from app.runs.review import worktrees
from app.store import changes, runs
from app.store.tables import ChangeState, Run
from app.workspaces.repository import find_repository
from app.workspaces.worktrees import is_whole


@dataclass(frozen=True)
class Places:
    # On the run's host. The change's paths start there.
    folder: str | None = None
    terminal_command: str | None = None


@remote_call
def places_of(ctx: Context, run_id: int) -> Places:
    with ctx.db.read() as tx:
        run, change = runs.get(tx, run_id), changes.outline(tx, run_id)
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
            return _at(ctx, run, path, path / repository.subfolder)
        if repository and not repository.is_bare and change and change.state is ChangeState.APPLIED:
            return Places(str(repository.top))
    return Places()


def _at(ctx: Context, run: Run, top: Path, cwd: Path) -> Places:
    if not cwd.is_dir():
        return Places()
    # A strict run's conversation lies among settings that the run could write, so it stays in the sandbox.
    if run.is_busy or run.definition.is_sandboxed or not run.session_id:
        return Places(str(top))
    command = resume_command(run.definition.agent or "", ctx.settings, run.session_id)
    return Places(str(top), f"cd {shlex.quote(str(cwd))} && {shlex.join(command)}" if command else None)
