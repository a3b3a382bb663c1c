"""Reads the user's SSH configuration."""

import re
import subprocess


def resolve_alias(host: str) -> str:
    """Returns the host name that ssh would connect to, or `host` if ssh can't tell. It connects nowhere."""
    try:
        configuration = subprocess.check_output(
            ["ssh", "-G", "--", host],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            errors="replace",
            timeout=10,
        )
    except (OSError, subprocess.SubprocessError):
        return host
    found = re.search(r"^hostname (\S+)$", configuration, re.MULTILINE)
    return found[1] if found else host
