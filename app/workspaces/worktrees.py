"""A run's own checkout.

Once a run has had it, nothing in it is trusted, least of all its `.git` file: every call
goes through the user's repository and only reads the worktree's files.
"""

import itertools
import os
import re
import shutil
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from app.core.problems import Conflict
from app.system.sandbox.sandbox import Sandbox
from app.workspaces.git import Git, GitFailed
from app.workspaces.leftovers import Leftovers
from app.workspaces.repository import Repository
from app.workspaces.trees import Changes, compare, record, untracked

WHOLE_CHECKOUT = "core.sparseCheckout=false"
IDENTITY = {"user.name": "Dawnrun", "user.email": "dawnrun@localhost"}
BRANCH_CHARACTERS = 100


@dataclass(frozen=True)
class Worktree:
    # The workspace: the top of the user's checkout, or a folder in it.
    repository: Path
    path: Path
    base_commit: str

    @property
    def cwd(self) -> Path:
        return self.path / Repository.at(self.repository).subfolder

    @property
    def is_whole(self) -> bool:
        """A crash can leave it half made or half removed, and its missing files would pass for a change."""
        return self.path.exists() and not self._unfinished.exists()

    def create(self) -> "Worktree":
        repository = Repository.at(self.repository)
        git = repository.git.without_programs().using(WHOLE_CHECKOUT)
        self.remove_if_unfinished()
        self._real.parent.mkdir(parents=True, exist_ok=True)
        self._unfinished.touch()
        try:
            with repository.lock:
                git("worktree", "add", "--detach", "--no-checkout", "--", str(self._real), self.base_commit)
        except GitFailed:
            # Git clears up after itself, and whatever was in its way is not ours to remove.
            self._unfinished.unlink()
            raise
        try:
            Git(self._real).without_programs().using(WHOLE_CHECKOUT)("read-tree", "--reset", "-u", "HEAD")
            # It must exist for the sandbox to keep it read-only.
            if metadata := self._metadata(repository):
                (metadata / "config.worktree").touch()
            self.cwd.mkdir(parents=True, exist_ok=True)
        except (GitFailed, OSError) as failure:
            self.remove()
            cause = failure.cause if isinstance(failure, GitFailed) else f"{failure}."
            raise GitFailed(
                f"The worktree could not be made. {cause}", "Put that right and try again."
            ) from None
        self._unfinished.unlink()
        return self

    def sandbox(self, *, may_edit: bool = True) -> Sandbox:
        """Allows `git add` and `git commit` here, and no change to config, hooks, refs or other indexes."""
        repository = Repository.at(self.repository)
        common = repository.common_dir
        theirs = (repository.top, common)
        if not may_edit:
            return Sandbox(read_only=(*theirs, self.path))
        writable = [self.path, common / "objects", common / "lfs"]
        read_only = [*theirs, self.path / ".git", common / "objects/info", common / "objects/pack"]
        if metadata := self._metadata(repository):
            writable.append(metadata)
            read_only += [metadata / name for name in ("commondir", "gitdir", "config.worktree")]
        return Sandbox(writable=tuple(writable), read_only=tuple(read_only))

    def changes(self) -> Changes:
        """From the base to the files as they are, the agent's own commits included."""
        repository = Repository.at(self.repository)
        _, tree = self._state(repository)
        return compare(repository.git, self.base_commit, tree)

    def noting_leftovers(self) -> AbstractContextManager[None]:
        """New files that appear meanwhile stay out of the change."""

        def new_files() -> set[str]:
            git, index, head = self._checkout(Repository.at(self.repository))
            return untracked(git, index=index, head=head)

        return self._leftovers.noting(new_files)

    def keep_as_branch(self, name: str, message: str) -> str:
        """The agent's commits, and one more for what it left uncommitted. Returns the name it got."""
        repository = Repository.at(self.repository)
        git = repository.git.without_programs()
        head, tree = self._state(repository)
        if tree != git("rev-parse", f"{head}^{{tree}}"):
            unset = [f"{key}={value}" for key, value in IDENTITY.items() if not git.ask("config", key)]
            text = f"{message.strip()}\n".encode(errors="replace")
            head = git.using(*unset)("commit-tree", "--no-gpg-sign", "-p", head, tree, stdin=text)
        with repository.lock:
            branch = _free_name(git, name)
            git("update-ref", f"refs/heads/{branch}", head, "")
        return branch

    def push(self, branch: str) -> None:
        """Publish a kept branch under its own name, never by force."""
        repository = Repository.at(self.repository)
        if not (remote := repository.remote_for(branch)):
            raise Conflict(f"{self.repository} has no remote to push to. Add one named origin.")
        options = ("--quiet", "--no-verify", "--no-follow-tags", "--recurse-submodules=no")
        ref = f"refs/heads/{branch}"
        git = repository.git.without_programs()
        # Git LFS leaves this to a hook, and hooks are off.
        if git.ask("config", "filter.lfs.clean") and any(repository.common_dir.glob("lfs/objects/*")):
            git.online("lfs", "push", "--", remote, ref)
        git.online("push", *options, "--", remote, f"{ref}:{ref}")

    def remove(self) -> None:
        """Not `git worktree prune`, which also forgets the user's worktrees on an unplugged disk."""
        # Removing must work on a full disk too.
        with suppress(OSError):
            self._unfinished.touch()
        # The repository may have gone.
        with suppress(GitFailed):
            repository = Repository.at(self.repository)
            with repository.lock:
                if metadata := self._metadata(repository):
                    _delete(metadata)
        _delete(self._real)
        self._leftovers.forget()
        self._unfinished.unlink(missing_ok=True)

    def remove_if_unfinished(self) -> None:
        if self._unfinished.exists():
            self.remove()

    @property
    def _unfinished(self) -> Path:
        """Beside the worktree, where its run cannot write."""
        return self.path.with_name(f"{self.path.name}.unfinished")

    @property
    def _leftovers(self) -> Leftovers:
        return Leftovers(self._real, self.path.with_name(f"{self.path.name}.leftovers"))

    @property
    def _real(self) -> Path:
        return self.path.parent.resolve() / self.path.name

    def _metadata(self, repository: Repository) -> Path | None:
        for pointer in repository.common_dir.glob("worktrees/*/gitdir"):
            with suppress(OSError):
                target = pointer.parent / os.fsdecode(pointer.read_bytes().rstrip(b"\n"))
                if Path(os.path.normpath(target)) == self._real / ".git":
                    return pointer.parent
        return None

    def _state(self, repository: Repository) -> tuple[str, str]:
        """The commit that the worktree is on, and the tree of its files."""
        git, index, head = self._checkout(repository)
        return head, record(git, index=index, head=head, leaving_out=self._leftovers.names())

    def _checkout(self, repository: Repository) -> tuple[Git, Path | None, str]:
        """A git that reads the worktree's files, with its index and its commit."""
        if self._real.is_symlink() or not self._real.is_dir():
            raise GitFailed(f"The worktree at {self.path} has gone.", "Run the automation again.")
        metadata = self._metadata(repository)
        head = (metadata and repository.git.commit(f"worktrees/{metadata.name}/HEAD")) or self.base_commit
        git = replace(repository.git, folder=self._real).using(WHOLE_CHECKOUT, GIT_WORK_TREE=self._real)
        return git, metadata and metadata / "index", head


