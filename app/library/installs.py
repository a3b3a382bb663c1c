"""Installs and updates a plugin from git, without running any hook, filter, submodule or plugin code."""

import os
import re
from pathlib import Path

from app.core.problems import Conflict, Invalid
from app.library.files import is_inside, replacing
from app.system.git import Git, GitFailed

_SUBFOLDER_BYTES = 255
_SUBFOLDER_KEY = "dawnrun.subfolder"
# Leaves out ext:: and the other transports that run a command named in the address.
_PLAIN_TRANSPORTS = "https:http:ssh:git:file"


def address_of(url: str, subfolder: str) -> str:
    """Returns a plugin's name on every machine, such as `git:example.com/team/plugins#review`.

    It is the same over HTTPS and SSH, with or without `.git`, and holds no credentials.
    """
    address = re.sub(r"^(\w+://)?([^/]*@)?", "", url.strip()).rstrip("/").removesuffix(".git")
    host, slash, path = re.sub(r"^([^/:]+):(?!\d+/)/?", r"\1/", address).partition("/")
    subfolder = os.path.normpath(subfolder.strip().strip("/"))
    return f"git:{host.lower()}{slash}{path}#{subfolder}".removesuffix("#.")


def install_from_git(url: str, *, subfolder: str | None, into: Path) -> Path:
    """Clones `url` into `into`, and returns the plugin's folder within it."""
    url, subfolder = url.strip(), (subfolder or "").strip().strip("/")
    if not url or url.startswith("-") or not url.isprintable():
        raise Invalid("That is not a git URL. Give one such as https://host/team/plugin.git.", field="url")
    too_long = len(subfolder.encode(errors="replace")) > _SUBFOLDER_BYTES
    if {"..", ".git"} & set(subfolder.lower().split("/")) or not subfolder.isprintable() or too_long:
        raise Invalid(
            "The subfolder must be a short path inside the repository. Write it like plugins/review.",
            field="subfolder",
        )
    if into.exists() and any(into.iterdir()):
        raise Conflict(f"Something is already installed at {into}. Update it, or remove it first.")
    _check_out(url, subfolder, into)
    return into / subfolder


def update_from_git(checkout: Path) -> None:
    """Updates the folder that `install_from_git` cloned into.

    It clones afresh, which follows rewritten history and can't half succeed.
    """
    _check_out(*origin_of(checkout), checkout)


def origin_of(checkout: Path) -> tuple[str, str]:
    """Returns the URL, with any credentials in it, and the subfolder that a plugin was installed from."""
    config = checkout.absolute() / ".git" / "config"
    try:
        url, subfolder = (
            Git(Path("/"))("config", "--file", str(config), "--get", key)
            for key in ("remote.origin.url", _SUBFOLDER_KEY)
        )
    except GitFailed:
        raise Invalid(
            f"No plugin was installed from git at {checkout}. Remove it and install it again."
        ) from None
    return url, subfolder


def _check_out(url: str, subfolder: str, into: Path) -> None:
    with replacing(into) as staged:
        try:
            _clone(url, subfolder, staged)
        except GitFailed as failure:
            raise Invalid(
                f"{failure.cause} Check the URL, that the repository has a commit, "
                "and that git can reach it without a prompt.",
                field="url",
            ) from None
        if not (is_inside(staged, staged / subfolder) and (staged / subfolder).is_dir()):
            raise Invalid(
                f"The repository has no folder {subfolder[:80]!r} of its own. Correct the subfolder.",
                field="subfolder",
            )


def _clone(url: str, subfolder: str, folder: Path) -> None:
    options = ["--quiet", "--depth=1", "--no-local", "--no-checkout", "--template=", "--origin=origin"]
    git = Git(folder.absolute()).using(GIT_ALLOW_PROTOCOL=_PLAIN_TRANSPORTS)
    git.online("clone", *options, f"--config={_SUBFOLDER_KEY}={subfolder}", "--", url, ".")
    # This file outranks the repository's .gitattributes, which could pick a filter to run on checkout.
    attributes = folder / ".git" / "info" / "attributes"
    attributes.parent.mkdir(exist_ok=True)
    attributes.write_text("* -filter\n")
    git("reset", "--quiet", "--hard", "--no-recurse-submodules", "HEAD", "--")
