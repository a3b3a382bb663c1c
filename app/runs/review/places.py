"""Where the user can take a run's work further: in an editor, and in the agent's own terminal."""

import shlex
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, Field

from app.agents.catalog import resume_command
from app.context import Context
from app.core.problems import Problem
from app.hosts.remote_calls import on_the_runs_host
from app.runs.review import worktrees
from app.store import changes, runs
from app.store.tables import ChangeState, Run
from app.workspaces.repository import find_repository
from app.workspaces.worktrees import StateFolder, is_whole


class Places(BaseModel):
    folder: str | None = Field(None, description="Where the run's files are on its host, if anywhere.")
    terminal_command: str | None = Field(None, description="Continues the conversation in a terminal.")


@on_the_runs_host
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
            # An editor runs git in each repository that it finds, and the run's are there while it works.
            is_lent = StateFolder(path).lent.exists()
            return Places() if is_lent else _at(ctx, run, path, path / repository.subfolder)
        if repository and not repository.is_bare and change and change.state is ChangeState.APPLIED:
            return Places(folder=str(repository.top))
    return Places()


def _at(ctx: Context, run: Run, top: Path, cwd: Path) -> Places:
    if not cwd.is_dir():
        return Places()
    places = Places(folder=str(top))
    # A strict run's conversation lies among settings that the run could write, so it stays in the sandbox.
    may_go_on = run.session_id and not (run.is_busy or run.definition.is_sandboxed)
    if may_go_on and (
        command := resume_command(run.definition.agent or "", ctx.settings, run.session_id or "")
    ):
        places.terminal_command = f"cd {shlex.quote(str(cwd))} && {shlex.join(command)}"
    return places
