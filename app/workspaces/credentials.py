"""Finds the credentials and git's settings in a workspace, to guard them from a run that works in it."""

import os
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from app.core.projects.artifacts import Artifact, artifact_of
from app.core.runs.statuses import Reason, RunFailed
from app.system.cancellation import checkpoint
from app.system.git import Git, GitFailed, config_text, without_credentials
from app.workspaces.files import is_a_git_folder
from app.workspaces.repository import COMMANDS, Repository, read_config, required_filters

# Each is a mount, and costs about a millisecond at every start.
MOST_FILES = 1000
_WORDS = (
    r"(.*[._-])?(secrets?|credentials?|passwords?|tokens?|api[_-]?keys?|service[_-]?account)([._-][^.]*)?"
)
_NAMED_LIKE_CREDENTIALS = re.compile(
    r"(?i)(?!.*\.(example|sample|template|dist)$|cacert\.pem$)"
    r"(\.env(rc)?([._-].*)?|.*\.env|\.dev\.vars|\.(npmrc|pypirc|netrc|pgpass|htpasswd|git-credentials|ssh|aws)"
    r"|id_(rsa|dsa|ecdsa|ed25519).*|.*\.(pem|key|p12|pfx|jks|keystore|kdbx|tfvars|tfstate(\.backup)?)"
    rf"|{_WORDS}\.(json|ya?ml|toml|ini|cfg|conf|txt|xml|properties)|auth\.json|kubeconfig)"
)
# In build output and in other people's code, a name such as `Token.class` or `tokens/` holds none.
_MAY_BE_CREDENTIALS = re.compile(rf"(?i)(?!.*\.(example|sample|template|dist)$){_WORDS}")
_GITS_OWN = ("config", "hooks", "index", "info", "objects", "refs")
_PLAIN_SETTING = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks)"
    r"|remote\..+\.(url|fetch)|branch\..+\.(remote|merge)|user\.(name|email)|advice\.\w+"
)
_SECRET_SETTING = re.compile(r"(?i)extraheader$|^credential\.|pass(word|wd)?$|token|secret")


def repository_marks(top: Path, *, in_packages: bool = False) -> dict[Path, str]:
    """Returns each `.git` at any depth, and the `HEAD` of each bare repository, with its real path."""
    marks = []
    for folder, folders, files in os.walk(top):
        checkpoint()
        names = {name.casefold(): name for name in (*folders, *files)}
        folders[:] = [name for name in folders if name.casefold() != ".git"]
        folders[:] = [name for name in folders if in_packages or not _is_passed_over(f"{folder}/{name}")]
        if ".git" in names:
            marks.append(Path(folder, names[".git"]))
        elif is_a_git_folder(names):
            marks.append(Path(folder, names["head"]))
    return {mark: os.path.realpath(mark) for mark in marks}


def git_folder_of(mark: Path) -> Path:
    return mark if mark.name.casefold() == ".git" else mark.parent


def nested_in(top: Path, marks: Iterable[Path]) -> Iterator[Repository]:
    """Yields the repositories below the top: submodules, other clones and linked worktrees."""
    for folder in sorted({mark.parent for mark in marks} - {top}):
        with suppress(GitFailed):
            if (found := Repository.at(folder)).top == folder:
                yield found


def runs_nothing(git_dir: Path) -> bool:
    """Returns whether a repository is as `git clone` leaves it, with no hook and no unusual setting."""
    if git_dir.is_symlink() or not (git_dir / "config").is_file() or os.path.lexists(git_dir / "commondir"):
        return False
    with suppress(GitFailed, OSError):
        settings = read_config(Git(Path("/")), "--file", str(git_dir / "config"))
        has_hooks = any(each.suffix != ".sample" for each in (git_dir / "hooks").iterdir())
        return not has_hooks and all(_PLAIN_SETTING.fullmatch(key) for key, _ in settings)
    return False


def credential_files(top: Path, repositories: Sequence[Repository]) -> list[Path]:
    """Returns the ignored files and folders that are named like credentials. Outside a repository, any."""
    checkouts = {each.top: each for each in repositories if not each.is_bare}
    ignored = [each.top / name for each in checkouts.values() for name in each.git.ignored()]
    in_git = [path for each in repositories for path in each.common_dir.glob("*credentials*")]
    named = chain(
        _named_like_credentials([*ignored, *in_git]),
        _named_like_credentials([] if top in checkouts else _entries(top), skipping=checkouts),
    )
    found = list(islice(named, MOST_FILES + 1))
    if len(found) > MOST_FILES:
        raise RunFailed(
            Reason.WORKSPACE_ERROR,
            f"The sandbox can hide {MOST_FILES:,} files that are named like credentials, and {top} has "
            f"more, such as {found[-1]}. Move them into a folder named `secrets`, or choose a worktree.",
        )
    return [*found, *(key for each in repositories for key in filter_keys(each))]


def filter_commands(repository: Repository) -> dict[str, str]:
    """Returns the commands of the required filters other than Git LFS, by their settings' names."""
    names = (
        f"filter.{name}.{way}" for name in required_filters(repository.config) - {"lfs"} for way in COMMANDS
    )
    return {name: command for name in names if (command := repository.config.get(name))}


def filter_keys(repository: Repository) -> list[Path]:
    """Returns what a filter such as git-crypt keeps in the git folder: what it is named after, or names."""
    if not (commands := filter_commands(repository)):
        return []
    said = " ".join(f"{name.replace('filter.', '/', 1)} {command}" for name, command in commands.items())
    entries = [*repository.common_dir.iterdir(), *repository.common_dir.glob("worktrees/*/*")]
    return [each for each in entries if f"/{each.name}" in said and each.name not in _GITS_OWN]


def git_controls(repository: Repository) -> list[Path]:
    """Returns what tells git which programs to run. Whatever can write it gets out of the sandbox."""
    unfilled = (inner for inner in repository.submodules if not (inner / ".git").exists())
    return [repository.common_dir, *repository.included_configs(), *_hooks_folder(repository), *unfilled]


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


def _named_like_credentials(paths: Iterable[Path], skipping: Container[Path] = ()) -> Iterator[Path]:
    waiting = [(path, False) for path in paths]
    while waiting:
        checkpoint()
        path, is_built = waiting.pop()
        if path in skipping or _is_passed_over(str(path)):
            continue
        if _has_such_a_name(path.name, is_built=is_built):
            yield path
        elif not path.is_symlink():
            is_built = is_built or path.name == "vendor" or artifact_of(path.name) is Artifact.BUILD
            waiting += ((entry, is_built) for entry in _entries(path))


def _has_such_a_name(name: str, *, is_built: bool) -> bool:
    return bool(
        _NAMED_LIKE_CREDENTIALS.fullmatch(name) or (not is_built and _MAY_BE_CREDENTIALS.fullmatch(name))
    )


def _is_passed_over(path: str) -> bool:
    """Returns whether it is git's own folder, a cache, or a folder of installed packages."""
    name = path.rpartition("/")[2]
    if name.casefold() == ".git" or name == "site-packages":
        return True
    # An environment may well be called `.env`.
    return artifact_of(name) in (Artifact.DEPENDENCY, Artifact.CACHE) or os.path.lexists(f"{path}/pyvenv.cfg")


def _entries(folder: Path) -> list[Path]:
    """Returns the folders in a folder, and the files that may be credentials."""
    try:
        with os.scandir(folder) as entries:
            return [
                Path(each) for each in entries if each.is_dir() or _has_such_a_name(each.name, is_built=False)
            ]
    except OSError:
        return []
