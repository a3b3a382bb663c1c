"""Where a workspace's repository is, and what it holds."""

import threading
from dataclasses import dataclass
from pathlib import Path

from app.workspaces.git import Git, GitFailed

_locks: dict[Path, threading.Lock] = {}


@dataclass(frozen=True)
class Repository:
    top: Path
    git_dir: Path
    # Objects, refs and configuration. It is `git_dir`, unless the checkout is itself a worktree.
    common_dir: Path
    # From `top` down to the workspace.
    subfolder: Path

    @classmethod
    def at(cls, folder: Path) -> "Repository":
        questions = ("--show-toplevel", "--git-dir", "--git-common-dir", "--show-prefix")
        try:
            answers = Git(folder)("rev-parse", "--path-format=absolute", *questions)
        except GitFailed as failure:
            if "not a git repository" not in failure.cause:
                raise
            fix = "Run `git init` there, or choose another folder."
            raise GitFailed(f"{folder} is not a git repository.", fix) from None
        return cls(*map(Path, answers.split("\n", 3)))

    @property
    def git(self) -> Git:
        return Git(self.top, {"GIT_DIR": self.git_dir, "GIT_WORK_TREE": self.top})

    @property
    def lock(self) -> threading.Lock:
        """Git trips over a worktree that is half made or half removed, and two fetches over one ref."""
        return _locks.setdefault(self.common_dir, threading.Lock())

    def remote_for(self, branch: str) -> str | None:
        remotes = self.git("remote").splitlines()
        choices = [self.git.ask("config", "--get", f"branch.{branch}.remote"), "origin"]
        only = remotes[0] if len(remotes) == 1 else None
        return next((choice for choice in choices if choice in remotes), only)


def is_repository(folder: Path) -> bool:
    try:
        Repository.at(folder)
    except GitFailed:
        return False
    return True


def current_branch(folder: Path) -> str | None:
    """None on a detached HEAD, and outside a repository."""
    return Git(folder).ask("branch", "--show-current") or None


def branches(folder: Path) -> list[str]:
    """Local branches, the most recently committed to first."""
    listing = Git(folder).ask(
        "for-each-ref", "--sort=-committerdate", "--format=%(refname:lstrip=2)", "refs/heads"
    )
    return listing.split("\n") if listing else []
