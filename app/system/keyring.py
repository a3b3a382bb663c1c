"""Reads a token from the desktop's keyring on Linux, whose socket both sandboxes hide."""

import sys

from app.system.program_output import output_of

# A locked keyring asks for its password, and nobody may be there.
WAIT_SECONDS = 10


def look_up(service: str) -> str | None:
    if sys.platform == "darwin":
        return None
    token = output_of(["secret-tool", "lookup", "service", service], seconds=WAIT_SECONDS, check=True)
    return token.strip() or None
