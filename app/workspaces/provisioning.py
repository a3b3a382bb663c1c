"""Gives a new worktree what a plain checkout lacks: submodules, filters' keys and chosen ignored files."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from app.system.cancellation import checkpoint
from app.workspaces import files
from app.workspaces.files import is_under
from app.workspaces.filters import required_filters
from app.workspaces.git import Git, GitFailed
from app.workspaces.repository import Repository
from app.workspaces.trees import SUBMODULE_MODE

INCLUDE_FILE = ".worktreeinclude"
# What git itself keeps in its folder, besides files named in capitals.
GITS_OWN = re.compile(
    r"[A-Z_]+|(shared)?index.*|config.*|gc\..*|fsmonitor.*|rebase-.*|.*\.lock|branches|commondir|description|gitdir"
    r"|hooks|info|lfs|locked|logs|modules|objects|packed-refs|refs|reftable|remotes|rr-cache|sequencer|shallow|worktrees"
)


def share_filter_keys(repository: Repository, metadata: Path) -> None:
    """Filters such as git-crypt look for their keys in the git folder, and a worktree has its own."""
    if required_filters(repository.git) - {"lfs"}:
        for entry in (*repository.git_dir.iterdir(), *repository.common_dir.iterdir()):
            if not GITS_OWN.fullmatch(entry.name) and not os.path.lexists(metadata / entry.name):
                (metadata / entry.name).symlink_to(entry)


def included_files(repository: Repository) -> list[str]:
    """The checkout's files that `.worktreeinclude` names and git also ignores."""
    include = repository.top / INCLUDE_FILE
    if repository.is_bare or not include.is_file():
        return []
    git = repository.git
    named = git.names("ls-files", "-z", "--others", "--ignored", f"--exclude-from={include}")
    ignored = {
        name.rstrip("/")
        for name in git.names("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    }
    return [name for name in named if is_under(name, ignored) and not name.endswith("/")]


def copy_files(names: Iterable[str], *, source: Path, target: Path) -> Iterator[str]:
    """Copy each file unless its path is taken, and yield a note on each that cannot be read."""
    for name in names:
        checkpoint()
        if (copy := files.inside(target, name)) and not os.path.lexists(copy):
            try:
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(source / name, copy, follow_symlinks=False)
            except OSError as error:
                yield f"{name}, which {INCLUDE_FILE} names, could not be copied: {error.strerror}."


def fill_submodules(git: Git, tree: str, *, checkout: Path, store: Path) -> Iterator[str]:
    """Check out, at any depth, the submodules that the user's checkout has, and yield a note on each other.

    They borrow the objects of the user's own, so only a commit that the user lacks is fetched.
    """
    entries = git.names("ls-tree", "-r", "-z", tree) if os.path.lexists(git.folder / ".gitmodules") else []
    names = _submodule_names(git) if entries else {}
    for facts, _, path in (entry.partition("\t") for entry in entries if entry.startswith(SUBMODULE_MODE)):
        target, git_dir, commit = (
            files.inside(git.folder, path),
            files.inside(store, names.get(path, path)),
            facts.split()[2],
        )
        if not (checkout / path / ".git").exists():
            fix = "`git submodule update --init` there fills it in later runs."
            yield f"The submodule {path} is left empty, as in your checkout. {fix}"
        elif target and git_dir:
            try:
                inner = _clone(Repository.at(checkout / path), commit, target, git_dir)
                yield from fill_submodules(inner, commit, checkout=checkout / path, store=git_dir / "modules")
            except GitFailed as failure:
                yield f"The submodule {path} could not be checked out. {failure.cause}"


def _submodule_names(git: Git) -> dict[str, str]:
    listing = (
        git.ask("config", "--null", "--file", ".gitmodules", "--get-regexp", r"^submodule\..*\.path$") or ""
    )
    pairs = (entry.partition("\n") for entry in listing.split("\0")[:-1])
    return {path: key.removeprefix("submodule.").removesuffix(".path") for key, _, path in pairs}


def _clone(source: Repository, commit: str, target: Path, git_dir: Path) -> Git:
    target.mkdir(parents=True, exist_ok=True)
    git_dir.parent.mkdir(parents=True, exist_ok=True)
    object_format = source.git("rev-parse", "--show-object-format")
    Git(target)(
        "init", "--quiet", "--template=", f"--object-format={object_format}", f"--separate-git-dir={git_dir}"
    )
    (git_dir / "objects/info/alternates").write_bytes(bytes(source.common_dir / "objects"))
    if (source.common_dir / "shallow").exists():
        shutil.copy(source.common_dir / "shallow", git_dir)
    git = Repository.at(target).git
    if url := source.git.ask("config", "--get", f"remote.{source.remote_for('HEAD')}.url"):
        git("remote", "add", "--", "origin", url)
    if not git.commit(commit):
        git.online("fetch", "--quiet", "--no-tags", "origin", commit)
    git("checkout", "--quiet", "--force", "--detach", commit)
    return git
