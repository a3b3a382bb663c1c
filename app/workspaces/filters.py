"""Decides which of a repository's configured filters Dawnrun's own git calls run, and how.

An attribute can pick a filter that runs a script of the project, which a run may have changed. So
filters are off, except Git LFS and those marked as required, without which files would be wrong.
"""

import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from app.system.sandbox.availability import offline_and_read_only

COMMANDS = ("clean", "smudge", "process")
LFS_FILTER = re.compile(r"git-lfs (clean|smudge|filter-process)( --skip)?( --)?( %f)?")


def safe_filters(config: Mapping[str, str], *, checkout: Path, git_dir: Path) -> Iterator[str]:
    """Yields the settings that turn off or confine the configured filters, and the configured hooks."""
    required = required_filters(config)
    for key, command in config.items():
        section, _, name = key.rpartition(".")
        if section.startswith("hook."):
            yield f"{section}.enabled=false"
        elif (
            section.startswith("filter.")
            and name in COMMANDS
            and command
            and not LFS_FILTER.fullmatch(command)
        ):
            is_required = section.removeprefix("filter.") in required
            yield f"{key}={_confined(command, name, checkout, git_dir) if is_required else ''}"


def required_filters(config: Mapping[str, str]) -> set[str]:
    flags = (re.fullmatch(r"filter\.(.+)\.required", key) for key, value in config.items() if is_true(value))
    return {flag[1] for flag in flags if flag}


def is_true(value: str | None) -> bool:
    return (value or "").lower() in ("true", "yes", "on", "1")


def _confined(command: str, kind: str, checkout: Path, git_dir: Path) -> str:
    """Returns the filter, confined, and run from the user's checkout, where its scripts and keys are."""
    script = command if kind == "process" else command.replace("%f", '"$1"').replace("%%", "%")
    variables = [
        "-u",
        "GIT_INDEX_FILE",
        "-u",
        "GIT_OBJECT_DIRECTORY",
        f"GIT_DIR={git_dir}",
        f"GIT_WORK_TREE={checkout}",
    ]
    argv = offline_and_read_only(
        ["/usr/bin/env", *variables, "/bin/sh", "-c", script, "sh"], reading=(checkout, git_dir)
    )
    line = f"cd {shlex.quote(str(checkout))} && {shlex.join(argv)}"
    return line if kind == "process" else f"{line.replace('%', '%%')} %f"
