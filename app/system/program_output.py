"""Runs one of the user's own programs for what it prints."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from app.system.settings import without_settings


def output_of(
    argv: Sequence[str],
    *,
    seconds: float,
    cwd: Path | None = None,
    variables: Mapping[str, str] | None = None,
    check: bool = False,
) -> str:
    """Empty if the program is missing or too slow, and with `check` also if it fails."""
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
