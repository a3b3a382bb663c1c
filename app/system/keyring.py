"""Reads a token from the desktop's keyring on Linux, whose socket both sandboxes hide."""

import os
import subprocess
import sys

from app.system.settings import without_settings

# A locked keyring asks for its password, and nobody may be there.
WAIT_SECONDS = 10


def look_up(service: str) -> str | None:
    if sys.platform == "darwin":
        return None
    try:
        done = subprocess.run(
            ["secret-tool", "lookup", "service", service],
            env=without_settings(os.environ),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=WAIT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return None if done.returncode else done.stdout.decode(errors="replace").strip() or None
