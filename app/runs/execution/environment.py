"""The environment of a run's processes."""

import os
from pathlib import Path

from app.core.definition import Definition
from app.system.process.tree import RUN_ID_VARIABLE
from app.system.sandbox.toolchains import inherited_environment
from app.workspaces.branches import committing
from app.workspaces.repository import Repository
from app.workspaces.worktrees import Worktree

PROGRAM_FOLDERS = (".venv/bin", "node_modules/.bin")


def for_run(run_id: int, definition: Definition) -> dict[str, str]:
    environment = inherited_environment(sandboxed=definition.is_sandboxed) | {RUN_ID_VARIABLE: str(run_id)}
    # A bare repository committed into a workspace could make a look-only `git log` run its config.
    set_git_config(environment, "safe.bareRepository", "explicit")
    return environment


def use_worktree(environment: dict[str, str], worktree: Worktree) -> None:
    """Puts the worktree's own programs first on PATH, also before setup has made them."""
    folders = [
        folder for folder in (worktree.cwd, *worktree.cwd.parents) if folder.is_relative_to(worktree.path)
    ]
    own = [str(folder / programs) for folder in folders for programs in PROGRAM_FOLDERS]
    environment["PATH"] = os.pathsep.join([*own, environment.get("PATH", os.defpath)])
    # An installer would follow these, and point the user's own environment at the worktree.
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT"):
        environment.pop(name, None)


def avoid_failing_signatures(
    environment: dict[str, str], repository: Repository, *, is_sandboxed: bool
) -> None:
    """Turns signing off where it would need a passphrase, or a socket that the sandbox hides."""
    if not repository.signs_commits:
        return
    with committing(repository) as committer:
        will_fail = is_sandboxed or not committer.can_sign
    if will_fail:
        set_git_config(environment, "commit.gpgSign", "false")
        set_git_config(environment, "tag.gpgSign", "false")


def set_git_config(environment: dict[str, str], key: str, value: str) -> None:
    number = int(environment.get("GIT_CONFIG_COUNT") or 0)
    environment |= {
        "GIT_CONFIG_COUNT": str(number + 1),
        f"GIT_CONFIG_KEY_{number}": key,
        f"GIT_CONFIG_VALUE_{number}": value,
    }


def redirect_lfs(environment: dict[str, str], scratch: Path) -> None:
    """Gives Git LFS a writable store, since it keeps each file that `git status` has it clean."""
    set_git_config(environment, "lfs.storage", str(scratch / "lfs"))