def _free_name(git: Git, wanted: str) -> str:
    parts = (re.sub(r"[^\w-]+", "-", part).strip("-") for part in wanted[:BRANCH_CHARACTERS].split("/"))
    name = "/".join(filter(None, parts)) or "dawnrun"
    # Branches are files: `a` and `a/b` exclude each other, and on macOS so do `a` and `A`.
    listing = git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")
    taken = ["head", *listing.casefold().splitlines()]
    if any(name.casefold().startswith(f"{branch}/") for branch in taken):
        name = name.replace("/", "-")
    numbered = (f"{name}-{number}" for number in itertools.count(2))
    return next(
        candidate
        for candidate in itertools.chain([name], numbered)
        if not any(f"{branch}/".startswith(f"{candidate.casefold()}/") for branch in taken)
    )


def _delete(folder: Path) -> None:
    try:
        if folder.is_symlink():
            folder.unlink()
        elif folder.exists():
            _unlock(folder)
            shutil.rmtree(folder)
    except OSError as error:
        raise GitFailed(f"{folder} could not be removed: {error}.", "Delete it by hand.") from None


def _unlock(folder: Path) -> None:
    """Some tools, Go among them, leave folders that even their owner cannot empty."""
    folder.chmod(0o700)
    for parent, names, _ in os.walk(folder):
        for inner in (Path(parent, name) for name in names):
            if not inner.is_symlink():
                inner.chmod(0o700)
