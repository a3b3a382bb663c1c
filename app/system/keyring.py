"""Reads a secret from the desktop's keyring, which the sandbox hides."""

import sys

from app.system.program_output import output_of

# A locked keyring asks for its password, and nobody may be there.
WAIT_SECONDS = 10


def look_up(service: str, account: str) -> str | None:
    # On Linux, programs differ in what they call the account.
    commands = [
        ["secret-tool", "lookup", "service", service, name, account] for name in ("username", "account")
    ]
    if sys.platform == "darwin":
        commands = [["security", "find-generic-password", "-w", "-s", service, "-a", account]]
    found = (output_of(command, seconds=WAIT_SECONDS, check=True).strip() for command in commands)
    return next(filter(None, found), None)
