"""The user's package manager and git settings, as a strict run gets them: without credentials."""

import os
import re
import sys
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from app.system import git
from app.system.user_programs import output_of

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


def texts() -> Iterator[str]:
    return (text for _, text in _read())


def copies() -> dict[str, str]:
    """Returns the text of each file, by its place in a home folder."""
    return {name: without_credentials(name, text) for name, text in _read()}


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


def certificates_in(text: str) -> list[Path]:
    found = re.findall(r"(?im)^\W*(?:cafile|cert|(?:ssl)?cainfo|httpsCaFilePath)\W+?(/[^\"'\n]+)", text)
    return [Path(each.strip()) for each in found]


def git_settings(folder: Path) -> str:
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
