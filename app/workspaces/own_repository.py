"""Writes the repositories in a worktree, which borrow the user's objects and nothing else.

A worktree has two. The run's own can hold whatever config, hooks and index it likes, so it is in place
only for the run. Everyone else finds one that Dawnrun wrote, in which git runs nothing of the run's.
"""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from app.system.git import config_text, without_credentials
from app.system.untrusted_folder import UntrustedFolder
from app.workspaces.filters import required_filters
from app.workspaces.repository import Repository

_SHARED_SETTINGS = re.compile(
    r"(user|author|committer)\.(name|email)"
    r"|core\.(autocrlf|eol|safecrlf|whitespace|filemode|ignorecase|symlinks|precomposeunicode)"
    r"|remote\..+\.(url|fetch|promisor|partialclonefilter)|branch\..+\.(remote|merge)"
    r"|submodule\.(.+\.)?(url|active)|(commit|tag)\.gpgsign|user\.signingkey|gpg\..+"
)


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


def borrowed_folders(source: Repository) -> Iterator[Path]:
    """Yields the folders that a borrowing repository reads, such as those of `git clone --reference`."""
    stores = [source.objects]
    for store in stores:
        yield from (store, store.parent / "lfs/objects")
        with suppress(OSError):
            lines = os.fsdecode((store / "info/alternates").read_bytes()).splitlines()
            others = ((store / line).resolve() for line in lines if line and not line.startswith("#"))
            stores += [each for each in others if each not in stores]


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
    files = {
        "config": os.fsencode(config_text([*layout, *shared, *settings])),
        "objects/info/alternates": bytes(source.objects),
        "packed-refs": source.refs,
        "shallow": _content(source.common_dir / "shallow"),
        "info/exclude": _ignore_rules(source),
        "info/attributes": _content(source.common_dir / "info/attributes"),
        f"refs/heads/{branch}": f"{commit}\n".encode() if branch else b"",
        "HEAD": f"{commit}\n".encode(),
    }
    for name, content in files.items():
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
