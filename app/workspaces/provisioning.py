"""Fills a new worktree: with its commit's files, its submodules, and chosen ignored files."""

import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from app.system.cancellation import checkpoint
from app.system.git import Git, GitFailed
from app.workspaces import files
from app.workspaces.files import is_under
from app.workspaces.own_repository import write_runs_repository
from app.workspaces.repository import Repository
from app.workspaces.trees import SUBMODULE_MODE

INCLUDE_FILE = ".worktreeinclude"


def check_out(source: Repository, commit: str, target: Path, *, branch: str | None = None) -> Iterator[str]:
    """Checks a commit out, with a repository of its own. Yields a note if large files stay missing."""
    write_runs_repository(source, target / ".git", commit, branch=branch)
    try:
        _fetch_large_files(source, commit)
    except GitFailed as failure:
        yield f"Files in Git LFS could not be fetched, and are only pointers. {failure.cause}"
    source.git_in(target).using(GIT_INDEX_FILE=target / ".git/index")("read-tree", "--reset", "-u", commit)


def included_files(repository: Repository) -> list[str]:
    """Returns the checkout's files that `.worktreeinclude` names and git also ignores."""
    include = repository.top / INCLUDE_FILE
    if repository.is_bare or not include.is_file():
        return []
    git = repository.git
    named = git.names("ls-files", "-z", "--others", "--ignored", f"--exclude-from={include}")
    ignored = {name.rstrip("/") for name in git.ignored()}
    return [name for name in named if is_under(name, ignored) and not name.endswith("/")]


def copy_files(names: Iterable[str], *, source: Path, target: Path) -> Iterator[str]:
    """Copies each file unless its path is taken, and yields a note on each that cannot be read."""
    for name in names:
        checkpoint()
        if (copy := files.inside(target, name)) and not os.path.lexists(copy):
            try:
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(source / name, copy, follow_symlinks=False)
            except OSError as error:
                yield f"{name}, which {INCLUDE_FILE} names, could not be copied: {error.strerror}."


def fill_submodules(git: Git, tree: str, *, checkout: Path, used: list[Repository]) -> Iterator[str]:
    """Checks out, at any depth, the submodules that the user's checkout has, and yields a note on each other.

    They borrow the objects of the user's own, which are added to `used`.
    """
    entries = git.names("ls-tree", "-r", "-z", tree) if os.path.lexists(git.folder / ".gitmodules") else []
    for facts, _, path in (entry.partition("\t") for entry in entries if entry.startswith(SUBMODULE_MODE)):
        if not (checkout / path / ".git").exists():
            fix = "`git submodule update --init` there fills it in later runs."
            yield f"The submodule {path} is left empty, as in your checkout. {fix}"
        elif target := files.inside(git.folder, path):
            try:
                used.append(source := Repository.at(checkout / path))
                if not source.git.commit(commit := facts.split()[2]):
                    remote = source.remote_for("HEAD") or "origin"
                    source.git.online(
                        "fetch", "--quiet", "--no-tags", "--no-write-fetch-head", remote, commit
                    )
                files.delete(target)
                yield from check_out(source, commit, target)
                yield from fill_submodules(source.git_in(target), commit, checkout=checkout / path, used=used)
            except GitFailed as failure:
                yield f"The submodule {path} could not be checked out. {failure.cause}"


def _fetch_large_files(source: Repository, commit: str) -> None:
    """Fetches from the user's checkout, whose `.lfsconfig` names the server."""
    if "filter.lfs.clean" in source.config and (remote := source.remote_for("HEAD")):
        attributes = source.git.using(GIT_LITERAL_PATHSPECS="0")
        if attributes.ask("grep", "--quiet", "filter=lfs", commit, "--", "*.gitattributes") is not None:
            source.git.online("lfs", "fetch", "--", remote, commit)
