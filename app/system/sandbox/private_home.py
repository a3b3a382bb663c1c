"""A run's own home folder: its caches, and the user's git and package settings without credentials."""

import os
import re
import subprocess
import sys
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from app.system import git
from app.system.folders import remove_folder
from app.system.sandbox import toolchains
from app.system.untrusted_folder import UntrustedFolder
from app.system.user_programs import output_of

PNPM_STORE = ".local/share/pnpm/store"
# Large, and read only while installing.
DOWNLOAD_CACHES = (
    ".bun/install/cache",
    ".npm",
    PNPM_STORE,
    *(
        f"{caches}/{tool}"
        for caches in (".cache", "Library/Caches")
        for tool in ("pip", "pypoetry", "uv", "yarn")
    ),
)
_CONFIG = "Library/Preferences" if sys.platform == "darwin" else ".config"
PNPM_SETTINGS = f"{_CONFIG}/pnpm/rc"
PNPM_YAML_SETTINGS = f"{_CONFIG}/pnpm/config.yaml"
# Each file's usual place in the home folder, a variable that moves it, and the rest of the path from there.
_FILES = (
    (".npmrc", "NPM_CONFIG_USERCONFIG", ""),
    (".yarnrc", "", ""),
    (".yarnrc.yml", "", ""),
    (".bunfig.toml", "", ""),
    (PNPM_SETTINGS, "XDG_CONFIG_HOME", "pnpm/rc"),
    (PNPM_YAML_SETTINGS, "XDG_CONFIG_HOME", "pnpm/config.yaml"),
    (".pip/pip.conf", "PIP_CONFIG_FILE", ""),
    (".config/pip/pip.conf", "XDG_CONFIG_HOME", "pip/pip.conf"),
    ("Library/Application Support/pip/pip.conf", "", ""),
    (".config/uv/uv.toml", "XDG_CONFIG_HOME", "uv/uv.toml"),
    (".config/go/env", "XDG_CONFIG_HOME", "go/env"),
    ("Library/Application Support/go/env", "", ""),
    (".cargo/config.toml", "CARGO_HOME", "config.toml"),
    (".config/mise/config.toml", "XDG_CONFIG_HOME", "mise/config.toml"),
    (".m2/settings.xml", "", ""),
    (".config/git/ignore", "XDG_CONFIG_HOME", "git/ignore"),
)
# Credentials, and the folders and proxies that the sandbox replaces with its own.
_LEFT_OUT_KEY = re.compile(
    r"(?i)auth|token|passw|secret|credential|(^|[\W_])key$|(?<!go)(?<!gono)proxy"
    r"|cache(-?dir|-?folder)?$|store-?dir|global-?folder|prefix$|^go(path|bin)$|target-dir"
)
_KEY = re.compile(r"""\s*["']?(.+?)["']?(\s*=|:\s|\s+["'])""")
_GIT_SETTINGS = (
    r"^(user\.(name|email)|core\.(autocrlf|eol)|init\.defaultbranch|filter\.lfs\..*|http\.sslcainfo)$"
)


