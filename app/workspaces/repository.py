"""Where a workspace's repository is, what it holds, and how Dawnrun's own git runs in it."""

import json
import os
import re
import shlex
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from app.system.cancellation import holding
from app.system.git import Git, GitFailed
from app.system.sandbox.availability import offline_and_read_only

_locks: dict[Path, threading.Lock] = {}
COMMANDS = ("clean", "smudge", "process")
LFS_FILTER = re.compile(r"git-lfs (clean|smudge|filter-process)( --skip)?( --)?( %f)?")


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

    def tip(self, branch: str | None) -> str | None:
        """Returns the commit of a local branch, if there is one."""
        return self.git.commit(f"refs/heads/{branch}") if branch else None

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
        return git.using(*_safe_filters(self.config, checkout=self.top, git_dir=self.git_dir))

    def git_in(self, worktree: Path, *, lfs_storage: Path | None = None) -> Git:
        """Returns a git that reads a worktree's files through this repository, whatever its `.git` holds."""
        git = replace(self.git, folder=worktree)
        git = git.using("core.sparseCheckout=false", "core.bare=false", GIT_WORK_TREE=worktree)
        return self.with_lfs_storage(git, lfs_storage) if lfs_storage else git

    def with_lfs_storage(self, git: Git, storage: Path) -> Git:
        """Has Git LFS store files elsewhere. It finds the user's own beside an alternate object store."""
        quoted = json.dumps(str(self.objects), ensure_ascii=False)
        return git.using(f"lfs.storage={storage}", GIT_ALTERNATE_OBJECT_DIRECTORIES=quoted)

    def borrowed_folders(self) -> Iterator[Path]:
        """Yields the folders that a borrowing repository reads, such as those of `git clone --reference`."""
        stores = [self.objects]
        for store in stores:
            yield from (store, store.parent / "lfs/objects")
            with suppress(OSError):
                lines = os.fsdecode((store / "info/alternates").read_bytes()).splitlines()
                others = ((store / line).resolve() for line in lines if line and not line.startswith("#"))
                stores += [each for each in others if each not in stores]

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

    def fetch(self, remote: str, *wanted: str) -> None:
        # An empty refmap keeps a configured refspec from moving the user's own branches.
        only = ("--refmap=", "--no-tags", "--no-prune", "--no-write-fetch-head", "--no-recurse-submodules")
        with self.fetching():
            self.git.online("fetch", "--quiet", *only, "--", remote, *wanted)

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
    with suppress(GitFailed):
        return bool(Repository.at(folder))
    return False


def current_branch(folder: Path) -> str | None:
    """Returns the branch that is checked out: None on a detached HEAD, and outside a repository."""
    return Git(folder).ask("branch", "--show-current") or None


def branches(folder: Path) -> list[str]:
    """Returns the local branches, the most recently committed to first."""
    options = ("--sort=-committerdate", "--format=%(refname:lstrip=2)", "refs/heads")
    return listing.split("\n") if (listing := Git(folder).ask("for-each-ref", *options)) else []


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


def _safe_filters(config: Mapping[str, str], *, checkout: Path, git_dir: Path) -> Iterator[str]:
    """Yields the settings that turn off or confine the configured filters, and the configured hooks.

    An attribute can pick a filter that runs a script of the project, which a run may have changed. So
    filters are off, except Git LFS and those marked as required, without which files would be wrong.
    """
    required = required_filters(config)
    for key, command in config.items():
        section, _, kind = key.rpartition(".")
        is_a_filter = section.startswith("filter.") and kind in COMMANDS
        if section.startswith("hook."):
            yield f"{section}.enabled=false"
        elif is_a_filter and command and not LFS_FILTER.fullmatch(command):
            is_required = section.removeprefix("filter.") in required
            yield f"{key}={_confined(command, kind, checkout, git_dir) if is_required else ''}"


def required_filters(config: Mapping[str, str]) -> set[str]:
    flags = (re.fullmatch(r"filter\.(.+)\.required", key) for key, value in config.items() if is_true(value))
    return {flag[1] for flag in flags if flag}


def is_true(value: str | None) -> bool:
    return (value or "").lower() in ("true", "yes", "on", "1")


def _confined(command: str, kind: str, checkout: Path, git_dir: Path) -> str:
    """Returns the filter, confined, and run from the user's checkout, where its scripts and keys are."""
    script = command if kind == "process" else command.replace("%f", '"$1"').replace("%%", "%")
    unset = ("-u", "GIT_INDEX_FILE", "-u", "GIT_OBJECT_DIRECTORY")
    env = ("/usr/bin/env", *unset, f"GIT_DIR={git_dir}", f"GIT_WORK_TREE={checkout}")
    argv = offline_and_read_only([*env, "/bin/sh", "-c", script, "sh"], reading=(checkout, git_dir))
    line = f"cd {shlex.quote(str(checkout))} && {shlex.join(argv)}"
    return line if kind == "process" else f"{line.replace('%', '%%')} %f"
