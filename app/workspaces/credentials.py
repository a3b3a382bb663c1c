"""Finds the credentials and git's settings in a workspace, to guard them from a run that works in it."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from app.core.projects.artifacts import Artifact, artifact_of
from app.core.runs.statuses import Reason, RunFailed
from app.system.cancellation import checkpoint
from app.system.git import config_text, without_credentials
from app.workspaces.repository import Repository, read_config

# Each is a mount, and costs about a millisecond at every start.
MOST_FILES = 1000
DEEPEST = 4
_NAMED_LIKE_CREDENTIALS = re.compile(
    r"(?i)(?!.*\.(example|sample|template|dist)$)"
    r"(\.env(rc)?([._-].*)?|.*\.env|\.dev\.vars|\.(npmrc|pypirc|netrc|pgpass|htpasswd|git-credentials|ssh|aws)"
    r"|id_(rsa|dsa|ecdsa|ed25519).*|.*\.(pem|key|p12|pfx|jks|keystore|kdbx|tfvars|tfstate(\.backup)?)"
    r"|(.*[._-])?(secrets?|credentials?|passwords?|tokens?|api[_-]?keys?|service[_-]?account)"
    r"([._-][^.]*)?(\.(json|ya?ml|toml|ini|cfg|conf|txt|xml|properties))?|auth\.json|kubeconfig)"
)
_SECRET_SETTING = re.compile(r"(?i)extraheader$|^credential\.|pass(word|wd)?$|token|secret")


def credential_files(folder: Path, repository: Repository | None) -> list[Path]:
    """Returns the ignored files and folders that are named like credentials. With no repository, any."""
    if repository and not repository.is_bare:
        candidates = [each.top / name for each in repository.with_submodules() for name in each.git.ignored()]
        candidates += repository.common_dir.glob("*credentials*")
    else:
        candidates = _entries(folder)
    found = list(islice(_named_like_credentials(candidates, DEEPEST), MOST_FILES + 1))
    if len(found) > MOST_FILES:
        raise RunFailed(
            Reason.WORKSPACE_ERROR,
            f"The sandbox can hide {MOST_FILES:,} files that are named like credentials, and {folder} has "
            f"more, such as {found[-1]}. Move them into a folder named `secrets`, or choose a worktree.",
        )
    return found


def git_controls(folder: Path, repository: Repository) -> list[Path]:
    """Returns what tells git which programs to run. Whatever can write it gets out of the sandbox."""
    found: list[Path] = []
    for each in repository.with_submodules():
        found += [*each.included_configs(), *_hooks_folder(each)]
        found += (inner / ".git" if (inner / ".git").exists() else inner for inner in each.submodules)
    return [repository.common_dir, *(path for path in found if path.is_relative_to(folder.resolve()))]


def git_folders_in(folder: Path) -> Iterator[Path]:
    """Yields the `.git` of each repository in a folder, at any depth, except among what tools install."""
    for parent, folders, names in os.walk(folder):
        checkpoint()
        if ".git" in (*folders, *names):
            yield Path(os.path.realpath(f"{parent}/.git"))
        folders[:] = [name for name in folders if not _is_a_tools(name)]


def _is_a_tools(name: str) -> bool:
    return name == ".git" or artifact_of(name) in (Artifact.DEPENDENCY, Artifact.CACHE)


def _hooks_folder(repository: Repository) -> list[Path]:
    named = (repository.top / Path(repository.config.get("core.hookspath", "")).expanduser()).resolve()
    # Husky names `.husky/_`, whose hooks run those in the folder above.
    folder = named.parent if named.name == "_" else named
    return [] if folder == repository.top else [folder]


def configs_without_credentials(repository: Repository) -> dict[Path, str]:
    """Returns each config file that holds a password or a token, with its text less those."""
    patterns = ("config", "config.worktree", "worktrees/*/config.worktree", "modules/**/config")
    own = (each for name in patterns for each in repository.common_dir.glob(name))
    cleaned = {}
    for file in filter(Path.is_file, {*own, *repository.included_configs()}):
        entries = read_config(repository.git, "--file", str(file))
        kept = [
            (without_credentials(key), without_credentials(value))
            for key, value in entries
            if not _SECRET_SETTING.search(key if key.startswith("credential.") else key.rpartition(".")[2])
        ]
        if kept != entries:
            cleaned[file] = config_text(kept)
    return cleaned


def _named_like_credentials(paths: list[Path], depth: int) -> Iterator[Path]:
    for path in paths:
        if _is_a_tools(path.name):
            continue
        # An environment may well be called `.env`.
        if _NAMED_LIKE_CREDENTIALS.fullmatch(path.name) and not os.path.lexists(path / "pyvenv.cfg"):
            yield path
        elif depth and not path.is_symlink():
            yield from _named_like_credentials(_entries(path), depth - 1)


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []
