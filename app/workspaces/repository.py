"""Where a workspace's repository is, and what it holds."""

import threading
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from app.system.cancellation import holding
from app.workspaces.filters import with_safe_filters
from app.workspaces.git import Git, GitFailed

_locks: dict[tuple[Path, str], threading.Lock] = {}


class NotARepository(GitFailed):
    def __init__(self, folder: Path) -> None:
        super().__init__(
            f"{folder} is not a git repository.", "Run `git init` there, or choose another folder."
        )


@dataclass(frozen=True)
class Repository:
    # The top of the checkout. A bare repository has none, so this is the folder that was named.
    top: Path
    git_dir: Path
    # Objects, refs and configuration. It is `git_dir`, unless the checkout is itself a worktree.
    common_dir: Path
    # From `top` down to the workspace.
    subfolder: Path = Path()
    is_bare: bool = False

    @classmethod
    def at(cls, folder: Path) -> "Repository":
        git = Git(folder).using("safe.bareRepository=all")
        questions = ("rev-parse", "--path-format=absolute", "--git-dir", "--git-common-dir")
        try:
            git_dir, common, top, prefix = git(*questions, "--show-toplevel", "--show-prefix").split("\n", 3)
        except GitFailed as failure:
            if "not a git repository" in failure.cause:
                raise NotARepository(folder) from None
            if git.ask("rev-parse", "--is-bare-repository") != "true":
                raise
            git_dir, common = git(*questions).split("\n")
            return cls(folder.resolve(), Path(git_dir), Path(common), is_bare=True)
        return cls(Path(top), Path(git_dir), Path(common), Path(prefix))

    @cached_property
    def git(self) -> Git:
        work_tree = {} if self.is_bare else {"GIT_WORK_TREE": self.top}
        git = Git(self.top, {"GIT_DIR": self.git_dir, **work_tree})
        return with_safe_filters(git, checkout=self.top, git_dir=self.git_dir)

    def git_in(self, worktree: Path) -> Git:
        """A git that reads a worktree's files through this repository, whatever its `.git` file says."""
        return replace(self.git, folder=worktree).using(
            "core.sparseCheckout=false", "core.bare=false", GIT_WORK_TREE=worktree
        )

    def lock(self, purpose: Literal["worktrees", "fetch", "branches"]) -> AbstractContextManager[None]:
        """Git trips over a worktree that is half made or half removed, and two updates of one ref."""
        return holding(_locks.setdefault((self.common_dir, purpose), threading.Lock()))

    def remote_for(self, branch: str) -> str | None:
        remotes = self.git("remote").splitlines()
        if len(remotes) < 2:
            return next(iter(remotes), None)
        choices = [self.git.ask("config", "--get", f"branch.{branch}.remote"), "origin"]
        return next((choice for choice in choices if choice in remotes), None)

    def checkout_of(self, branch: str) -> Path | None:
        """The folder in which the branch is checked out, if there is one."""
        for entry in self.git("worktree", "list", "--porcelain").split("\n\n"):
            first, *facts = entry.splitlines()
            if f"branch refs/heads/{branch}" in facts:
                return Path(first.removeprefix("worktree "))
        return None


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


def find_repository(folder: Path) -> Repository | None:
    """None for a plain folder. A repository that git cannot read raises."""
    try:
        return Repository.at(folder)
    except NotARepository:
        return None
