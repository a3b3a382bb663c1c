"""Fills a new worktree: with its repositories, its commit's files, its submodules and chosen ignored files.

It has two repositories, which borrow the user's objects and nothing else. The run's own can hold whatever
config, hooks and index it likes, so it is in place only for the run. Everyone else finds one that Dawnrun
wrote, in which git runs nothing of the run's.
"""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from app.system.cancellation import checkpoint
from app.system.git import Git, GitFailed, config_text, without_credentials
from app.system.untrusted_folder import UntrustedFolder
from app.workspaces import files
from app.workspaces.files import is_under
from app.workspaces.repository import Repository, required_filters
from app.workspaces.trees import SUBMODULE_MODE

INCLUDE_FILE = ".worktreeinclude"
_SHARED_SETTINGS = re.compile(
    r"(user|author|committer)\.(name|email)"
    r"|core\.(autocrlf|eol|safecrlf|whitespace|filemode|ignorecase|symlinks|precomposeunicode)"
    r"|remote\..+\.(url|fetch|promisor|partialclonefilter)|branch\..+\.(remote|merge)"
    r"|submodule\.(.+\.)?(url|active)|(commit|tag)\.gpgsign|user\.signingkey|gpg\..+"
)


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
                    source.fetch(source.remote_for("HEAD") or "origin", commit)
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


def write_runs_repository(
    source: Repository, git_dir: Path, commit: str, *, branch: str | None = None
) -> None:
    """Writes a repository with the user's history, settings and hooks, in which `branch` is at `commit`."""
    filters = required_filters(source.config) | {"lfs"}
    settings = [
        (key, value)
        for key, value in source.config.items()
        if key.startswith("filter.") and key.removeprefix("filter.").rpartition(".")[0] in filters
    ]
    _write(source, git_dir, commit, branch, [*settings, *_hooks(source, git_dir)])


def write_users_repository(source: Repository, git_dir: Path, commit: str) -> None:
    """Writes a repository in which git runs no more than in Dawnrun's own calls."""
    settings = (setting.partition("=") for setting in source.git.settings)
    _write(source, git_dir, commit, None, [(key, value) for key, _, value in settings])
    # The run's attributes could choose one of the user's drivers that runs a script of the project.
    with (git_dir / "info/attributes").open("a") as attributes:
        attributes.write("\n* !diff !merge\n")


def repair(source: Repository, git_dir: Path) -> None:
    """Points a repository at the user's objects again, and removes the locks that a crash left in it."""
    UntrustedFolder(git_dir).write("objects/info/alternates", bytes(source.objects))
    for folder, _, names in os.walk(git_dir):
        for lock in (name for name in names if name.endswith(".lock")):
            with suppress(OSError):
                Path(folder, lock).unlink()


def _write(
    source: Repository, git_dir: Path, commit: str, branch: str | None, settings: Iterable[tuple[str, str]]
) -> None:
    """Writes the files itself, since `git init` would copy the user's templates."""
    for name in ("objects/info", "objects/pack", "refs/heads", "refs/tags", "info", "hooks"):
        (git_dir / name).mkdir(parents=True, exist_ok=True)
    shared = [
        (key, without_credentials(value))
        for key, value in source.config.items()
        if _SHARED_SETTINGS.fullmatch(key)
    ]
    layout = [("core.repositoryformatversion", "1"), ("core.bare", "false")]
    layout += [("extensions.objectformat", "sha256")] if len(commit) == 64 else []
    contents = {
        "config": os.fsencode(config_text([*layout, *shared, *settings])),
        "objects/info/alternates": bytes(source.objects),
        "packed-refs": source.refs,
        "shallow": _content(source.common_dir / "shallow"),
        "info/exclude": _ignore_rules(source),
        "info/attributes": _content(source.common_dir / "info/attributes"),
        f"refs/heads/{branch}": f"{commit}\n".encode() if branch else b"",
        "HEAD": f"{commit}\n".encode(),
    }
    for name, content in contents.items():
        if content:
            UntrustedFolder(git_dir).write(name, content)


def _ignore_rules(source: Repository) -> bytes:
    """Joins the user's own file of rules and the repository's, which outranks it."""
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config")
    users = source.top / Path(source.config.get("core.excludesfile") or settings / "git/ignore").expanduser()
    return b"\n".join([_content(users), _content(source.common_dir / "info/exclude")])


def _content(file: Path) -> bytes:
    return file.read_bytes() if file.is_file() else b""


def _hooks(source: Repository, git_dir: Path) -> list[tuple[str, str]]:
    """Copies the user's hooks. For those that lie among the project's files, it returns the setting."""
    named = Path(source.config.get("core.hookspath") or source.common_dir / "hooks").expanduser()
    folder = Path(os.path.normpath(source.top / named))
    if folder.is_relative_to(source.top) and not folder.is_relative_to(source.common_dir):
        return [("core.hooksPath", str(folder.relative_to(source.top)))]
    with suppress(OSError):
        samples = shutil.ignore_patterns("*.sample")
        shutil.copytree(folder, git_dir / "hooks", ignore=samples, dirs_exist_ok=True)
    return []