def furnish(home: Path, *, seen_at: Path, workspace: Path, allowed: Iterable[Path]) -> list[Path]:
    """Gives a home the user's settings and links to what it may read. Returns the certificates they name."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = UntrustedFolder(home)
    files = {name: without_credentials(name, text) for name, text in _read()}
    files[".gitconfig"] = _git_settings(workspace)
    # Left to itself, pnpm makes a store in the worktree, because it cannot link from the home folder.
    store = seen_at / PNPM_STORE
    for name, line in (
        (PNPM_SETTINGS, f"store-dir={store}"),
        (PNPM_YAML_SETTINGS, f'storeDir: "{store}"'),
    ):
        files[name] = f"{files.get(name, '')}\n{line}\n"
    for name, text in files.items():
        folder.write(name, text.encode())
    # Deepest first, so that a link to a folder replaces those inside it.
    for path in sorted({*toolchains.version_managers(), *allowed}, reverse=True):
        if path.is_relative_to(Path.home()) and path != Path.home() and os.path.lexists(path):
            folder.link(str(path.relative_to(Path.home())), path)
    return [path for text in files.values() for path in _certificates_in(text)]


def copy_home(source: Path, target: Path, *, with_downloads: bool) -> None:
    """Replaces one home folder with a copy of another. The copy shares no file with it."""
    remove_folder(target)
    target.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not source.is_dir():
        return
    left_out = [] if with_downloads else [source / name for name in DOWNLOAD_CACHES]
    # Both clone a file where the file system can.
    options = ["-Rpc"] if sys.platform == "darwin" else ["-a", "--reflink=auto"]
    for folder, entries in _entries(source, left_out):
        (into := target / folder.relative_to(source)).mkdir(exist_ok=True)
        if entries:
            done = subprocess.run(["/bin/cp", *options, *entries, into], env={}, capture_output=True)
            if done.returncode:
                raise OSError(done.stderr.decode(errors="replace").strip()[-300:])


def _entries(folder: Path, left_out: list[Path]) -> Iterator[tuple[Path, list[Path]]]:
    """Yields each folder that is copied in part, with its entries that are copied whole."""
    kept = [entry for entry in folder.iterdir() if entry not in left_out]
    split = [
        entry
        for entry in kept
        if not entry.is_symlink() and any(entry in each.parents and each.exists() for each in left_out)
    ]
    yield folder, [entry for entry in kept if entry not in split]
    for entry in split:
        yield from _entries(entry, left_out)


def users_settings() -> Iterator[str]:
    return (text for _, text in _read())


def without_credentials(name: str, text: str) -> str:
    if name.endswith("git/ignore"):
        return text
    text = git.without_credentials(text)
    if name.endswith(".xml"):
        text = re.sub(r"(?s)<!--.*?-->|<(servers|proxies|localRepository)>.*?</\1>", "", text)
        return re.sub(r"(?i)<([\w.-]*(?:passw|passphrase|token|secret)[\w.-]*)>[^<]*</\1>", "", text)
    if name.endswith((".toml", ".yml", ".yaml")):
        return _without_keys(name, text)
    return "".join(line for line in text.splitlines(keepends=True) if not _is_left_out(line))


def _certificates_in(text: str) -> list[Path]:
    found = re.findall(r"(?im)^\W*(?:cafile|cert|(?:ssl)?cainfo|httpsCaFilePath)\W+?(/[^\"'\n]+)", text)
    return [Path(each.strip()) for each in found]


def _git_settings(folder: Path) -> str:
    """Returns a `.gitconfig` with the identity that git has in the folder, perhaps from an include."""
    listing = output_of(["git", "config", "--null", "--get-regexp", _GIT_SETTINGS], seconds=20, cwd=folder)
    entries = (entry.partition("\n") for entry in listing.split("\0")[:-1])
    return git.config_text((key, value) for key, _, value in entries)


def _without_keys(name: str, text: str) -> str:
    """Reads TOML or YAML, where a value may span lines. A file that cannot be read is left out whole."""
    import tomlkit
    import yaml

    is_toml = name.endswith(".toml")
    try:
        settings = _plain(tomllib.loads(text) if is_toml else yaml.safe_load(text))
    except (ValueError, yaml.YAMLError):
        return ""
    if "mise" in name:
        # People keep tokens there, under any name.
        settings = {key: value for key, value in settings.items() if key not in ("env", "vars")}
    return (tomlkit.dumps(settings) if is_toml else yaml.safe_dump(settings)) if settings else ""


def _plain(value: Any) -> Any:
    if not isinstance(value, dict):
        return list(map(_plain, value)) if isinstance(value, list) else value
    # A table may have the name of a registry, such as `rsproxy`.
    return {
        key: _plain(each)
        for key, each in value.items()
        if not (_LEFT_OUT_KEY.fullmatch if isinstance(each, dict) else _LEFT_OUT_KEY.search)(str(key))
    }


def _is_left_out(line: str) -> bool:
    key = _KEY.match(line)
    return line.lstrip().startswith(("#", ";")) or bool(key and _LEFT_OUT_KEY.search(key[1]))


def _read() -> Iterator[tuple[str, str]]:
    for name, variable, below in _FILES:
        moved = os.environ.get(variable) or os.environ.get(variable.lower())
        with suppress(OSError, UnicodeDecodeError):
            if (path := Path(moved, below) if moved else Path.home() / name).is_file():
                yield name, path.read_text(encoding="utf-8-sig")
