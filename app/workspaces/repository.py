"""Where a workspace's repository is, and what it holds."""

import json
import os
import re
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from app.system.cancellation import holding
from app.system.git import Git, GitFailed
from app.workspaces.filters import is_true, safe_filters

_locks: dict[Path, threading.Lock] = {}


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

    @property
    def objects(self) -> Path:
        return self.common_dir / "objects"

    @cached_property
    def config(self) -> dict[str, str]:
        """The settings that hold for the user's own git here."""
        return dict(read_config(Git(self.top, {"GIT_DIR": self.git_dir}, settings=())))

    @cached_property
    def refs(self) -> bytes:
        """The branches, remote branches and tags, in the form of a `packed-refs` file."""
        kinds = ("refs/heads", "refs/remotes", "refs/tags")
        return self.git.raw("for-each-ref", "--format=%(objectname) %(refname)", *kinds)

    @property
    def remotes(self) -> list[str]:
        return [found[1] for key in self.config if (found := re.fullmatch(r"remote\.(.+)\.url", key))]

    def tips(self) -> dict[str, str]:
        """Returns the commit of each local branch."""
        listing = self.git("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
        return dict(line.split(" ") for line in listing.split("\n") if line)

    @property
    def signs_commits(self) -> bool:
        return is_true(self.config.get("commit.gpgsign"))

    @cached_property
    def git(self) -> Git:
        work_tree = {} if self.is_bare else {"GIT_WORK_TREE": self.top}
        git = Git(self.top, {"GIT_DIR": self.git_dir, **work_tree})
        return git.using(*safe_filters(self.config, checkout=self.top, git_dir=self.git_dir))

    def git_in(self, worktree: Path, *, lfs_storage: Path | None = None) -> Git:
        """Returns a git that reads a worktree's files through this repository, whatever its `.git` holds."""
        git = replace(self.git, folder=worktree)
        git = git.using("core.sparseCheckout=false", "core.bare=false", GIT_WORK_TREE=worktree)
        return self.with_lfs_storage(git, lfs_storage) if lfs_storage else git

    def with_lfs_storage(self, git: Git, storage: Path) -> Git:
        """Has Git LFS store files elsewhere. It finds the user's own beside an alternate object store."""
        quoted = json.dumps(str(self.objects), ensure_ascii=False)
        return git.using(f"lfs.storage={storage}", GIT_ALTERNATE_OBJECT_DIRECTORIES=quoted)

    def checkouts(self) -> list[Path]:
        """Returns all of the user's folders that belong to it: each checkout, and the git folder."""
        pointers = filter(Path.is_file, self.common_dir.glob("worktrees/*/gitdir"))
        linked = [(each.parent / os.fsdecode(each.read_bytes().strip())).parent for each in pointers]
        main = [self.common_dir.parent] if self.common_dir.name == ".git" else []
        return [self.top, self.common_dir, *main, *linked]

    @cached_property
    def submodules(self) -> list[Path]:
        """Their folders, whether or not they are checked out."""
        listing = "" if self.is_bare else self.git("ls-files", "-z", "--stage")
        folders = (self.top / name for name in submodules_in(listing))
        return [folder for folder in folders if os.path.realpath(folder) == str(folder)]

    def with_submodules(self) -> Iterator["Repository"]:
        """Yields itself, and at any depth the submodules that are checked out."""
        yield self
        for folder in self.submodules:
            with suppress(GitFailed):
                if (inner := Repository.at(folder)).top == folder:
                    yield from inner.with_submodules()

    def included_configs(self) -> set[Path]:
        """Returns the files in its own folders that git reads settings from."""
        origins = self.git.names("config", "--null", "--list", "--show-origin")[::2]
        files = ((self.top / each[5:]).resolve() for each in set(origins) if each.startswith("file:"))
        return {
            file for file in files if file.is_relative_to(self.top) or file.is_relative_to(self.common_dir)
        }

    def fetching(self) -> AbstractContextManager[None]:
        """Lets threads take turns to fetch, since git trips over two updates of one ref."""
        return holding(_locks.setdefault(self.common_dir, threading.Lock()))

    def remote_for(self, branch: str) -> str | None:
        if len(self.remotes) < 2:
            return next(iter(self.remotes), None)
        choices = [self.config.get(f"branch.{branch}.remote"), "origin"]
        return next((choice for choice in choices if choice in self.remotes), None)

    def checkout_of(self, branch: str) -> Path | None:
        """Returns the folder in which the branch is checked out, if there is one."""
        for entry in self.git("worktree", "list", "--porcelain").split("\n\n"):
            first, *facts = entry.splitlines()
            if f"branch refs/heads/{branch}" in facts:
                return Path(first.removeprefix("worktree "))
        return None


def read_config(git: Git, *options: str) -> list[tuple[str, str]]:
    """Returns the keys and values in their order. A key with no value is true."""
    entries = (entry.partition("\n") for entry in git.names("config", "--null", "--list", *options))
    return [(key, value if has_value else "true") for key, has_value, value in entries]


def submodules_in(listing: str) -> list[str]:
    """Returns the paths of the submodules in the output of `ls-files -z --stage`."""
    return re.findall(r"\x00160000 [^\t]*\t([^\0]*)", f"\0{listing}")


def is_repository(folder: Path) -> bool:
    try:
        Repository.at(folder)
    except GitFailed:
        return False
    return True


def current_branch(folder: Path) -> str | None:
    """Returns the branch that is checked out: None on a detached HEAD, and outside a repository."""
    return Git(folder).ask("branch", "--show-current") or None


def branches(folder: Path) -> list[str]:
    """Returns the local branches, the most recently committed to first."""
    listing = Git(folder).ask(
        "for-each-ref", "--sort=-committerdate", "--format=%(refname:lstrip=2)", "refs/heads"
    )
    return listing.split("\n") if listing else []


def main_branch(folder: Path) -> str | None:
    """Returns the local branch that work is merged into, or None where there is no commit."""
    of_origin = Git(folder).ask("symbolic-ref", "refs/remotes/origin/HEAD") or ""
    likely = (of_origin.removeprefix("refs/remotes/origin/"), "main", "master", current_branch(folder))
    local = branches(folder)
    return next((each for each in (*likely, *local) if each in local), None)


def find_repository(folder: Path) -> Repository | None:
    """Returns a folder's repository, or None for a plain folder. One that git cannot read raises."""
    try:
        return Repository.at(folder)
    except NotARepository:
        return None
