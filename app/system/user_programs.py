"""Asks the user's own programs, outside the sandbox, for what they know."""

import os
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from app.system.settings import without_settings

# A locked keyring asks for its password, and nobody may be there.
KEYRING_SECONDS = 10


def output_of(
    argv: Sequence[str],
    *,
    seconds: float,
    cwd: Path | None = None,
    variables: Mapping[str, str] | None = None,
    check: bool = False,
) -> str:
    """Returns what a program prints, or nothing if it is missing, is too slow, or with `check` fails."""
    try:
        done = subprocess.run(
            argv,
            cwd=cwd,
            env=without_settings(os.environ) | dict(variables or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=seconds,
            check=check,
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.decode(errors="replace")


def keyring_secret(service: str, account: str) -> str | None:
    # On Linux, programs differ in what they call the account.
    commands = [
        ["secret-tool", "lookup", "service", service, name, account] for name in ("username", "account")
    ]
    if sys.platform == "darwin":
        commands = [["security", "find-generic-password", "-w", "-s", service, "-a", account]]
    found = (output_of(command, seconds=KEYRING_SECONDS, check=True).strip() for command in commands)
    return next(filter(None, found), None)


def ssh_host_name(alias: str) -> str:
    """Returns the host that ssh would connect to, or `alias` if ssh can't tell. It connects nowhere."""
    found = re.search(r"(?m)^hostname (\S+)$", output_of(["ssh", "-G", "--", alias], seconds=10))
    return found[1] if found else alias
