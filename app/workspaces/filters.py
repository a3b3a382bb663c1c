"""Decides which of a repository's configured filters Dawnrun's own git calls run, and how.

An attribute can pick a filter that runs a script of the project, which a run may have changed. So
filters are off, except Git LFS and those marked as required, without which files would be wrong.
"""

import re
import shlex
from pathlib import Path

from app.system.sandbox.sandbox import Sandbox
from app.workspaces.git import Git

LFS_FILTER = re.compile(r"git-lfs (clean|smudge|filter-process)( --skip)?( --)?( %f)?")


def with_safe_filters(git: Git, *, checkout: Path, git_dir: Path) -> Git:
    listing = git.ask("config", "--null", "--get-regexp", r"^(filter|hook)\..*\.") or ""
    required = required_filters(git) if listing else set()
    settings = []
    for entry in filter(None, listing.split("\0")):
        key, _, command = entry.partition("\n")
        section, _, name = key.rpartition(".")
        if key.startswith("hook."):
            settings.append(f"{section}.enabled=false")
        elif name not in ("clean", "smudge", "process") or not command or LFS_FILTER.fullmatch(command):
            continue
        elif section.removeprefix("filter.") in required:
            settings.append(f"{key}={_confined(command, name, checkout, git_dir)}")
        else:
            settings.append(f"{key}=")
    return git.using(*settings)


def required_filters(git: Git) -> set[str]:
    listing = git.ask("config", "--null", "--type=bool", "--get-regexp", r"^filter\..*\.required$") or ""
    flags = dict(entry.split("\n") for entry in listing.split("\0")[:-1])
    return {
        key.removeprefix("filter.").removesuffix(".required") for key, flag in flags.items() if flag == "true"
    }


def _confined(command: str, kind: str, checkout: Path, git_dir: Path) -> str:
    """The filter, run from the user's checkout, where its scripts and keys are, and unable to write it."""
    script = command if kind == "process" else command.replace("%f", '"$1"').replace("%%", "%")
    variables = [
        "-u",
        "GIT_INDEX_FILE",
        "-u",
        "GIT_OBJECT_DIRECTORY",
        f"GIT_DIR={git_dir}",
        f"GIT_WORK_TREE={checkout}",
    ]
    argv = Sandbox(read_only=(checkout, git_dir)).wrap(
        ["/usr/bin/env", *variables, "/bin/sh", "-c", script, "sh"], cwd=checkout
    )
    line = f"cd {shlex.quote(str(checkout))} && {shlex.join(argv)}"
    return line if kind == "process" else f"{line.replace('%', '%%')} %f"
