"""Installs and updates a plugin from git, without running any hook, filter, submodule or plugin code."""

import os
import re
from functools import partial
from pathlib import Path
from typing import NamedTuple

from app.core.problems import Conflict, Invalid
from app.library.files import is_inside, replacing
from app.system.git import Git, GitFailed

_SUBFOLDER_BYTES = 255
_SUBFOLDER_KEY = "dawnrun.subfolder"
_VERSION_KEY = "dawnrun.version"
_VERSION = re.compile(r"\w[\w./@+-]{0,254}")
# Leaves out ext:: and the other transports that run a command named in the address.
_PLAIN_TRANSPORTS = "https:http:ssh:git:file"


class Origin(NamedTuple):
    """Where a plugin was installed from. The URL keeps any credentials."""

    url: str
    subfolder: str
    version: str


def address_of(url: str, subfolder: str) -> str:
    """Returns a plugin's name on every machine, such as `git:example.com/team/plugins#review`.

    It is the same over HTTPS and SSH, with or without `.git`, and holds no credentials.
    """
    address = re.sub(r"^(\w+://)?([^/]*@)?", "", url.strip()).rstrip("/").removesuffix(".git")
    host, slash, path = re.sub(r"^([^/:]+):(?!\d+/)/?", r"\1/", address).partition("/")
    subfolder = os.path.normpath(subfolder.strip().strip("/"))
    return f"git:{host.lower()}{slash}{path}#{subfolder}".removesuffix("#.")


def install_from_git(url: str, *, subfolder: str | None, into: Path, version: str = "") -> Path:
    """Clones `url` into `into`, and returns the plugin's folder within it.

    `version` is a commit, a tag or a branch. Without one, it takes the default branch.
    """
    url, subfolder = url.strip(), (subfolder or "").strip().strip("/")
    if not url or url.startswith("-") or not url.isprintable():
        raise Invalid("That is not a git URL. Give one such as https://host/team/plugin.git.", field="url")
    too_long = len(subfolder.encode(errors="replace")) > _SUBFOLDER_BYTES
    if {"..", ".git"} & set(subfolder.lower().split("/")) or not subfolder.isprintable() or too_long:
        raise Invalid(
            "The subfolder must be a short path inside the repository. Write it like plugins/review.",
            field="subfolder",
        )
    if version and not _VERSION.fullmatch(version):
        raise Invalid(
            f"{version[:80]!r} is not a commit, a tag or a branch. Correct the marketplace's entry."
        )
    if into.exists() and any(into.iterdir()):
        raise Conflict(f"Something is already installed at {into}. Update it, or remove it first.")
    _check_out(Origin(url, subfolder, version), into)
    return into / subfolder


def update_from_git(checkout: Path) -> None:
    """Clones an installed plugin afresh, which follows rewritten history and can't half succeed."""
    _check_out(origin_of(checkout), checkout)


def origin_of(checkout: Path) -> Origin:
    read = partial(Git(Path("/")), "config", "--file", str(checkout.absolute() / ".git" / "config"), "--get")
    try:
        return Origin(read("remote.origin.url"), read(_SUBFOLDER_KEY), read("--default=", _VERSION_KEY))
    except GitFailed:
        fix = "Remove it and install it again."
        raise Invalid(f"No plugin was installed from git at {checkout}. {fix}") from None


def _check_out(origin: Origin, into: Path) -> None:
    with replacing(into) as staged:
        try:
            _clone(origin, staged)
        except GitFailed as failure:
            fix = (
                "Check the URL, that the repository has a commit, and that git can reach it without a prompt."
            )
            raise Invalid(f"{failure.cause} {fix}", field="url") from None
        if not (is_inside(staged, folder := staged / origin.subfolder) and folder.is_dir()):
            cause = f"The repository has no folder {origin.subfolder[:80]!r} of its own."
            raise Invalid(f"{cause} Correct the subfolder.", field="subfolder")


def _clone(origin: Origin, folder: Path) -> None:
    options = ["--quiet", "--depth=1", "--no-local", "--no-checkout", "--template=", "--origin=origin"]
    options += [f"--config={_SUBFOLDER_KEY}={origin.subfolder}", f"--config={_VERSION_KEY}={origin.version}"]
    git = Git(folder.absolute()).using(GIT_ALLOW_PROTOCOL=_PLAIN_TRANSPORTS)
    git.online("clone", *options, "--", origin.url, ".")
    if origin.version:
        git.online("fetch", "--quiet", "--depth=1", "--no-recurse-submodules", "--", "origin", origin.version)
    # This file outranks the repository's .gitattributes, which could pick a filter to run on checkout.
    attributes = folder / ".git" / "info" / "attributes"
    attributes.parent.mkdir(exist_ok=True)
    attributes.write_text("* -filter\n")
    git(
        "reset",
        "--quiet",
        "--hard",
        "--no-recurse-submodules",
        "FETCH_HEAD" if origin.version else "HEAD",
        "--",
    )
