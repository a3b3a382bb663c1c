"""Finds the GitHub token, in the settings or else from `gh`."""

import re
import subprocess
from contextlib import suppress

import httpx

from app.github.errors import SIGN_IN, SignedOut
from app.system.cancellation import POLL_SECONDS, checkpoint
from app.system.settings import Settings

GH_SECONDS = 10


def web_host(api: httpx.URL) -> str:
    """Returns the web site's host for an API address.

    The API is on a subdomain for github.com and *.ghe.com, and on a path for Enterprise Server.
    """
    host = api.netloc.decode()
    return host.removeprefix("api.") if host == "api.github.com" or host.endswith(".ghe.com") else host


def find_token(settings: Settings, api: httpx.URL) -> str | None:
    configured = settings.github_token
    token = (configured.get_secret_value() if configured else _ask_gh(web_host(api))).strip()
    # Checked here because httpx would quote a malformed header, token and all, in its error.
    if not re.fullmatch("[!-~]*", token):
        raise SignedOut(f"The GitHub token holds a space or another character that no token has. {SIGN_IN}")
    return token or None


def _ask_gh(host: str) -> str:
    command = ["gh", "auth", "token", "--hostname", host]
    silent = subprocess.DEVNULL
    try:
        gh = subprocess.Popen(command, stdin=silent, stdout=subprocess.PIPE, stderr=silent, text=True)
    except OSError:
        return ""
    with gh:
        try:
            # It may wait for a locked keychain, and must not hold up a stop.
            for _ in range(round(GH_SECONDS / POLL_SECONDS)):
                with suppress(subprocess.TimeoutExpired):
                    token, _ = gh.communicate(timeout=POLL_SECONDS)
                    return "" if gh.returncode else token
                checkpoint()
            return ""
        finally:
            gh.kill()
